#include "api/device.h"

#include <stdlib.h>

const char *et_isa_cap(void) {
    const char *isa = getenv("ETUDE_ISA");
    return isa && *isa ? isa : NULL;
}

et_status et_open_device(et_device **out, int threads, et_error *err) {
    return et_cpu_device_new(out, &(et_cpu_options){.threads = threads, .isa = et_isa_cap()}, err);
}

et_status et_measure_speeds(et_speeds *speeds, et_error *err) {
    et_device *device;
    ET_TRY(et_open_device(&device, 1, err));
    et_status status = et_calibrate(speeds, device, err);
    et_device_free(device);
    return status;
}
