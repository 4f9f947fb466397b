/* Builds columns in two passes over bounded memory. Readers hand in chunks of rows, which are packed into a
 * spool; then each column's kind is decided from all of its cells, and it is written to the store. */
#ifndef ET_DATA_BUILDER_H
#define ET_DATA_BUILDER_H

#include "data/draft.h"
#include "data/piece.h"
#include "data/spool.h"

typedef struct {
    et_piece piece;
    uint32_t column; /* its position in the draft, set by the reader before the chunk is kept */
    size_t packed_at;
    et_facts facts;
} et_chunk_column;

typedef struct {
    uint32_t count, first_line;
} et_tally;

/* Rows of a text table that hold no data. */
typedef struct {
    uint32_t empty_rows;
    et_tally headers, totals;
} et_skipped;

/* Consecutive rows. A zeroed chunk is empty. */
typedef struct {
    uint32_t rows, column_count, capacity;
    et_chunk_column *columns; /* each holds `rows` cells when the chunk is packed */
    et_text lines;            /* a uint32_t per row, in text formats */
    et_text packed;

    /* For the reader. */
    et_dictionary names;
    et_skipped skipped;
    et_text scratch;
    void *fields; /* freed with the chunk */
} et_chunk;

/* Gives the chunk at least that many columns. */
et_status et_chunk_widen(et_chunk *chunk, uint32_t count, et_error *err);
void et_chunk_end_row(et_chunk *chunk, uint32_t line);
void et_chunk_free(et_chunk *chunk);

/* A chunk in a spool: for each column the offset of its piece from here or 0, the lines, then the pieces. */
typedef struct {
    uint64_t offset;
    const char *start;                       /* once its spool is read */
    uint32_t rows, column_count, first_line; /* its lines count from there */
} et_spooled_block;

/* Consecutive blocks. Each volume is freed once the store has its rows, so that the kernel neither holds the
 * data twice nor writes to disk what is spent. */
typedef struct {
    et_spool spool;
    size_t first, end; /* among the blocks */
} et_volume;

typedef struct {
    et_draft *draft;
    const et_dictionary *listed_missing; /* NULL: the usual spellings */
    char delimiter;                      /* hints at the decimal mark */
    char decimal_mark;                   /* 0: detect */
    bool has_lines;

    et_volume *volumes;
    size_t volume_count;
    uint64_t spooled; /* bytes, in all */
    et_spooled_block *blocks;
    size_t block_count;
    et_facts *facts; /* of each column */
    uint32_t fact_count;
    et_text directory;
} et_builder;

/* Adds the chunk's rows to the table, and empties it. */
et_status et_builder_add(et_builder *builder, et_chunk *chunk, et_error *err);

typedef struct {
    const char *at;
    uint32_t line;
} et_bookmark;

/* A format whose text can be parsed from the start of any record. */
typedef struct {
    void *user;
    uint32_t column_count; /* roughly */
    /* The likely start of the first record from `from` on, or NULL if there is none before `limit`. */
    const char *(*guess)(void *user, const char *from, const char *limit);
    /* Reads the records that start before `limit` into an empty chunk. Called on any thread. */
    et_status (*parse)(void *user, et_chunk *chunk, et_bookmark *cursor, const char *limit, et_error *err);
    /* Sets the chunk's `column`s. Called for one chunk at a time, in order. */
    et_status (*keep)(void *user, et_chunk *chunk, uint32_t first_line, et_error *err);
} et_text_format;

/* Parses in parallel, with the result and the errors of parsing in order. */
et_status et_builder_parse(et_builder *builder, const et_text_format *format, et_bookmark start,
                           const char *end, et_error *err);

/* Ends the last volume, whose blocks can then be read. */
et_status et_builder_seal(et_builder *builder, et_error *err);
/* Writes every column of the draft that does not hold arrays. */
et_status et_builder_finish(et_builder *builder, et_error *err);
void et_builder_free(et_builder *builder);

#endif
