/* Callbacks and studies, through the public headers; and what programs that are already built rely on. */
#include "base/file.h"
#include "base/json.h"
#include "config/config.h"
#include "etude/data.h"
#include "etude/study.h"
#include "support/check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WORD(type, field) (offsetof(type, field) / sizeof(size_t))
_Static_assert(WORD(etude_column, size) == 0 && WORD(etude_column, name) == 1 &&
                   WORD(etude_column, type) == 2 && WORD(etude_column, values) == 3 &&
                   WORD(etude_column, rows) == 4 && WORD(etude_column, stride) == 5 &&
                   WORD(etude_column, rank) == 6 && WORD(etude_column, shape) == 7,
               "a field keeps its place");
_Static_assert(WORD(etude_job, size) == 0 && WORD(etude_job, trial) == 1 && WORD(etude_job, params) == 2 &&
                   WORD(etude_job, from) == 3 && WORD(etude_job, to) == 4,
               "a field keeps its place");
_Static_assert(ETUDE_OK == 0 && ETUDE_FAILED == 1 && ETUDE_INVALID == 2 && ETUDE_CANCELLED == 3 &&
                   ETUDE_BOOL == 1 && ETUDE_UINT8 == 2 && ETUDE_INT32 == 3 && ETUDE_INT64 == 4 &&
                   ETUDE_FLOAT32 == 5 && ETUDE_FLOAT64 == 6 && ETUDE_TEXT == 7 && ETUDE_LIST == 8 &&
                   ETUDE_EVENT_NOTICE == 1 && ETUDE_EVENT_RUN_START == 2 && ETUDE_EVENT_STEP == 4 &&
                   ETUDE_EVENT_EVALUATION == 8 && ETUDE_EVENT_EPOCH == 16 && ETUDE_EVENT_RUN_END == 32 &&
                   ETUDE_EVENT_CHECKPOINT == 64,
               "a constant keeps its value");

static char home[] = "/tmp/etude-library-XXXXXX";
static etude_context *context;

#define assert_status(call, status, complaint)                                                               \
    do {                                                                                                     \
        if ((call) != (status) || !strstr(etude_error(context), complaint))                                  \
            fail_now("%s", etude_error(context));                                                            \
    } while (0)
#define assert_done(call) assert_status(call, ETUDE_OK, "")

static int set_up(void **state) {
    (void)state;
    assert_non_null(mkdtemp(home));
    assert_int_equal(chdir(home), 0);
    FILE *file = fopen("data.csv", "we");
    assert_non_null(file);
    fputs("x,y\n", file);
    for (int i = 0; i < 100; i++) fprintf(file, "%d.5,%d.25\n", i % 13, i % 13 * 2);
    assert_int_equal(fclose(file), 0);
    context = etude_context_new();
    return setenv("ETUDE_CACHE", "cache", 1);
}

static int tear_down(void **state) {
    (void)state;
    et_error err;
    etude_context_free(context);
    return (int)et_remove_tree(home, &err);
}

static json_t *parse(const char *text) {
    json_t *value;
    et_error err;
    assert_ok(et_json_parse(&value, text, strlen(text), &err));
    return value;
}

/* ---- Callbacks ---- */

static struct {
    int steps, last_step;
    etude_status answer;
} plan;

static etude_status at_step(void *user, unsigned event, const char *json) {
    (void)event, (void)json;
    if (++plan.steps != plan.last_step) return ETUDE_OK;
    if (plan.answer == ETUDE_OK) etude_request_stop(user);
    return plan.answer;
}

static etude_status train_until(int last_step, etude_status answer) {
    plan.last_step = last_step;
    plan.answer = answer;
    return etude_train(context,
                       "{\"data\": \"data.csv\", \"targets\": [\"y\"], \"resume\": true, \"threads\": 1,"
                       "\"config\": {\"combiner\": {\"type\": \"concat\"},"
                       "\"trainer\": {\"train_steps\": 20, \"batch_size\": 8}}}");
}

static void assert_ending(const char *status, int steps) {
    json_t *summary = parse(etude_result(context));
    assert_string_equal(et_get_text(summary, "status"), status);
    assert_int_equal(et_get_int(summary, "steps"), steps);
    assert_int_equal(plan.steps, steps); /* so none was repeated */
    json_decref(summary);
}

TEST(a_callback_cancels_fails_or_stops_a_run_and_it_resumes) {
    assert_done(etude_add_callback(context, "guard", ETUDE_EVENT_STEP, at_step, context));
    assert_status(train_until(2, ETUDE_CANCELLED), ETUDE_CANCELLED, "after step 2");
    assert_status(train_until(4, ETUDE_INVALID), ETUDE_FAILED, "the callback 'guard' failed");
    assert_done(train_until(5, ETUDE_OK));
    assert_ending("stopped_early", 5);
    assert_done(train_until(0, ETUDE_OK));
    assert_ending("completed", 20);
    assert_status(etude_init(context, "{\"data\": \"data.csv\", \"config\": [1]}"), ETUDE_INVALID,
                  "must be a map");
    assert_status(etude_init(context, "{\"data\": \"data.csv\", \"config\": {\"trainer\": {\"epoch\": 1}}}"),
                  ETUDE_INVALID, "epochs");
}

