#include "api/study_setup.h"

#include "api/budget.h"
#include "api/configure.h"
#include "api/ensemble.h"
#include "api/frozen.h"
#include "api/search.h"
#include "base/json.h"
#include "base/machine.h"
#include "config/idle.h"
#include "data/kept_name.h"
#include "model/pretrained/base.h"
#include "train/pretrained_recipe.h"
#include "tune/hyperopt.h"
#include "tune/program.h"

#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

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

static const char *const file_options[] = {"data", "validation", "test"};

static const char *name_at(const json_t *names, size_t index) {
    return json_string_value(json_is_array(names) ? json_array_get(names, index) : index ? NULL : names);
}

/* The first of the files that passes the test, or NULL. */
static const char *find_file(const json_t *options, bool (*test)(const char *name)) {
    const char *name;
    for (size_t option = 0; option < ET_COUNT(file_options); option++)
        for (size_t i = 0; (name = name_at(et_get(options, file_options[option]), i)); i++)
            if (test(name)) return name;
    return NULL;
}

static bool is_missing(const char *name) {
    return !et_is_kept_name(name) && !strpbrk(name, "*?[{") && !et_path_exists(name);
}

static bool is_stream(const char *name) {
    struct stat info;
    return strcmp(name, "-") == 0 || strcmp(name, "/dev/stdin") == 0 ||
           (stat(name, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode));
}

bool et_has_all_files(const json_t *options) {
    return !find_file(options, is_missing);
}

/* Takes `assignment`. */
static et_status append(json_t *list, json_t *assignment, et_error *err) {
    return json_array_append_new(list, assignment) == 0 ? ET_OK : et_fail_memory(err);
}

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
        ET_TRY(append(json_object_get(self->options, "set"),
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

static et_status check_network_options(const builder *self, et_error *err) {
    const char *stream = find_file(self->given, is_stream);
    if (!et_is_chosen(self->given, "data"))
        return et_fail(err, ET_INVALID, "give DATA to train on, or after -- a program to run");
    if (stream)
        return et_fail(err, ET_INVALID,
                       "each worker of a study opens the data, so it needs a file, not the stream %s",
                       stream);
    size_t batch = et_kept_batch_size(name_at(et_get(self->given, "data"), 0));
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

/* A decaying rate would put every trial at another stage of its schedule than it will be judged by. So where
 * Etude chose one, trials get a short warm-up and a constant rate, whose noise the averaged weights take out.
 * Fine-tuning averages none and takes few epochs, so it keeps its schedule. */
static et_status choose_defaults(const builder *self, int64_t horizon, et_error *err) {
    const json_t *written = et_get(et_config_root(self->written), "trainer"),
                 *own = et_get(written, "learning_rate_scheduler");
    const json_t *chosen =
        et_get(et_get(et_config_root(self->base.config), "trainer"), "learning_rate_scheduler");
    json_t *set = json_object_get(self->options, "set");
    if (!et_get(written, "evaluate_test_set"))
        ET_TRY(append(set, json_string("trainer.evaluate_test_set=false"), err));
    if (!horizon) return ET_OK;
    if (!et_is_chosen(written, "schedule_epochs"))
        ET_TRY(append(set, json_sprintf("trainer.schedule_epochs=%lld", (long long)horizon), err));
    if (et_get(own, "decay") || !et_is_chosen(chosen, "decay") || et_fine_tunes(self->base.model))
        return ET_OK;
    ET_TRY(append(set, json_string("trainer.learning_rate_scheduler.decay=null"), err));
    if (et_get(own, "warmup_fraction") || et_get(own, "warmup_evaluations")) return ET_OK;
    return append(
        set, json_sprintf("trainer.learning_rate_scheduler.warmup_evaluations=%g", horizon > 2 ? 0.5 : 0.1),
        err);
}

static void notice_overruled(const builder *self) {
    const json_t *written = et_get(et_config_root(self->written), "trainer");
    if (et_get_int(written, "early_stop") > 0)
        et_notice(self->notices, "trainer.early_stop is off in trials, since the scheduler stops them");
    if (et_is_chosen(written, "train_steps"))
        et_notice(self->notices, "trainer.train_steps gives way to the scheduler's max_t, in whole epochs");
}

/* The epoch that a trial would deliver is the one that the study scores it by. */
static et_status lay_down_rules(const builder *self, int64_t horizon, et_error *err) {
    json_t *trainer = json_pack("{sO sO}", "validation_field", et_get(self->search, "output_feature"),
                                "validation_metric", et_get(self->search, "metric"));
    bool failed =
        !trainer ||
        (horizon && json_object_update_new(trainer, json_pack("{sI sn si}", "epochs", (json_int_t)horizon,
                                                              "train_steps", "early_stop", -1)) != 0);
    et_text rule = {0};
    et_text_puts(&rule, "trainer=");
    if (!failed) et_json_write(&rule, trainer, 0);
    et_status status = failed || rule.failed
                           ? et_fail_memory(err)
                           : et_json_set(self->setup->shared, "rules", json_pack("[s]", rule.data), err);
    et_text_free(&rule);
    json_decref(trainer);
    return status;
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
    int64_t horizon = et_get_int(et_scheduler_section(self->search), "max_t");
    self->setup->seed = (uint64_t)et_get_int(et_config_root(self->base.config), "seed");
    ET_TRY(choose_defaults(self, horizon, err));
    ET_TRY(lay_down_rules(self, horizon, err));
    if (horizon) notice_overruled(self);
    ET_TRY(record_data(self, err));
    ET_TRY(record_rows(self, err));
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

/* ---- The machine's speeds ---- */

et_speeds et_setup_speeds(const json_t *shared) {
    const json_t *speeds = et_get(shared, "speeds");
    return (et_speeds){et_get_real(speeds, "flops_per_second"), et_get_real(speeds, "bytes_per_second"),
                       et_get_real(speeds, "seconds_per_op")};
}

static et_status measure(json_t **out, et_error *err) {
    et_device *device;
    et_speeds speeds;
    ET_TRY(et_open_device(&device, 1, ET_PRODUCTS_OWN, err));
    et_status status = et_calibrate(&speeds, device, err);
    et_device_free(device);
    ET_TRY(status);
    ET_ALLOC(*out,
             json_pack("{sf sf sf}", "flops_per_second", speeds.flops_per_second, "bytes_per_second",
                       speeds.bytes_per_second, "seconds_per_op", speeds.seconds_per_op),
             err);
    return ET_OK;
}

et_status et_study_calibrate(et_study_setup *setup, et_logbook *book, et_error *err) {
    json_t *about;
    if (et_is_chosen(setup->shared, "program")) return ET_OK;
    ET_TRY(et_logbook_about(book, &about, err));
    json_t *speeds = json_incref(json_object_get(about, "speeds"));
    json_decref(about);
    if (!speeds) ET_TRY(measure(&speeds, err));
    ET_TRY(et_json_set(setup->shared, "speeds", speeds, err));
    return et_logbook_put(book, "speeds", speeds, err);
}
