#include "api/prepare/fit_run.h"

#include "api/budget.h"
#include "api/prepare/engine.h"
#include "api/prepare/frozen.h"
#include "base/json.h"
#include "model/pretrained/frozen.h"
#include "report/display.h"
#include "train/settings.h"
#include "train/stepper.h"

#include <stdio.h>

#define RECOMPUTES "enable_gradient_checkpointing"

typedef struct {
    const et_preparation *prepared;
    const json_t *options;
    json_t *trainer;
    et_budget room;
    int64_t first_shards, first_eval_rows;
    bool first_recomputes;
    et_forecast latest;
} fitting;

/* A checkpoint is mapped until the first step, when activations take its place. */
static void count_resumed(et_footprint *memory, et_holdings held, const et_checkpoint *resumed) {
    size_t file = resumed ? resumed->file.size : 0,
           later = memory->parts[ET_PART_ACTIVATIONS] + memory->parts[ET_PART_SCRATCH];
    held.code -= ET_MIN(held.code, file);
    held.mapped += file > later ? file - later : 0;
    et_count_process(memory, held);
}

/* A frozen encoder's weights are held before training and after it, in place of the optimizer and
 * activations. Its outputs stay. */
static void count_frozen(et_footprint *memory, const et_preparation *prepared) {
    size_t meanwhile = memory->parts[ET_PART_OPTIMIZER] + memory->parts[ET_PART_ACTIVATIONS],
           outputs = et_frozen_output_bytes(prepared);
    memory->parts[ET_PART_WEIGHTS] += ET_MAX(et_borrowing_bytes(prepared->model), meanwhile) - meanwhile;
    memory->parts[ET_PART_DATA] += outputs;
    memory->mapped += outputs;
}

static et_status count_dry(fitting *fit, const et_onlooker *onlooker, et_error *err) {
    et_engine engine = {0};
    et_status status = et_engine_open_dry(&engine, fit->prepared, fit->options, err);
    et_training job = et_training_of(fit->prepared, &engine);
    job.resumed = (et_checkpoint *)fit->prepared->resumed;
    job.debug_path = et_get_bool(fit->options, "debug") ? "" : NULL;
    if (status == ET_OK) status = et_count_training(&fit->latest, &job, onlooker, err);
    et_engine_close(&engine);
    if (!fit->room.held.own)
        fit->room.held = et_process_holdings(); /* with the code that oneDNN has generated */
    count_frozen(&fit->latest.memory, fit->prepared);
    count_resumed(&fit->latest.memory, fit->room.held, fit->prepared->resumed);
    return status;
}

et_status et_forecast_run(et_forecast *out, const et_preparation *prepared, const json_t *options,
                          const et_onlooker *onlooker, et_error *err) {
    fitting fit = {.prepared = prepared, .options = options, .room.held = prepared->held};
    et_status status = count_dry(&fit, onlooker, err);
    *out = fit.latest;
    return status;
}

static et_status start_fitting(fitting *fit, et_preparation *prepared, const json_t *options, et_error *err) {
    json_t *trainer = et_section_of(prepared, "trainer");
    *fit = (fitting){prepared,
                     options,
                     trainer,
                     .first_shards = et_get_int(trainer, "shards"),
                     .first_eval_rows = et_get_int(trainer, "eval_batch_size"),
                     .first_recomputes = et_get_bool(trainer, RECOMPUTES)};
    ET_TRY(et_budget_open(&fit->room, options, err));
    fit->room.held = prepared->held;
    return ET_OK;
}

static void set_number(const fitting *fit, const char *key, int64_t value) {
    json_integer_set(json_object_get(fit->trainer, key), value);
}

static et_status set_recomputes(const fitting *fit, bool recomputes, et_error *err) {
    return et_json_set(fit->trainer, RECOMPUTES, json_boolean(recomputes), err);
}

static et_status try_number(fitting *fit, const char *key, int64_t value, bool *fitting_now, et_error *err) {
    set_number(fit, key, value);
    ET_TRY(count_dry(fit, NULL, err));
    *fitting_now = et_budget_fits(&fit->room, &fit->latest.memory);
    return ET_OK;
}

