#include "model/saved.h"

#include "base/json.h"

#include <stdio.h>

#define FORMAT "etude-model"
enum {
    FORMAT_VERSION = 1
};

et_status et_model_save(const et_model *model, const et_buffer *weights, const et_provenance *provenance,
                        const char *folder, et_error *err) {
    et_path weights_path, description_path;
    ET_TRY(et_path_join(&weights_path, folder, "model.safetensors", err));
    ET_TRY(et_path_join(&description_path, folder, "model.json", err));
    ET_TRY(et_make_folders(folder, err));
    ET_TRY(et_weights_save(&model->weights, weights, weights_path.text, err));
    json_t *features;
    ET_TRY(et_features_to_json(model->features, &features, err));
    json_t *description =
        json_pack("{ss si sO so s{ss sb sb}}", "format", FORMAT, "version", FORMAT_VERSION, "config",
                  model->config, "features", features, "data", "digest", provenance->digest.hex,
                  "validation_file", provenance->files.validation, "test_file", provenance->files.test);
    et_status status =
        description ? et_json_save(description, description_path.text, err) : et_fail_memory(err);
    json_decref(description);
    return status;
}

static et_status read_description(et_saved_model *saved, json_t *description, const char *path,
                                  const et_schema *schema, et_error *err) {
    if (!et_text_is(description, "format", FORMAT))
        return et_fail(err, ET_INVALID, "%s: not an Etude model", path);
    int64_t version = et_get_int(description, "version");
    if (version < 1 || version > FORMAT_VERSION)
        return et_fail(
            err, ET_INVALID,
            "%s: the model has format version %lld, and this release reads up to %d; use a newer Etude", path,
            (long long)version, FORMAT_VERSION);
    json_t *config, *features;
    const char *digest;
    int validation, test;
    json_error_t problem;
    if (json_unpack_ex(description, &problem, 0, "{so so s{ss sb sb}}", "config", &config, "features",
                       &features, "data", "digest", &digest, "validation_file", &validation, "test_file",
                       &test) != 0)
        return json_error_code(&problem) == json_error_out_of_memory
                   ? et_fail_memory(err)
                   : et_fail(err, ET_INVALID, "%s: the file is damaged: %s", path, problem.text);
    saved->provenance.files = (et_split_files){validation, test};
    snprintf(saved->provenance.digest.hex, sizeof saved->provenance.digest.hex, "%s", digest);
    ET_TRY(et_config_from_json(&saved->config, config, path, err));
    ET_TRY(et_config_resolve(saved->config, schema, NULL, err));
    et_status status = et_features_from_json(&saved->features, features, err);
    if (status == ET_OK)
        status = et_model_new(&saved->model, et_config_root(saved->config), saved->features, NULL, err);
    if (status != ET_OK) et_error_prefix(err, "%s", path);
    return status;
}

static const char *why_no_model(const char *folder) {
    if (et_folder_holds(folder, "fold_1"))
        return "holds a cross-validation; give one of its folds, such as fold_1";
    if (et_folder_holds(folder, "study.db")) return "holds a study; give its winner, the folder `best` in it";
    if (et_folder_holds(folder, "ensemble.json"))
        return "holds an ensemble, and this needs a single model, such as the study's `best`";
    if (et_folder_holds(folder, "checkpoints"))
        return "holds a run that has not delivered a model yet; `etude train --resume` finishes it, and with "
               "a short --time-limit at once";
    return et_path_exists(folder) ? "holds no model; give the folder that `etude train` wrote"
                                  : "does not exist; give the folder that `etude train` wrote";
}

static et_status find_file(et_path *out, const char *folder, const char *name, et_error *err) {
    et_path inner;
    ET_TRY(et_path_join(&inner, folder, "model", err));
    return et_path_join(out, et_folder_holds(inner.text, "model.json") ? inner.text : folder, name, err);
}

et_status et_saved_weights_path(et_path *out, const char *folder, et_error *err) {
    return find_file(out, folder, "model.safetensors", err);
}

et_status et_saved_model_open(et_saved_model *saved, const char *folder, const et_schema *schema,
                              et_error *err) {
    *saved = (et_saved_model){0};
    et_path path;
    ET_TRY(find_file(&path, folder, "model.json", err));
    ET_TRY(et_saved_weights_path(&saved->weights_path, folder, err));
    if (!et_path_exists(path.text)) return et_fail(err, ET_INVALID, "%s %s", folder, why_no_model(folder));
    json_t *description;
    ET_TRY(et_json_load(&description, path.text, err));
    et_status status = read_description(saved, description, path.text, schema, err);
    json_decref(description);
    return status;
}

void et_saved_model_close(et_saved_model *saved) {
    et_model_free(saved->model);
    et_features_free(saved->features);
    et_config_free(saved->config);
    *saved = (et_saved_model){0};
}