/* ---- Studies ---- */

static etude_status open_study(etude_study **study, const char *executor, const char *rest) {
    char options[500];
    snprintf(options, sizeof options,
             "{\"hyperopt\": {\"parameters\": {\"x\": {\"space\": \"uniform\", \"lower\": -4, \"upper\": 4}},"
             "\"executor\": {%s}}%s}",
             executor, rest);
    return etude_study_open(context, options, study);
}

/* Returns the epochs that it took. Only the last of `most_jobs` is left open. */
static int work(etude_study *study, int most_jobs) {
    int epochs = 0;
    for (etude_job job = {.size = sizeof job};;) {
        assert_done(etude_study_ask(context, study, &job));
        if (!job.trial || --most_jobs == 0) return epochs;
        json_t *params = parse(job.params);
        double x = et_get_real(params, "x");
        json_decref(params);
        bool go_on = true;
        for (int64_t epoch = job.from + 1; go_on && epoch <= 9; epoch++, epochs++)
            assert_done(
                etude_study_tell(context, study, job.trial, epoch, x * x + 1.0 / (double)epoch, &go_on));
        assert_done(etude_study_end(context, study, job.trial, ETUDE_OK, NULL));
    }
}

/* Frees the study. */
static json_t *trials_of(etude_study *study) {
    assert_done(etude_study_trials(context, study));
    json_t *trials = parse(etude_result(context));
    for (size_t i = 0; i < json_array_size(trials); i++)
        json_object_del(json_array_get(trials, i), "seconds");
    etude_study_free(study);
    return trials;
}

TEST(hyperband_prunes_and_a_resumed_study_is_an_unbroken_one) {
    static const char hyperband[] = "\"scheduler\": {\"type\": \"hyperband\", \"max_t\": 9}";
    etude_study *study, *second;
    assert_done(open_study(&study, hyperband, ", \"trials\": 9"));
    assert_int_equal(work(study, 0), 9 * 1 + 3 * 2 + 1 * 6);
    json_t *unbroken = trials_of(study), *best = json_array_get(unbroken, 0);
    double x = et_get_real(et_get(best, "params"), "x");
    assert_true(et_get_real(best, "score") == x * x + 1.0 / 9);
    assert_string_equal(et_get_text(json_array_get(unbroken, 8), "status"), "pruned");

    assert_done(open_study(&study, hyperband, ", \"trials\": 9, \"output\": \"study\""));
    int epochs = work(study, 7);
    assert_int_not_equal(open_study(&second, hyperband, ", \"output\": \"study\", \"resume\": true"),
                         ETUDE_OK);
    etude_study_free(study);
    assert_status(open_study(&study, hyperband, ", \"output\": \"study\""), ETUDE_INVALID, "already holds");
    assert_status(
        open_study(&study, hyperband, ", \"output\": \"study\", \"resume\": true, \"identity\": \"v2\""),
        ETUDE_INVALID, "v2");
    assert_null(study);
    assert_done(open_study(&study, hyperband, ", \"output\": \"study\", \"resume\": true"));
    assert_int_equal(epochs + work(study, 0), 21);
    json_t *resumed = trials_of(study);
    assert_true(json_equal(resumed, unbroken));
    assert_done(etude_report(context, "{\"folder\": \"study\"}"));
    json_decref(resumed);
    json_decref(unbroken);
}

TEST(jobs_fail_or_come_back_and_misuse_is_refused) {
    etude_study *study;
    etude_job job = {0};
    assert_status(open_study(&study, "\"max_parameters\": 5", ""), ETUDE_INVALID, "max_parameters");
    assert_status(etude_study_open(context, "{\"hyperopt\": {}}", &study), ETUDE_INVALID, "parameters");
    assert_status(etude_study_ask(context, study, &job), ETUDE_INVALID, "NULL");
    assert_done(open_study(&study, "", ", \"time_limit\": 0"));
    assert_int_equal(work(study, 0), 0);
    etude_study_free(study);

    assert_done(open_study(&study, "\"num_samples\": 1", ""));
    assert_status(etude_study_ask(context, study, &job), ETUDE_INVALID, "size");
    assert_status(etude_study_tell(context, study, 1, 1, 0, NULL), ETUDE_INVALID, "not running");
    job.size = sizeof job;
    for (int tries = 0; tries < 2; tries++) {
        assert_done(etude_study_ask(context, study, &job));
        assert_int_equal(job.trial, 1);
        assert_status(etude_study_tell(context, study, 1, 0, 0, NULL), ETUDE_INVALID, "epoch");
        assert_done(etude_study_end(context, study, 1, tries ? ETUDE_FAILED : ETUDE_CANCELLED, "no luck"));
    }
    assert_int_equal(work(study, 0), 0);
    json_t *trials = trials_of(study);
    assert_string_equal(et_get_text(json_array_get(trials, 0), "reason"), "no luck");
    json_decref(trials);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_callback_cancels_fails_or_stops_a_run_and_it_resumes),
        cmocka_unit_test(hyperband_prunes_and_a_resumed_study_is_an_unbroken_one),
        cmocka_unit_test(jobs_fail_or_come_back_and_misuse_is_refused)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
