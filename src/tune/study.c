/* Ask and tell. Each call is one transaction. */
#include "base/json.h"
#include "config/words.h"
#include "tune/study_state.h"

#include <math.h>

static json_int_t id_of(const et_study *study, const et_record *record) {
    return record - study->roster.records + 1;
}

static const et_bracket *bracket_of(const et_study *study, const et_record *record) {
    return &study->roster.brackets[record->bracket];
}

static int64_t last_epoch(const et_study *study, const et_record *record) {
    return et_round_epochs(bracket_of(study, record), record->round);
}

static et_status change(et_study *study, const char *sql, json_t *values, et_error *err) {
    return et_logbook_run(study->book, sql, values, NULL, NULL, err);
}

static et_status save(et_study *study, et_record *record, et_error *err) {
    et_word state;
    const char *states = ET_TRIAL_STATES;
    for (int i = 0; i <= (int)record->state; i++) et_words_next(&states, &state);
    record->is_changed = false;
    return change(
        study, "UPDATE trials SET status = ?, round = ?, epochs = ? WHERE id = ?",
        json_pack("[s i I I]", state.name, record->round, (json_int_t)record->epochs, id_of(study, record)),
        err);
}

static et_status decide(et_study *study, const et_bracket *bracket, et_error *err) {
    et_record *records = study->roster.records;
    et_bracket_decide(bracket, records);
    for (size_t i = bracket->first; bracket->rounds > 1 && i < bracket->first + bracket->count; i++)
        if (records[i].is_changed) ET_TRY(save(study, &records[i], err));
    return ET_OK;
}

/* ---- Asking ---- */

static et_status add_trial(et_study *study, const double *point, et_error *err) {
    et_roster *roster = &study->roster;
    ET_TRY(et_roster_add(roster, point, roster->sampler.turn, err));
    ET_TRY(change(study,
                  "INSERT INTO trials (id, status, params, bracket, turn) VALUES (?, 'waiting', ?, ?, ?)",
                  json_pack("[I o I I]", (json_int_t)roster->count, et_space_params(&roster->space, point),
                            (json_int_t)roster->bracket_count, (json_int_t)roster->sampler.turn),
                  err));
    return decide(study, &roster->brackets[roster->bracket_count - 1], err);
}

/* A bracket that will get no further trial plays out at the size that it has. */
static et_status seal(et_study *study, et_error *err) {
    et_bracket *open = et_roster_open_bracket(&study->roster);
    if (!open || open->rounds == 1) return ET_OK;
    open->is_sealed = true;
    ET_TRY(change(study, "REPLACE INTO about VALUES ('sealed_bracket', ?)",
                  json_pack("[I]", (json_int_t)study->roster.bracket_count), err));
    return decide(study, open, err);
}

static bool is_spent(const et_study *study) {
    return study->is_exhausted ||
           (int64_t)study->roster.count >= (study->budget ? study->budget : ET_MOST_TRIALS);
}

static et_status find_work(et_study *study, et_error *err) {
    et_roster *roster = &study->roster;
    if (is_spent(study)) return seal(study, err);
    if (et_sampler_adapts_at(&roster->sampler, roster->count) && !et_roster_observe(roster)) return ET_OK;
    double point[ET_MOST_PARAMETERS];
    bool found;
    ET_TRY(et_sampler_propose(&roster->sampler, roster->count, roster->observations, point, &found, err));
    study->is_exhausted = !found;
    return found ? add_trial(study, point, err) : seal(study, err);
}

static et_record *first_in_state(const et_study *study, et_trial_state state) {
    for (size_t i = 0; i < study->roster.count; i++)
        if (study->roster.records[i].state == state) return &study->roster.records[i];
    return NULL;
}

static bool has_jobs(const et_study *study) {
    for (size_t i = study->roster.count; i-- > 0;)
        if (study->roster.records[i].has_job) return true;
    return false;
}

static et_status ask(et_study *study, et_job *job, et_error *err) {
    if (!first_in_state(study, ET_TRIAL_WAITING)) ET_TRY(find_work(study, err));
    et_record *record = first_in_state(study, ET_TRIAL_WAITING);
    if (!record) {
        job->answer = has_jobs(study) ? ET_STUDY_WAIT : ET_STUDY_FINISHED;
        return ET_OK;
    }
    *job =
        (et_job){ET_STUDY_JOB, id_of(study, record), .from = record->epochs, .to = last_epoch(study, record)};
    ET_ALLOC(job->params, et_space_params(&study->roster.space, record->point), err);
    record->state = ET_TRIAL_RUNNING;
    record->has_job = true;
    return save(study, record, err);
}

et_status et_study_ask(et_study *study, et_job *job, et_error *err) {
    *job = (et_job){.answer = ET_STUDY_WAIT};
    ET_TRY(et_logbook_begin(study->book, err));
    et_status status = et_logbook_commit(study->book, ask(study, job, err), err);
    if (status != ET_OK) {
        json_decref(job->params);
        *job = (et_job){.answer = ET_STUDY_WAIT};
    }
    return status;
}

