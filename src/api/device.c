#include "api/device.h"

#include <stdlib.h>
#include <string.h>

const char *et_isa_cap(void) {
    const char *isa = getenv("ETUDE_ISA");
    return isa && *isa ? isa : NULL;
}

et_status et_open_device(et_device **out, int threads, et_error *err) {
    return et_cpu_device_new(out, &(et_cpu_options){.threads = threads, .isa = et_isa_cap()}, err);
}

et_precision et_choose_precision(const et_device *device, bool is_mixed, const et_notices *notices) {
    const char *request = getenv("ETUDE_BFLOAT16");
    if (!is_mixed) return ET_FLOAT32;
    if (request && strcmp(request, "simulate") == 0) return ET_SIMULATED_BFLOAT16;
    if (et_device_describe(device)->bfloat16) return ET_BFLOAT16;
    bool capped = et_isa_cap() && strcmp(et_isa_cap(), "avx512") != 0;
    et_notice(notices, "%s no bfloat16 instructions, so training uses float32",
              capped ? "ETUDE_ISA allows" : "this processor has");
    return ET_FLOAT32;
}

et_status et_measure_speeds(et_speeds *speeds, et_error *err) {
    et_device *device;
    ET_TRY(et_open_device(&device, 1, err));
    et_status status = et_calibrate(speeds, device, err);
    et_device_free(device);
    return status;
}
