/* Collects the cells of one column of a text table, then decides what they are from all of them. */
#ifndef ET_DATA_BUILDER_H
#define ET_DATA_BUILDER_H

#include "data/dictionary.h"
#include "data/reader.h"

typedef struct {
    double *numbers;      /* [rows]: written only for plain decimals */
    uint32_t *codes;      /* [rows]: a plain code, or an id in `others` */
    et_dictionary others; /* every cell that is not a plain decimal */
    bool has_plain;

    /* What et_finish_columns finds out. */
    uint8_t *missing;            /* [others.count] */
    bool fits_point, fits_comma; /* every cell is a number or missing, given that decimal mark */
    bool mark_matters, has_commas, has_plain_fractions, has_numbers;
} et_builder;

/* `listed_missing` holds the user's spellings of a missing value. Returns false when memory runs out. */
static inline bool et_builder_add(et_builder *builder, uint32_t row, et_span cell,
                                  const et_dictionary *listed_missing) {
    bool listed = listed_missing->count && et_dictionary_find(listed_missing, cell) >= 0;
    if (!listed && et_parse_plain(cell, &builder->numbers[row], &builder->codes[row]))
        return builder->has_plain = true;
    int32_t id = et_dictionary_add(&builder->others, cell);
    builder->codes[row] = (uint32_t)id;
    return id >= 0;
}

typedef struct {
    char delimiter;
    char decimal_mark;                   /* 0: detect */
    const et_dictionary *listed_missing; /* NULL: the usual spellings */
} et_conventions;

/* Completes the draft's `columns`, which have their names, from as many builders. */
et_status et_finish_columns(et_draft *draft, et_column *columns, et_builder *builders,
                            et_conventions conventions, et_error *err);

#endif
