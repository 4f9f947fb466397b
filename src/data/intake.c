/* Single cells go to the builder, like those of a file. Arrays wait in a working file until the number of
 * rows, and so their place in the store, is known. */
#include "data/intake.h"

#include "data/unicode.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 4 << 20
};

typedef struct {
    uint32_t column;
    uint64_t size;
} stretch;

struct et_intake {
    et_builder *builder;
    et_draft *draft;
    const et_reader_options *options;
    et_chunk chunk;
    et_piece *piece;   /* of the open column */
    size_t runs;       /* that have ended */
    size_t *runs_seen; /* [columns]: that each is in */
    uint32_t opened;   /* columns, in this run */

    et_sink waiting; /* its file is opened for the first array */
    stretch *stretches;
    size_t stretch_count;
};

size_t et_run_rows(size_t column_count) {
    return ET_MAX(64, ET_MIN(4096, CHUNK_BYTES / ET_LONGEST_PACKED_CELL / (column_count + 1)));
}

uint32_t et_given_as(et_element element) {
    return element.kind == 'b' ? ET_GIVEN_TRUTH : element.kind == 'f' ? ET_GIVEN_REAL : ET_GIVEN_WHOLE;
}

static et_span clean(et_text *scratch, et_span text) {
    scratch->length = 0;
    et_text_append(scratch, text.text, text.length);
    if (scratch->failed) return et_span_of("");
    for (char *at = scratch->data; (at = memchr(at, 0, scratch->length - (size_t)(at - scratch->data)));)
        *at = ' ';
    et_mend_utf8(scratch->data);
    return et_trim((et_span){scratch->data, scratch->length});
}

/* `like` has the column's flags, and the shape of its arrays if it holds any. */
static et_status find_column(et_intake *self, const char *given, et_stored_column like, uint32_t *position,
                             et_error *err) {
    et_draft *draft = self->draft;
    et_text *scratch = &self->chunk.scratch;
    uint32_t known = draft->column_count;
    self->opened++;
    if (!clean(scratch, et_span_of(given)).length) et_text_printf(scratch, "column_%u", self->opened);
    et_compose(scratch, 0);
    if (scratch->failed) return et_fail_memory(err);
    ET_TRY(et_draft_column(draft, et_trim(et_span_of(scratch->data)), position, err));
    et_stored_column *stored = &draft->columns[*position];
    like.name = stored->name;
    if (*position == known) {
        ET_ALLOC(self->runs_seen, et_pool_grow(&draft->pool, self->runs_seen, known, sizeof(size_t)), err);
        *stored = like;
    }
    const char *fault =
        self->runs_seen[*position] > self->runs   ? "appears twice"
        : self->runs_seen[*position] < self->runs ? "is absent from the first rows"
        : like.kind != stored->kind || memcmp(like.shape, stored->shape, sizeof like.shape) != 0
            ? "changes its shape or type; give rows of varying length as lists"
            : NULL;
    if (fault) return et_fail(err, ET_INVALID, "%s: column '%.60s' %s", draft->path, scratch->data, fault);
    self->runs_seen[*position]++;
    stored->flags |= like.flags;
    return ET_OK;
}

et_status et_intake_column(et_intake *intake, const char *name, uint32_t flags, et_error *err) {
    uint32_t position;
    ET_TRY(find_column(intake, name, (et_stored_column){.flags = flags}, &position, err));
    ET_TRY(et_chunk_widen(&intake->chunk, position + 1, err));
    intake->piece = &intake->chunk.columns[position].piece;
    return ET_OK;
}

void et_intake_text(et_intake *intake, et_span text) {
    et_piece_add(intake->piece, clean(&intake->chunk.scratch, text), intake->builder->listed_missing);
}

void et_intake_number(et_intake *intake, const void *at, et_element element) {
    if (element.kind == 'b')
        et_intake_text(intake, et_span_of(*(const char *)at ? "True" : "False"));
    else
        et_add_element(intake->builder, intake->piece, at, element, &intake->chunk.scratch);
}

