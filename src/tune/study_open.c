/* Begins a study, or rebuilds one from its file. */
#include "base/json.h"
#include "config/words.h"
#include "tune/difference.h"
#include "tune/study_state.h"

#include <stdlib.h>

/* Keys of `hyperopt.executor` that a later sitting may change. */
#define BUDGETS "num_samples time_budget_s max_concurrent_trials trial_timeout_s"

static et_status refuse_difference(const json_t *about, const json_t *search, const et_study_options *options,
                                   et_error *err) {
    et_text text = {0};
    uint64_t seed = (uint64_t)et_get_int(about, "seed");
    if (seed != options->seed)
        et_text_printf(&text, "the seed was %llu and is now %llu", (unsigned long long)seed,
                       (unsigned long long)options->seed);
    et_describe_difference(&text, "", et_get(about, "identity"), options->identity);
    et_describe_difference(&text, "hyperopt", search, options->search);
    et_status status = ET_OK;
    if (text.failed)
        status = et_fail_memory(err);
    else if (text.length)
        status = et_fail(err, ET_INVALID, "this is not the study that is being resumed: %.800s", text.data);
    et_text_free(&text);
    return status;
}

/* The stored section is kept, since the order of its parameters decides the draws. */
static et_status adopt_search(et_study *study, const json_t *about, const et_study_options *options,
                              et_error *err) {
    const json_t *stored = et_get(about, "search");
    ET_ALLOC(study->search, json_deep_copy(stored ? stored : options->search), err);
    if (!stored) return ET_OK;
    json_t *executor = json_object_get(study->search, "executor");
    if (!json_is_object(executor)) return et_logbook_damaged(study->book, err);
    et_word key;
    for (const char *keys = BUDGETS; et_words_next(&keys, &key);)
        ET_TRY(et_json_set(executor, key.name,
                           json_deep_copy(et_get(et_get(options->search, "executor"), key.name)), err));
    return refuse_difference(about, study->search, options, err);
}

/* Beyond any real study, and so small that a sum over all trials does not overflow. */
static bool is_count(int64_t number) {
    return number >= 0 && number <= INT64_MAX / 2 / ET_MOST_TRIALS;
}

static et_status load_trial(void *user, const json_t *row, et_error *err) {
    et_study *study = user;
    et_roster *roster = &study->roster;
    double point[ET_MOST_PARAMETERS];
    int64_t bracket = ET_MAX(et_get_int(row, "bracket"), 0) - 1, round = et_get_int(row, "round"),
            turn = et_get_int(row, "turn");
    int state = et_get_choice(row, "status", ET_TRIAL_STATES);
    if (et_get_int(row, "id") != (int64_t)roster->count + 1 || state < 0 || !is_count(turn) ||
        !et_space_point(&roster->space, et_get(row, "params"), point))
        return et_logbook_damaged(study->book, err);
    et_bracket *open = et_roster_open_bracket(roster);
    if (open && bracket == (int64_t)roster->bracket_count) open->is_sealed = true;
    ET_TRY(et_roster_add(roster, point, turn, err));
    et_record *record = &roster->records[roster->count - 1];
    if (bracket != (int64_t)record->bracket || round < 0 || round >= roster->brackets[bracket].rounds ||
        (state == ET_TRIAL_PAUSED && round + 1 == roster->brackets[bracket].rounds))
        return et_logbook_damaged(study->book, err);
    record->state = state == ET_TRIAL_RUNNING ? ET_TRIAL_WAITING : (et_trial_state)state;
    record->round = (int)round;
    return ET_OK;
}

/* A row without a score only says how far the trial has come. */
static et_status load_epoch(void *user, const json_t *row, et_error *err) {
    et_study *study = user;
    int64_t trial = et_get_int(row, "trial"), epoch = et_get_int(row, "epoch");
    if (trial < 1 || trial > (int64_t)study->roster.count || !is_count(epoch) ||
        epoch < study->roster.records[trial - 1].epochs)
        return et_logbook_damaged(study->book, err);
    et_record *record = &study->roster.records[trial - 1];
    bool go_on;
    if (et_is_chosen(row, "score"))
        ET_TRY(et_roster_tell(&study->roster, record, epoch, study->sign * et_get_real(row, "score"), &go_on,
                              err));
    record->epochs = epoch;
    return ET_OK;
}

