#include "api/study/study_setup.h"

#include "api/prepare/configure.h"
#include "api/prepare/fit_run.h"
#include "api/prepare/frozen.h"
#include "api/study/ensemble.h"
#include "api/study/rules.h"
#include "api/study/search.h"
#include "base/json.h"
#include "base/machine.h"
#include "config/idle.h"
#include "data/kept_name.h"
#include "model/pretrained/base.h"
#include "tune/hyperopt.h"
#include "tune/logbook.h"
#include "tune/program.h"

#include <math.h>
#include <stdlib.h>

enum {
    LOGBOOK_BYTES = 6 << 20 /* SQLite's code and cache */
};

typedef struct {
    et_study_setup *setup;
    const json_t *given;      /* etude_tune's options */
    json_t *options, *search; /* lent by `setup->shared` */
    const et_notices *notices;
    size_t own_bytes; /* what the coordinator will hold */
    et_config *written;
    et_preparation base; /* the model that no parameter has changed */
} builder;

/* ---- For any study ---- */

static et_status read_config_text(json_t *options, et_error *err) {
    const char *path = et_get_text(options, "config");
    et_blob file;
    et_config *checked = NULL;
    if (!path) return ET_OK;
    ET_TRY(et_blob_open(&file, path, err));
    et_status status = et_config_new(&checked, err);
    if (status == ET_OK) status = et_config_read_text(checked, file.data, file.size, path, err);
    json_t *text = status == ET_OK ? json_stringn(file.data, file.size) : NULL;
    if (status == ET_OK)
        status = text ? et_json_set(options, ET_CONFIG_TEXT, text, err)
                      : et_fail(err, ET_INVALID, "%s: a study's config must be UTF-8", path);
    et_config_free(checked);
    et_blob_close(&file);
    return status;
}

/* --seed becomes an assignment, so that a parameter can override it. */
static et_status copy_options(builder *self, et_error *err) {
    static const char *const keys[] = {"data",   "validation", "test",          "targets",
                                       "config", "set",        "initial_model", "threads"};
    for (size_t i = 0; i < ET_COUNT(keys); i++)
        ET_TRY(et_json_set(self->options, keys[i], json_deep_copy(et_get(self->given, keys[i])), err));
    if (et_is_chosen(self->given, "seed"))
        ET_TRY(et_json_append(json_object_get(self->options, "set"),
                              json_sprintf("seed=%lld", (long long)et_get_int(self->given, "seed")), err));
    return read_config_text(self->options, err);
}

static et_status share_cores(builder *self, et_error *err) {
    const json_t *executor = et_get(self->search, "executor");
    int64_t threads = ET_MAX(et_get_int(executor, "cpu_resources_per_trial"),
                             et_get_int(et_get(et_config_root(self->written), "trainer"), "threads"));
    int cores = et_core_budget(self->given);
    if (threads > cores)
        return et_fail(err, ET_INVALID,
                       "each trial needs %lld cores, and %d %s available; lower "
                       "hyperopt.executor.cpu_resources_per_trial or trainer.threads",
                       (long long)threads, cores, cores == 1 ? "is" : "are");
    int64_t jobs = cores / ET_MAX(threads, 1) * ET_MAX(et_get_int(self->given, "worker_count"), 1);
    int64_t asked = et_get_int(self->given, "jobs");
    if (asked > jobs && et_is_chosen(self->given, "threads"))
        et_notice(self->notices, "--threads leaves room for %lld of the %lld jobs", (long long)jobs,
                  (long long)asked);
    else if (asked)
        jobs = asked;
    else if (et_is_chosen(executor, "max_concurrent_trials"))
        jobs = ET_MIN(jobs, et_get_int(executor, "max_concurrent_trials"));
    self->setup->jobs = (int)jobs;
    return et_json_set(self->options, "threads", json_integer(ET_MAX(threads, 1)), err);
}

/* ---- For a program ---- */

static et_status refuse_network_options(const builder *self, et_error *err) {
    static const char *const options[][2] = {{"data", "DATA"},       {"validation", "--validation"},
                                             {"test", "--test"},     {"initial_model", "--from"},
                                             {"k_fold", "--k-fold"}, {"memory_limit", "--memory-limit"}};
    static const char *const keys[] = {"max_parameters", "max_prediction_us"};
    const char *found = et_get_bool(self->given, "ensemble")              ? "--ensemble"
                        : json_array_size(et_get(self->given, "targets")) ? "--target"
                                                                          : NULL,
               *key;
    json_t *section;
    for (size_t i = 0; i < ET_COUNT(options); i++)
        if (et_is_chosen(self->given, options[i][0])) found = options[i][1];
    for (size_t i = 0; i < ET_COUNT(keys); i++)
        if (et_is_chosen(et_get(self->search, "executor"), keys[i])) found = keys[i];
    json_object_foreach(et_config_root(self->written), key, section) {
        if (strcmp(key, "hyperopt") != 0 && strcmp(key, "seed") != 0) found = key;
    }
    return found ? et_fail(err, ET_INVALID, "%s is for Etude's own models, and means nothing to a program",
                           found)
                 : ET_OK;
}

