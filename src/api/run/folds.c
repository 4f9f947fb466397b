/* Cross-validation: an ordinary run for each fold, and the mean and deviation of their metrics. */
#include "api/prepare/adopt.h"
#include "api/prepare/configure.h"
#include "api/run/run.h"
#include "api/run/summary.h"
#include "base/json.h"
#include "base/machine.h"

#include <math.h>
#include <string.h>

typedef struct {
    etude_context *context;
    const json_t *options;
    int count;
    double started;
    et_run_folder folder;
    json_t *request, *summaries;
} cross_validation;

/* Folds that have not begun take their config from the command, so a resume must repeat it. This is what the
 * command asks for, less what a resume may change. */
static et_status describe_request(cross_validation *work, const et_config *config, et_error *err) {
    json_t *root = et_config_root(config), *trainer = json_object_get(root, "trainer");
    et_forget_changeable_keys(trainer);
    if (json_object_size(trainer) == 0) json_object_del(root, "trainer");
    ET_ALLOC(work->request,
             json_pack("{si si sO sO s[]}", "version", 1, "k_fold", work->count, "targets",
                       et_get(work->options, "targets"), "config", root, "set"),
             err);
    size_t i;
    json_t *assignment;
    json_array_foreach(et_get(work->options, "set"), i, assignment) {
        if (!et_sets_a_feature(json_string_value(assignment))) continue;
        if (json_array_append(json_object_get(work->request, "set"), assignment) != 0)
            return et_fail_memory(err);
    }
    return ET_OK;
}

static et_status check_request(cross_validation *work, et_error *err) {
    et_config *config = NULL;
    json_t *first = NULL;
    et_status status = et_configure_start(&config, work->options, NULL, err);
    if (status == ET_OK) status = describe_request(work, config, err);
    if (status == ET_OK && work->folder.resumes) status = et_json_load(&first, work->folder.folds.text, err);
    if (first && !json_equal(first, work->request))
        status = et_fail(err, ET_INVALID,
                         "a cross-validation resumes only with the --k-fold, --target, -c, --set and --seed "
                         "that started it; %s records them",
                         work->folder.folds.text);
    json_decref(first);
    et_config_free(config);
    return status;
}

static et_status claim_folder(void *user, const et_event *start, et_error *err) {
    (void)start;
    cross_validation *work = user;
    ET_TRY(et_run_folder_claim(&work->folder, err));
    return work->folder.resumes ? ET_OK : et_json_save(work->request, work->folder.folds.text, err);
}

/* Each fold gets an equal share of the time that is left. */
static et_status adapt_options(const cross_validation *work, json_t *own, int number, et_error *err) {
    et_path path;
    ET_TRY(et_fold_path(&path, et_get_text(work->options, "output"), number, err));
    ET_TRY(et_json_set(own, "output", json_string(path.text), err));
    json_t *assignments = json_object_get(own, "set");
    if (json_array_append_new(assignments, json_sprintf("preprocessing.folds=%d", work->count)) != 0 ||
        json_array_append_new(assignments, json_sprintf("preprocessing.fold=%d", number)) != 0)
        return et_fail_memory(err);
    if (!et_is_chosen(own, "time_limit")) return ET_OK;
    double left = fmax(0, work->started + et_get_real(own, "time_limit") - et_now());
    return et_json_set(own, "time_limit", json_real(left / (work->count - number + 1)), err);
}

static et_status run_fold(cross_validation *work, int number, et_error *err) {
    json_t *own, *summary = NULL;
    ET_ALLOC(own, json_deep_copy(work->options), err);
    et_notice(&work->context->notices, "fold %d of %d", number, work->count);
    et_status status = adapt_options(work, own, number, err);
    et_callback claim = {ET_EVENT_RUN_START, claim_folder, work};
    if (status == ET_OK) status = et_run(work->context, own, number == 1 ? &claim : NULL, &summary, err);
    json_decref(own);
    if (summary) ET_TRY(et_json_append(work->summaries, summary, err));
    if (status == ET_FAILED || status == ET_CANCELLED) et_error_prefix(err, "fold %d", number);
    return status;
}

