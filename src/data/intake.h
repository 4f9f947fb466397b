/* Takes rows from memory into a store. They come in runs: each column's cells in turn, then the run's end.
 * The store does not depend on where the runs are cut. */
#ifndef ET_DATA_INTAKE_H
#define ET_DATA_INTAKE_H

#include "data/array.h"

/* More flags of a column: what its cells were given as, so that they can be handed back as the same. */
enum {
    ET_GIVEN_WHOLE = 1 << 16,
    ET_GIVEN_REAL = 1 << 17,
    ET_GIVEN_TRUTH = 1 << 18,
    ET_GIVEN_TEXT = 1 << 19,
    ET_GIVEN_LIST = 1 << 20,
    ET_GIVEN = 31 << 16
};

typedef struct et_intake et_intake;

/* Runs the feed, and leaves its rows with the builder. */
et_status et_read_feed(et_builder *builder, const et_feed *feed, const et_reader_options *options,
                       et_error *err);

/* How many rows make a good run. */
size_t et_run_rows(size_t column_count);

/* Opens a column of single cells. Add one for each row of the run, with the next three. */
et_status et_intake_column(et_intake *intake, const char *name, uint32_t flags, et_error *err);
void et_intake_text(et_intake *intake, et_span text);
void et_intake_number(et_intake *intake, const void *at, et_element element);
static inline void et_intake_missing(et_intake *intake) {
    et_intake_text(intake, (et_span){"", 0});
}

/* A whole column of the run, of numbers or of arrays. */
et_status et_intake_array(et_intake *intake, const et_array *array, et_error *err);
/* Is told with each use of the store. */
void et_intake_skip(et_intake *intake, const char *name, const char *why);
et_status et_intake_end_run(et_intake *intake, size_t rows, et_error *err);

/* A run of a table's rows, with each cell as it was written. Without `items`, they start at `first`. */
et_status et_intake_rows(et_intake *intake, const et_table *table, et_rows rows, uint32_t first,
                         et_error *err);

/* An et_feed whose `user` is a table. */
et_status et_feed_table(void *user, et_intake *intake, et_error *err);

/* The flag for numbers of that kind. */
uint32_t et_given_as(et_element element);

#endif
