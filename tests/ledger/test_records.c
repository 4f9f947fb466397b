/* Samples, the op table and the timeline, fed with made-up times. */
#include "ledger/op_table.h"
#include "ledger/timeline.h"
#include "support/check.h"

#include <stdio.h>

TEST(the_quiet_time_ignores_disturbances_and_batch_sizes) {
    et_samples samples = {0};
    for (int i = 0; i < 100000; i++) {
        double work = i % 5 ? 4 : 1, pace = i % 3 ? 2 : 20;
        et_samples_add(&samples, work * pace, work);
    }
    et_timing timing = et_samples_timing(&samples);
    assert_near(timing.quiet_seconds, 2 * 3.4, 1e-6);
    assert_near(timing.mean_seconds, 8 * 3.4, 0.01);
    assert_near(timing.median_seconds, 2 * 3.4, 1e-6);
    assert_near(timing.noise, 0, 0);
}

TEST(kept_samples_cover_the_whole_run) {
    et_samples samples = {0};
    for (int i = 0; i < 100000; i++) et_samples_add(&samples, 100000 - i, 1);
    assert_near(et_samples_timing(&samples).quiet_seconds, 10000, 2000);
}

TEST(few_samples_admit_their_doubt) {
    et_samples samples = {0};
    for (int i = 0; i < 3; i++) et_samples_add(&samples, 1, 1);
    assert_near(et_samples_timing(&samples).noise, 1, 0);
}

TEST(calls_add_up_by_layer_op_and_phase) {
    et_error err;
    et_ledger ledger = {0};
    et_op_table table;
    assert_int_equal(et_op_table_open(&table, 4, &err), ET_OK);
    et_op_facts small = {"dense", "avx2", ET_PHASE_FORWARD, 1, 100, 0, 10, 50}, large = small, back = small;
    large.bytes = 30;
    back.phase = ET_PHASE_BACKWARD;
    for (int step = 0; step < 3; step++) {
        char layer[8];
        snprintf(layer, sizeof layer, "fc.0"); /* a plan's names go with it */
        et_op_table_begin(&table, &ledger);
        et_op_table_add(&table, layer, &large, 0, 1);
        et_op_table_add(&table, "fc.1", &small, 1, 3);
        et_op_table_add(&table, "fc.0", &small, 3, 7);
        et_op_table_add(&table, "fc.0", &back, 7, 15);
        ledger.seconds[ET_PHASE_FORWARD] += 7;
        ledger.seconds[ET_PHASE_EVALUATION] += 100;
        assert_true(et_op_table_end(&table, &ledger) > 1000); /* such small ops are seldom timed */
        assert_null(ledger.ops);
    }
    const double seconds[] = {5, 2, 8};
    assert_int_equal(table.count, 3);
    for (int i = 0; i < 3; i++)
        assert_near(et_samples_timing(&table.rows[i].samples).mean_seconds, seconds[i], 0);
    assert_string_equal(table.rows[0].layer, "fc.0");
    assert_int_equal(table.rows[0].calls, 6);
    assert_int_equal(table.rows[0].facts.bytes, 30);
    assert_near(et_samples_timing(&table.steps).mean_seconds, 7, 0);
    assert_int_equal(table.span_count, 4);
    et_op_table_close(&table);
}

TEST(a_timeline_stays_bounded_and_even_and_keeps_its_ends) {
    static et_timeline timeline;
    for (int i = 0; i <= 100000; i++) et_timeline_add(&timeline, &(et_point){.totals.time = i});
    assert_in_range(timeline.count, ET_MOST_POINTS / 2, ET_MOST_POINTS);
    assert_near(timeline.points[0].totals.time, 0, 0);
    assert_near(timeline.points[timeline.count - 1].totals.time, 100000, 0);
    double even = 100000.0 / timeline.count;
    for (int i = 1; i < timeline.count - 1; i++)
        assert_near(timeline.points[i].totals.time - timeline.points[i - 1].totals.time, even, even / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_quiet_time_ignores_disturbances_and_batch_sizes),
        cmocka_unit_test(kept_samples_cover_the_whole_run),
        cmocka_unit_test(few_samples_admit_their_doubt),
        cmocka_unit_test(calls_add_up_by_layer_op_and_phase),
        cmocka_unit_test(a_timeline_stays_bounded_and_even_and_keeps_its_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
