#include "train/settings.h"

#include "train/evaluator.h"
#include "train/optimizer.h"
#include "train/schedule.h"
#include "train/stepper.h"

#include <math.h>

const et_schema et_trainer_schema = {
    .name = "trainer",
    .help = "How the model is trained. Each `auto` is replaced by Etude's choice in the run's config.yaml.",
    .keys =
        (const et_key[]){
            {"epochs", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = 1, .max = 1e9,
             .help = "Passes over the training rows."},
            {"batch_size", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = 1, .max = 1e9,
             .help = "Rows in a step, over all shards. An epoch's last batch may be shorter."},
            {"learning_rate", ET_KEY_REAL, ET_KEY_AUTO, "auto", .max = INFINITY,
             .help = "The rate, or with a schedule its peak."},
            {"optimizer", ET_KEY_SECTION, .schema = &et_optimizer_schema, .help = "The update rule."},
            {"learning_rate_scheduler", ET_KEY_SECTION, .schema = &et_schedule_schema,
             .help = "How the rate changes."},
            {"should_shuffle", ET_KEY_BOOL, .fallback = "true",
             .help = "Takes the rows in a new order each epoch."},
            {"early_stop", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = -1, .max = 1e9,
             .help = "Stops after this many evaluations without a better score; 0 or -1 never does."},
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
            {"shards", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = 1, .max = ET_MAX_SHARDS,
             .help = "The pieces that a batch is cut into. More need less memory, and change only rounding "
                     "and batch statistics."},
            {"threads", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = 1, .max = 1024,
             .help = "Threads for each shard."},
            {"use_mixed_precision", ET_KEY_BOOL, .fallback = "false",
             .help = "Trains with matrix products in bfloat16, where the processor has it. Weights stay "
                     "float32."},
            {0}},
    .ignored = "compile shuffle_buffer_size weight_regularization",
    .unsupported = "bucketing_field=null eval_steps=null skip_all_evaluation=false loss_balancing=none "
                   "model_soup=null modality_dropout=0 "
                   "learning_rate_scaling train_steps=null max_batch_size effective_batch_size=auto "
                   "gradient_accumulation_steps=auto "
                   "steps_per_checkpoint=0 checkpoints_per_epoch=0 regularization_type "
                   "regularization_lambda=0 gradient_clipping "
                   "increase_batch_size_on_plateau=0 layers_to_freeze_regex=null",
};

static et_metrics_kind kind_of(const json_t *output) {
    return et_metrics_kind_of((et_feature_type)et_get_choice(output, "type", ET_FEATURE_TYPES));
}

et_status et_objective_of(et_objective *out, const et_config *config, et_error *err) {
    const json_t *trainer = et_get(et_config_root(config), "trainer");
    const json_t *outputs = et_get(et_config_root(config), "output_features");
    const char *field = et_get_text(trainer, "validation_field"),
               *metric = et_get_text(trainer, "validation_metric");
    bool by_loss = !metric || strcmp(metric, "loss") == 0;
    if (field ? strcmp(field, ET_COMBINED) == 0 : by_loss) {
        if (!by_loss)
            return et_config_fail(config, trainer, "validation_metric", err,
                                  "`combined` has only the metric `loss`");
        out->output = ET_COMBINED;
        return et_metric_find(&out->metric, ET_METRICS_NUMBER, "loss", err);
    }
    et_error lacking = {0};
    for (size_t o = 0; o < json_array_size(outputs); o++) {
        const json_t *output = json_array_get(outputs, o);
        if (field && !et_text_is(output, "name", field)) continue;
        *out = (et_objective){et_get_text(output, "name"), et_metric_default(kind_of(output))};
        if (!metric || et_metric_find(&out->metric, kind_of(output), metric, &lacking) == ET_OK) return ET_OK;
    }
    if (lacking.message[0])
        return et_config_fail(config, trainer, "validation_metric", err, "%s", lacking.message);
    return et_config_fail(config, trainer, "validation_field", err, "there is no output feature named '%s'",
                          field);
}

et_status et_trainer_check(const et_config *config, const et_notices *notices, et_error *err) {
    const json_t *trainer = et_get(et_config_root(config), "trainer");
    const json_t *outputs = et_get(et_config_root(config), "output_features");
    for (size_t o = 0; o < json_array_size(outputs); o++)
        if (et_text_is(json_array_get(outputs, o), "name", ET_COMBINED))
            return et_config_fail(
                config, json_array_get(outputs, o), "name", err,
                "this name stands for all outputs together; choose another, and set `column: combined`");
    et_objective objective;
    ET_TRY(et_objective_of(&objective, config, err));
    ET_TRY(et_optimizer_check(config, et_get(trainer, "optimizer"), err));
    return et_schedule_check(config, et_get(trainer, "learning_rate_scheduler"), notices, err);
}
