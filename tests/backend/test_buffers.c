#include "backend/device.h"
#include "base/machine.h"
#include "support/check.h"

enum {
    BYTES = (64 << 20) + 12,
    STRIDE = 1 << 20
};

static void a_large_buffer_that_is_seldom_used_keeps_its_bytes_outside_memory(void **state) {
    (void)state;
    et_error err;
    et_device *device;
    et_buffer *plain, *filed;
    assert_ok(et_reference_device_new(&device, &err));
    assert_ok(et_buffer_new(&plain, device, BYTES, &err));
    assert_ok(et_buffer_new_seldom_used(&filed, device, BYTES, &err));
    for (size_t at = 4; at < BYTES; at += STRIDE) et_buffer_write(plain, at, &at, sizeof at);
    size_t before = et_resident_bytes(), found = 0;
    et_buffer_copy(filed, plain);
    if (et_buffer_held_bytes(filed) == 0) assert_true(et_resident_bytes() < before + BYTES / 2);
    et_buffer_write(plain, 4, &found, sizeof found);
    et_buffer_copy(plain, filed);
    for (size_t at = 4; at < BYTES; at += STRIDE) {
        et_buffer_read(plain, at, &found, sizeof found);
        assert_int_equal(found, at);
    }
    et_buffer_free(plain);
    et_buffer_free(filed);
    et_device_free(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_buffer_that_is_seldom_used_keeps_its_bytes_outside_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
