#include "api/engine.h"

#include "base/team.h"
#include "train/settings.h"

#include <math.h>
#include <stdlib.h>

static et_precision choose_precision(const et_device *device, const json_t *trainer,
                                     const et_notices *notices) {
    const char *request = getenv("ETUDE_BFLOAT16");
    if (!et_get_bool(trainer, "use_mixed_precision")) return ET_FLOAT32;
    if (request && strcmp(request, "simulate") == 0) return ET_SIMULATED_BFLOAT16;
    if (et_device_describe(device)->bfloat16) return ET_BFLOAT16;
    et_notice(notices, "this processor has no bfloat16 instructions, so training uses float32");
    return ET_FLOAT32;
}

/* A config's threads are kept even on fewer cores, because they can change bits. Only the option, or OpenMP's
 * own limit, lowers them. */
static et_status open_device(et_device **device, json_t *trainer, const json_t *options,
                             const et_notices *notices, et_error *err) {
    int wanted = (int)et_get_int(trainer, "threads"), budget = et_core_budget(options);
    int per_shard = et_team_granted(et_is_chosen(options, "threads") ? ET_MIN(wanted, budget) : wanted);
    if (per_shard != wanted) {
        et_notice(notices, "trainer.threads is lowered from %d to the %d allowed, which can change rounding",
                  wanted, per_shard);
        json_integer_set(json_object_get(trainer, "threads"), per_shard);
    }
    if (per_shard > 1) return et_open_device(device, per_shard, ET_PRODUCTS_BY_COST, err);
    /* Our own products give the same bits on any number of threads, so then the cores change nothing. */
    return et_open_device(device, (int)ET_MIN(budget, et_shards_per_step(trainer)), ET_PRODUCTS_OWN, err);
}

et_status et_engine_open(et_engine *engine, et_preparation *prepared, const json_t *options,
                         const et_notices *notices, et_error *err) {
    json_t *config = et_config_root(prepared->config), *trainer = json_object_get(config, "trainer");
    ET_TRY(open_device(&engine->device, trainer, options, notices, err));
    ET_TRY(et_executor_open(&engine->executor, prepared->model, engine->device,
                            choose_precision(engine->device, trainer, notices), err));
    if (prepared->initial.model)
        return et_weights_load(&prepared->model->weights, engine->executor.weights,
                               prepared->initial.weights_path.text, err);
    if (!prepared->resumed)
        et_weights_initialise(&prepared->model->weights, (uint64_t)et_get_int(config, "seed"),
                              engine->executor.weights);
    return ET_OK;
}

void et_engine_close(et_engine *engine) {
    et_executor_close(&engine->executor);
    et_device_free(engine->device);
    *engine = (et_engine){0};
}

et_training et_training_of(const et_preparation *prepared, et_engine *engine) {
    et_training training = {.config = prepared->config,
                            .epoch_rows = prepared->epoch_rows,
                            .sample_weights = prepared->sample_weights,
                            .executor = &engine->executor,
                            .deadline = INFINITY};
    memcpy(training.splits, prepared->splits, sizeof training.splits);
    return training;
}
