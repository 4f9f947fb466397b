#include "base/memory.h"

#include "support/check.h"

TEST(sizes_are_read_as_coreutils_reads_them) {
    static const struct {
        const char *text;
        size_t bytes;
    } cases[] = {{"1", 1},
                 {"4096B", 4096},
                 {"2k", 2048},
                 {"500M", 524288000},
                 {"500MiB", 524288000},
                 {"64MB", 64000000},
                 {".5Gi", 536870912},
                 {"4.5G", 4831838208},
                 {"4.5 GB", 4500000000},
                 {"1T", 1099511627776}};
    for (size_t i = 0; i < ET_COUNT(cases); i++) {
        size_t bytes = 0;
        assert_true(et_parse_size(cases[i].text, &bytes));
        assert_int_equal(bytes, cases[i].bytes);
    }
}

TEST(what_is_no_size_is_refused) {
    static const char *const texts[] = {"",     "0",   "-1G", "G",     "1X",       "1e9",
                                        "1,5G", "1GG", "0.1", "1.2.3", "99999999T"};
    size_t bytes;
    for (size_t i = 0; i < ET_COUNT(texts); i++) assert_false(et_parse_size(texts[i], &bytes));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_coreutils_reads_them),
        cmocka_unit_test(what_is_no_size_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
