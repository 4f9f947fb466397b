#include "api/study/trial.h"

#include "api/prepare/fit_run.h"
#include "api/study/legs.h"
#include "api/study/search.h"
#include "api/study/speeds.h"
#include "api/study/study_setup.h"
#include "base/json.h"
#include "base/machine.h"
#include "ledger/gauge.h"
#include "model/pretrained/frozen.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

typedef struct {
    et_lab *lab;
    const et_job *job;
    et_course course;
} trial;

/* ---- Preparing ---- */

et_status et_trial_options(json_t **out, const json_t *setup, const json_t *params, et_error *err) {
    ET_ALLOC(*out, json_deep_copy(et_get(setup, "options")), err);
    json_t *set = json_object_get(*out, "set");
    ET_TRY(et_search_assignments(set, et_get(setup, "search"), params, err));
    return json_array_extend(set, json_object_get(setup, "rules")) == 0 ? ET_OK : et_fail_memory(err);
}

static et_status open_lab(et_lab *lab, et_error *err) {
    int folds = (int)et_get_int(lab->setup, "k_fold");
    if (lab->folds) return ET_OK;
    ET_NEW(&lab->pool, lab->folds, ET_MAX(folds, 1), err);
    lab->fold_count = ET_MAX(folds, 1);
    for (int i = 0; i < folds; i++) lab->folds[i].fold = (et_fold){i + 1, folds};
    return ET_OK;
}

void et_lab_close(et_lab *lab) {
    for (int i = 0; i < lab->fold_count; i++) et_preparation_free(&lab->folds[i]);
    et_pool_free(&lab->pool);
}

static et_status check_same_data(et_lab *lab, const et_preparation *prepared, et_error *err) {
    for (et_split split = 0; split < ET_SPLIT_COUNT; split++) {
        const et_table *table = prepared->tables[split];
        if (!table || et_text_is(et_get(et_get(lab->setup, "options"), ET_KNOWN_DIGESTS),
                                 et_split_name(split), table->digest.hex))
            continue;
        lab->cannot_go_on = true;
        return et_fail(err, ET_INVALID, "%s has changed since the study began", table->path);
    }
    return ET_OK;
}

static et_status prepare_fold(trial *self, et_preparation *prepared, et_error *err) {
    et_preparation_recycle(prepared);
    et_status status = et_prepare_config(prepared, self->course.options, NULL, err);
    self->lab->cannot_go_on = status != ET_OK && !et_has_all_files(self->course.options);
    if (status == ET_OK) status = et_prepare_model(prepared, self->course.options, NULL, err);
    ET_TRY(check_same_data(self->lab, prepared, err));
    ET_TRY(status);
    if (!prepared->splits[ET_VALIDATION].rows.count)
        return et_fail(err, ET_INVALID, "it has no validation rows");
    return et_fit_run(&self->course.forecast, prepared, self->course.options, NULL, err);
}

static et_status prepare(trial *self, const json_t *params, et_error *err) {
    et_lab *lab = self->lab;
    ET_TRY(open_lab(lab, err));
    ET_TRY(et_trial_options(&self->course.options, lab->setup, params, err));
    for (int i = lab->fold_count; i-- > 0;) ET_TRY(prepare_fold(self, &lab->folds[i], err));
    return ET_OK;
}

static et_status check_limit(const trial *self, const char *key, double value, const char *unit,
                             et_error *err) {
    const json_t *executor = et_get(et_get(self->lab->setup, "search"), "executor");
    if (!et_is_chosen(executor, key) || value <= et_get_real(executor, key)) return ET_OK;
    return et_fail(err, ET_INVALID, "ruled out: %.*f %s, and %s is %.15g",
                   value < 100 && value != floor(value) ? 3 : 0, value, unit, key,
                   et_get_real(executor, key));
}

/* What frozen encoders add to a prediction. Trials read their stored outputs instead. */
static et_status count_frozen_flops(double *out, const et_preparation *prepared, et_error *err) {
    et_model *whole;
    *out = 0;
    if (!et_stores_outputs(prepared->model)) return ET_OK;
    ET_TRY(et_model_new(&whole, et_config_root(prepared->config), prepared->features, NULL, err));
    *out = whole->flops_per_row - prepared->model->flops_per_row;
    et_model_free(whole);
    return ET_OK;
}

