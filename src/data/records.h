/* Cuts delimited text into records and cells, without copying it. */
#ifndef ET_DATA_RECORDS_H
#define ET_DATA_RECORDS_H

#include "data/reader.h"

/* A position in the text. Copy it to look ahead. */
typedef struct {
    const char *at, *end;
    uint32_t line;
    char delimiter; /* a space stands for runs of spaces and tabs */
    bool quoting;
    const char *path;
} et_scanner;

typedef struct {
    et_span span; /* without its quotes and the spaces around it */
    bool quoted;  /* so each quote within it is doubled */
} et_scanned_field;

typedef struct {
    et_scanned_field *fields; /* the caller's, with room for et_most_fields */
    uint32_t count;           /* 0 at the end of the text */
    uint32_t filled;          /* fields that are not empty */
    uint32_t line;            /* where it starts */
    uint32_t skipped;         /* rows before it that held only delimiters */
} et_scanned_record;

static inline size_t et_most_fields(size_t text_length) {
    return ET_MIN(text_length + 1, (size_t)ET_MOST_COLUMNS);
}

/* Reads the next record that is not blank. */
et_status et_scan_record(et_scanner *scanner, et_scanned_record *record, et_error *err);
void et_scan_past_line(et_scanner *scanner);

/* The field's text with its doubled quotes undone, in `scratch` if need be. Check `scratch->failed`. */
et_span et_field_text(et_scanned_field field, et_text *scratch);

#endif
