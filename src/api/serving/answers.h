/* A model's predictions as columns in the data's own terms. A row's cells lie together, in one record. */
#ifndef ET_API_SERVING_ANSWERS_H
#define ET_API_SERVING_ANSWERS_H

#include "etude/data.h"
#include "model/model.h"

/* Starts zeroed. et_answers_close releases it, also after a failure. */
typedef struct {
    etude_column *columns;
    size_t count;

    const et_model *model;
    size_t *offsets;       /* [count], in a record */
    size_t *first_columns; /* [outputs] */
    char *records;
    size_t record_bytes, rows, capacity;
    et_text scratch;
    et_pool pool, texts; /* the second holds the rows' sets and generated texts */
} et_answers;

/* The model must outlive them. */
et_status et_answers_open(et_answers *answers, const et_model *model, et_error *err);
void et_answers_close(et_answers *answers);

/* Forgets all rows, and makes room for so many. */
et_status et_answers_start(et_answers *answers, size_t rows, et_error *err);
/* Adds the row at `place` in a batch's predictions. An error calls it `row`, from 0, of `origin`. */
et_status et_answers_add(et_answers *answers, float *const *predictions, size_t place, const char *origin,
                         size_t row, et_error *err);
/* Has the columns show the rows so far. */
void et_answers_show(et_answers *answers);

#endif
