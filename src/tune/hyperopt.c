#include "tune/hyperopt.h"

#include "base/json.h"
#include "config/tree.h"
#include "config/words.h"
#include "tune/sampler.h"
#include "tune/scheduler.h"

#include <math.h>

static const et_schema executor_schema = {
    .name = "executor",
    .help = "The budget of a search, and what a trial may use.",
    .keys =
        (const et_key[]){
            {"num_samples", ET_KEY_INT, .min = 1, .max = ET_MOST_TRIALS,
             .help =
                 "Configurations to try at each point of the grid. If null: as many as a time limit allows, "
                 "else one set of Hyperband's brackets, else 10; with a grid, 1."},
            {"time_budget_s", ET_KEY_REAL, ET_KEY_ABOVE_MIN, .max = INFINITY,
             .help = "Seconds after which the search ends, as with `--time-limit`."},
            {"max_concurrent_trials", ET_KEY_INT, ET_KEY_AUTO | ET_KEY_NULLABLE, "auto", .min = 1,
             .max = 65536, .help = "Trials that run at once, as with `--jobs`."},
            {"cpu_resources_per_trial", ET_KEY_INT, .fallback = "1", .min = 1, .max = 1024,
             .help = "Threads of each trial."},
            {"trial_timeout_s", ET_KEY_REAL, ET_KEY_ABOVE_MIN, .max = INFINITY,
             .help = "Seconds that an epoch may take before its trial counts as hung. If null: 30 times the "
                     "study's longest epoch, and at least 300."},
            {"max_parameters", ET_KEY_INT, .min = 1, .max = INFINITY,
             .help = "A model with more parameters is ruled out before it trains."},
            {"max_prediction_us", ET_KEY_REAL, ET_KEY_ABOVE_MIN, .max = INFINITY,
             .help = "So is one that is expected to take more microseconds to predict a row."},
            {"scheduler", ET_KEY_SECTION, ET_KEY_OPTIONAL, .schema = &et_scheduler_schema,
             .help =
                 "Which trials stop early. If left out: `hyperband` for the built-in space, else `fifo`."},
            {0}},
    .aliases = "pruner=scheduler",
    .ignored = "type storage study_name kubernetes_namespace",
    .unsupported = "gpu_resources_per_trial=0",
};

const et_schema et_hyperopt_schema = {
    .name = "hyperopt",
    .help = "The search of `etude tune`.",
    .keys =
        (const et_key[]){
            {"goal", ET_KEY_CHOICE, .choices = "minimize maximize",
             .help = "If null, whichever suits the metric."},
            {"output_feature", ET_KEY_TEXT, .help = "The output whose metric scores a trial, or `combined`."},
            {"metric", ET_KEY_TEXT,
             .help = "If this and `output_feature` are null, the trainer's validation metric."},
            {"split", ET_KEY_CHOICE, .fallback = "validation", .choices = "validation",
             .unsupported = "training test", .help = "The rows that score a trial."},
            {"parameters", ET_KEY_SECTION, ET_KEY_MAP, "{}", .schema = &et_parameter_schema,
             .help = "The space. Without any, Etude searches one that suits the model."},
            {"search_alg", ET_KEY_SECTION, .schema = &et_sampler_schema, .help = "What to try next."},
            {"executor", ET_KEY_SECTION, .schema = &executor_schema, .help = "Budgets and pruning."},
            {0}},
};

static et_status resolve(et_config *copy, const et_config *config, et_error *err) {
    const et_schema holder = {
        .name = "config",
        .keys = (const et_key[]){{"hyperopt", ET_KEY_SECTION, .schema = &et_hyperopt_schema}, {0}}};
    et_slot section = et_at_key(config->root, "hyperopt");
    if (et_slot_get(section))
        ET_TRY(et_slot_import(copy, et_at_key(copy->root, "hyperopt"), config, section, err));
    ET_TRY(et_config_resolve(copy, &holder, NULL, err));
    const json_t *search = et_get(copy->root, "hyperopt"), *scheduler = et_scheduler_section(search);
    if (et_is_chosen(scheduler, "max_t") &&
        et_get_int(scheduler, "grace_period") > et_get_int(scheduler, "max_t"))
        return et_config_fail(copy, scheduler, "grace_period", err, "must be at most `max_t`");
    et_space space = {0};
    et_status status = et_space_read(&space, search, copy, err);
    et_space_free(&space);
    return status;
}

et_status et_hyperopt_resolve(json_t **search, const et_config *config, et_error *err) {
    et_config *copy;
    ET_TRY(et_config_new(&copy, err));
    et_status status = resolve(copy, config, err);
    *search = status == ET_OK ? json_incref(json_object_get(copy->root, "hyperopt")) : NULL;
    et_config_free(copy);
    return status;
}

et_status et_hyperopt_choose(json_t *search, int64_t epochs, et_error *err) {
    if (!et_is_chosen(search, "goal")) ET_TRY(et_json_set(search, "goal", json_string("minimize"), err));
    if (!et_is_chosen(search, "metric")) ET_TRY(et_json_set(search, "metric", json_string("loss"), err));
    json_t *scheduler = et_scheduler_section(search);
    if (!scheduler)
        return et_json_set(json_object_get(search, "executor"), "scheduler",
                           json_pack("{ss}", "type", "fifo"), err);
    if (!et_text_is(scheduler, "max_t", "auto")) return ET_OK;
    if (!epochs) epochs = et_text_is(scheduler, "type", "hyperband") ? 81 : 100;
    return et_json_set(scheduler, "max_t", json_integer(ET_MIN(epochs, ET_MOST_EPOCHS)), err);
}
