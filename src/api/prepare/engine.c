#include "api/prepare/engine.h"

#include "api/device.h"
#include "api/prepare/fit_run.h"
#include "api/prepare/frozen.h"
#include "base/machine.h"
#include "base/team.h"
#include "model/pretrained/base.h"
#include "train/settings.h"

#include <math.h>

/* A config's threads are kept even on fewer cores, because they can change bfloat16's bits. Only the option,
 * or OpenMP's own limit, lowers them. */
void et_settle_threads(et_preparation *prepared, const json_t *options, const et_notices *notices) {
    json_t *trainer = et_section_of(prepared, "trainer"), *threads = json_object_get(trainer, "threads");
    int wanted = (int)json_integer_value(threads);
    int granted =
        et_team_granted(et_is_chosen(options, "threads") ? ET_MIN(wanted, et_core_budget(options)) : wanted);
    if (granted == wanted) return;
    et_notice(notices, "trainer.threads is lowered from %d to the %d allowed%s", wanted, granted,
              et_get_bool(trainer, "use_mixed_precision") ? ", which can change rounding" : "");
    json_integer_set(threads, granted);
}

static et_status open_device(et_device **device, const json_t *trainer, const json_t *options,
                             et_error *err) {
    int per_shard = (int)et_get_int(trainer, "threads"), budget = et_core_budget(options);
    int abreast = (int)ET_MIN(budget, et_shards_per_step(trainer));
    /* A shard of one thread that runs alone, as on a worker with no other, may borrow the idle ones. Only
     * oneDNN's bits would change with that. */
    et_cpu_options cpu = {per_shard > 1 ? per_shard : abreast, et_isa_cap(),
                          .serial_library = per_shard == 1};
    return et_cpu_device_new(device, &cpu, err);
}

static et_status open_executor(et_engine *engine, const et_preparation *prepared, const et_notices *notices,
                               et_error *err) {
    const json_t *trainer = et_section_of(prepared, "trainer");
    ET_TRY(et_executor_open(
        &engine->executor, prepared->model, engine->device,
        et_choose_precision(engine->device, et_get_bool(trainer, "use_mixed_precision"), notices), err));
    engine->executor.recomputes = et_get_bool(trainer, "enable_gradient_checkpointing");
    return ET_OK;
}

et_status et_engine_open_dry(et_engine *engine, const et_preparation *prepared, const json_t *options,
                             et_error *err) {
    ET_TRY(open_device(&engine->device, et_section_of(prepared, "trainer"), options, err));
    et_device_make_dry(engine->device);
    return open_executor(engine, prepared, NULL, err);
}

static void notice_other_arithmetic(const et_engine *engine, const et_checkpoint *resumed,
                                    const et_notices *notices) {
    const char *before = et_get_text(resumed->position, "arithmetic");
    et_arithmetic now = et_arithmetic_of(engine->device, engine->executor.precision);
    if (before && strcmp(before, now.text) != 0)
        et_notice(notices,
                  "the kernels change from %s to %s, so from here the results differ from an unbroken run's",
                  before, now.text);
}

et_status et_engine_start(et_engine *engine, et_preparation *prepared, const json_t *options,
                          const et_notices *notices, et_error *err) {
    const json_t *config = et_config_root(prepared->config);
    ET_TRY(et_prepare_frozen(prepared, options, notices, err));
    engine->planned_bytes = ET_MAX(et_footprint_total(&engine->forecast.memory), et_peak_resident_bytes());
    ET_TRY(open_device(&engine->device, et_get(config, "trainer"), options, err));
    ET_TRY(open_executor(engine, prepared, notices, err));
    if (prepared->resumed) notice_other_arithmetic(engine, prepared->resumed, notices);
    if (prepared->initial.model)
        return et_weights_load(&prepared->model->weights, engine->executor.weights,
                               prepared->initial.weights_path.text, err);
    if (prepared->resumed) return ET_OK;
    return et_model_initialise(prepared->model, (uint64_t)et_get_int(config, "seed"),
                               engine->executor.weights, notices, err);
}

et_status et_engine_open(et_engine *engine, et_preparation *prepared, const json_t *options,
                         const et_notices *notices, et_error *err) {
    ET_TRY(et_fit_run(&engine->forecast, prepared, options, notices, err));
    return et_engine_start(engine, prepared, options, notices, err);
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
                            .comm = prepared->comm,
                            .deadline = INFINITY};
    memcpy(training.splits, prepared->splits, sizeof training.splits);
    return training;
}
