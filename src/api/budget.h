/* A memory limit, and the search for what fits under it. */
#ifndef ET_API_BUDGET_H
#define ET_API_BUDGET_H

#include "base/memory.h"
#include "train/footprint.h"

typedef struct {
    size_t limit;
    bool is_stated;
    et_holdings held; /* read once, so that all candidates are judged alike */
} et_budget;

/* Leaves `held` zero. */
et_status et_budget_open(et_budget *out, const json_t *options, et_error *err);
bool et_budget_fits(const et_budget *room, const et_footprint *memory);
/* Returns ET_INVALID, with what `task` needs at the `least`. */
et_status et_budget_refuse(const et_budget *room, const char *task, const et_footprint *least,
                           const char *remedy, et_error *err);

/* A value that is tried for size. */
typedef struct {
    et_status (*fits_with)(void *user, int64_t value, bool *fitting, et_error *err);
    void *user;
} et_dial;

/* Moves `*good`, which fits, as near to `bad` as still does. */
et_status et_dial_approach(et_dial turned, int64_t *good, int64_t bad, et_error *err);

#endif
