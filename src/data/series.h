/* A feature's cells seen as series of numbers, however the file holds them. */
#ifndef ET_DATA_SERIES_H
#define ET_DATA_SERIES_H

#include "data/feature.h"

#include <math.h>

/* Series that each lie in one row. */
typedef struct {
    et_vectors vectors; /* the floats, if they are stored; with no width, `offsets` divides them */
    const uint64_t *offsets;
    const double *singles; /* or a number in each row */
    const uint32_t *codes; /* or the row's record */
    et_records records;
} et_series_view;

et_status et_view_series(et_series_view *out, et_shelf *shelf, const et_feature *feature,
                         const et_cells *cells, et_error *err);
/* Every step must have `*channels` values. If that is 0, the first decides it. */
et_status et_check_channels(const et_feature *feature, const et_cells *cells, size_t *channels,
                            et_error *err);

/* One of the three arrays holds the values, step by step. */
typedef struct {
    size_t length;
    const float *floats;
    const double *doubles;
    const uint8_t *bytes;
} et_series_run;

static inline double et_series_value(et_series_run values, size_t at) {
    if (values.floats) return values.floats[at];
    return values.doubles ? values.doubles[at] : values.bytes ? values.bytes[at] : NAN;
}

/* Of a cell that is not missing. */
et_series_run et_series_in(const et_series_view *series, uint32_t row);

#endif
