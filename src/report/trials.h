/* A study's trials as tables. Each `trials` is a list from et_logbook_trials. */
#ifndef ET_REPORT_TRIALS_H
#define ET_REPORT_TRIALS_H

#include "report/fields.h"
#include "report/grid.h"

/* A map from each parameter that any trial has to the shortest end of its path that tells it from the others.
 * NULL when memory runs out. */
json_t *et_parameter_labels(const json_t *trials);

typedef struct {
    char text[64];
} et_value_label;

/* A parameter's value in a few characters. A dash for NULL, which is a parameter that does not apply. */
et_value_label et_label_of(const json_t *value);

/* Bits of `details`. */
enum {
    ET_WITH_COSTS = 1 << 0,
    ET_WITH_PARAMETERS = 1 << 1
};

/* The first `most` trials, one a row. `metric` heads their scores. */
void et_trials_grid(et_grid *grid, const json_t *trials, size_t most, const char *metric, unsigned details);

/* Appends every field in full. A parameter's column is `params.NAME`. */
et_status et_trials_csv(et_text *out, const json_t *trials, et_error *err);

#endif
