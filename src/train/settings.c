#include "train/settings.h"

#include "train/evaluator.h"
#include "train/optimizer.h"
#include "train/plateau.h"
#include "train/restraint.h"
#include "train/schedule.h"
#include "train/stepper.h"
#include "train/workers.h"

#include <math.h>

static const et_schema scheduler_schema = {
    .name = "learning_rate_scheduler",
    .help = "The learning rate's course.",
    .includes = ET_SCHEMAS(&et_schedule_schema, &et_rate_cut_schema),
};

static const et_schema length_schema = {
    .name = "length",
    .keys =
        (const et_key[]){
            {"epochs", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = 1, .max = 1e9,
             .help = "Passes over the training rows."},
            {"train_steps", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1e15,
             .help = "Updates to make, in place of `epochs`."},
            {"schedule_epochs", ET_KEY_REAL, ET_KEY_AUTO | ET_KEY_ABOVE_MIN, "auto", .max = 1e15,
             .help = "The epochs that the rate's schedule spans: by default the run's first length. Later "
                     "ones keep the final rate."},
            {"early_stop", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = -1, .max = 1e9,
             .help = "Stops after this many evaluations without a better score; 0 or -1 never does."},
            {0}},
};

static const et_schema step_schema = {
    .name = "step",
    .keys =
        (const et_key[]){
            {"batch_size", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = 1, .max = 1e9,
             .help = "Rows in a batch, over all shards. An epoch's last batch may be shorter."},
            {"gradient_accumulation_steps", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = 1, .max = ET_MAX_SHARDS,
             .help = "Batches in one update. They are further shards of one step."},
            {"effective_batch_size", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = 1, .max = 1e9,
             .help = "Rows in one update. It decides whichever of the two keys above is `auto`."},
            {"learning_rate", ET_KEY_REAL, ET_KEY_AUTO, "auto", .max = INFINITY,
             .help = "The rate, or with a schedule its peak."},
            {"optimizer", ET_KEY_SECTION, .schema = &et_optimizer_schema, .help = "The update rule."},
            {"learning_rate_scheduler", ET_KEY_SECTION, .schema = &scheduler_schema,
             .help = "How the rate changes."},
            {"weight_averaging", ET_KEY_REAL, ET_KEY_BELOW_MAX | ET_KEY_AUTO, "auto", .max = 1,
             .help = "The model that is scored and saved is a moving average of the weights, of which each "
                     "step keeps this share, or less early in the run. 0 turns it off."},
            {"should_shuffle", ET_KEY_BOOL, .fallback = "true",
             .help = "Takes the rows in a new order each epoch."},
            {"bucketing_field", ET_KEY_TEXT, ET_KEY_NULLABLE,
             .help =
                 "A sequence, text or timeseries feature: each batch then has rows of similar length in it."},
            {"shards", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = 1, .max = ET_MAX_SHARDS,
             .help = "The pieces that a batch is cut into. Their number changes only rounding and batch "
                     "statistics."},
            {"threads", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = 1, .max = 1024,
             .help =
                 "Threads for each shard. With one, shards run side by side on the cores that there are."},
            {"use_mixed_precision", ET_KEY_BOOL, .fallback = "false",
             .help = "Trains with matrix products in bfloat16, where the processor has it. Weights stay "
                     "float32."},
            {"enable_gradient_checkpointing", ET_KEY_BOOL, .fallback = "false",
             .help =
                 "Computes activations again for the backward pass instead of keeping them: the same bits "
                 "in less memory and more time. A run that needs it to fit turns it on."},
            {"initial_model", ET_KEY_TEXT, ET_KEY_NULLABLE,
             .help = "A run whose model, with its features and preprocessing, is the starting point."},
            {"layers_to_freeze_regex", ET_KEY_TEXT, ET_KEY_NULLABLE,
             .help = "Weights whose names contain a match are not trained."},
            {0}},
};