static et_status set_up_program(builder *self, et_error *err) {
    const json_t *program = et_get(self->given, "program"),
                 *seed = et_get(et_config_root(self->written), "seed");
    ET_TRY(refuse_network_options(self, err));
    ET_TRY(et_hyperopt_choose(self->search, 0, err));
    ET_TRY(et_program_check(program, self->search, err));
    ET_TRY(share_cores(self, err));
    self->setup->seed = seed ? (uint64_t)json_integer_value(seed) : 42;
    self->setup->room = SIZE_MAX;
    ET_ALLOC(self->setup->identity, json_pack("{sO}", "program", program), err);
    return et_json_set(self->setup->shared, "program", json_deep_copy(program), err);
}

/* ---- For a network ---- */

/* A worker has an input of its own. */
static bool is_stream(const char *name) {
    return et_is_stream(name) || strcmp(name, "/dev/stdin") == 0;
}

static et_status check_network_options(const builder *self, et_error *err) {
    const char *stream = et_find_file(self->given, is_stream);
    if (!et_is_chosen(self->given, "data"))
        return et_fail(err, ET_INVALID, "give DATA to train on, or after -- a program to run");
    if (stream)
        return et_fail(err, ET_INVALID,
                       "each worker of a study opens the data, so it needs a file, not the stream %s",
                       stream);
    size_t batch = et_kept_batch_size(et_file_at(et_get(self->given, "data"), 0));
    if (batch && et_get(et_get(self->search, "parameters"), "trainer.batch_size"))
        return et_fail(err, ET_INVALID,
                       "the data set has batches of %zu, so trainer.batch_size cannot be searched", batch);
    if (!et_is_chosen(self->given, "k_fold")) return ET_OK;
    if (et_is_chosen(self->given, "validation"))
        return et_fail(err, ET_INVALID,
                       "--k-fold validates on each fold in turn, so there can be no --validation file");
    if (et_get_bool(self->given, "ensemble"))
        return et_fail(err, ET_INVALID,
                       "--ensemble chooses on one set of validation rows, and --k-fold has several; give one "
                       "of the two");
    return ET_OK;
}

et_job_memory et_memory_of_job(const et_footprint *footprint) {
    size_t idle = footprint->parts[ET_PART_RUNTIME] + footprint->parts[ET_PART_DATA];
    return (et_job_memory){et_footprint_total(footprint) - footprint->mapped, idle - footprint->mapped};
}

static et_status share_memory(builder *self, et_error *err) {
    et_study_setup *setup = self->setup;
    size_t limit, own = self->own_bytes;
    et_forecast forecast;
    ET_TRY(et_memory_limit(&limit, self->given, err));
    ET_TRY(et_forecast_run(&forecast, &self->base, self->options, NULL, err));
    setup->typical = et_memory_of_job(&forecast.memory);
    if (limit < own + setup->typical.idle_bytes)
        return et_fail(err, ET_INVALID,
                       "a study needs over %zu MiB before any model, and the memory limit is %zu MiB",
                       (own + setup->typical.idle_bytes) >> 20, limit >> 20);
    limit -= own;
    /* As in a single run, the mapped data counts only against a stated limit that it leaves room in. */
    bool counts_mapped = et_is_chosen(self->given, "memory_limit") && forecast.memory.mapped <= limit / 2;
    setup->room = limit - (counts_mapped ? forecast.memory.mapped : 0);
    return et_json_set(self->options, "memory_limit", json_sprintf("%zu", limit), err);
}

static et_status record_data(builder *self, et_error *err) {
    json_t *data = json_object();
    ET_TRY(et_json_set(self->options, ET_KNOWN_DIGESTS, data, err));
    for (et_split split = 0; split < ET_SPLIT_COUNT; split++)
        if (self->base.tables[split])
            ET_TRY(et_json_set(data, et_split_name(split), json_string(self->base.tables[split]->digest.hex),
                               err));
    ET_TRY(et_json_set(self->setup->identity, "data", json_incref(data), err));
    if (!self->base.image_files) return ET_OK;
    return et_json_set(self->setup->identity, "image_files",
                       json_integer((json_int_t)(self->base.image_files >> 1)), err);
}

static et_status record_rows(const builder *self, et_error *err) {
    const et_dataset *splits = self->base.splits;
    ET_TRY(et_json_set(self->setup->shared, "validation_rows", json_integer(splits[ET_VALIDATION].rows.count),
                       err));
    return et_json_set(self->setup->shared, "test_rows", json_integer(splits[ET_TEST].rows.count), err);
}

