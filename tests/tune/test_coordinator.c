#include "base/json.h"
#include "searches.h"
#include "tune/coordinator.h"

#define PLANNED "{\"type\": \"planned\", \"facts\": {\"parameters\": 3}, \"bytes\": 7, \"idle_bytes\": 1}\n"
#define SCORE "{\"type\": \"score\", \"epoch\": 1, \"score\": 0.5}\n"
#define ENDED "{\"type\": \"ended\", \"outcome\": 0, \"facts\": {}}\n"

/* One worker, which says each line of its script in turn. */
typedef struct {
    et_workers workers;
    et_channel script;
} actor;

static et_status hear(et_workers *self, int place, const json_t *message, et_error *err) {
    (void)self, (void)place, (void)message, (void)err;
    return ET_OK;
}

static et_status speak(et_workers *self, double seconds, int *place, json_t **message, et_error *err) {
    (void)seconds;
    *place = 0;
    ET_TRY(et_channel_take(&((actor *)self)->script, message, err));
    assert_non_null(*message);
    return ET_OK;
}

static et_status go_on(void *user, bool *stop, et_error *err) {
    (void)user, (void)err;
    *stop = false;
    return ET_OK;
}

/* Gives the study's one trial. */
static json_t *play(const char *script, et_status expected, et_error *err) {
    actor cast = {.workers = {1, NULL, hear, speak}};
    et_text_puts(&cast.script.inbox, script);
    et_study *study = open_study(NULL, "parameters: {x: {space: uniform, lower: 0, upper: 1}}", 1, 1);
    atomic_bool cancelled = false;
    et_coordination plan = {study, &cast.workers, .room = 9, .cancelled = &cancelled, .watch = go_on};
    assert_int_equal(et_coordinate(&plan, &(bool){0}, err), expected);
    et_text_free(&cast.script.inbox);
    json_t *trials = table_of(study, ET_TRIALS_BY_ID), *trial = json_incref(json_array_get(trials, 0));
    json_decref(trials);
    return trial;
}

TEST(a_workers_messages_reach_the_study) {
    json_t *trial = play(PLANNED SCORE ENDED, ET_OK, &(et_error){""});
    assert_int_equal(et_get_int(trial, "parameters"), 3);
    assert_true(et_get_real(trial, "score") == 0.5);
    json_decref(trial);
}

TEST(an_unknown_message_ends_the_study_and_leaves_it_sound) {
    static const char *const scripts[] = {
        PLANNED "{\"type\": \"planned\", \"facts\": true, \"bytes\": 7, \"idle_bytes\": 1}\n",
        PLANNED "{\"type\": \"planned\", \"facts\": {}, \"bytes\": -7, \"idle_bytes\": 1}\n",
        PLANNED "{\"type\": \"score\", \"score\": 0.5}\n",
        PLANNED "{\"type\": \"ended\", \"outcome\": 4, \"facts\": {}}\n",
        PLANNED "{\"type\": \"ended\", \"outcome\": 0, \"facts\": [1]}\n",
        PLANNED "{\"type\": \"paused\", \"outcome\": 0, \"facts\": {}}\n",
        PLANNED "[]\n"};
    for (size_t i = 0; i < ET_COUNT(scripts); i++) {
        et_error err = {""};
        json_t *trial = play(scripts[i], ET_FAILED, &err);
        assert_non_null(strstr(err.message, "a worker sent an unknown message"));
        assert_int_equal(et_get_int(trial, "parameters"), 3);
        json_decref(trial);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_workers_messages_reach_the_study),
        cmocka_unit_test(an_unknown_message_ends_the_study_and_leaves_it_sound)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