/* ---- Telling ---- */

static et_status begin_with(et_study *study, int64_t trial, et_record **record, et_error *err) {
    if (trial < 1 || trial > (int64_t)study->roster.count || !study->roster.records[trial - 1].has_job)
        return et_fail(err, ET_INVALID, "trial %lld is not running", (long long)trial);
    *record = &study->roster.records[trial - 1];
    return et_logbook_begin(study->book, err);
}

static et_status add_score(et_study *study, et_record *record, int64_t epoch, double score, et_error *err) {
    json_int_t id = id_of(study, record);
    if (study->sign * score < et_record_loss(record))
        ET_TRY(change(study, "UPDATE trials SET score = ?, best_epoch = ? WHERE id = ?",
                      json_pack("[f I I]", score, (json_int_t)epoch, id), err));
    bool go_on;
    ET_TRY(et_roster_tell(&study->roster, record, epoch, study->sign * score, &go_on, err));
    if (!go_on) record->state = ET_TRIAL_PRUNED;
    return change(study, "INSERT INTO scores VALUES (?, ?, ?)",
                  json_pack("[I I f]", id, (json_int_t)epoch, score), err);
}

static et_status tell(et_study *study, et_record *record, int64_t epoch, double score, bool *go_on,
                      et_error *err) {
    int64_t last = last_epoch(study, record);
    if (record->state == ET_TRIAL_RUNNING && epoch > record->epochs && (!last || epoch <= last)) {
        if (isfinite(score)) ET_TRY(add_score(study, record, epoch, score, err));
        record->epochs = epoch;
        ET_TRY(save(study, record, err));
    }
    *go_on = record->state == ET_TRIAL_RUNNING && (!last || epoch < last);
    return ET_OK;
}

et_status et_study_tell(et_study *study, int64_t trial, int64_t epoch, double score, bool *go_on,
                        et_error *err) {
    et_record *record;
    ET_TRY(begin_with(study, trial, &record, err));
    return et_logbook_commit(study->book, tell(study, record, epoch, score, go_on, err), err);
}

static et_status end_job(et_study *study, et_record *record, et_trial_state state, const char *reason,
                         et_error *err) {
    record->has_job = false;
    if (record->state == ET_TRIAL_RUNNING) record->state = state;
    if (record->state == ET_TRIAL_FAILED)
        ET_TRY(change(study, "UPDATE trials SET reason = ? WHERE id = ?",
                      json_pack("[o I]", et_json_text(reason), id_of(study, record)), err));
    ET_TRY(save(study, record, err));
    return decide(study, bracket_of(study, record), err);
}

et_status et_study_end(et_study *study, int64_t trial, et_error *err) {
    et_record *record;
    ET_TRY(begin_with(study, trial, &record, err));
    bool pauses =
        record->round + 1 < bracket_of(study, record)->rounds && record->epochs == last_epoch(study, record);
    et_trial_state state = pauses ? ET_TRIAL_PAUSED : ET_TRIAL_COMPLETED;
    if (isinf(et_record_loss(record))) state = ET_TRIAL_FAILED;
    return et_logbook_commit(study->book, end_job(study, record, state, "it gave no finite score", err), err);
}

et_status et_study_fail(et_study *study, int64_t trial, const char *reason, et_error *err) {
    et_record *record;
    ET_TRY(begin_with(study, trial, &record, err));
    return et_logbook_commit(study->book, end_job(study, record, ET_TRIAL_FAILED, reason, err), err);
}

et_status et_study_put_back(et_study *study, int64_t trial, et_error *err) {
    et_record *record;
    ET_TRY(begin_with(study, trial, &record, err));
    return et_logbook_commit(study->book, end_job(study, record, ET_TRIAL_WAITING, NULL, err), err);
}

et_status et_study_note(et_study *study, int64_t trial, double seconds, const json_t *facts, et_error *err) {
    return change(
        study,
        "UPDATE trials SET seconds = seconds + ?, facts = json_patch(facts, ifnull(?, '{}')) WHERE id = ?",
        json_pack("[f O? I]", isfinite(seconds) ? seconds : 0, facts, (json_int_t)trial), err);
}

/* ---- Standings ---- */

int64_t et_study_next_ended(et_study *study) {
    for (size_t i = 0; i < study->roster.count; i++) {
        et_record *record = &study->roster.records[i];
        if (record->is_announced || record->has_job || record->state < ET_TRIAL_PRUNED) continue;
        record->is_announced = true;
        return id_of(study, record);
    }
    return 0;
}

int64_t et_study_leader(const et_study *study) {
    int64_t leader = 0;
    double least = INFINITY;
    for (size_t i = 0; i < study->roster.count; i++) {
        const et_record *record = &study->roster.records[i];
        if (record->state == ET_TRIAL_FAILED || !(et_record_loss(record) < least)) continue;
        least = et_record_loss(record);
        leader = id_of(study, record);
    }
    return leader;
}

int64_t et_study_budget(const et_study *study) {
    return study->budget;
}

et_logbook *et_study_logbook(const et_study *study) {
    return study->book;
}