static et_status load(et_study *study, const json_t *about, et_error *err) {
    ET_TRY(et_logbook_run(study->book,
                          "SELECT id, status, params, bracket, round, turn FROM trials ORDER BY id",
                          json_array(), load_trial, study, err));
    et_bracket *open = et_roster_open_bracket(&study->roster);
    if (open) open->is_sealed = et_get_int(about, "sealed_bracket") == (int64_t)study->roster.bracket_count;
    ET_TRY(et_logbook_run(study->book, "SELECT * FROM scores ORDER BY trial, epoch", json_array(), load_epoch,
                          study, err));
    return et_logbook_run(study->book, "SELECT id AS trial, epochs AS epoch FROM trials", json_array(),
                          load_epoch, study, err);
}

/* A count of trials holds in later sittings, until one gives another budget. */
static int64_t asked_trials(const json_t *about, const et_study_options *options) {
    int64_t before = et_get_int(et_get(et_get(about, "search"), "executor"), "num_samples");
    bool is_replaced = options->trials || options->is_timed ||
                       before != et_get_int(et_get(options->search, "executor"), "num_samples");
    return is_replaced ? options->trials : et_get_int(about, "asked_trials");
}

static int64_t budget_of(const et_study *study, const et_study_options *options) {
    const et_sampler *sampler = &study->roster.sampler;
    const et_scheduler *scheduler = &study->roster.scheduler;
    int64_t samples = et_get_int(et_get(study->search, "executor"), "num_samples");
    int64_t budget = (int64_t)et_sampler_first_points(sampler);
    if (options->trials) return options->trials;
    if (sampler->has_grid) return budget + sampler->grid_size * ET_MAX(samples, 1);
    if (samples || options->is_timed) return samples;
    if (scheduler->kind != ET_SCHEDULER_HYPERBAND) return ET_MAX(budget, 10);
    for (int b = 0; b < et_bracket_count(scheduler->most_epochs, scheduler->factor); b++)
        budget += et_scheduler_bracket(scheduler, (size_t)b).capacity;
    return budget;
}

static et_status release_trials(et_study *study, et_error *err) {
    return et_logbook_run(study->book, "UPDATE trials SET status = 'waiting' WHERE status = 'running'",
                          json_array(), NULL, NULL, err);
}

static et_status describe(et_study *study, const et_study_options *options, et_error *err) {
    json_t *about, *value;
    ET_ALLOC(about,
             json_pack("{sO sO? sI sI sb}", "search", study->search, "identity", options->identity, "seed",
                       (json_int_t)options->seed, "asked_trials", (json_int_t)options->trials,
                       "order_dependent", et_scheduler_depends_on_order(&study->roster.scheduler)),
             err);
    et_status status = release_trials(study, err);
    const char *key;
    json_object_foreach(about, key, value) {
        if (status == ET_OK) status = et_logbook_put(study->book, key, value, err);
    }
    json_decref(about);
    return status;
}

static et_status begin(et_study *study, const json_t *about, const et_study_options *options, et_error *err) {
    ET_TRY(adopt_search(study, about, options, err));
    ET_TRY(et_roster_open(&study->roster, study->search, options->seed, err));
    study->sign = et_text_is(study->search, "goal", "maximize") ? -1 : 1;
    study->budget = ET_MIN(budget_of(study, options), ET_MOST_TRIALS);
    ET_TRY(load(study, about, err));
    ET_TRY(et_logbook_begin(study->book, err));
    ET_TRY(et_logbook_commit(study->book, describe(study, options, err), err));
    study->is_open = true;
    return ET_OK;
}

et_status et_study_open(et_study **out, const char *path, const et_study_options *options, et_error *err) {
    ET_ALLOC(*out, calloc(1, sizeof **out), err);
    json_t *about = NULL;
    et_status status = et_logbook_create(&(*out)->book, path, err);
    if (status == ET_OK) status = et_logbook_about((*out)->book, &about, err);
    et_study_options sitting = *options;
    sitting.trials = asked_trials(about, options);
    if (status == ET_OK) status = begin(*out, about, &sitting, err);
    json_decref(about);
    if (status != ET_OK) {
        et_study_close(*out);
        *out = NULL;
    }
    return status;
}

void et_study_close(et_study *study) {
    if (!study) return;
    et_error ignored; /* the next sitting does the same */
    if (study->is_open) release_trials(study, &ignored);
    et_logbook_close(study->book);
    et_roster_close(&study->roster);
    json_decref(study->search);
    free(study);
}
