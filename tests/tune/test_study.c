#include "searches.h"

#include <sqlite3.h>
#include <unistd.h>

#define SPACE                                                                                                \
    "parameters: {x: {space: uniform, lower: 0, upper: 1}, kind: {space: choice, categories: [a, b]},"       \
    " y: {space: int, lower: 1, upper: 9, when: {kind: b}}}"
#define SCHEDULED(scheduler) SPACE ", executor: {scheduler: {" scheduler "}}"
#define HYPERBAND(epochs) SCHEDULED("type: hyperband, max_t: " #epochs)
#define LISTED(values) "parameters: {x: {space: grid_search, values: " values "}}"

/* Curves cross, some tie, and some trials diverge late. */
static double rough(const json_t *params, int64_t epoch) {
    double x = param(params, "x");
    if (x > 0.9 || (epoch == 3 && fmod(x * 1000, 1) < 0.15)) return NAN;
    return round(50 * (fabs(x - 0.3) + param(params, "y") / 20 + sin(x * 99 * (double)epoch) / 9)) +
           30.0 / (double)epoch;
}

static double steady(const json_t *params, int64_t epoch) {
    return param(params, "x") + 1.0 / (double)epoch;
}

static double itself(const json_t *params, int64_t epoch) {
    (void)epoch;
    return json_is_number(et_get(params, "x")) ? param(params, "x") : NAN;
}

/* Each bracket's rounds, as "trials@epochs". */
static void assert_brackets(const json_t *trials, const char *expected) {
    et_text text = {0};
    for (int64_t bracket = 1; bracket <= 9; bracket++) {
        for (int64_t epochs = 1; epochs <= 150; epochs++) {
            int stopped = 0, reached = 0;
            for (size_t i = 0; i < json_array_size(trials); i++) {
                const json_t *trial = json_array_get(trials, i);
                if (et_get_int(trial, "bracket") != bracket) continue;
                stopped += et_get_int(trial, "epochs") == epochs;
                reached += et_get_int(trial, "epochs") >= epochs;
            }
            if (stopped)
                et_text_printf(&text, "%d@%d%s", reached, (int)epochs, stopped == reached ? "; " : " ");
        }
    }
    assert_string_equal(text.data, expected);
    et_text_free(&text);
}

TEST(brackets_are_keras_tuners) {
    static const struct {
        const char *yaml, *brackets;
        int64_t trials, epochs;
    } tables[] = {
        {HYPERBAND(150),
         "98@2 33@6 11@17 4@50 2@150; 41@6 14@17 5@50 2@150; 18@17 6@50 2@150; 9@50 3@150; 6@150; ", 0, 3900},
        {HYPERBAND(27), "27@1 9@3 3@9 1@27; 12@3 4@9 2@27; 6@9 2@27; 4@27; ", 0, 375},
        {HYPERBAND(9), "9@1 3@3 1@9; 5@3 2@9; 3@9; 4@1 2@3 1@9; ", 21, 89},
        {HYPERBAND(1), "1@1; ", 0, 1},
        {HYPERBAND(3) ", search_alg: {points_to_evaluate: [{x: 0.99}]}", "1@3; 3@1 1@3; 2@3; ", 0, 14},
    };
    for (size_t i = 0; i < ET_COUNT(tables); i++) {
        simulation run = {steady, .workers = 3};
        et_study *study = open_study(NULL, tables[i].yaml, 1, tables[i].trials);
        assert_true(simulate(study, &run));
        assert_int_equal(run.epochs, tables[i].epochs);
        json_t *trials = table_of(study, ET_TRIALS_BY_ID);
        assert_brackets(trials, tables[i].brackets);
        for (size_t a = 0; a < json_array_size(trials); a++) {
            for (size_t b = 0; b < json_array_size(trials); b++) {
                const json_t *one = json_array_get(trials, a), *other = json_array_get(trials, b);
                if (et_get_int(one, "bracket") == et_get_int(other, "bracket") &&
                    et_get_int(one, "epochs") > et_get_int(other, "epochs"))
                    assert_true(param(et_get(one, "params"), "x") <= param(et_get(other, "params"), "x"));
            }
        }
        json_decref(trials);
    }
}

TEST(neither_workers_nor_their_pace_change_a_decision) {
    static const char *const searches[] = {SPACE, HYPERBAND(9), HYPERBAND(10) ", search_alg: {lag: 1}",
                                           HYPERBAND(9) ", search_alg: random"};
    for (size_t i = 0; i < ET_COUNT(searches); i++) {
        json_t *alone = search_with(searches[i], i, 58, (simulation){rough, .workers = 1});
        for (int workers = 2; workers <= 16; workers *= 2) {
            json_t *together =
                search_with(searches[i], i, 58, (simulation){rough, workers, .pace = (uint64_t)workers});
            assert_true(json_equal(alone, together));
            json_decref(together);
        }
        json_decref(alone);
    }
}

