#include "config/idle.h"
#include "train/schedule.h"

#include "support/check.h"

static et_config *resolved(const char *yaml) {
    et_error err;
    et_config *config;
    assert_ok(et_config_new(&config, &err));
    assert_ok(et_config_read_text(config, yaml, strlen(yaml), "c.yaml", &err));
    assert_ok(et_config_resolve(config, &et_schedule_schema, NULL, &err));
    return config;
}

static double rate(const char *yaml, double base_rate, double total_steps, double step) {
    et_config *config = resolved(yaml);
    double result =
        et_schedule_rate(&(et_schedule){et_config_root(config), base_rate, total_steps, 10, 1}, step);
    et_config_free(config);
    return result;
}

TEST(matches_pytorch) {
    json_t *peers = json_load_file(ET_SOURCE_DIR "/tests/train/metrics_and_rates.json", 0, NULL);
    const json_t *schedules = et_get(peers, "schedules");
    assert_int_equal(json_array_size(schedules), 5);
    for (size_t i = 0; i < json_array_size(schedules); i++) {
        const json_t *example = json_array_get(schedules, i);
        for (size_t step = 0; step < 25; step++)
            assert_near(rate(et_get_text(example, "config"), 0.5, 25, (double)step),
                        json_number_value(json_array_get(et_get(example, "rates"), step)), 1e-12);
    }
    json_decref(peers);
}

TEST(follows_the_formulas) {
#define EXPONENTIAL "decay: exponential\ndecay_rate: 0.9\ndecay_steps: 100\n"
    static const struct {
        const char *yaml;
        double step, rate; /* of 1000 steps, 10 to an evaluation, at a base rate of 2 */
    } examples[] = {
        {"", 0, 2},
        {"", 5000, 2},
        {"warmup_evaluations: 2", 0, 0},
        {"warmup_evaluations: 2", 2.5, 0.25},
        {"warmup_evaluations: 2", 20, 2},
        {"{warmup_evaluations: 2, warmup_fraction: 0.1}", 20, 0.4},
        {"{decay: linear, warmup_fraction: 0.2}", 200, 2},
        {"{decay: linear, warmup_fraction: 0.2}", 800, 0.5},
        {"decay: linear", 999, 0.002},
        {"decay: linear", 5000, 0.002},
        {EXPONENTIAL, 0, 1.8},
        {EXPONENTIAL "warmup_evaluations: 5", 150, 1.62},
        {EXPONENTIAL "staircase: true", 0, 1.8},
        {EXPONENTIAL "staircase: true", 1, 1.62},
        {EXPONENTIAL "staircase: true", 100, 1.62},
        {EXPONENTIAL "staircase: true", 101, 1.458},
        {"{decay: cosine, warmup_evaluations: 0.3}", 18, 1},
        {"{decay: one_cycle, warmup_fraction: 0.5}", 299, 2},
        {"decay: one_cycle", 5000, 8e-6},
        {"{decay: inverse_sqrt, inverse_sqrt_warmup_steps: 16}", 3, 0.5},
        {"{decay: inverse_sqrt, inverse_sqrt_warmup_steps: 16}", 400, 0.1},
        {"{decay: polynomial, polynomial_power: 2, polynomial_end_lr: 0.2, warmup_fraction: 0.2}", 600, 0.8},
        {"decay: wsd", 25, 0.5},
        {"decay: wsd", 500, 2},
        {"decay: wsd", 900, 2},
        {"decay: wsd", 950, 1},
    };
    for (size_t i = 0; i < ET_COUNT(examples); i++) {
        double actual = rate(examples[i].yaml, 2, 1000, examples[i].step);
        if (!(fabs(actual - examples[i].rate) < 1e-12))
            fail_now("%s at step %g: %g, not %g", examples[i].yaml, examples[i].step, actual,
                     examples[i].rate);
    }
}

TEST(stays_in_bounds_on_the_shortest_runs) {
    const char *const configs[] = {"{decay: linear, warmup_fraction: 1}", "{decay: one_cycle, pct_start: 1}",
                                   "{decay: one_cycle, pct_start: 0.5}", "{decay: cosine, t_0: 1, t_mult: 3}",
                                   "decay: wsd"};
    for (size_t i = 0; i < ET_COUNT(configs); i++)
        for (int total = 1; total < 4; total++)
            for (int step = 0; step < 5; step++) assert_near(rate(configs[i], 1, total, step), 0.5, 0.5);
}

static void collect(void *text, const char *message) {
    et_text_printf(text, "%s\n", message);
}

TEST(tells_of_keys_without_effect) {
    et_error err;
    et_text heard = {0};
    et_config *config =
        resolved("decay: one_cycle\nmax_lr: 1\nwarmup_fraction: 0.1\ndecay_rate: 0.96\nstaircase: yes");
    assert_ok(et_notice_idle_keys(config, et_config_root(config), &et_schedule_schema,
                                  &(et_notices){collect, .user = &heard}, &err));
    assert_string_equal(heard.data, "c.yaml:3: warmup_fraction: has no effect while `decay` is one_cycle\n"
                                    "c.yaml:5: staircase: has no effect while `decay` is one_cycle\n");
    et_text_free(&heard);
    et_config_free(config);

    config = resolved("{decay: wsd, wsd_stable_fraction: 0.5}");
    assert_refused(et_schedule_check(config, et_config_root(config), NULL, &err),
                   "must add up to 1, not 0.7");
    et_config_free(config);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_pytorch),
        cmocka_unit_test(follows_the_formulas),
        cmocka_unit_test(stays_in_bounds_on_the_shortest_runs),
        cmocka_unit_test(tells_of_keys_without_effect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
