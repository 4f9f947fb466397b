#include "ledger/ledger.h"

#include "base/machine.h"
#include "support/check.h"

/* Moving `since` back stands in for time passing. */
TEST(time_goes_to_the_phase_that_was_left_and_adds_up) {
    et_ledger ledger;
    double start = et_now();
    et_ledger_start(&ledger);
    ledger.since -= 1000;
    assert_int_equal(et_ledger_enter(&ledger, ET_PHASE_FORWARD), ET_PHASE_PREPARATION);
    for (int step = 0; step < 2; step++) {
        ledger.since -= 10000;
        assert_int_equal(et_ledger_enter(&ledger, ET_PHASE_UPDATE), ET_PHASE_FORWARD);
        assert_int_equal(et_ledger_enter(&ledger, ET_PHASE_FORWARD), ET_PHASE_UPDATE);
    }
    double elapsed = et_now() - start + 1e-9;
    assert_near(ledger.seconds[ET_PHASE_PREPARATION], 1000, elapsed);
    assert_near(ledger.seconds[ET_PHASE_FORWARD], 20000, elapsed);
    assert_near(ledger.seconds[ET_PHASE_BACKWARD], 0, 0);
    assert_near(et_ledger_total(&ledger), 21000, elapsed);
}

TEST(no_ledger_records_nothing) {
    assert_int_equal(et_ledger_enter(NULL, ET_PHASE_INPUT), ET_PHASE_INPUT);
}

TEST(every_phase_has_its_name) {
    for (et_phase phase = 0; phase < ET_PHASE_COUNT; phase++) assert_non_null(et_phase_name(phase));
    assert_string_equal(et_phase_name(ET_PHASE_BACKWARD), "backward");
    assert_string_equal(et_phase_name(ET_PHASE_CALLBACKS), "callbacks");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_goes_to_the_phase_that_was_left_and_adds_up),
        cmocka_unit_test(no_ledger_records_nothing),
        cmocka_unit_test(every_phase_has_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
