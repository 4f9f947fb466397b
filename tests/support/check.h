/* cmocka, with assertions that show an et_error's message. */
#ifndef ET_TESTS_SUPPORT_CHECK_H
#define ET_TESTS_SUPPORT_CHECK_H

#include "base/error.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* cmocka 2 deprecates assertions whose successors cmocka 1 lacks. The misspelling is its own. */
#define CMOCKA_DISABLE_DEPRECTATION_WARNINGS
#include <cmocka.h>

/* fail_msg does not return, but is not declared so. */
#define fail_now(...)                                                                                        \
    do {                                                                                                     \
        fail_msg(__VA_ARGS__);                                                                               \
        abort();                                                                                             \
    } while (0)

/* These two need an et_error named `err` in scope. */
#define assert_ok(call)                                                                                      \
    do {                                                                                                     \
        if ((call) != ET_OK) fail_now("%s: %s", #call, err.message);                                         \
    } while (0)

#define assert_refused(call, expected_text)                                                                  \
    do {                                                                                                     \
        assert_int_equal((call), ET_INVALID);                                                                \
        assert_contains(err.message, expected_text);                                                         \
    } while (0)

#define assert_contains(text, part)                                                                          \
    do {                                                                                                     \
        if (!strstr(text, part)) fail_now("\"%s\" lacks \"%s\"", text, part);                                \
    } while (0)

#define assert_near(actual, expected, tolerance)                                                             \
    do {                                                                                                     \
        double near_actual = (actual), near_expected = (expected);                                           \
        if (!(fabs(near_actual - near_expected) <= (tolerance)))                                             \
            fail_now("%s is %.10g, not %.10g", #actual, near_actual, near_expected);                         \
    } while (0)

#define TEST(name) static void name(void **state __attribute__((unused)))

#endif