static et_status add_whole(et_intake *self, const et_array *array, et_error *err) {
    et_stored_column like = {0};
    ET_TRY(et_describe_array(&like, array, err));
    if (!like.rank) {
        ET_TRY(et_intake_column(self, array->name, like.flags | et_given_as(array->element), err));
        for (uint64_t row = 0; row < array->shape[0]; row++)
            et_intake_number(self, array->values + row * array->strides[0], array->element);
        return ET_OK;
    }
    uint32_t position;
    ET_TRY(find_column(self, array->name, like, &position, err));
    if (self->waiting.fd < 0) ET_TRY(et_open_nameless(&self->waiting.fd, self->draft->folder, err));
    if (!et_write_array(&self->waiting, array))
        self->draft->columns[position].flags |= ET_COLUMN_OUT_OF_RANGE;
    ET_ALLOC(self->stretches,
             et_pool_grow(&self->draft->pool, self->stretches, self->stretch_count, sizeof(stretch)), err);
    self->stretches[self->stretch_count++] = (stretch){position, array->shape[0] * et_row_bytes(&like)};
    return ET_OK;
}

et_status et_intake_array(et_intake *intake, const et_array *array, et_error *err) {
    uint32_t axis = (uint32_t)json_integer_value(json_object_get(intake->options->split_axis, array->name));
    if (!axis) return add_whole(intake, array, err);
    et_pool names = {0};
    et_status status = ET_OK;
    for (uint32_t i = 0; status == ET_OK && (!i || i < array->shape[axis]); i++) {
        et_array branch;
        status = et_array_branch(&branch, array, axis, i, &names, err);
        if (status == ET_OK) status = add_whole(intake, &branch, err);
    }
    et_pool_free(&names);
    return status;
}

void et_intake_skip(et_intake *intake, const char *name, const char *why) {
    if (intake->draft->remarks.length < 500) et_remark(intake->draft, "skipped '%.60s', %s", name, why);
}

static et_status add_chunk(et_intake *self, et_error *err) {
    for (uint32_t i = 0; i < self->chunk.column_count; i++) self->chunk.columns[i].column = i;
    return et_builder_add(self->builder, &self->chunk, err);
}

et_status et_intake_end_run(et_intake *intake, size_t rows, et_error *err) {
    const et_draft *draft = intake->draft;
    et_chunk *chunk = &intake->chunk;
    ET_TRY(et_check_cancelled(draft->cancelled, err));
    intake->runs++;
    intake->opened = 0;
    for (uint32_t i = 0; i < draft->column_count; i++)
        if (intake->runs_seen[i] < intake->runs)
            return et_fail(err, ET_INVALID, "%s: column '%.60s' is absent from row %u on", draft->path,
                           et_dictionary_text(&draft->names, i).text, draft->rows + chunk->rows + 1);
    chunk->rows += (uint32_t)rows;
    size_t bytes = chunk->rows;
    for (uint32_t i = 0; i < chunk->column_count; i++)
        bytes += chunk->columns[i].piece.cells.length + chunk->columns[i].piece.levels.text.length;
    return bytes < CHUNK_BYTES ? ET_OK : add_chunk(intake, err);
}

static et_status place_arrays(et_intake *self, const char *values, et_error *err) {
    et_draft *draft = self->draft;
    uint64_t *next;
    ET_NEW(&draft->pool, next, draft->column_count, err);
    for (uint32_t i = 0; i < draft->column_count; i++)
        if (draft->columns[i].rank) next[i] = et_reserve_arrays(draft, &draft->columns[i], draft->rows);
    for (const stretch *each = self->stretches; each < self->stretches + self->stretch_count; each++) {
        et_sink sink;
        et_sink_open(&sink, draft, next[each->column]);
        et_sink_put(&sink, values, each->size);
        ET_TRY(et_sink_close(&sink, err));
        next[each->column] += each->size;
        values += each->size;
    }
    return ET_OK;
}

