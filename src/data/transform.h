/* Applies a number feature's fitted transforms to cells. */
#ifndef ET_DATA_TRANSFORM_H
#define ET_DATA_TRANSFORM_H

#include "data/feature.h"

/* The value that the feature's rules put in a cell's place; NaN if the value stays missing. */
double et_number_filled(const et_feature *feature, double cell);

/* `numbers` is a whole column. `rows` may be NULL for its first `count` rows. */
void et_number_values(const et_feature *feature, const double *numbers, const uint32_t *rows, size_t count,
                      float *out, size_t stride);
void et_number_positions(const et_feature *feature, const double *numbers, const uint32_t *rows, size_t count,
                         float *out, size_t stride);

#endif
