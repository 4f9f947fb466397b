/* etude_plan: what a run will take, without training it. */
#include "api/commands/anatomy.h"
#include "api/commands/scaling.h"
#include "api/context.h"
#include "api/device.h"
#include "api/prepare/engine.h"
#include "api/prepare/fit_run.h"
#include "api/run/summary.h"
#include "base/json.h"
#include "base/machine.h"
#include "report/forecast.h"
#include "train/rehearsal.h"
#include "train/settings.h"

#include <math.h>

static const et_schema plan_options = {
    .name = "options",
    .includes = ET_SCHEMAS(&et_run_options, &et_scaling_options),
};

typedef struct {
    const json_t *options;
    const atomic_bool *cancelled;
    et_preparation prepared;
    json_t *trainer; /* the config's */
    size_t preparation_bytes;
    et_error refusal; /* empty if the run fits */
    et_speeds speeds;
    et_forecast forecast;
    json_t *result;
} planning;

/* A peak that came from parsing will not come again, since the data is now prepared. */
static size_t peak_of_preparing(const et_preparation *prepared) {
    for (et_split split = 0; split < ET_SPLIT_COUNT; split++)
        if (prepared->tables[split] && !prepared->tables[split]->reused) return 0;
    return et_peak_resident_bytes();
}

static et_status prepare(planning *work, const et_notices *notices, et_error *err) {
    ET_TRY(et_prepare_config(&work->prepared, work->options, notices, err));
    ET_TRY(et_prepare_model(&work->prepared, work->options, notices, err));
    work->trainer = et_section_of(&work->prepared, "trainer");
    work->preparation_bytes = peak_of_preparing(&work->prepared);
    et_status status = et_fit_run(&work->forecast, &work->prepared, work->options, notices, err);
    if (status != ET_INVALID || !work->forecast.step_rows) return status;
    work->refusal = *err;
    return et_forecast_run(&work->forecast, &work->prepared, work->options, NULL, err);
}

static et_status describe_run(planning *work, et_error *err) {
    const et_forecast *forecast = &work->forecast;
    const json_t *trainer = work->trainer;
    json_int_t steps = et_is_chosen(trainer, "train_steps")
                           ? et_get_int(trainer, "train_steps")
                           : et_get_int(trainer, "epochs") * forecast->steps_per_epoch;
    ET_ALLOC(work->result,
             json_pack("{sI sI sI sI sI sI sI sI sb s{sf sf}}", "parameters",
                       (json_int_t)work->prepared.model->weights.parameters, "steps", steps,
                       "steps_per_epoch", (json_int_t)forecast->steps_per_epoch, "step_rows",
                       (json_int_t)forecast->step_rows, "shard_rows", (json_int_t)forecast->shard_rows,
                       "shards", (json_int_t)et_get_int(trainer, "shards"), "threads",
                       (json_int_t)et_get_int(trainer, "threads"), "eval_batch_size",
                       (json_int_t)et_get_int(trainer, "eval_batch_size"), "enable_gradient_checkpointing",
                       et_get_bool(trainer, "enable_gradient_checkpointing"), "flops", "step",
                       forecast->flops_per_step, "epoch", forecast->flops_per_epoch),
             err);
    return ET_OK;
}

static et_status describe_memory(planning *work, et_error *err) {
    const et_footprint *footprint = &work->forecast.memory;
    size_t limit, planned = ET_MAX(et_footprint_total(footprint), work->preparation_bytes);
    int64_t largest_batch;
    ET_TRY(et_memory_limit(&limit, work->options, err));
    ET_TRY(et_largest_batch(&largest_batch, &work->prepared, work->options, err));
    return et_json_set(work->result, "memory",
                       json_pack("{sI sI sb sI sI so}", "planned_bytes", (json_int_t)planned, "limit_bytes",
                                 (json_int_t)ET_MIN(limit, (size_t)INT64_MAX), "fits",
                                 !work->refusal.message[0], "largest_batch", (json_int_t)largest_batch,
                                 "mapped_bytes", (json_int_t)footprint->mapped, "parts",
                                 et_parts_of(footprint)),
                       err);
}