static et_status try_eval_rows(void *user, int64_t rows, bool *fitting_now, et_error *err) {
    return try_number(user, "eval_batch_size", rows, fitting_now, err);
}

/* A multiple of the first shards keeps the cores and the workers evenly busy. */
static et_status try_shard_factor(void *user, int64_t factor, bool *fitting_now, et_error *err) {
    fitting *fit = user;
    return try_number(fit, "shards", factor * fit->first_shards, fitting_now, err);
}

static et_status try_batch(void *user, int64_t rows, bool *fitting_now, et_error *err) {
    return try_number(user, "batch_size", rows, fitting_now, err);
}

/* It stays off where it saves next to nothing. */
static et_status try_recomputing(fitting *fit, bool *fitting_now, et_error *err) {
    et_forecast without = fit->latest;
    size_t before = without.memory.parts[ET_PART_ACTIVATIONS] + without.memory.parts[ET_PART_SCRATCH];
    ET_TRY(set_recomputes(fit, true, err));
    ET_TRY(count_dry(fit, NULL, err));
    *fitting_now = et_budget_fits(&fit->room, &fit->latest.memory);
    if (*fitting_now ||
        et_footprint_total(&fit->latest.memory) + before / 10 < et_footprint_total(&without.memory))
        return ET_OK;
    fit->latest = without;
    return set_recomputes(fit, fit->first_recomputes, err);
}

/* 0 without batch statistics, else the rows that a shard needs for them. */
static int64_t rows_for_statistics(const et_weights *weights) {
    int64_t rows = 0;
    for (const et_weight *weight = weights->items; weight < weights->items + weights->count; weight++)
        if (weight->is_statistic && !weight->frozen) rows = ET_MAX(rows, weight->spans_places ? 1 : 2);
    return rows;
}

/* Each doubling of the shards holds one more gradient, so the most shards need not take the least memory.
 * Unless some fit, `latest` ends as the least. */
static et_status try_shards(fitting *fit, bool *fitting_now, et_error *err) {
    int64_t rows = ET_MIN(et_get_int(fit->trainer, "batch_size"), fit->prepared->epoch_rows.count),
            for_statistics = rows_for_statistics(&fit->prepared->model->weights),
            fewest_rows = ET_MAX(1, for_statistics);
    int64_t most =
        ET_MIN(rows / fewest_rows, ET_MAX_SHARDS / et_accumulation(fit->trainer)) / fit->first_shards;
    int64_t factor = 1, too_few = 1;
    et_forecast least = fit->latest;
    while (!*fitting_now && factor < most) {
        too_few = factor;
        factor = ET_MIN(2 * factor, most);
        ET_TRY(try_shard_factor(fit, factor, fitting_now, err));
        if (et_footprint_total(&fit->latest.memory) < et_footprint_total(&least.memory)) least = fit->latest;
    }
    if (*fitting_now) ET_TRY(et_dial_approach((et_dial){try_shard_factor, fit}, &factor, too_few, err));
    set_number(fit, "shards", factor * fit->first_shards);
    fit->latest = least;
    return ET_OK;
}

/* Shards that the user or an earlier start chose decide the bits, so they are only suggested. */
static et_status add_shards(fitting *fit, et_error *err) {
    et_forecast as_set = fit->latest;
    bool fitting_now = false;
    ET_TRY(try_shards(fit, &fitting_now, err));
    if (fitting_now && fit->prepared->shards_are_open) return ET_OK;
    if (!fit->prepared->shards_are_open) fit->latest = as_set;
    char remedy[160] = "choose a smaller model, or smaller inputs";
    if (fitting_now)
        snprintf(remedy, sizeof remedy,
                 "trainer.shards=%lld would fit, and change only rounding and batch statistics",
                 (long long)et_get_int(fit->trainer, "shards"));
    return et_budget_refuse(&fit->room, "this run", &fit->latest.memory, remedy, err);
}

