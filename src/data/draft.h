/* A store while it is being written. */
#ifndef ET_DATA_DRAFT_H
#define ET_DATA_DRAFT_H

#include "data/dictionary.h"
#include "data/spool.h"

#include <string.h>

/* An et_column as it is stored: in place of each pointer an offset into the store, or 0. */
typedef struct {
    uint32_t kind, flags, width, level_count, rank, shape[ET_MOST_RANK], name; /* an offset among the names */
    uint64_t numbers, codes, starts, missing, text, bytes, floats, offsets;
} et_stored_column;

typedef struct {
    const char *path;             /* of the file being read */
    const char *folder;           /* for working files; may be NULL */
    const atomic_bool *cancelled; /* may be NULL */
    int threads, fd;
    uint64_t size; /* reserved so far */

    uint32_t rows, column_count;
    et_stored_column *columns;
    et_dictionary names; /* a name's id is its column's position */
    bool has_header, side_by_side;
    uint64_t lines;       /* as in et_table */
    uint32_t *first_rows; /* of each file */
    et_text remarks; /* what was unusual, kept so that each run can tell: a NUL-terminated text per file */
    et_pool pool;
} et_draft;

static inline et_spool et_draft_spool(const et_draft *draft) {
    return (et_spool){.folder = draft->folder, .cancelled = draft->cancelled};
}

void et_remark(et_draft *draft, const char *format, ...) ET_PRINTF(2, 3);

/* Finds the column of that name, or adds it. Adding moves `columns`. */
et_status et_draft_column(et_draft *draft, et_span name, uint32_t *position, et_error *err);
/* The offset of that many new bytes. They are zero until written. */
uint64_t et_draft_reserve(et_draft *draft, uint64_t size);
void et_draft_free(et_draft *draft);

/* Writes a reserved range from start to end. Each thread may have its own. */
typedef struct {
    int fd, error; /* errno of the first failure; ECANCELED for a cancellation */
    const atomic_bool *cancelled;
    uint64_t offset;
    size_t used;
    char buffer[1 << 15];
} et_sink;

void et_sink_open(et_sink *sink, const et_draft *draft, uint64_t offset);
void et_sink_put_through(et_sink *sink, const void *bytes, size_t size);
static inline void et_sink_put(et_sink *sink, const void *bytes, size_t size) {
    if (size > sizeof sink->buffer - sink->used) {
        et_sink_put_through(sink, bytes, size);
    } else if (size) {
        memcpy(sink->buffer + sink->used, bytes, size);
        sink->used += size;
    }
}
et_status et_sink_close(et_sink *sink, et_error *err);

#endif