/* Changes the config into that of a run whose steps are short: fewer shards in turn, then fewer rows. */
static void shorten_steps(planning *work) {
    const double longest_seconds = 0.5;
    const et_forecast *forecast = &work->forecast;
    double rows = (double)forecast->step_rows * longest_seconds / et_step_seconds(forecast, &work->speeds);
    if (rows >= (double)forecast->step_rows) return;
    int64_t at_once = et_get_int(work->trainer, "threads") == 1
                          ? ET_MIN(et_core_budget(work->options), et_shards_per_step(work->trainer))
                          : 1;
    json_integer_set(json_object_get(work->trainer, "gradient_accumulation_steps"), 1);
    json_integer_set(json_object_get(work->trainer, "shards"), at_once);
    json_integer_set(json_object_get(work->trainer, "batch_size"),
                     at_once * ET_MIN(forecast->shard_rows, (int64_t)ceil(rows / (double)at_once)));
}

/* `taken` is the time of a step of `sample`. */
static et_speeds fitted_speeds(const planning *work, const et_forecast *sample, et_step_time taken) {
    const et_speeds *speeds = &work->speeds;
    double seconds = taken.gradient * et_load_seconds(work->forecast.gradient, speeds) /
                         et_load_seconds(sample->gradient, speeds) +
                     taken.update * et_load_seconds(work->forecast.update, speeds) /
                         et_load_seconds(sample->update, speeds);
    double slowness = seconds / et_step_seconds(&work->forecast, speeds);
    return (et_speeds){speeds->flops_per_second / slowness, speeds->bytes_per_second / slowness,
                       speeds->seconds_per_op * slowness};
}

/* Corrects the machine's speeds by how long the model's real steps take. */
static et_status time_short_steps(planning *work, et_error *err) {
    const double duration = 0.4;
    et_engine engine = {0};
    et_step_time taken;
    shorten_steps(work);
    et_status status = et_engine_open(&engine, &work->prepared, work->options, NULL, err);
    et_training job = et_training_of(&work->prepared, &engine);
    job.cancelled = work->cancelled;
    if (status == ET_OK) status = et_time_steps(&taken, &job, duration, err);
    if (status == ET_OK) work->speeds = fitted_speeds(work, &engine.forecast, taken);
    et_engine_close(&engine);
    return status;
}

static et_status correct_speeds(planning *work, et_error *err) {
    json_t *as_planned;
    ET_ALLOC(as_planned, json_deep_copy(work->trainer), err);
    et_status status = time_short_steps(work, err);
    if (json_object_update(work->trainer, as_planned) != 0) status = et_fail_memory(err);
    json_decref(as_planned);
    return status;
}

static et_status describe_time(planning *work, et_error *err) {
    if (!work->refusal.message[0]) ET_TRY(correct_speeds(work, err));
    double step = et_step_seconds(&work->forecast, &work->speeds),
           epoch = et_epoch_seconds(&work->forecast, &work->speeds);
    double epochs = et_get_real(work->result, "steps") / (double)work->forecast.steps_per_epoch;
    return et_json_set(work->result, "seconds",
                       json_pack("{sf sf sf}", "step", step, "epoch", epoch, "total", epochs * epoch), err);
}

static et_status run_stages(planning *work, const et_notices *notices, et_error *err) {
    ET_TRY(et_read_network(&(et_network){0}, work->options, err));
    ET_TRY(prepare(work, notices, err));
    ET_TRY(describe_run(work, err));
    ET_TRY(describe_memory(work, err));
    ET_TRY(et_measure_speeds(&work->speeds, err));
    et_anatomy anatomy = {work->prepared.model, &work->speeds, work->result};
    et_forecast again;
    ET_TRY(et_forecast_run(&again, &work->prepared, work->options,
                           &(et_onlooker){et_describe_plans, &anatomy}, err));
    return describe_time(work, err);
}

/* A run that does not fit is described too, and then refused. */
static et_status plan(etude_context *context, const json_t *options, et_error *err) {
    planning work = {.options = options, .cancelled = &context->cancelled};
    et_status status = run_stages(&work, &context->notices, err);
    if (status == ET_OK) et_report_forecast(&context->result_text, work.result);
    if (status == ET_OK && et_is_chosen(options, "workers"))
        status = et_estimate_scaling(work.result, &context->result_text, &work.prepared, options,
                                     &work.speeds, err);
    if (status == ET_OK) {
        et_deliver(context, work.result);
        if (work.refusal.message[0]) status = et_fail(err, ET_INVALID, "%s", work.refusal.message);
    }
    json_decref(work.result);
    et_preparation_free(&work.prepared);
    return status;
}

etude_status etude_plan(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&plan_options, plan}, options);
}