static const et_schema evaluation_schema = {
    .name = "evaluation",
    .keys =
        (const et_key[]){
            {"validation_field", ET_KEY_TEXT, ET_KEY_NULLABLE,
             .help = "The output whose metric picks the best model, or `combined`. Null is the first output "
                     "that has the metric."},
            {"validation_metric", ET_KEY_TEXT, ET_KEY_NULLABLE,
             .help =
                 "That metric. Null is the output's usual one, or if no output is named, the combined loss."},
            {"eval_batch_size", ET_KEY_INT, ET_KEY_AUTO | ET_KEY_NULLABLE, "auto", .min = 1, .max = 1e9,
             .help = "Rows at a time in evaluation and prediction."},
            {"evaluate_training_set", ET_KEY_BOOL, .fallback = "false",
             .help = "Scores the training rows at every evaluation, not only at the end."},
            {"evaluate_test_set", ET_KEY_BOOL, .fallback = "true",
             .help = "Scores the test rows at every evaluation, not only at the end."},
            {"steps_per_checkpoint", ET_KEY_INT, .fallback = "0", .max = 1e15,
             .help = "Evaluates and saves after every so many steps. With 0 it evaluates after each epoch."},
            {"checkpoints_per_epoch", ET_KEY_INT, .fallback = "0", .max = 1e9,
             .help = "The same, as a count within each epoch."},
            {"seconds_per_checkpoint", ET_KEY_REAL, .fallback = "30", .max = 1e9,
             .help = "Saves when the last checkpoint is this old, without evaluating; 0 never does."},
            {0}},
};

const et_schema et_trainer_schema = {
    .name = "trainer",
    .help = "How the model is trained. Each `auto` is replaced by Etude's choice in the run's config.yaml.",
    .includes = ET_SCHEMAS(&length_schema, &step_schema, &et_workers_schema, &et_restraint_schema,
                           &evaluation_schema, &et_batch_growth_schema),
    .ignored = "compile shuffle_buffer_size weight_regularization",
    .unsupported = "eval_steps=null skip_all_evaluation=false loss_balancing=none "
                   "model_soup=null modality_dropout=0",
};

static et_status check_sizes(const et_config *config, const json_t *trainer, et_error *err) {
    long long batch = et_get_int(trainer, "batch_size"),
              effective = et_get_int(trainer, "effective_batch_size");
    if (et_get_int(trainer, "steps_per_checkpoint") && et_get_int(trainer, "checkpoints_per_epoch"))
        return et_config_fail(config, trainer, "checkpoints_per_epoch", err,
                              "set this or steps_per_checkpoint, not both");
    if (effective && effective / batch != et_accumulation(trainer) &&
        effective / et_accumulation(trainer) != batch)
        return et_config_fail(config, trainer, "effective_batch_size", err,
                              "%lld is not batch_size (%lld) times gradient_accumulation_steps (%lld)",
                              effective, batch, (long long)et_accumulation(trainer));
    if (et_shards_per_step(trainer) > ET_MAX_SHARDS)
        return et_config_fail(config, trainer, "shards", err,
                              "with accumulation a step would have more than %d", ET_MAX_SHARDS);
    if (batch > et_get_int(trainer, "max_batch_size"))
        return et_config_fail(config, trainer, "max_batch_size", err, "it is below batch_size, which is %lld",
                              batch);
    return ET_OK;
}

static et_status check_bucketing(const et_config *config, const json_t *trainer, et_error *err) {
    static const char *const lists[] = {"input_features", "output_features"};
    const char *name = et_get_text(trainer, "bucketing_field");
    if (!name) return ET_OK;
    for (size_t side = 0; side < ET_COUNT(lists); side++) {
        const json_t *list = et_get(et_config_root(config), lists[side]);
        for (size_t i = 0; i < json_array_size(list); i++)
            if (et_text_is(json_array_get(list, i), "name", name) &&
                et_get_choice(json_array_get(list, i), "type",
                              side ? "sequence text" : "sequence text timeseries") >= 0)
                return ET_OK;
    }
    return et_config_fail(
        config, trainer, "bucketing_field", err,
        "no sequence, text or timeseries input, and no sequence or text output, is named '%s'", name);
}

