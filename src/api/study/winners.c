#include "api/study/winners.h"

#include "api/run/run.h"
#include "api/study/trial.h"
#include "base/copy.h"
#include "base/json.h"

#include <math.h>

static int folds_of(const et_winners *winners) {
    return (int)et_get_int(winners->setup, "k_fold");
}

static bool runs_program(const et_winners *winners) {
    return et_is_chosen(winners->setup, "program");
}

static et_status read_trial(json_t **out, const et_winners *winners, int64_t trial, et_error *err) {
    return et_logbook_trial(et_study_logbook(winners->study), trial, out, err);
}

static et_status remove_of_trial(const et_winners *winners, int64_t trial, int fold, const char *name,
                                 et_error *err) {
    et_path path;
    ET_TRY(et_trial_path(&path, winners->folder->path, trial, fold, name, err));
    return et_remove_tree(path.text, err);
}

/* ---- Keeping ---- */

static et_status discard(const et_winners *winners, int64_t trial, et_error *err) {
    if (runs_program(winners)) return remove_of_trial(winners, trial, 0, ET_TRIAL_FILES, err);
    for (int fold = folds_of(winners) > 0; fold <= folds_of(winners); fold++)
        ET_TRY(remove_of_trial(winners, trial, fold, ET_TRIAL_CHECKPOINT, err));
    return ET_OK;
}

static bool beats(et_kept_trial a, et_kept_trial b) {
    return a.loss < b.loss || (a.loss == b.loss && a.trial < b.trial);
}

/* An ensemble's members are all in memory at once, and each candidate's checkpoint is several times its size.
 */
static et_status discard_beaten(et_winners *winners, et_error *err) {
    const double most_parameters = 1 << 28;
    int places = winners->for_ensemble ? ET_ENSEMBLE_CANDIDATES : 1, count = 1;
    double parameters = winners->kept->parameters;
    for (; count < ET_MIN(places, winners->kept_count); count++) {
        parameters += winners->kept[count].parameters;
        if (parameters > most_parameters) break;
    }
    while (winners->kept_count > count)
        ET_TRY(discard(winners, winners->kept[--winners->kept_count].trial, err));
    return ET_OK;
}

static et_kept_trial trial_of(const et_winners *winners, const json_t *row) {
    double sign = et_text_is(et_get(winners->setup, "search"), "goal", "maximize") ? -1 : 1;
    return (et_kept_trial){et_get_int(row, "id"), sign * et_get_real(row, "score"),
                           et_get_real(row, "parameters"), 1e-6 * et_get_real(row, "prediction_us")};
}

/* The best of those that have ended stays even while another leads, since that one may yet fail. */
static et_status review(et_winners *winners, int64_t trial, et_error *err) {
    json_t *row;
    ET_TRY(read_trial(&row, winners, trial, err));
    bool has_score = json_is_number(et_get(row, "score"));
    et_kept_trial ended = trial_of(winners, row);
    json_decref(row);
    winners->first_failures += !has_score && trial <= ET_FIRST_TRIALS;
    if (!has_score || folds_of(winners)) return discard(winners, trial, err);
    int at = winners->kept_count++;
    for (; at > 0 && beats(ended, winners->kept[at - 1]); at--) winners->kept[at] = winners->kept[at - 1];
    winners->kept[at] = ended;
    return discard_beaten(winners, err);
}

et_status et_winners_review(et_winners *winners, et_error *err) {
    for (int64_t trial; (trial = et_study_next_ended(winners->study));) ET_TRY(review(winners, trial, err));
    return ET_OK;
}

/* ---- The time to deliver ---- */

/* To copy a model's weights a few times, and to wait until they are on the disk. */
static double seconds_to_write(et_kept_trial one) {
    return 0.05 + 3e-8 * one.parameters;
}

/* Each candidate predicts the validation rows and is tried at each step. The few that are chosen then predict
 * all held-out rows. */
static double seconds_to_consider(const et_winners *winners, et_kept_trial one, int place) {
    const double likely_members = 8, seconds_to_try_a_row = 5e-6, margin = 1.5;
    double validation = et_get_real(winners->setup, "validation_rows"),
           held_out = validation + et_get_real(winners->setup, "test_rows");
    double rows = validation + (place < likely_members ? held_out : 0);
    return seconds_to_write(one) + seconds_to_try_a_row * validation + margin * one.seconds_per_row * rows;
}

