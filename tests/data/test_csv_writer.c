#include "base/random.h"
#include "data/csv_writer.h"
#include "support/check.h"

#include <fcntl.h>
#include <float.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void begin(et_csv_writer *writer) {
    *writer = (et_csv_writer){.fd = memfd_create("csv", 0), .name = "out.csv"};
}

/* The caller frees what was written. */
static char *finish(et_csv_writer *writer) {
    et_error err;
    assert_ok(et_csv_end_row(writer, &err));
    assert_ok(et_csv_flush(writer, &err));
    size_t size = (size_t)lseek(writer->fd, 0, SEEK_END);
    char *text = calloc(size + 1, 1);
    assert_int_equal(pread(writer->fd, text, size, 0), size);
    close(writer->fd);
    return text;
}

static void expect_row(et_csv_writer *writer, const char *expected) {
    char *text = finish(writer);
    assert_string_equal(text, expected);
    free(text);
}

TEST(text_stays_text) {
    static const char *const cells[] = {"a,b", "say \"hi\"", "two\nlines", "",     "=1+1",
                                        "@x",  "-2+3",       "-5.5",       "+1e3", "<=50K"};
    et_csv_writer writer;
    begin(&writer);
    for (size_t i = 0; i < ET_COUNT(cells); i++) et_csv_text(&writer, cells[i]);
    expect_row(&writer, "\"a,b\",\"say \"\"hi\"\"\",\"two\nlines\",,'=1+1,'@x,'-2+3,-5.5,+1e3,<=50K\n");
    begin(&writer);
    writer.exact = true;
    et_csv_text(&writer, "=1+1");
    expect_row(&writer, "=1+1\n");
    begin(&writer);
    et_csv_text(&writer, "");
    expect_row(&writer, "\"\"\n");
}

TEST(numbers_are_short) {
    static const float values[] = {0.1F,    -452600,      1,   0,        0.00012F, 1.5e-7F, 3e10F, 1e20F,
                                   FLT_MAX, FLT_TRUE_MIN, NAN, -INFINITY};
    et_csv_writer writer;
    begin(&writer);
    for (size_t i = 0; i < ET_COUNT(values); i++) et_csv_float(&writer, values[i]);
    et_csv_integer(&writer, INT64_MIN);
    et_csv_vector(&writer, (double[]){0.3, -2}, 2);
    expect_row(&writer, "0.1,-452600,1,0,0.00012,1.5e-7,30000000000,1e20,3.4028235e38,1e-45,,-inf,-"
                        "9223372036854775808,0.3 -2\n");
}

static float random_float(uint64_t position) {
    uint32_t bits = (uint32_t)(et_random_bits(5, position) % 0x7f7fffff) + 1;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TEST(floats_read_back_and_have_no_spare_digit) {
    enum {
        COUNT = 50000
    };
    et_csv_writer writer;
    begin(&writer);
    for (uint64_t i = 0; i < COUNT; i++) et_csv_float(&writer, random_float(i));
    char *text = finish(&writer), *end = text;
    for (uint64_t i = 0; i < COUNT; i++, end++) {
        const char *at = end;
        float value = strtof(at, &end);
        assert_true(value == random_float(i));
        int digits = 0, significant = 0;
        for (at += strspn(at, "0."); at < end && *at != 'e'; at++) {
            digits += *at != '.';
            if (*at > '0') significant = digits;
        }
        char shorter[32];
        snprintf(shorter, sizeof shorter, "%.*e", significant - 2, value);
        if (significant > 1 && strtof(shorter, NULL) == value) fail_now("%s is shorter", shorter);
    }
    free(text);
}

TEST(a_failed_write_is_reported) {
    et_csv_writer writer = {.fd = open("/dev/full", O_WRONLY), .name = "out.csv"};
    et_error err;
    et_csv_text(&writer, "x");
    assert_int_equal(et_csv_flush(&writer, &err), ET_FAILED);
    assert_contains(err.message, "cannot write out.csv");
    assert_int_equal(et_csv_end_row(&writer, &err), ET_FAILED);
    close(writer.fd);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_stays_text),
        cmocka_unit_test(numbers_are_short),
        cmocka_unit_test(floats_read_back_and_have_no_spare_digit),
        cmocka_unit_test(a_failed_write_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
