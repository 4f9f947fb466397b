/* A study's file, in SQLite. Others may read it while the study runs. */
#ifndef ET_TUNE_LOGBOOK_H
#define ET_TUNE_LOGBOOK_H

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define ET_STUDY_FILE "study.db"

typedef struct et_logbook et_logbook;

/* For reading. A study that is open lends its own instead. */
et_status et_logbook_open(et_logbook **out, const char *path, et_error *err);
void et_logbook_close(et_logbook *book); /* accepts NULL */

/* The caller owns each result. */

/* {search, identity, seed, order_dependent, counts: {STATUS: trials}, epochs, seconds}, and whatever
 * et_logbook_put added. `search` is the resolved `hyperopt` section, with goal, metric and parameters. */
et_status et_logbook_about(et_logbook *book, json_t **out, et_error *err);
et_status et_logbook_put(et_logbook *book, const char *key, const json_t *value, et_error *err);

typedef enum {
    ET_TRIALS_BY_ID,
    ET_TRIALS_BY_SCORE, /* the best first, then those without a score, then the failed */
    ET_TRIALS_ACTIVE    /* only those that run or wait, by id */
} et_trial_order;

/* A list of {id, status, params, score, epochs, seconds, best_epoch, bracket, reason}, each with its facts
 * beside those keys. A status is waiting, running, paused (until others reach its rung), pruned, completed or
 * failed. `score` is the best epoch's, and null for a failed trial. A `limit` of 0 means all. */
et_status et_logbook_trials(et_logbook *book, et_trial_order order, int64_t limit, json_t **out,
                            et_error *err);
et_status et_logbook_trial(et_logbook *book, int64_t trial, json_t **out, et_error *err);
/* A list of [epoch, score]. */
et_status et_logbook_curve(et_logbook *book, int64_t trial, json_t **out, et_error *err);

/* ---- For the study ---- */

/* Opens for writing, and creates the file if need be. A NULL path keeps it in memory. */
et_status et_logbook_create(et_logbook **out, const char *path, et_error *err);

typedef et_status et_row_reader(void *user, const json_t *row, et_error *err);

/* Runs one statement. Its parameters are the items of the list `values`, which it takes; a NULL list is one
 * that ran out of memory. Maps and lists are stored as JSON. `read`, unless NULL, gets a map for each row. */
et_status et_logbook_run(et_logbook *book, const char *sql, json_t *values, et_row_reader *read, void *user,
                         et_error *err);
et_status et_logbook_begin(et_logbook *book, et_error *err);
/* Commits if `status` is ET_OK, else rolls back. Returns `status`, or the failure of the commit. */
et_status et_logbook_commit(et_logbook *book, et_status status, et_error *err);
/* Returns ET_INVALID. */
et_status et_logbook_damaged(const et_logbook *book, et_error *err);

#endif