TEST(brackets_overlap_so_that_no_worker_waits) {
    et_study *study = open_study(NULL, HYPERBAND(27), 1, 1000);
    simulation run = {steady, .workers = 2, .moves = 1500};
    assert_false(simulate(study, &run));
    assert_int_equal(run.waits, 0);
    et_study_close(study);
}

static char path[] = "/tmp/etude-study-XXXXXX";

TEST(a_study_that_keeps_breaking_off_ends_the_same) {
    static const char *const searches[] = {
        HYPERBAND(9), SCHEDULED("type: asha, max_t: 9, reduction_factor: 2, brackets: 2"),
        SCHEDULED("type: median_stopping_rule, max_t: 5"),
        "parameters: {k: {space: grid_search, values: [1, 2, 3]}, x: {space: randn}}"};
    for (size_t i = 0; i < ET_COUNT(searches); i++) {
        json_t *unbroken = search_with(searches[i], 3, 21, (simulation){rough, .workers = 1});
        assert_int_equal(truncate(path, 0), 0);
        et_study *study = NULL;
        simulation run = {rough, .workers = i ? 1 : 3, .moves = 11};
        do {
            et_study_close(study);
            study = open_study(path, searches[i], 3, run.pace ? 0 : 21);
            run.pace++;
        } while (!simulate(study, &run));
        json_t *broken = table_of(study, ET_TRIALS_BY_ID);
        assert_true(json_equal(unbroken, broken));
        json_decref(unbroken);
        json_decref(broken);
    }
}

TEST(a_budget_can_grow_and_nothing_else_can_change) {
    et_error err;
    assert_int_equal(truncate(path, 0), 0);
    for (int64_t trials = 4; trials <= 9; trials += 5) {
        et_study *study = open_study(path, HYPERBAND(9), 1, trials);
        assert_true(simulate(study, &(simulation){steady, .workers = 2}));
        json_t *table = table_of(study, ET_TRIALS_BY_ID);
        assert_brackets(table, trials == 4 ? "4@1 2@3 1@9; " : "4@1 2@3 1@9; 5@3 2@9; ");
        json_decref(table);
    }
    json_t *search, *identity = json_pack("{s{ss}}", "data", "training", "b1");
    et_study *study;
    assert_ok(read_search(&search, HYPERBAND(27), &err));
    assert_refused(et_study_open(&study, path, &(et_study_options){search, identity, .seed = 2}, &err),
                   "hyperopt.executor.scheduler.max_t was 9 and is now 27");
    assert_contains(err.message, "the seed was 1 and is now 2");
    assert_contains(err.message, "b1");
    json_decref(search);
    json_decref(identity);
}

TEST(a_file_that_is_no_sound_study_is_refused) {
    static const char *const cases[][2] = {{"PRAGMA user_version = 2", "format version 2"},
                                           {"PRAGMA application_id = 7", "not an Etude study"},
                                           {"DROP TABLE scores", "damaged"},
                                           {"DELETE FROM trials WHERE id = 2", "damaged"},
                                           {"UPDATE trials SET round = 9", "damaged"},
                                           {"UPDATE trials SET bracket = 0", "damaged"},
                                           {"UPDATE trials SET bracket = 1 << 63", "damaged"},
                                           {"UPDATE trials SET turn = 1 << 62", "damaged"},
                                           {"UPDATE trials SET epochs = 1 << 62", "damaged"},
                                           {"UPDATE trials SET epochs = 0", "damaged"},
                                           {"UPDATE trials SET params = '{\"x\": 7}'", "damaged"},
                                           {"UPDATE trials SET params = '{'", "damaged"},
                                           {"UPDATE scores SET trial = trial + 50", "damaged"}};
    et_error err;
    json_t *search;
    assert_ok(read_search(&search, HYPERBAND(3), &err));
    for (size_t i = 0; i < ET_COUNT(cases); i++) {
        assert_int_equal(truncate(path, 0), 0);
        et_study *study = open_study(path, HYPERBAND(3), 0, 0);
        assert_true(simulate(study, &(simulation){steady, .workers = 1}));
        et_study_close(study);
        sqlite3 *db;
        assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
        assert_int_equal(sqlite3_exec(db, cases[i][0], NULL, NULL, NULL), SQLITE_OK);
        sqlite3_close(db);
        assert_refused(et_study_open(&study, path, &(et_study_options){.search = search}, &err), cases[i][1]);
    }
    json_decref(search);
}

static void assert_column(json_t *trials, const char *key, const char *expected) {
    et_text text = {0};
    for (size_t i = 0; i < json_array_size(trials); i++)
        et_text_printf(&text, "%s%d", i ? " " : "", (int)et_get_int(json_array_get(trials, i), key));
    assert_string_equal(text.data, expected);
    et_text_free(&text);
    json_decref(trials);
}