/* The forecast is that of the fold which was prepared last, and so counts the others' data. */
static et_status describe(const trial *self, json_t *facts, et_job_memory *memory, et_error *err) {
    const et_preparation *prepared = self->lab->folds;
    const et_forecast *forecast = &self->course.forecast;
    const json_t *trainer = et_section_of(prepared, "trainer");
    et_speeds speeds = et_setup_speeds(self->lab->setup);
    double folds = self->lab->fold_count, scored = 0, frozen_flops;
    for (et_split split = 0; split < ET_SPLIT_COUNT; split++)
        if (split == ET_VALIDATION ||
            et_get_bool(trainer, split == ET_TEST ? "evaluate_test_set" : "evaluate_training_set"))
            scored += prepared->splits[split].rows.count;
    ET_TRY(count_frozen_flops(&frozen_flops, prepared, err));
    double prediction = 1e6 * (et_load_seconds(forecast->evaluation, &speeds) / fmax(1, scored) +
                               frozen_flops / speeds.flops_per_second);
    int64_t parameters = prepared->model->weights.parameters;
    *memory = et_memory_of_job(&forecast->memory);
    size_t planned = et_footprint_total(&forecast->memory);
    if (json_object_update_new(facts, json_pack("{sI sf sI sf sf}", "parameters", (json_int_t)parameters,
                                                "flops", folds * forecast->flops_per_epoch, "planned_bytes",
                                                (json_int_t)planned, "expected_epoch_seconds",
                                                folds * et_epoch_seconds(forecast, &speeds), "prediction_us",
                                                prediction)) != 0)
        return et_fail_memory(err);
    ET_TRY(check_limit(self, "max_parameters", (double)parameters, "parameters", err));
    return check_limit(self, "max_prediction_us", prediction, "microseconds to predict a row", err);
}

/* ---- A job ---- */

/* Where the kernel refuses, a trial's peak is that of its worker so far. */
static void forget_peak_resident(void) {
    et_error ignored;
    int fd = open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC);
    if (fd < 0) return;
    et_write_all(fd, "", "5", 1, &ignored);
    close(fd);
}

static et_status train_and_measure(trial *self, json_t *facts, et_error *err) {
    et_gauge gauge;
    et_gauge_start(&gauge, 1);
    forget_peak_resident();
    double started = et_now();
    ET_TRY(et_run_legs(&self->course, self->job, self->lab->folds, self->lab->fold_count, err));
    double lost_share = fmin(1, et_gauge_read(&gauge).own_lost / (et_now() - started));
    ET_TRY(et_json_set(facts, "lost_share", json_real(lost_share), err));
    return et_json_set(facts, "peak_bytes", json_integer((json_int_t)et_peak_resident_bytes()), err);
}

static et_status run(trial *self, json_t *facts, et_error *err) {
    et_job_memory memory;
    ET_TRY(prepare(self, self->job->params, err));
    ET_TRY(describe(self, facts, &memory, err));
    ET_TRY(et_link_ask_for_room(self->course.link, json_incref(facts), memory, err));
    json_object_clear(facts);
    return train_and_measure(self, facts, err);
}

et_status et_trial_run(et_lab *lab, const et_job *job, et_channel *link, const atomic_bool *cancelled,
                       json_t *facts, et_error *err) {
    trial self = {lab, job, {et_get_text(lab->setup, "folder"), job->trial, link, .cancelled = cancelled}};
    et_status status = run(&self, facts, err);
    if (status == ET_INVALID) et_hide_assignments(et_get(self.course.options, "set"), err);
    json_decref(self.course.options);
    return status;
}

et_status et_trial_save_model(et_lab *lab, int64_t trial_id, const json_t *params, const char *folder,
                              bool *saved, et_error *err) {
    trial self = {lab, .course = {et_get_text(lab->setup, "folder"), .trial = trial_id}};
    *saved = false;
    et_status status = prepare(&self, params, err);
    if (status == ET_OK) status = et_save_leg(&self.course, lab->folds, folder, saved, err);
    json_decref(self.course.options);
    return status;
}
