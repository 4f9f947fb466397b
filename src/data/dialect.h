/* Finds the table in a text file: its delimiter, where it starts, and whether it has a header. */
#ifndef ET_DATA_DIALECT_H
#define ET_DATA_DIALECT_H

#include "data/records.h"

typedef struct {
    et_scanner start; /* at the header or, without one, the first row */
    bool has_header;
    uint32_t columns;
    uint32_t most_fields; /* over `columns` where lines end in a delimiter; the extra fields must be empty */
} et_dialect;

/* `record` and `pool` are scratch space. */
et_status et_detect_dialect(et_dialect *out, et_span text, const et_reader_options *options,
                            et_scanned_record *record, et_pool *pool, et_draft *draft, et_error *err);

#endif
