/* Data sets: rows from files or from memory, the stages that order and change them, and reading them back.
 * A function that takes a context leaves its error there, and its `out` NULL if it fails. */
#ifndef ETUDE_DATA_H
#define ETUDE_DATA_H

#include "etude.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    ETUDE_BOOL = 1, /* one byte */
    ETUDE_UINT8 = 2,
    ETUDE_INT32 = 3,
    ETUDE_INT64 = 4,
    ETUDE_FLOAT32 = 5, /* NaN is missing */
    ETUDE_FLOAT64 = 6,
    ETUDE_TEXT = 7, /* `const char *` to UTF-8, read like a cell of a CSV file; NULL is missing */
    ETUDE_LIST = 8  /* the same, holding a JSON list */
} etude_type;

typedef struct {
    size_t size; /* sizeof(etude_column) */
    const char *name;
    etude_type type;
    const void *values;
    size_t rows;
    size_t stride;       /* bytes from one row to the next; 0 if they lie back to back */
    size_t rank;         /* 0 for one value in each row; otherwise each is a dense array of numbers */
    const size_t *shape; /* [rank] */
} etude_column;

/* Its rows and stages never change. Any number of threads may share it. */
typedef struct etude_data etude_data;
struct ArrowArrayStream; /* of the Arrow C stream interface */

/* `options` is a JSON object with `data` (a path or a list of them) and optionally `reader`. */
ETUDE_API etude_status etude_data_from_files(etude_context *context, const char *options, etude_data **out);
/* Each copies the rows. The stream is released, whatever the outcome. */
ETUDE_API etude_status etude_data_from_columns(etude_context *context, const etude_column *columns,
                                               size_t count, etude_data **out);
ETUDE_API etude_status etude_data_from_arrow(etude_context *context, struct ArrowArrayStream *stream,
                                             etude_data **out);
ETUDE_API void etude_data_free(etude_data *data); /* accepts NULL */

ETUDE_API size_t etude_data_rows(const etude_data *data);
ETUDE_API size_t etude_data_batch_size(const etude_data *data); /* 0 until there are batches */

/* A text that any command takes in place of a path, as `data`, `validation` or `test`, until `data` is freed.
 * The first call runs the stages, once, and stores their result. */
ETUDE_API etude_status etude_data_name(etude_context *context, etude_data *data, const char **out);

/* ---- Batches ---- */

typedef struct etude_batch etude_batch;

/* NULL past the last. Its rows lie back to back, and its values live as long as the batch. */
ETUDE_API const etude_column *etude_batch_column(const etude_batch *batch, size_t index);
/* For maps. Copies the column in place of the one of its name, or as the last. It must have the batch's rows.
 * A failure also fails the map. */
ETUDE_API etude_status etude_batch_set(etude_batch *batch, const etude_column *column);
ETUDE_API void etude_batch_drop(etude_batch *batch, const char *name);

/* Changes a batch's columns, and leaves at least one. In a data set without batches it gets any number of
 * rows at a time. Any status but ETUDE_OK ends the pass. `user` must outlive every data set and cursor with
 * the map. */
typedef etude_status (*etude_map)(void *user, etude_batch *batch);

/* ---- Stages. Each gives a new data set, which shares the rows and may outlive `data`. ---- */

/* These three count rows or, once there are batches, whole batches. A seed gives one order, in every pass. */
ETUDE_API etude_status etude_data_shuffle(etude_context *context, const etude_data *data, uint64_t seed,
                                          etude_data **out);
ETUDE_API etude_status etude_data_take(etude_context *context, const etude_data *data, size_t count,
                                       etude_data **out);
ETUDE_API etude_status etude_data_skip(etude_context *context, const etude_data *data, size_t count,
                                       etude_data **out);
/* In training, `size` is trainer.batch_size. */
ETUDE_API etude_status etude_data_batch(etude_context *context, const etude_data *data, size_t size,
                                        etude_data **out);
/* In each pass, `map` sees each row that the whole data set yields, once and in order. */
ETUDE_API etude_status etude_data_map(etude_context *context, const etude_data *data, etude_map map,
                                      void *user, etude_data **out);
/* Runs the stages so far on a thread of their own, up to `batches` ahead of the reader. */
ETUDE_API etude_status etude_data_prefetch(etude_context *context, const etude_data *data, size_t batches,
                                           etude_data **out);

/* ---- One pass over a data set, which it may outlive ---- */

typedef struct etude_cursor etude_cursor;

ETUDE_API etude_status etude_cursor_new(etude_context *context, const etude_data *data, etude_cursor **out);
/* The batch is lent until the next call, and is NULL past the end. */
ETUDE_API etude_status etude_cursor_next(etude_context *context, etude_cursor *cursor,
                                         const etude_batch **out);
ETUDE_API void etude_cursor_free(etude_cursor *cursor); /* accepts NULL */

#ifdef __cplusplus
}
#endif

#endif