/* A parameter may name the key, or hold it in a choice among whole sections. */
static et_status record_precision(const builder *self, et_error *err) {
    static const char key[] = "use_mixed_precision";
    et_text parameters = {0};
    et_json_write(&parameters, et_get(self->search, "parameters"), JSON_COMPACT);
    et_status status = parameters.failed ? et_fail_memory(err) : ET_OK;
    self->setup->may_mix_precision =
        status == ET_OK &&
        (et_get_bool(et_section_of(&self->base, "trainer"), key) || strstr(parameters.data, key));
    et_text_free(&parameters);
    return status;
}

static et_status check_initial_model(const builder *self, et_error *err) {
    const char *output = et_get_text(self->given, "output");
    et_path study, model;
    if (!self->base.initial.model || !et_folder_holds(output, ET_STUDY_FILE) ||
        !realpath(output, study.text) || !realpath(self->base.initial.weights_path.text, model.text))
        return ET_OK;
    size_t length = strlen(study.text);
    if (strncmp(model.text, study.text, length) != 0 || model.text[length] != '/') return ET_OK;
    return et_fail(
        err, ET_INVALID,
        "the study would replace the model that it starts from; choose another folder than %s with -o",
        output);
}

static et_status prepare_base(builder *self, et_error *err) {
    et_preparation *base = &self->base;
    base->is_searched = true;
    base->fold = (et_fold){1, (int)et_get_int(self->given, "k_fold")};
    ET_TRY(et_prepare_config(base, self->options, self->notices, err)); /* on all cores */
    ET_ALLOC(self->setup->identity,
             json_pack("{so sO}", "config", json_deep_copy(et_config_root(base->config)), "k_fold",
                       et_get(self->given, "k_fold")),
             err);
    ET_TRY(share_cores(self, err));
    ET_TRY(et_prepare_model(base, self->options, self->notices, err));
    if (base->splits[ET_VALIDATION].rows.count) return ET_OK;
    return et_fail(err, ET_INVALID,
                   "trials are scored on validation rows, and there are none; give them a share of "
                   "preprocessing.split.probabilities, or use --validation or --k-fold");
}

static et_status set_up_network(builder *self, et_error *err) {
    ET_TRY(check_network_options(self, err));
    ET_TRY(prepare_base(self, err));
    if (et_get_bool(self->given, "overwrite")) ET_TRY(check_initial_model(self, err));
    if (et_get_bool(self->given, "ensemble")) ET_TRY(et_ensemble_check(&self->base, err));
    ET_TRY(et_search_complete(self->search, self->written, self->base.config, err));
    self->setup->seed = (uint64_t)et_get_int(et_config_root(self->base.config), "seed");
    ET_TRY(et_lay_down_rules(self->setup->shared, self->written, &self->base, self->notices, err));
    ET_TRY(record_data(self, err));
    ET_TRY(record_rows(self, err));
    ET_TRY(record_precision(self, err));
    /* Here the user sees a download's progress, and its failure costs no trials. */
    if (!self->base.initial.model) ET_TRY(et_fetch_bases(self->base.model, self->notices, err));
    ET_TRY(share_memory(self, err));
    /* On all cores, or else one worker would encode while the others wait. */
    return et_prepare_frozen(&self->base, self->given, self->notices, err);
}

/* Only of the search itself: a parameter may give any other key something to act on. */
static et_status notice_idle_keys(const builder *self, et_error *err) {
    const et_schema top = {
        .keys = (const et_key[]){{"hyperopt", ET_KEY_SECTION, .schema = &et_hyperopt_schema}, {0}}};
    return et_notice_idle_keys(self->written, et_config_root(self->written), &top, self->notices, err);
}

static et_status build(builder *self, et_error *err) {
    bool is_program = json_array_size(et_get(self->given, "program")) > 0;
    json_t *shared = json_pack("{sO s{} sO}", "folder", et_get(self->given, "output"), "options", "k_fold",
                               et_get(self->given, "k_fold"));
    ET_ALLOC(self->setup->shared, shared, err);
    self->options = json_object_get(shared, "options");
    ET_TRY(copy_options(self, err));
    ET_TRY(et_configure_start(&self->written, self->options, is_program ? self->notices : NULL, err));
    ET_TRY(is_program ? et_hyperopt_resolve(&self->search, self->written, err)
                      : et_search_read(&self->search, self->written, err));
    ET_TRY(et_json_set(shared, "search", self->search, err));
    ET_TRY(notice_idle_keys(self, err));
    return is_program ? set_up_program(self, err) : set_up_network(self, err);
}

et_status et_study_set_up(et_study_setup *setup, const json_t *options, const et_notices *notices,
                          et_error *err) {
    builder self = {setup, options, .notices = notices, .own_bytes = et_resident_bytes() + LOGBOOK_BYTES};
    et_status status = build(&self, err);
    et_preparation_free(&self.base);
    et_config_free(self.written);
    return status;
}

void et_study_setup_free(et_study_setup *setup) {
    json_decref(setup->shared);
    json_decref(setup->identity);
}
