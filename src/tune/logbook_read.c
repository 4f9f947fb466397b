/* What a study's file holds, as JSON. */
#include "base/json.h"
#include "base/pool.h"
#include "config/config.h"
#include "config/words.h"
#include "tune/logbook.h"
#include "tune/record.h"

#define TRIALS                                                                                               \
    "SELECT id, status, params, CASE WHEN status != 'failed' THEN score END AS score, epochs, seconds,"      \
    " best_epoch, bracket, reason, facts FROM trials "

/* Takes `*out` back after a failure. */
static et_status deliver(json_t **out, et_status status) {
    if (status == ET_OK) return ET_OK;
    json_decref(*out);
    *out = NULL;
    return status;
}

et_status et_logbook_put(et_logbook *book, const char *key, const json_t *value, et_error *err) {
    et_text text = {0};
    et_json_write(&text, value, JSON_COMPACT);
    json_t *values = text.failed ? NULL : json_pack("[s s]", key, text.data);
    et_text_free(&text);
    return et_logbook_run(book, "REPLACE INTO about VALUES (?, ?)", values, NULL, NULL, err);
}

static et_status add_entry(void *about, const json_t *row, et_error *err) {
    const char *key = et_get_text(row, "key");
    return key ? et_json_set(about, key, json_incref(json_object_get(row, "value")), err) : ET_OK;
}

static et_status add_totals(void *about, const json_t *row, et_error *err) {
    return json_object_update(about, (json_t *)row) == 0 ? ET_OK : et_fail_memory(err);
}

static et_status read_about(et_logbook *book, json_t *about, et_error *err) {
    ET_TRY(et_logbook_run(book, "SELECT key, value FROM about", json_array(), add_entry, about, err));
    json_t *counts = json_object();
    ET_TRY(et_json_set(about, "counts", counts, err));
    et_word state;
    for (const char *states = ET_TRIAL_STATES; et_words_next(&states, &state);)
        ET_TRY(et_json_set(counts, state.name, json_integer(0), err));
    ET_TRY(et_logbook_run(book, "SELECT status AS key, count(*) AS value FROM trials GROUP BY status",
                          json_array(), add_entry, counts, err));
    return et_logbook_run(book,
                          "SELECT ifnull(sum(epochs), 0) AS epochs, total(seconds) AS seconds FROM trials",
                          json_array(), add_totals, about, err);
}

et_status et_logbook_about(et_logbook *book, json_t **out, et_error *err) {
    ET_ALLOC(*out, json_object(), err);
    return deliver(out, read_about(book, *out, err));
}

static et_status add_trial(void *list, const json_t *row, et_error *err) {
    json_t *trial = (json_t *)row, *facts = json_incref(json_object_get(trial, "facts"));
    json_object_del(trial, "facts");
    bool failed = json_array_append(list, trial) != 0;
    const char *key;
    json_t *value;
    json_object_foreach(facts, key, value) {
        if (!et_get(trial, key)) failed |= json_object_set(trial, key, value) != 0;
    }
    json_decref(facts);
    return failed ? et_fail_memory(err) : ET_OK;
}

et_status et_logbook_trials(et_logbook *book, et_trial_order order, int64_t limit, json_t **out,
                            et_error *err) {
    static const char *const queries[] = {
        [ET_TRIALS_BY_ID] = TRIALS "ORDER BY id LIMIT ?",
        [ET_TRIALS_BY_SCORE] = TRIALS
        "ORDER BY status = 'failed', status != 'failed' AND score IS NULL, (status != 'failed') * "
        "ifnull(score, 0) *"
        " (SELECT 1 - 2 * (json_extract(value, '$.goal') = 'maximize') FROM about WHERE key = 'search'), id"
        " LIMIT ?",
        [ET_TRIALS_ACTIVE] = TRIALS "WHERE status IN ('running', 'waiting') ORDER BY id LIMIT ?"};
    ET_ALLOC(*out, json_array(), err);
    json_t *values = json_pack("[I]", (json_int_t)(limit ? limit : -1));
    return deliver(out, et_logbook_run(book, queries[order], values, add_trial, *out, err));
}

et_status et_logbook_trial(et_logbook *book, int64_t trial, json_t **out, et_error *err) {
    json_t *list;
    ET_ALLOC(list, json_array(), err);
    et_status status = et_logbook_run(book, TRIALS "WHERE id = ?", json_pack("[I]", (json_int_t)trial),
                                      add_trial, list, err);
    *out = json_incref(json_array_get(list, 0));
    json_decref(list);
    if (status == ET_OK && !*out)
        status = et_fail(err, ET_INVALID, "there is no trial %lld", (long long)trial);
    return deliver(out, status);
}

static et_status add_score(void *list, const json_t *row, et_error *err) {
    json_t *pair = json_pack("[O O]", et_get(row, "epoch"), et_get(row, "score"));
    return et_json_append(list, pair, err);
}

et_status et_logbook_curve(et_logbook *book, int64_t trial, json_t **out, et_error *err) {
    ET_ALLOC(*out, json_array(), err);
    return deliver(out, et_logbook_run(book, "SELECT epoch, score FROM scores WHERE trial = ? ORDER BY epoch",
                                       json_pack("[I]", (json_int_t)trial), add_score, *out, err));
}
