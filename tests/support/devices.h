/* Devices for the tests of layers that link a back end. */
#ifndef ET_TESTS_SUPPORT_DEVICES_H
#define ET_TESTS_SUPPORT_DEVICES_H

#include "backend/device.h"
#include "support/check.h"

static inline et_device *reference_device(void) {
    et_error err;
    et_device *device;
    assert_ok(et_reference_device_new(&device, &err));
    return device;
}

static inline et_device *cpu_device(const char *isa, int threads, et_products products) {
    et_error err;
    et_device *device;
    assert_ok(et_cpu_device_new(
        &device, &(et_cpu_options){.threads = threads, .isa = isa, .products = products}, &err));
    return device;
}

/* From the narrowest up; NULL after the last. */
static inline const char *isa_name(int index) {
    static const char *const names[] = {"portable", "avx2", "avx512", NULL};
    return names[index];
}

static inline bool processor_has(const char *isa) {
    et_device *device = cpu_device(isa, 1, ET_PRODUCTS_OWN);
    bool granted = strcmp(et_device_describe(device)->isa, isa) == 0;
    et_device_free(device);
    return granted;
}

/* The instruction sets that run here, for `for (int i = 0; usable_isa(i); i++)`. */
static inline const char *usable_isa(int index) {
    return isa_name(index) && processor_has(isa_name(index)) ? isa_name(index) : NULL;
}

/* Skips the test, saying why, on a processor without `isa`. */
static inline void require_isa(const char *isa) {
    if (processor_has(isa)) return;
    print_message("This processor has no %s.\n", isa);
    skip();
}

#endif
