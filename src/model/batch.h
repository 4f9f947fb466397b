/* The buffer that carries one shard of a batch to a plan: a header, then the fields that the model asked for.
 */
#ifndef ET_MODEL_BATCH_H
#define ET_MODEL_BATCH_H

#include "base/team.h"
#include "data/source.h"
#include "graph/dropout.h"
#include "model/output.h"
#include "model/packing.h"
#include "model/stored.h"

typedef struct {
    et_draw draw;
    float share; /* of the batch's rows */
} et_batch_header;

typedef enum {
    ET_FIELD_VALUES,
    ET_FIELD_IDS,
    ET_FIELD_POSITIONS,
    ET_FIELD_LOSS_WEIGHTS, /* an output's weight for each row; zero where its target is missing */
    ET_FIELD_PIXELS,
    ET_FIELD_MASK,
    ET_FIELD_STORED,
    /* Those from here on have a packing. */
    ET_FIELD_OFFSETS, /* after an et_draw, on a cache line of its own */
    ET_FIELD_STEPS,
    ET_FIELD_STORED_STEPS,
    ET_FIELD_TOKENS,      /* from a row's first on */
    ET_FIELD_NEXT_TOKENS, /* from its second on */
    ET_FIELD_STEP_WEIGHTS /* a row's loss weight, for each of its steps */
} et_field_kind;

/* One feature's columns within a tensor. */
typedef struct {
    const et_feature *feature;
    et_field_kind kind;
    size_t offset; /* in bytes */
    size_t stride; /* in elements */
    const et_packing *packing;
    const et_stored *stored;
} et_field;

typedef struct {
    et_field *fields;
    int count;
    size_t bytes;
} et_batch_layout;

typedef struct {
    const et_source *source;
    const uint32_t *rows; /* the batch's earlier rows, header.draw.first_row of them, lie before these */
    size_t count;
    /* For training only: */
    et_batch_header header;
    const float *row_weights; /* [outputs]: the loss's weight over the whole batch's count of that target */
    const double *sample_weights; /* by row number, or NULL */
    et_rows upcoming;             /* what this shard will probably hold next, to be fetched meanwhile */
} et_shard;

/* What an output's loss is divided by: its targets among a whole batch's rows, tokens or pixels. */
size_t et_count_targets(const et_source *source, const et_output *output, const uint32_t *rows, size_t count);

/* Forms the worker's share of the rows. */
void et_batch_form(const et_batch_layout *layout, const et_output *outputs, const et_shard *whole,
                   et_worker worker, char *host);

#endif