et_status et_trainer_check(const et_config *config, const et_notices *notices, et_error *err) {
    const json_t *trainer = et_get(et_config_root(config), "trainer");
    const json_t *outputs = et_get(et_config_root(config), "output_features");
    for (size_t o = 0; o < json_array_size(outputs); o++)
        if (et_text_is(json_array_get(outputs, o), "name", ET_COMBINED))
            return et_config_fail(
                config, json_array_get(outputs, o), "name", err,
                "this name stands for all outputs together; choose another, and set `column: combined`");
    et_plateau_rule rule;
    ET_TRY(et_objective_of(&rule.objective, config, trainer, "validation_metric", err));
    ET_TRY(et_rate_cut_rule(&rule, config, err));
    ET_TRY(et_batch_growth_rule(&rule, config, err));
    ET_TRY(check_sizes(config, trainer, err));
    ET_TRY(check_bucketing(config, trainer, err));
    long long per_update = et_get_int(trainer, "batch_size") * et_accumulation(trainer);
    if (et_is_chosen(trainer, "effective_batch_size") &&
        et_get_int(trainer, "effective_batch_size") != per_update)
        et_notice(notices,
                  "trainer.effective_batch_size is no whole number of batches, so an update has %lld rows",
                  per_update);
    ET_TRY(et_optimizer_check(config, et_get(trainer, "optimizer"), err));
    return et_schedule_check(config, et_get(trainer, "learning_rate_scheduler"), notices, err);
}

static et_status check_watched_rows(const et_config *config, const json_t *section, const char *key,
                                    const et_plateau_rule *rule, const size_t *rows, et_error *err) {
    if (rule->most_triggers == 0 || rows[rule->split] > 0) return ET_OK;
    return et_config_fail(config, section, key, err, "there are no %s rows to watch",
                          et_get_text(section, key));
}

et_status et_trainer_check_rows(const et_config *config, const size_t rows[ET_SPLIT_COUNT], size_t epoch_rows,
                                const et_notices *notices, et_error *err) {
    const json_t *trainer = et_get(et_config_root(config), "trainer"),
                 *scheduler = et_get(trainer, "learning_rate_scheduler");
    et_plateau_rule rule;
    ET_TRY(et_rate_cut_rule(&rule, config, err));
    ET_TRY(check_watched_rows(config, scheduler, "reduce_eval_split", &rule, rows, err));
    ET_TRY(et_batch_growth_rule(&rule, config, err));
    ET_TRY(check_watched_rows(config, trainer, "increase_batch_size_eval_split", &rule, rows, err));
    if (rows[ET_VALIDATION] == 0)
        et_notice(notices, "there are no validation rows, so nothing stops early and the last model is kept");

    double per_epoch = (double)et_steps_per_epoch(trainer, epoch_rows),
           horizon = et_get_real(trainer, "schedule_epochs");
    double epochs = et_planned_epochs(trainer, epoch_rows);
    bool has_horizon = et_is_chosen(scheduler, "decay") || et_get_real(scheduler, "warmup_fraction") > 0;
    if (has_horizon && round(epochs * per_epoch) < round(horizon * per_epoch))
        et_notice(notices,
                  "the run ends after %g of the %g epochs that the rate's schedule spans; "
                  "trainer.schedule_epochs=auto fits a new run's schedule to it",
                  epochs, horizon);
    if (has_horizon && round(epochs * per_epoch) > round(horizon * per_epoch))
        et_notice(notices,
                  "the rate's schedule spans %g of the %g epochs, and then keeps its final rate; "
                  "trainer.schedule_epochs changes that",
                  horizon, epochs);
    return ET_OK;
}
