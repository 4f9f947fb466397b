/* A source binds fitted features to a table, and forms the columns of batches. */
#ifndef ET_DATA_SOURCE_H
#define ET_DATA_SOURCE_H

#include "data/feature.h"

typedef struct et_source et_source;

/* Checks every cell that a gather can reach, so that gathers cannot fail. Without `with_targets`, the
 * outputs' columns are not looked at and must not be gathered. The features and the table must outlive the
 * source. */
et_status et_source_new(et_source **out, const et_features *features, const et_table *table,
                        bool with_targets, const et_notices *notices, et_error *err);
void et_source_free(et_source *source); /* accepts NULL */

/* How many neighbouring rows make a read of a good size. It follows from the features alone. */
uint32_t et_source_block_rows(const et_source *source);

/* Gathers allocate nothing and may run on any number of threads. `feature` is one of the source's features.
 * The result for rows[i] starts at out[i * stride]. A missing target gives zeros. */

/* Number, vector, series and date: `width` normalised values. Binary, and each class of a set target: 0 or 1.
 */
void et_gather_values(const et_source *source, const et_feature *feature, const uint32_t *rows, size_t count,
                      float *out, size_t stride);
/* Category and binary. A target whose class the training rows lacked gives -1. Date: ET_DATE_IDS.
 * Set and bag inputs: up to `most_items` pairs of an id and its count, ended by a count of 0 if fewer. */
void et_gather_ids(const et_source *source, const et_feature *feature, const uint32_t *rows, size_t count,
                   int32_t *out, size_t stride);
/* A number input with bins: the bin's index plus the fraction within it, from 0 to `bins` inclusive; -1 under
 * ET_GAP_LEARN. Date: ET_DATE_POSITIONS. */
void et_gather_positions(const et_source *source, const et_feature *feature, const uint32_t *rows,
                         size_t count, float *out, size_t stride);
/* Any output: 1 where the row has this target and no input rejects it, otherwise 0. Returns how many have it;
 * `out` may be NULL. */
size_t et_gather_presence(const et_source *source, const et_feature *feature, const uint32_t *rows,
                          size_t count, float *out, size_t stride);
/* Number, vector and series outputs: `width` values in the data's units. */
void et_gather_targets(const et_source *source, const et_feature *feature, const uint32_t *rows, size_t count,
                       double *out, size_t stride);
/* A set target: how many of each row's tokens the training rows lacked. */
void et_gather_unknown(const et_source *source, const et_feature *feature, const uint32_t *rows, size_t count,
                       int32_t *out);

/* Starts to fetch what gathers will read of these rows. */
void et_source_prefetch(const et_source *source, const uint32_t *rows, size_t count);

#endif