/* Evaluation steps aside while training is fitted, and then takes what is left. */
static et_status shrink(fitting *fit, et_error *err) {
    int64_t eval_rows = 1;
    bool fitting_now;
    ET_TRY(try_eval_rows(fit, eval_rows, &fitting_now, err));
    if (!fitting_now) ET_TRY(try_recomputing(fit, &fitting_now, err));
    if (!fitting_now) ET_TRY(add_shards(fit, err));
    ET_TRY(et_dial_approach((et_dial){try_eval_rows, fit}, &eval_rows, fit->first_eval_rows + 1, err));
    do /* two counts of one size can differ by the allocator's slack */
        ET_TRY(try_eval_rows(fit, eval_rows, &fitting_now, err));
    while (!fitting_now && --eval_rows > 0);
    return ET_OK;
}

static void tell_choices(const fitting *fit, const et_notices *notices) {
    et_figure limit = et_figure_bytes((double)fit->room.limit);
    long long shards = et_get_int(fit->trainer, "shards"),
              eval_rows = et_get_int(fit->trainer, "eval_batch_size");
    if (et_get_bool(fit->trainer, RECOMPUTES) != fit->first_recomputes)
        et_notice(notices,
                  "to fit in %s, activations are recomputed, which takes longer and changes no result",
                  limit.text);
    if (shards != fit->first_shards && rows_for_statistics(&fit->prepared->model->weights))
        et_notice(
            notices,
            "to fit in %s, a batch is cut into %lld shards, so batch statistics are now those of %lld rows",
            limit.text, shards, (long long)fit->latest.shard_rows);
    else if (shards != fit->first_shards)
        et_notice(notices, "to fit in %s, a batch is cut into %lld shards, which changes only rounding",
                  limit.text, shards);
    if (eval_rows != fit->first_eval_rows)
        et_notice(notices, "to fit in %s, trainer.eval_batch_size is lowered to %lld", limit.text, eval_rows);
    if (fit->room.is_stated && et_footprint_total(&fit->latest.memory) > fit->room.limit)
        et_notice(notices,
                  "the prepared data (%s) is not counted against the limit: it is a mapped file, which "
                  "the system keeps in memory only while there is room",
                  et_figure_bytes((double)fit->latest.memory.mapped).text);
}

et_status et_fit_run(et_forecast *out, et_preparation *prepared, const json_t *options,
                     const et_notices *notices, et_error *err) {
    fitting fit;
    et_settle_threads(prepared, options, notices);
    ET_TRY(start_fitting(&fit, prepared, options, err));
    et_status status = count_dry(&fit, NULL, err);
    prepared->held = fit.room.held;
    if (status == ET_OK && !et_budget_fits(&fit.room, &fit.latest.memory)) status = shrink(&fit, err);
    *out = fit.latest;
    if (status == ET_OK) {
        tell_choices(&fit, notices);
        return ET_OK;
    }
    set_number(&fit, "shards", fit.first_shards);
    set_number(&fit, "eval_batch_size", fit.first_eval_rows);
    ET_TRY(set_recomputes(&fit, fit.first_recomputes, err));
    return status;
}

static et_status search_batch(int64_t *out, fitting *fit, int64_t rows, et_error *err) {
    int64_t most = (fit->prepared->epoch_rows.count - 1) / et_accumulation(fit->trainer) + 1;
    bool fitting_now = true;
    for (*out = 0; *out < most; rows *= 2) {
        rows = ET_MIN(rows, most);
        ET_TRY(try_batch(fit, rows, &fitting_now, err));
        if (!fitting_now) return et_dial_approach((et_dial){try_batch, fit}, out, rows, err);
        *out = rows;
    }
    return ET_OK;
}

et_status et_largest_batch(int64_t *out, et_preparation *prepared, const json_t *options, et_error *err) {
    fitting fit;
    ET_TRY(start_fitting(&fit, prepared, options, err));
    int64_t rows = et_get_int(fit.trainer, "batch_size");
    et_status status = search_batch(out, &fit, rows, err);
    set_number(&fit, "batch_size", rows);
    return status;
}
