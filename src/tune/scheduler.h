/* How long each trial trains: the brackets that trials join, and the rules that stop one in its course. */
#ifndef ET_TUNE_SCHEDULER_H
#define ET_TUNE_SCHEDULER_H

#include "base/pool.h"
#include "config/config.h"
#include "tune/brackets.h"

extern const et_schema et_scheduler_schema;

typedef enum {
    ET_SCHEDULER_NONE,
    ET_SCHEDULER_HYPERBAND,
    ET_SCHEDULER_ASHA,
    ET_SCHEDULER_MEDIAN
} et_scheduler_kind;

typedef struct {
    et_pool pool;
    et_scheduler_kind kind;
    const json_t *section;
    int64_t most_epochs, grace;
    double factor;
    uint64_t key;
    struct et_ranking *rankings; /* the losses that were seen at each rung or epoch */
    size_t ranking_count;
} et_scheduler;

/* Borrows the resolved section. */
et_scheduler et_scheduler_of(const json_t *section, uint64_t seed);
void et_scheduler_free(et_scheduler *scheduler);

static inline bool et_scheduler_depends_on_order(const et_scheduler *scheduler) {
    return scheduler->kind >= ET_SCHEDULER_ASHA;
}

/* One round at full length. */
et_bracket et_plain_bracket(const et_scheduler *scheduler, int64_t capacity);
et_bracket et_scheduler_bracket(const et_scheduler *scheduler, size_t position);

/* Takes in a finite loss at `epoch`, which `record->losses` already reflects and `record->epochs` does not.
 */
et_status et_scheduler_judge(et_scheduler *scheduler, et_record *record, int64_t trial, int64_t epoch,
                             double loss, bool *go_on, et_error *err);

#endif