TEST(failures_come_last_for_either_goal) {
    static const char *const cases[][2] = {
        {LISTED("[bad, 0.4, worse, 0.2, 0.3]"), "4 5 2 1 3"},
        {LISTED("[bad, 0.4, worse, 0.2, 0.3]") ", goal: maximize", "2 5 4 1 3"}};
    for (size_t i = 0; i < ET_COUNT(cases); i++) {
        et_study *study = open_study(NULL, cases[i][0], 0, 0);
        assert_true(simulate(study, &(simulation){itself, .workers = 2}));
        assert_int_equal(et_study_leader(study), cases[i][1][0] - '0');
        assert_column(table_of(study, ET_TRIALS_BY_SCORE), "id", cases[i][1]);
    }
}

TEST(a_trial_scores_its_best_finite_epoch) {
    static const double curves[][3] = {{0.5, 0.2, 0.6}, {0.5, 0.4, 0.3}, {NAN, -INFINITY, NAN}};
    et_error err;
    et_study *study = open_study(NULL, LISTED("[1, 2, 3]"), 0, 0);
    bool go_on;
    for (int64_t trial = 1; trial <= 3; trial++) {
        et_job job;
        assert_ok(et_study_ask(study, &job, &err));
        json_decref(job.params);
        for (int epoch = 1; epoch <= 3; epoch++)
            assert_ok(et_study_tell(study, trial, epoch, curves[trial - 1][epoch - 1], &go_on, &err));
        assert_ok(et_study_tell(study, trial, 2, 0.1, &go_on, &err));
        assert_int_equal(et_study_next_ended(study), 0);
        assert_ok(et_study_end(study, trial, &err));
        assert_int_equal(et_study_next_ended(study), trial);
    }
    assert_refused(et_study_tell(study, 1, 4, 0, &go_on, &err), "trial 1 is not running");
    assert_int_equal(et_study_leader(study), 1);
    json_t *trials = table_of(study, ET_TRIALS_BY_SCORE);
    assert_near(et_get_real(json_array_get(trials, 0), "score"), 0.2, 0);
    assert_true(et_text_is(json_array_get(trials, 2), "status", "failed"));
    assert_column(trials, "best_epoch", "2 3 0");
}

/* The cut-offs at epoch 1 are the medians of what came before: none, 5, 6, 5, 5.5 and 5. */
TEST(asha_stops_what_is_below_a_rungs_quantile) {
    const char *yaml = LISTED("[5, 7, 4, 6, 4.5, 4.8]") ", executor: {scheduler: {type: async_hyperband, "
                                                        "max_t: 5, reduction_factor: 2}}";
    assert_column(search_with(yaml, 0, 0, (simulation){itself, .workers = 1}), "epochs", "5 1 5 1 5 2");
}

TEST(the_median_rule_waits_for_its_grace_and_its_samples) {
    const char *yaml = LISTED("[1, 2, 9, 8, 1.5]") ", executor: {scheduler: {type: median_stopping_rule, "
                                                   "max_t: 4, grace_period: 2}}";
    assert_column(search_with(yaml, 0, 0, (simulation){itself, .workers = 1}), "epochs", "4 4 4 2 4");
}

TEST(only_a_clock_ends_a_timed_search) {
    et_error err;
    json_t *search;
    et_study *study;
    assert_ok(read_search(&search, HYPERBAND(3), &err));
    assert_ok(et_study_open(&study, NULL, &(et_study_options){search, .is_timed = true}, &err));
    assert_int_equal(et_study_budget(study), 0);
    assert_false(simulate(study, &(simulation){steady, .workers = 2, .moves = 300}));
    et_study_close(study);
    json_decref(search);
}

int main(void) {
    close(mkstemp(path));
    const struct CMUnitTest tests[] = {cmocka_unit_test(brackets_are_keras_tuners),
                                       cmocka_unit_test(neither_workers_nor_their_pace_change_a_decision),
                                       cmocka_unit_test(brackets_overlap_so_that_no_worker_waits),
                                       cmocka_unit_test(a_study_that_keeps_breaking_off_ends_the_same),
                                       cmocka_unit_test(a_budget_can_grow_and_nothing_else_can_change),
                                       cmocka_unit_test(a_file_that_is_no_sound_study_is_refused),
                                       cmocka_unit_test(failures_come_last_for_either_goal),
                                       cmocka_unit_test(a_trial_scores_its_best_finite_epoch),
                                       cmocka_unit_test(asha_stops_what_is_below_a_rungs_quantile),
                                       cmocka_unit_test(the_median_rule_waits_for_its_grace_and_its_samples),
                                       cmocka_unit_test(only_a_clock_ends_a_timed_search)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(path);
    return failed;
}
