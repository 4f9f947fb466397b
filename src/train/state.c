#include "train/state.h"

#include "base/json.h"

#include <math.h>
#include <stddef.h>

typedef struct {
    const char *name;
    size_t offset;
    bool real; /* otherwise an int64_t */
} field;

#define WHOLE(name)                                                                                          \
    { #name, offsetof(et_train_state, name), false }
#define REAL(name)                                                                                           \
    { #name, offsetof(et_train_state, name), true }

/* The names are part of the checkpoint format. */
static const field fields[] = {
    WHOLE(epoch),
    WHOLE(row),
    WHOLE(step),
    WHOLE(rows_seen),
    WHOLE(batch_size),
    WHOLE(next_batch_size),
    REAL(epoch_loss),
    REAL(recent_loss),
    WHOLE(recent_rows),
    WHOLE(evaluated_step),
    WHOLE(best_step),
    WHOLE(best_epoch),
    WHOLE(stale_evaluations),
    REAL(score),
    REAL(best_score),
    REAL(rate_cuts.best),
    WHOLE(rate_cuts.stale),
    WHOLE(rate_cuts.triggers),
    REAL(batch_growth.best),
    WHOLE(batch_growth.stale),
    WHOLE(batch_growth.triggers),
};

et_train_state et_first_state(int64_t batch_size) {
    return (et_train_state){.batch_size = batch_size,
                            .next_batch_size = batch_size,
                            .score = NAN,
                            .best_score = NAN,
                            .rate_cuts = {.best = NAN},
                            .batch_growth = {.best = NAN}};
}

json_t *et_state_to_json(const et_train_state *state) {
    json_t *json = json_object();
    for (const field *f = fields; f < fields + ET_COUNT(fields); f++) {
        const void *value = (const char *)state + f->offset;
        if (json_object_set_new(json, f->name,
                                f->real ? et_json_number(*(const double *)value)
                                        : json_integer(*(const int64_t *)value)) != 0) {
            json_decref(json);
            return NULL;
        }
    }
    return json;
}

et_status et_state_from_json(et_train_state *state, const json_t *json, size_t rows, et_error *err) {
    const int64_t largest_count = INT64_C(1) << 60, largest_batch = INT64_C(1) << 40;
    for (const field *f = fields; f < fields + ET_COUNT(fields); f++) {
        const json_t *stored = et_get(json, f->name);
        void *value = (char *)state + f->offset;
        if (f->real && (json_is_number(stored) || json_is_null(stored)))
            *(double *)value = json_is_null(stored) ? NAN : json_number_value(stored);
        else if (!f->real && json_is_integer(stored) && json_integer_value(stored) >= 0 &&
                 json_integer_value(stored) < largest_count)
            *(int64_t *)value = json_integer_value(stored);
        else
            return et_fail(err, ET_INVALID, "its state has no valid '%s'", f->name);
    }
    if (state->row >= (int64_t)rows || state->batch_size < 1 || state->next_batch_size < state->batch_size ||
        state->next_batch_size > largest_batch)
        return et_fail(err, ET_INVALID, "its position does not fit the training rows");
    return ET_OK;
}
