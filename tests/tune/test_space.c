#include "base/random.h"
#include "searches.h"
#include "tune/importance.h"
#include "tune/space.h"

#include <stdio.h>

static double flat(const json_t *params, int64_t epoch) {
    (void)params, (void)epoch;
    return 1;
}

static et_status read_one(json_t **search, const char *parameter, et_error *err) {
    char yaml[300];
    snprintf(yaml, sizeof yaml, "parameters: {k: {space: boolean}, r: {space: randn}, x: {%s}}", parameter);
    return read_search(search, yaml, err);
}

TEST(values_follow_their_distributions) {
    static const struct {
        const char *parameter;
        double least, quartile, greatest; /* at the quantiles 0, 0.26 and 1 */
    } cases[] = {
        {"space: uniform, lower: -1, upper: 3", -1, 0.04, 3},
        {"space: loguniform, lower: 1, upper: 10000, base: 10", 1, 10.96478196, 10000},
        {"space: randint, lower: 0, upper: 4", 0, 1, 3},
        {"space: int, lower: -2, upper: 1", -2, -1, 1},
        {"space: qrandint, lower: 1, upper: 33, q: 2", 2, 10, 32},
        {"space: lograndint, lower: 2, upper: 129", 2, 5, 128},
        {"space: qlograndint, lower: 8, upper: 128, q: 8", 8, 16, 128},
        {"space: quniform, lower: 0, upper: 0.3, q: 0.1", 0, 0.1, 0.3},
        {"space: qloguniform, lower: 0.001, upper: 0.099, q: 0.001", 0.001, 0.003, 0.099},
        {"space: randn, mean: 5, sd: 2", NAN, 3.71330919, NAN},
        {"space: qrandn, sd: 10, q: 2", NAN, -6, NAN},
    };
    for (size_t i = 0; i < ET_COUNT(cases); i++) {
        et_error err;
        json_t *search;
        et_space space = {0};
        assert_ok(read_one(&search, cases[i].parameter, &err));
        assert_ok(et_space_read(&space, search, NULL, &err));
        const et_parameter *x = &space.parameters[2];
        double quartile = et_parameter_at(x, 0.26);
        assert_near(quartile, cases[i].quartile, 1e-7);
        assert_near(et_parameter_at(x, et_parameter_unit(x, quartile)), quartile, 1e-9);
        assert_true(isnan(cases[i].least) ||
                    (et_parameter_at(x, 0) == cases[i].least && et_parameter_at(x, 1) == cases[i].greatest));
        et_space_free(&space);
        json_decref(search);
    }
}

TEST(a_wrong_parameter_is_refused_by_its_key) {
    static const char *const cases[][2] = {
        {"space: unifrom",
         "s.yaml:1: hyperopt.parameters.x.space: unknown value `unifrom` (did you mean `uniform`?)"},
        {"space: uniform, lower: 1", "x.upper: is required for `uniform`"},
        {"space: uniform, lower: 0, upper: 1, q: 0.1", "x.q: the space `uniform` does not take this key"},
        {"space: uniform, lower: 2, upper: 1", "x.upper: must be at least `lower`"},
        {"space: loguniform, lower: 0, upper: 1", "x.lower: must be above 0"},
        {"space: randint, lower: 2, upper: 2", "leaves it out"},
        {"space: randint, lower: 0.5, upper: 2", "x.lower: must be a whole number"},
        {"space: qrandint, lower: 5, upper: 7, q: 4", "x.q: no multiple"},
        {"space: choice, categories: []", "the list is empty"},
        {"space: choice, categories: [1, 2, 1.0]", "value 3 of the list repeats"},
        {"space: boolean, when: {j: true}", "x.when.j: there is no parameter of this name"},
        {"space: boolean, when: {k: 3}", "x.when.k: this is not among"},
        {"space: boolean, when: {r: 0}", "needs a parameter with choices or steps"},
        {"space: boolean, when: {x: true}", "in a circle"},
    };
    et_error err;
    json_t *search;
    for (size_t i = 0; i < ET_COUNT(cases); i++)
        assert_refused(read_one(&search, cases[i][0], &err), cases[i][1]);
    assert_refused(read_search(&search, "parameters: {x: {space: randn}}, search_alg: grid", &err),
                   "a grid needs");
    assert_refused(read_search(&search, "search_alg: {points_to_evaluate: [{x: 1}]}", &err), "no parameter");
    assert_refused(read_search(&search, "search_alg: {type: bohb}", &err),
                   "Ludwig's `bohb` is not supported");
}

/* 2 widths for one layer, and 4 pairs for two; each with either flag. The child is written before its parent.
 */
#define TREE                                                                                                 \
    "parameters: {second: {space: choice, categories: [[8], {a: 1}], when: {depth: [2]}},"                   \
    " depth: {space: int, lower: 1, upper: 2}, first: {space: quniform, lower: 0.1, upper: 0.2, q: 0.1},"    \
    " flag: {space: boolean}}"

