/* Warnings and slow epochs, from made-up runs. */
#include "ledger/slow_epochs.h"
#include "ledger/suspects.h"
#include "support/check.h"

/* A hundred stretches of a tenth of a second, in which the phase takes `seconds`, and `first` in the first.
 */
static bool is_guilty(et_phase phase, double seconds, double first, double lost, int64_t steps) {
    et_suspect suspect = {0};
    for (int i = 0; i < 100; i++)
        et_suspect_charge(&suspect, i ? seconds : first, &(et_totals){.lost_seconds = lost});
    return et_suspect_is_guilty(&suspect, phase, &(et_totals){.time = 10 + first, .steps = steps});
}

TEST(a_cost_that_recurs_is_guilty) {
    assert_true(is_guilty(ET_PHASE_INPUT, 0.04, 0.04, 0, 100));
    assert_true(is_guilty(ET_PHASE_CALLBACKS, 0.04, 60, 0, 100));
    assert_false(is_guilty(ET_PHASE_INPUT, 0.02, 0.02, 0, 100));
}

TEST(computing_warming_up_and_other_work_are_innocent) {
    assert_false(is_guilty(ET_PHASE_BACKWARD, 0.09, 0.09, 0, 100));
    assert_false(is_guilty(ET_PHASE_INPUT, 0.001, 60, 0, 100));
    assert_false(is_guilty(ET_PHASE_CHECKPOINTS, 0.06, 0.06, 0.05, 100));
    assert_false(is_guilty(ET_PHASE_INPUT, 0.06, 0.06, 0, 1000000)); /* a tiny model's microseconds */
}

typedef struct {
    int64_t number;
    et_phase phase;
    double seconds, lost;
} delay;

/* Ten epochs of two seconds from number 11 on, the first with a long warm-up. */
static et_slow_epochs run_with(const delay *delays, int count) {
    et_slow_epochs epochs = {0};
    for (int64_t number = 11; number <= 20; number++) {
        double computing = number == 11 ? 30 : 2 + 0.3 * (double)(number % 2);
        et_totals epoch = {computing, .seconds[ET_PHASE_BACKWARD] = computing};
        for (const delay *d = delays; d < delays + count; d++) {
            if (d->number != number) continue;
            epoch.time += d->seconds;
            epoch.seconds[d->phase] += d->seconds;
            epoch.lost_seconds = d->lost;
        }
        et_slow_epochs_add(&epochs, number, &epoch);
    }
    et_slow_epochs_finish(&epochs);
    return epochs;
}

TEST(an_even_run_has_no_slow_epoch) {
    assert_int_equal(run_with(&(delay){15, ET_PHASE_INPUT, 0.4, 0}, 1).count, 0);
}

TEST(a_slow_epoch_names_the_phase_that_grew_or_the_time_lost) {
    const delay delays[] = {
        {12, ET_PHASE_INPUT, 3, 0.2}, {16, ET_PHASE_BACKWARD, 4, 3.5}, {20, ET_PHASE_CHECKPOINTS, 2, 0}};
    et_slow_epochs epochs = run_with(delays, 3);
    assert_int_equal(epochs.count, 3);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(epochs.slowest[i].epoch, delays[i].number);
        assert_int_equal(epochs.slowest[i].phase, delays[i].phase);
        assert_int_equal(epochs.slowest[i].lost, i == 1);
        assert_near(epochs.slowest[i].typical_seconds, 2.15, 0.16);
    }
}

TEST(only_the_slowest_epochs_are_kept) {
    et_slow_epochs epochs = {0};
    for (int number = 1; number <= 105; number++)
        et_slow_epochs_add(&epochs, number, &(et_totals){.time = number % 10 ? 1 : number});
    assert_int_equal(epochs.count, ET_MOST_SLOW_EPOCHS);
    for (int i = 0; i < epochs.count; i++) assert_int_equal(epochs.slowest[i].epoch, 60 + 10 * i);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cost_that_recurs_is_guilty),
        cmocka_unit_test(computing_warming_up_and_other_work_are_innocent),
        cmocka_unit_test(an_even_run_has_no_slow_epoch),
        cmocka_unit_test(a_slow_epoch_names_the_phase_that_grew_or_the_time_lost),
        cmocka_unit_test(only_the_slowest_epochs_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
