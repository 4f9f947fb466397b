#include "base/random.h"

#include "base/hash.h"
#include "support/check.h"

/* Stored runs depend on these never changing. */
TEST(bits_and_hashes_are_the_published_ones) {
    assert_int_equal(et_random_bits(0, 0), 0xe220a8397b1dcdafU);
    assert_int_equal(et_random_bits(0, 2), 0x06c45d188009454fU);
    assert_int_equal(et_hash("", 0, 0), 0x2d06800538d394c2U);
    et_digest digest = et_digest_of("", 0, 0);
    assert_string_equal(digest.hex, "99aa06d3014798d86001c324468d497f");
    assert_int_not_equal(et_random_key(1, "split"), et_random_key(2, "split"));
    assert_int_not_equal(et_random_key(1, "split"), et_random_key(1, "order"));
}

TEST(draws_have_the_right_moments) {
    const uint64_t count = 100000;
    double uniform[3] = {0}, normal[5] = {0};
    for (uint64_t i = 0; i < count; i++) {
        double u = et_random_uniform(1, i), n = et_random_normal(2, i);
        assert_true(u >= 0 && u < 1);
        for (int power = 1; power <= 2; power++) uniform[power] += pow(u, power) / (double)count;
        for (int power = 1; power <= 4; power++) normal[power] += pow(n, power) / (double)count;
    }
    assert_near(uniform[1], 1.0 / 2, 0.004);
    assert_near(uniform[2], 1.0 / 3, 0.004);
    assert_near(normal[1], 0, 0.015);
    assert_near(normal[2], 1, 0.02);
    assert_near(normal[4], 3, 0.15);
}

TEST(a_permutation_is_a_bijection) {
    for (uint64_t count = 1; count < 5000; count += count < 130 ? 1 : count - 1) {
        char seen[5000] = {0};
        for (uint64_t position = 0; position < count; position++) {
            uint64_t item = et_random_permuted(count, count, position);
            assert_true(item < count && !seen[item]++);
        }
    }
}

/* Pearson's statistic, within five deviations of its mean. */
static void assert_even(const int *counts, uint64_t cells, double total) {
    double statistic = 0, each = total / (double)cells, freedom = (double)cells - 1;
    for (uint64_t i = 0; i < cells; i++) statistic += pow(counts[i] - each, 2) / each;
    assert_near(statistic, freedom, 5 * sqrt(2 * freedom));
}

TEST(a_permutation_looks_uniform) {
    enum {
        KEYS = 10000,
        MOST = 300
    };
    static const uint64_t counts[] = {3, 10, 64, 65, MOST};
    for (const uint64_t *count = counts; count < counts + ET_COUNT(counts); count++) {
        int firsts[MOST] = {0}, gaps[MOST] = {0};
        for (uint64_t seed = 0; seed < KEYS; seed++) {
            uint64_t key = et_random_bits(5, seed), first = et_random_permuted(key, *count, 0);
            firsts[first]++;
            gaps[(et_random_permuted(key, *count, 1) + *count - first) % *count]++;
        }
        assert_even(firsts, *count, KEYS);
        assert_even(gaps + 1, *count - 1, KEYS);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bits_and_hashes_are_the_published_ones),
        cmocka_unit_test(draws_have_the_right_moments),
        cmocka_unit_test(a_permutation_is_a_bijection),
        cmocka_unit_test(a_permutation_looks_uniform),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
