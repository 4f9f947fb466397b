/* From work to seconds. */
#ifndef ET_TRAIN_SPEED_H
#define ET_TRAIN_SPEED_H

#include "train/footprint.h"

/* Of one core. */
typedef struct {
    double flops_per_second, bytes_per_second, seconds_per_op;
} et_speeds;

/* Times a product and a pass over memory on a device with one thread, in a few milliseconds. The
 * result serves every model. */
et_status et_calibrate(et_speeds *out, et_device *device, et_error *err);

static inline double et_load_seconds(et_load load, const et_speeds *speeds) {
    return load.flops / speeds->flops_per_second + load.bytes / speeds->bytes_per_second +
           load.ops * speeds->seconds_per_op;
}

static inline double et_step_seconds(const et_forecast *forecast, const et_speeds *speeds) {
    return et_load_seconds(forecast->gradient, speeds) + et_load_seconds(forecast->update, speeds);
}

/* The loop's own work, such as logs and checkpoints, is most of a tiny model's time. */
static inline double et_epoch_seconds(const et_forecast *forecast, const et_speeds *speeds) {
    const double around_a_step = 2e-6, around_an_epoch = 2e-4;
    return (double)forecast->steps_per_epoch * (et_step_seconds(forecast, speeds) + around_a_step) +
           et_load_seconds(forecast->evaluation, speeds) + around_an_epoch;
}

#endif