/* Scoring every split takes less than an epoch. After cross-validation the winner is trained first. */
et_status et_delivery_seconds(double *out, const et_winners *winners, et_error *err) {
    int64_t leader = et_study_leader(winners->study);
    json_t *row;
    *out = 0;
    if (!leader || runs_program(winners)) return ET_OK;
    ET_TRY(read_trial(&row, winners, leader, err));
    et_kept_trial best = trial_of(winners, row);
    double epoch = fmax(et_get_real(row, "epoch_seconds"), et_get_real(row, "expected_epoch_seconds"));
    *out = folds_of(winners) ? epoch / (folds_of(winners) - 1) * (et_get_real(row, "epochs") + 1) : epoch;
    *out += seconds_to_write(best);
    json_decref(row);
    if (!winners->for_ensemble) return ET_OK;
    *out += seconds_to_consider(winners, best, 0);
    for (int place = 0; place < winners->kept_count; place++)
        if (winners->kept[place].trial != leader)
            *out += seconds_to_consider(winners, winners->kept[place], place);
    return ET_OK;
}

/* ---- best/ ---- */

static et_status copy_to_best(const et_winners *winners, int64_t trial, const char *name,
                              const char *new_name, et_error *err) {
    et_path from, to;
    ET_TRY(et_trial_path(&from, winners->folder->path, trial, 0, name, err));
    ET_TRY(et_path_join(&to, winners->folder->best.text, new_name, err));
    return et_copy_tree(from.text, to.text, err);
}

/* Makes best/ a run that has only its delivery left. Without a sound checkpoint it is trained anew. */
static et_status adopt_checkpoint(const et_winners *winners, const json_t *row, et_error *err) {
    int64_t trial = et_get_int(row, "id");
    et_path path;
    et_checkpoint checkpoint;
    et_error ignored;
    ET_TRY(et_trial_path(&path, winners->folder->path, trial, 0, ET_TRIAL_CHECKPOINT, err));
    bool is_sound = et_checkpoint_open(&checkpoint, path.text, &ignored) == ET_OK &&
                    et_get_int(et_get(checkpoint.position, "state"), "epoch") <= et_get_int(row, "epochs");
    et_checkpoint_close(&checkpoint);
    if (!is_sound) return ET_OK;
    ET_TRY(et_path_join(&path, winners->folder->best.text, "checkpoints", err));
    ET_TRY(et_make_folders(path.text, err));
    ET_TRY(copy_to_best(winners, trial, "logs", "logs", err));
    ET_TRY(copy_to_best(winners, trial, "metrics.jsonl", "metrics.jsonl", err));
    return copy_to_best(winners, trial, ET_TRIAL_CHECKPOINT, "checkpoints/latest.ckpt", err);
}

static et_status find_horizon(double *epochs, const json_t *options, et_error *err) {
    et_preparation prepared = {0};
    et_status status = et_prepare_config(&prepared, options, NULL, err);
    if (status == ET_OK) status = et_prepare_model(&prepared, options, NULL, err);
    if (status == ET_OK)
        *epochs = et_get_real(et_get(et_config_root(prepared.config), "trainer"), "schedule_epochs");
    et_preparation_free(&prepared);
    return status;
}

/* A trial that was cut short becomes a run of that length, on the schedule that it had. */
static et_status aim_options(json_t *options, const et_winners *winners, const json_t *row, et_error *err) {
    bool is_whole = et_text_is(row, "status", "completed");
    double horizon = 0;
    if (!is_whole) ET_TRY(find_horizon(&horizon, options, err));
    ET_TRY(adopt_checkpoint(winners, row, err));
    ET_TRY(et_json_set(options, "output", json_string(winners->folder->best.text), err));
    ET_TRY(et_json_set(options, "resume", json_true(), err));
    if (is_whole) return ET_OK;
    json_t *length = json_sprintf("trainer={epochs: %lld, train_steps: null, schedule_epochs: %.17g}",
                                  (long long)et_get_int(row, "epochs"), horizon);
    return et_json_append(json_object_get(options, "set"), length, err);
}

/* The study has given this run's notices already, and its events are not the command's. */
static et_status run_unheard(etude_context *context, const json_t *options, json_t **summary, et_error *err) {
    et_callbacks listeners = context->callbacks;
    context->callbacks = (et_callbacks){0};
    et_status status = et_run(context, options, NULL, summary, err);
    context->callbacks = listeners;
    return status;
}

et_status et_deliver_best(const et_winners *winners, etude_context *context, json_t *summary, et_error *err) {
    int64_t leader = et_study_leader(winners->study);
    ET_TRY(et_remove_tree(winners->folder->best.text, err));
    if (runs_program(winners)) return copy_to_best(winners, leader, ET_TRIAL_FILES, "", err);
    json_t *row, *options = NULL, *run = NULL;
    ET_TRY(read_trial(&row, winners, leader, err));
    et_status status = et_trial_options(&options, winners->setup, et_get(row, "params"), err);
    if (status == ET_OK) status = aim_options(options, winners, row, err);
    if (status == ET_OK) status = run_unheard(context, options, &run, err);
    if (status == ET_OK)
        status = et_json_set(summary, "metrics", json_incref(json_object_get(run, "metrics")), err);
    if (status != ET_OK) et_error_prefix(err, "%s", winners->folder->best.text);
    json_decref(run);
    json_decref(options);
    json_decref(row);
    return status;
}