static et_status finish(et_intake *self, et_error *err) {
    if (!self->draft->column_count)
        return et_fail(err, ET_INVALID, "%s: it has no columns that Etude can read", self->draft->path);
    ET_TRY(add_chunk(self, err));
    if (!self->stretch_count) return ET_OK;
    ET_TRY(et_sink_close(&self->waiting, err));
    size_t size = self->waiting.offset + 1; /* a mapping cannot be empty */
    void *values = mmap(NULL, size, PROT_READ, MAP_SHARED, self->waiting.fd, 0);
    if (values == MAP_FAILED) return et_fail_errno(err, ET_FAILED, "map", "the prepared data");
    et_status status = place_arrays(self, values, err);
    munmap(values, size);
    return status;
}

et_status et_read_feed(et_builder *builder, const et_feed *feed, const et_reader_options *options,
                       et_error *err) {
    et_intake self = {builder, builder->draft, options, .waiting.fd = -1};
    self.draft->has_header = true;
    builder->decimal_mark = '.';
    et_status status = feed->run(feed->user, &self, err);
    if (status == ET_OK) status = finish(&self, err);
    if (self.waiting.fd >= 0) close(self.waiting.fd);
    et_chunk_free(&self.chunk);
    return status;
}

/* ---- From another table ---- */

static void copy_cell(et_intake *self, const et_column *column, uint32_t row) {
    uint32_t code = column->levels.codes[row];
    int decimals = code & ET_PLAIN_CODE ? et_plain_decimals(code) : 0;
    bool has_comma = column->flags & ET_COLUMN_DECIMAL_COMMA;
    et_cell_buffer buffer;
    if (column->numbers && decimals == ET_FROM_FLOAT)
        et_intake_number(self, &(float){(float)column->numbers[row]},
                         (et_element){'f', .size = sizeof(float)});
    else if (column->numbers && (decimals == ET_FROM_DOUBLE || has_comma))
        et_intake_number(self, &column->numbers[row], (et_element){'f', .size = sizeof(double)});
    else
        et_intake_text(self, et_span_of(et_cell_text(column, row, &buffer)));
}

static et_status copy_arrays(et_intake *self, const et_column *column, et_rows rows, uint32_t first,
                             et_error *err) {
    et_array array = {self->draft->path, column->name, .rank = column->rank + 1, .shape = {rows.count},
                      .element = {column->bytes ? 'u' : 'f', .size = column->bytes ? 1 : sizeof(float)}};
    const char *all = column->bytes ? (const char *)column->bytes : (const char *)column->floats;
    size_t size = (size_t)column->width * array.element.size;
    for (uint32_t axis = 0; axis < column->rank; axis++) array.shape[axis + 1] = column->shape[axis];
    et_text gathered = {0};
    for (uint32_t i = 0; rows.items && i < rows.count; i++)
        et_text_append(&gathered, all + rows.items[i] * size, size);
    et_span values = {rows.items ? gathered.data : all + first * size, rows.count * size};
    et_status status = gathered.failed ? et_fail_memory(err) : et_array_lay_out(&array, values, false, err);
    if (status == ET_OK) status = et_intake_array(self, &array, err);
    et_text_free(&gathered);
    return status;
}

et_status et_intake_rows(et_intake *intake, const et_table *table, et_rows rows, uint32_t first,
                         et_error *err) {
    const uint32_t lasting = ET_COLUMN_UNNAMED | ET_COLUMN_CLASSES | ET_COLUMN_SPLITS | ET_GIVEN;
    for (const et_column *column = table->columns; column < table->columns + table->column_count; column++) {
        if (!et_reader_chooses(intake->options, column->name)) continue;
        if (et_holds_arrays(column)) {
            ET_TRY(copy_arrays(intake, column, rows, first, err));
            continue;
        }
        ET_TRY(et_intake_column(intake, column->name, column->flags & lasting, err));
        for (uint32_t i = 0; i < rows.count; i++)
            copy_cell(intake, column, rows.items ? rows.items[i] : first + i);
    }
    return et_intake_end_run(intake, rows.count, err);
}

et_status et_feed_table(void *user, et_intake *intake, et_error *err) {
    const et_table *table = user;
    uint32_t first = 0;
    do {
        et_rows run = {.count = (uint32_t)ET_MIN(table->rows - first, et_run_rows(table->column_count))};
        ET_TRY(et_intake_rows(intake, table, run, first, err));
        first += run.count;
    } while (first < table->rows);
    return ET_OK;
}