/* NaN if a fold lacks the metric. The deviation is the sample's. */
static double over_folds(const json_t *summaries, const char *split, const char *output, const char *metric,
                         bool deviation) {
    double mean = 0, squares = 0;
    size_t count = json_array_size(summaries);
    for (size_t i = 0; i < count; i++) {
        const json_t *value =
            et_get(et_get(et_get(et_get(json_array_get(summaries, i), "metrics"), split), output), metric);
        if (!json_is_number(value)) return NAN;
        double change = json_number_value(value) - mean;
        mean += change / (double)(i + 1);
        squares += change * (json_number_value(value) - mean);
    }
    return deviation ? sqrt(squares / (double)(count - 1)) : mean;
}

/* SPLIT.OUTPUT.METRIC, like one fold's. */
static json_t *aggregate(const json_t *summaries, bool deviation) {
    json_t *result = json_deep_copy(et_get(json_array_get(summaries, 0), "metrics")), *outputs, *metrics,
           *value;
    const char *split, *output, *metric;
    bool failed = false;
    json_object_foreach(result, split, outputs) {
        json_object_foreach(outputs, output, metrics) {
            json_object_foreach(metrics, metric, value) {
                double figure = over_folds(summaries, split, output, metric, deviation);
                bool whole = json_is_integer(value) && isfinite(figure);
                failed |=
                    json_object_set_new(metrics, metric,
                                        whole ? json_integer(llround(figure)) : et_json_number(figure)) != 0;
            }
        }
    }
    if (!failed) return result;
    json_decref(result);
    return NULL;
}

static const char *overall_status(const json_t *summaries) {
    for (size_t i = 0; i < json_array_size(summaries); i++)
        if (et_text_is(json_array_get(summaries, i), "status", "time_limit")) return "time_limit";
    return "completed";
}

/* The folds' phases added up. What lies between their runs counts as preparation. */
static json_t *time_split(const json_t *summaries, double total) {
    json_t *split = json_deep_copy(et_get(json_array_get(summaries, 0), "seconds")), *sum;
    const char *phase;
    json_object_foreach(split, phase, sum) {
        for (size_t i = 1; i < json_array_size(summaries); i++)
            json_real_set(sum, json_real_value(sum) +
                                   et_get_real(et_get(json_array_get(summaries, i), "seconds"), phase));
    }
    double between = total - et_get_real(split, "total");
    json_real_set(json_object_get(split, "preparation"), et_get_real(split, "preparation") + between);
    json_real_set(json_object_get(split, "total"), total);
    return split;
}

static et_status run_all(cross_validation *work, json_t **summary, et_error *err) {
    const char *path = et_get_text(work->options, "output");
    const char *stream = et_find_stream(work->options);
    if (stream)
        return et_fail(err, ET_INVALID,
                       "--k-fold reads the data once for each fold, so it needs a file, not %s", stream);
    bool coordinates = et_comm_rank(work->context->comm) == 0;
    if (coordinates)
        ET_TRY(et_run_folder_open(&work->folder, path, et_old_run_of(work->options), true, NULL, err));
    if (coordinates) ET_TRY(check_request(work, err));
    ET_ALLOC(work->summaries, json_array(), err);
    for (int number = 1; number <= work->count; number++) ET_TRY(run_fold(work, number, err));
    ET_ALLOC(*summary,
             json_pack("{ss so so so sO so}", "status", overall_status(work->summaries), "run",
                       et_json_text(path), "metrics", aggregate(work->summaries, false), "deviations",
                       aggregate(work->summaries, true), "folds", work->summaries, "seconds",
                       time_split(work->summaries, et_now() - work->started)),
             err);
    return coordinates ? et_save_summary(&work->folder, *summary, err) : ET_OK;
}

et_status et_run_folds(etude_context *context, const json_t *options, json_t **summary, et_error *err) {
    cross_validation work = {context, options, (int)et_get_int(options, "k_fold"), .started = et_now()};
    et_status status = run_all(&work, summary, err);
    json_decref(work.request);
    json_decref(work.summaries);
    et_run_folder_close(&work.folder);
    return status;
}
