#include "api/winners.h"

#include "api/run.h"
#include "api/trial.h"
#include "base/json.h"
#include "tune/hyperopt.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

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

static et_status discard_beaten(et_winners *winners, et_error *err) {
    int count = winners->kept_count, candidates = 0;
    winners->kept_count = 0;
    for (int i = 0; i < count; i++) {
        et_kept_trial one = winners->kept[i];
        bool is_candidate =
            winners->for_ensemble && one.is_completed && candidates++ < ET_ENSEMBLE_CANDIDATES;
        if (i == 0 || is_candidate)
            winners->kept[winners->kept_count++] = one;
        else
            ET_TRY(discard(winners, one.trial, err));
    }
    return ET_OK;
}

/* The best of those that have ended stays even while another leads, since that one may yet fail. */
static et_status review(et_winners *winners, int64_t trial, et_error *err) {
    json_t *row;
    ET_TRY(read_trial(&row, winners, trial, err));
    bool has_score = json_is_number(et_get(row, "score"));
    double sign = et_text_is(et_get(winners->setup, "search"), "goal", "maximize") ? -1 : 1;
    et_kept_trial ended = {trial, sign * et_get_real(row, "score"), et_text_is(row, "status", "completed")};
    json_decref(row);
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

/* Scoring every split takes less than an epoch, and an ensemble's candidate about half of one. Each is also
 * written to the disk. */
et_status et_delivery_seconds(double *out, const et_winners *winners, et_error *err) {
    const double seconds_to_write = 0.05;
    int64_t leader = et_study_leader(winners->study);
    json_t *row;
    *out = 0;
    if (!leader || runs_program(winners)) return ET_OK;
    ET_TRY(read_trial(&row, winners, leader, err));
    double epoch =
        et_get_real(row, et_get(row, "epoch_seconds") ? "epoch_seconds" : "expected_epoch_seconds");
    *out = folds_of(winners) ? epoch / folds_of(winners) * (et_get_real(row, "epochs") + 1) : epoch;
    *out += seconds_to_write;
    if (winners->for_ensemble) *out += (epoch / 2 + seconds_to_write) * (winners->kept_count + 2);
    json_decref(row);
    return ET_OK;
}

/* ---- best/ ---- */

static et_status copy_file(const char *from, const char *to, mode_t mode, et_error *err) {
    et_blob file;
    ET_TRY(et_blob_open(&file, from, err));
    et_status status = et_write_file(to, file.data, file.size, err);
    et_blob_close(&file);
    if (status == ET_OK) chmod(to, mode);
    return status;
}

static et_status copy_tree(const char *from, const char *to, et_error *err);

static et_status copy_entry(const char *from, const char *to, const char *name, et_error *err) {
    et_path source, target;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) return ET_OK;
    ET_TRY(et_path_join(&source, from, name, err));
    ET_TRY(et_path_join(&target, to, name, err));
    return copy_tree(source.text, target.text, err);
}

static et_status copy_link(const char *from, const char *to, et_error *err) {
    et_path aim = {""};
    if (readlink(from, aim.text, sizeof aim.text - 1) >= 0 && symlink(aim.text, to) == 0) return ET_OK;
    return et_fail_errno(err, ET_FAILED, "write", to);
}

/* What is missing, or is no file, link or folder, is passed over. */
static et_status copy_tree(const char *from, const char *to, et_error *err) {
    struct stat info;
    if (lstat(from, &info) != 0) return ET_OK;
    if (S_ISREG(info.st_mode)) return copy_file(from, to, info.st_mode, err);
    if (S_ISLNK(info.st_mode)) return copy_link(from, to, err);
    if (!S_ISDIR(info.st_mode)) return ET_OK;
    ET_TRY(et_make_folders(to, err));
    DIR *entries = opendir(from);
    if (!entries) return et_fail_errno(err, ET_FAILED, "read", from);
    et_status status = ET_OK;
    for (struct dirent *entry; status == ET_OK && (entry = readdir(entries));)
        status = copy_entry(from, to, entry->d_name, err);
    closedir(entries);
    return status;
}

static et_status copy_to_best(const et_winners *winners, int64_t trial, const char *name,
                              const char *new_name, et_error *err) {
    et_path from, to;
    ET_TRY(et_trial_path(&from, winners->folder->path, trial, 0, name, err));
    ET_TRY(et_path_join(&to, winners->folder->best.text, new_name, err));
    return copy_tree(from.text, to.text, err);
}

/* Makes best/ a run that has only its delivery left. Without a sound checkpoint it is trained anew. */
static et_status adopt_checkpoint(const et_winners *winners, const json_t *row, bool *adopted,
                                  et_error *err) {
    int64_t trial = et_get_int(row, "id");
    et_path path;
    et_checkpoint checkpoint;
    et_error ignored;
    ET_TRY(et_trial_path(&path, winners->folder->path, trial, 0, ET_TRIAL_CHECKPOINT, err));
    *adopted = et_checkpoint_open(&checkpoint, path.text, &ignored) == ET_OK &&
               et_get_int(et_get(checkpoint.position, "state"), "epoch") <= et_get_int(row, "epochs");
    et_checkpoint_close(&checkpoint);
    if (!*adopted) return ET_OK;
    ET_TRY(et_path_join(&path, winners->folder->best.text, "checkpoints", err));
    ET_TRY(et_make_folders(path.text, err));
    ET_TRY(copy_to_best(winners, trial, "logs", "logs", err));
    return copy_to_best(winners, trial, ET_TRIAL_CHECKPOINT, "checkpoints/latest.ckpt", err);
}

/* A trial that was cut short becomes a run of that length, on the schedule that it had. */
static et_status aim_options(json_t *options, const et_winners *winners, const json_t *row, et_error *err) {
    bool adopted, has_horizon = et_is_chosen(et_scheduler_section(et_get(winners->setup, "search")), "max_t");
    ET_TRY(adopt_checkpoint(winners, row, &adopted, err));
    ET_TRY(et_json_set(options, "output", json_string(winners->folder->best.text), err));
    ET_TRY(et_json_set(options, "resume", json_true(), err));
    if (et_text_is(row, "status", "completed") || !(adopted || has_horizon)) return ET_OK;
    json_t *length =
        json_sprintf("trainer={epochs: %lld, train_steps: null}", (long long)et_get_int(row, "epochs"));
    return json_array_append_new(json_object_get(options, "set"), length) == 0 ? ET_OK : et_fail_memory(err);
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
