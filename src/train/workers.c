#include "train/workers.h"

#include "base/json.h"
#include "train/settings.h"

#include <math.h>

const et_schema et_workers_schema = {
    .name = "workers",
    .keys =
        (const et_key[]){
            {"batch_size_per_worker", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1e9,
             .help = "Makes `batch_size` this times `worker_scale`."},
            {"learning_rate_scaling", ET_KEY_CHOICE, .fallback = "constant",
             .choices = "constant sqrt linear",
             .help =
                 "Multiplies the rate by 1, the root of `worker_scale`, or `worker_scale`. A warm-up then "
                 "starts from the unscaled rate."},
            {"worker_scale", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1e6,
             .help = "The workers that the two keys above count. Null is those that the run starts on, and "
                     "config.yaml keeps their number."},
            {0}},
};

static bool scales_rate(const json_t *trainer) {
    return et_get_choice(trainer, "learning_rate_scaling", "sqrt linear") >= 0;
}

double et_rate_scale(const json_t *trainer) {
    double workers = scales_rate(trainer) ? fmax(1, et_get_real(trainer, "worker_scale")) : 1;
    return et_text_is(trainer, "learning_rate_scaling", "sqrt") ? sqrt(workers) : workers;
}

static et_status scale_batch(et_config *config, json_t *trainer, int workers, et_error *err) {
    long long each = et_get_int(trainer, "batch_size_per_worker");
    if (!each && !scales_rate(trainer))
        return !et_is_chosen(trainer, "worker_scale")
                   ? ET_OK
                   : et_config_fail(config, trainer, "worker_scale", err,
                                    "it needs batch_size_per_worker or learning_rate_scaling");
    if (!et_is_chosen(trainer, "worker_scale"))
        ET_TRY(et_json_set(trainer, "worker_scale", json_integer(workers), err));
    long long scale = et_get_int(trainer, "worker_scale");
    if (!each) return ET_OK;
    if (et_is_chosen(trainer, "batch_size") && et_get_int(trainer, "batch_size") != each * scale)
        return et_config_fail(
            config, trainer, "batch_size", err,
            "it is not batch_size_per_worker (%lld) times the workers (%lld); set one of the two", each,
            scale);
    return et_json_set(trainer, "batch_size", json_integer(each * scale), err);
}

static void reshard(json_t *trainer, int workers, const et_checkpoint *resumed, const et_notices *notices) {
    if (workers <= et_shards_per_step(trainer) || workers <= et_get_int(resumed->position, "workers")) return;
    et_notice(notices,
              "trainer.shards changes from %lld to %d, one for each worker, so from here the results differ "
              "from an unbroken run's",
              (long long)et_get_int(trainer, "shards"), workers);
    json_integer_set(json_object_get(trainer, "shards"), workers);
}

et_status et_fit_to_workers(et_config *config, int workers, const et_checkpoint *resumed,
                            const et_notices *notices, et_error *err) {
    json_t *trainer = json_object_get(et_config_root(config), "trainer");
    ET_TRY(scale_batch(config, trainer, workers, err));
    if (resumed) reshard(trainer, workers, resumed, notices);
    return ET_OK;
}
