#include "api/run/profile_file.h"

#include "api/run/environment.h"
#include "base/file.h"
#include "base/json.h"
#include "base/pool.h"
#include "report/accounts.h"
#include "tune/logbook.h"

#include <sys/stat.h>

enum {
    FORMAT_VERSION = 1
};

static et_status fill(json_t *profile, const json_t *summary, const et_monitor *monitor,
                      const et_config *config, et_error *err) {
    static const char *const shared[] = {"parameters",   "seconds",  "memory",      "engine",     "callbacks",
                                         "lost_seconds", "warnings", "slow_epochs", "environment"};
    for (size_t i = 0; i < ET_COUNT(shared); i++)
        ET_TRY(et_json_set(profile, shared[i], json_incref(json_object_get(summary, shared[i])), err));
    ET_TRY(et_json_set(profile, "config", json_incref(et_config_root(config)), err));
    return et_add_measurements(profile, monitor, err);
}

static et_status write_profile(const json_t *profile, const char *folder, et_error *err) {
    et_path path;
    ET_TRY(et_path_join(&path, folder, ET_PROFILE_FILE, err));
    /* A finished run that is resumed has nothing to put in place of its measurements. */
    if (et_get_int(profile, "steps") == 0 && et_path_exists(path.text)) return ET_OK;
    et_text text = {0};
    et_json_write(&text, profile, JSON_INDENT(1) | JSON_REAL_PRECISION(9));
    et_text_puts(&text, "\n");
    et_status status =
        text.failed ? et_fail_memory(err) : et_write_file(path.text, text.data, text.length, err);
    et_text_free(&text);
    return status;
}

et_status et_save_profile(json_t **out, const char *folder, const char *kind, const et_monitor *monitor,
                          const et_config *config, json_t *summary, et_error *err) {
    ET_TRY(et_add_findings(summary, monitor, err));
    ET_TRY(et_json_set(summary, "environment", et_environment(), err));
    size_t workers = json_array_size(et_get(summary, "workers"));
    if (workers)
        ET_TRY(et_json_set(json_object_get(summary, "environment"), "workers", json_sprintf("%zu", workers),
                           err));
    json_t *profile;
    ET_ALLOC(profile, json_pack("{si ss}", "version", FORMAT_VERSION, "kind", kind), err);
    et_status status = fill(profile, summary, monitor, config, err);
    if (status == ET_OK) status = write_profile(profile, folder, err);
    if (out)
        *out = profile;
    else
        json_decref(profile);
    return status;
}

static et_status load(json_t **out, const char *path, et_error *err) {
    ET_TRY(et_json_load(out, path, err));
    if (et_get_int(*out, "version") > FORMAT_VERSION)
        return et_fail(err, ET_INVALID, "%s has version %lld, and needs a later release of Etude", path,
                       (long long)et_get_int(*out, "version"));
    if (et_get(*out, "folds"))
        return et_fail(err, ET_INVALID, "%s is of a cross-validation; name one of its folds, such as fold_1",
                       path);
    if (et_get_real(et_get(*out, "seconds"), "total") <= 0 || !json_is_integer(et_get(*out, "steps")))
        return et_fail(err, ET_INVALID,
                       "%s is neither a profile nor a run's summary: it has no seconds or no steps", path);
    return ET_OK;
}

static et_status add_config(json_t *summary, const char *folder, et_error *err) {
    et_path path;
    et_config *config;
    ET_TRY(et_path_join(&path, folder, "config.yaml", err));
    if (!et_path_exists(path.text)) return ET_OK;
    ET_TRY(et_config_new(&config, err));
    et_status status = et_config_read_file(config, path.text, err);
    if (status == ET_OK) status = et_json_set(summary, "config", json_incref(et_config_root(config)), err);
    et_config_free(config);
    return status;
}

et_status et_load_profile(json_t **out, const char *path, et_error *err) {
    struct stat facts;
    *out = NULL;
    if (stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode)) return load(out, path, err);
    if (et_folder_holds(path, ET_STUDY_FILE))
        return et_fail(err, ET_INVALID,
                       "%s is a study; name the run of its best trial, the folder best in it", path);
    bool whole = et_folder_holds(path, ET_PROFILE_FILE);
    if (!whole && !et_folder_holds(path, "summary.json"))
        return et_fail(err, ET_INVALID,
                       "%s holds neither a profile nor a finished run: it has no %s and no summary.json",
                       path, ET_PROFILE_FILE);
    et_path file;
    ET_TRY(et_path_join(&file, path, whole ? ET_PROFILE_FILE : "summary.json", err));
    ET_TRY(load(out, file.text, err));
    return whole ? ET_OK : add_config(*out, path, err);
}
