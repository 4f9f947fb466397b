/* One feature's view of a table, and what each type does with it. */
#ifndef ET_DATA_BINDING_H
#define ET_DATA_BINDING_H

#include "data/series.h"
#include "data/source.h"

/* Arrays are [rows] unless they say otherwise. Each type uses a few of them. */
typedef struct {
    const et_feature *feature;
    et_cells cells;
    bool drops;                /* some rows may fall under drop_row */
    const uint32_t *stand_ins; /* the row to read instead; NULL if that is always the row itself */

    const double *numbers; /* numbers, and the column that windows slide over */
    const uint32_t *codes; /* labels, sets, bags, sequences and texts: the level */
    et_levels levels;
    const int32_t *ids; /* [levels] */
    et_records items;
    et_dates dates;
    const float *waves;
    et_series_view series;
    et_vectors vectors;
    const float *fill, *center, *scale; /* [width]; a series' channels repeat over `period` values */
    size_t period;

    const float *kept_values, *kept_positions; /* a column of the source's kept rows, or NULL */
    const int32_t *kept_ids;
} et_binding;

/* A source with no table, over bindings of the inputs that its caller owns and keeps valid. */
et_status et_source_over(et_source **out, const et_features *features, et_binding *bindings, et_error *err);

const et_binding *et_binding_of(const et_source *source, const et_feature *feature);

static inline uint32_t et_stand_in(const et_binding *bound, uint32_t row) {
    return bound->stand_ins ? bound->stand_ins[row] : row;
}

static inline bool et_bound_is_missing(const et_binding *bound, uint32_t row) {
    return !bound->cells.complete && !bound->cells.is_group &&
           et_cell_is_missing(bound->cells.columns[0], row);
}

static inline bool et_takes_neighbour(et_gap_rule rule) {
    return rule == ET_GAP_PREVIOUS || rule == ET_GAP_NEXT;
}

/* Applies `ffill` and `bfill`: replaces `numbers` if the binding has them, and otherwise sets `stand_ins`. */
et_status et_bind_neighbours(et_binding *bound, et_shelf *shelf, et_error *err);

/* Each finds `feature`, `cells` and `drops` set. The functions after it serve gathers. */

et_status et_bind_date(et_binding *bound, et_shelf *shelf, et_error *err);
void et_date_values(const et_binding *bound, uint32_t row, float *out);
void et_date_ids(const et_binding *bound, uint32_t row, int32_t *out);
void et_date_positions(const et_binding *bound, uint32_t row, float *out);

et_status et_bind_set(et_binding *bound, et_shelf *shelf, const et_notices *notices, et_error *err);
void et_set_values(const et_binding *bound, uint32_t row, float *out);
void et_set_ids(const et_binding *bound, uint32_t row, int32_t *out);
uint32_t et_set_unknown(const et_binding *bound, uint32_t row);

et_status et_bind_series(et_binding *bound, et_shelf *shelf, const et_notices *notices, et_error *err);
uint32_t et_series_length(const et_binding *bound, uint32_t row);
bool et_series_is_cut(const et_binding *bound, uint32_t row);
/* [steps, channels], padded if the row has fewer. */
void et_series_steps(const et_binding *bound, uint32_t row, size_t steps, float *out);
void et_series_values(const et_binding *bound, uint32_t row, float *out);
void et_series_targets(const et_binding *bound, uint32_t row, double *out);

et_status et_bind_tokens(et_binding *bound, et_shelf *shelf, const et_notices *notices, et_error *err);
const int32_t *et_row_tokens(const et_binding *bound, uint32_t row, size_t *length);

et_status et_bind_vector(et_binding *bound, et_shelf *shelf, et_error *err);
et_status et_bind_vector_scaling(et_binding *bound, et_pool *pool, et_error *err); /* a part of that */
void et_vector_values(const et_binding *bound, const uint32_t *rows, size_t count, float *out, size_t stride);
void et_vector_targets(const et_binding *bound, uint32_t row, double *out);

#endif
