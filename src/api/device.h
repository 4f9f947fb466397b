/* The device that commands compute on. */
#ifndef ET_API_DEVICE_H
#define ET_API_DEVICE_H

#include "model/executor.h"
#include "train/speed.h"

/* ETUDE_ISA, or NULL. */
const char *et_isa_cap(void);
/* The CPU, with its instruction set so capped. */
et_status et_open_device(et_device **out, int threads, et_error *err);
/* What `trainer.use_mixed_precision` comes to on it. */
et_precision et_choose_precision(const et_device *device, bool is_mixed, const et_notices *notices);
/* Measures one core of it. */
et_status et_measure_speeds(et_speeds *speeds, et_error *err);

#endif