TEST(each_sampler_tries_every_point_once) {
    static const char *const searches[] = {TREE ", search_alg: grid", TREE ", search_alg: variant_generator",
                                           TREE ", search_alg: {n_initial_points: 2, lag: 1}",
                                           TREE ", executor: {scheduler: {type: hyperband, max_t: 27}}"};
    for (size_t i = 0; i < ET_COUNT(searches); i++) {
        json_t *trials = search_with(searches[i], 0, i ? 100 : 0, (simulation){flat, .workers = 2});
        assert_int_equal(json_array_size(trials), 12);
        for (size_t a = 0; a < 12; a++) {
            const json_t *params = et_get(json_array_get(trials, a), "params");
            assert_int_equal(et_get(params, "second") != NULL, et_get_int(params, "depth") == 2);
            assert_false(et_text_is(json_array_get(trials, a), "status", "paused"));
            for (size_t b = 0; b < a; b++)
                assert_false(json_equal(params, et_get(json_array_get(trials, b), "params")));
        }
        json_decref(trials);
    }
}

TEST(a_grid_is_repeated_for_each_sample) {
    json_t *trials =
        search_with("parameters: {x: {space: randn}, k: {space: grid_search, values: [0, 1, 2]}},"
                    " executor: {num_samples: 5}",
                    0, 0, (simulation){flat, .workers = 1});
    assert_int_equal(json_array_size(trials), 15);
    for (size_t i = 0; i < 15; i++)
        assert_int_equal(et_get_int(et_get(json_array_get(trials, i), "params"), "k"), i % 3);
    json_decref(trials);
}

static double bowl(const json_t *params, int64_t epoch) {
    (void)epoch;
    if (!et_text_is(params, "kind", "c")) return 1 + pow(param(params, "x") - 0.2, 2);
    return pow(param(params, "x") - 0.7, 2) + pow(log10(param(params, "rate")) + 2, 2) +
           pow((param(params, "n") - 40) / 50, 2);
}

static double mean_best(const char *sampler) {
    char yaml[400];
    snprintf(
        yaml, sizeof yaml,
        "parameters: {x: {space: uniform, lower: 0, upper: 1}, kind: {space: choice, categories: [a, b, c]},"
        " rate: {space: loguniform, lower: 0.00001, upper: 1, when: {kind: c}},"
        " n: {space: int, lower: 0, upper: 100, when: {kind: c}}}, search_alg: %s",
        sampler);
    double logs = 0;
    for (uint64_t seed = 0; seed < 6; seed++) {
        et_study *study = open_study(NULL, yaml, seed, 80);
        assert_true(simulate(study, &(simulation){bowl, .workers = 1}));
        json_t *trials = table_of(study, ET_TRIALS_BY_SCORE);
        logs += log(et_get_real(json_array_get(trials, 0), "score"));
        json_decref(trials);
    }
    return exp(logs / 6);
}

TEST(tpe_beats_chance) {
    assert_true(mean_best("tpe") < mean_best("random") / 5);
}

/* Of the variance of 2 a + [b], with a in 0..1 and b one choice in two, a has 4/7 and b 3/7. */
TEST(importance_finds_the_shares_of_the_variance) {
    et_error err;
    json_t *trials = json_array(), *shares;
    for (uint64_t i = 0; i < 400; i++) {
        double a = et_random_uniform(1, i), b = et_random_uniform(2, i);
        json_array_append_new(trials,
                              json_pack("{s{sf sf ss} sf sf}", "params", "idle", et_random_uniform(3, i), "a",
                                        a, "b", b < 0.5 ? "x" : "y", "score", 2 * a + (b < 0.5), "noise",
                                        et_random_uniform(4, i)));
        if (i != 3) continue;
        assert_ok(et_importance(&shares, trials, "score", &err));
        assert_int_equal(json_object_size(shares), 0);
        json_decref(shares);
    }
    assert_ok(et_importance(&shares, trials, "score", &err));
    assert_string_equal(json_object_iter_key(json_object_iter(shares)), "a");
    assert_near(et_get_real(shares, "a"), 4.0 / 7, 0.1);
    assert_near(et_get_real(shares, "b"), 3.0 / 7, 0.1);
    assert_near(et_get_real(shares, "idle"), 0, 0.01);
    json_decref(shares);
    assert_ok(et_importance(&shares, trials, "noise", &err));
    assert_near(et_get_real(shares, "a") + et_get_real(shares, "b") + et_get_real(shares, "idle"), 0, 0.03);
    json_decref(shares);
    json_decref(trials);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(values_follow_their_distributions),
                                       cmocka_unit_test(a_wrong_parameter_is_refused_by_its_key),
                                       cmocka_unit_test(each_sampler_tries_every_point_once),
                                       cmocka_unit_test(a_grid_is_repeated_for_each_sample),
                                       cmocka_unit_test(tpe_beats_chance),
                                       cmocka_unit_test(importance_finds_the_shares_of_the_variance)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
