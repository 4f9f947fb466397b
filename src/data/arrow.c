/* Each field of the stream's structs is a column. A nested struct gives columns such as address.city, and
 * fixed lists of numbers give arrays. */
#include "data/arrow.h"

#include "data/arrow_cells.h"

typedef struct {
    struct ArrowArrayStream *stream;
    et_intake *intake;
    et_arrow_field root;
    et_text cell;
    et_pool pool;
} reading;

/* A run of one field's values. A first run without rows and `array` declares the columns. */
typedef struct slice {
    const et_arrow_field *field;
    const struct ArrowArray *array;
    int64_t first, count; /* places */
    const struct slice *parent;
} slice;

static slice child_of(const slice *parent, int64_t index) {
    const struct ArrowArray *array = parent->array ? parent->array->children[index] : NULL;
    int64_t length = parent->field->kind == ET_ARROW_FIXED_LIST ? parent->field->length : 1;
    return (slice){&parent->field->children[index], array,
                   (array ? array->offset : 0) + parent->first * length, parent->count * length, parent};
}

/* `run` and all above it have the same rows. */
static bool is_null(const slice *run, int64_t row) {
    for (; run; run = run->parent)
        if (run->field->kind == ET_ARROW_NULL || et_arrow_is_null(run->array, run->first + row)) return true;
    return false;
}

static const char *values_of(const slice *run) {
    return run->count ? (const char *)run->array->buffers[1] + run->first * run->field->element.size : "";
}

static uint32_t flag_of(const et_arrow_field *field) {
    if (field->kind == ET_ARROW_DICTIONARY) return flag_of(field->children);
    if (field->kind == ET_ARROW_BOOL || field->kind == ET_ARROW_NUMBER) return et_given_as(field->element);
    if (field->kind == ET_ARROW_DECIMAL || field->kind == ET_ARROW_DURATION) return ET_GIVEN_REAL;
    return field->kind > ET_ARROW_DICTIONARY ? ET_GIVEN_LIST : ET_GIVEN_TEXT;
}

static et_status add_cells(reading *self, const slice *run, et_error *err) {
    const et_arrow_field *field = run->field;
    ET_TRY(et_intake_column(self->intake, field->name, flag_of(field), err));
    for (int64_t row = 0; row < run->count; row++) {
        if (is_null(run, row)) {
            et_intake_missing(self->intake);
        } else if (field->kind == ET_ARROW_NUMBER) {
            et_intake_number(self->intake, values_of(run) + row * field->element.size, field->element);
        } else {
            self->cell.length = 0;
            et_arrow_spell(&self->cell, field, run->array, run->first + row, false);
            et_intake_text(self->intake, (et_span){self->cell.data, self->cell.length});
        }
    }
    return self->cell.failed ? et_fail_memory(err) : ET_OK;
}

static bool holds_arrays(const et_arrow_field *field) {
    int rank = 0;
    for (; field->kind == ET_ARROW_FIXED_LIST && field->length > 0; field = field->children) rank++;
    return rank && rank <= ET_MOST_RANK && field->kind == ET_ARROW_NUMBER;
}

static et_status add_arrays(reading *self, slice run, et_error *err) {
    et_array array = {.path = "the Arrow stream", .name = run.field->name};
    for (int64_t length = run.count;; run = child_of(&run, 0), run.parent = NULL) {
        array.shape[array.rank++] = (uint64_t)length;
        for (int64_t i = 0; (run.parent || (run.count && run.array->null_count)) && i < run.count; i++)
            if (is_null(&run, i))
                return et_fail(
                    err, ET_INVALID,
                    "the Arrow column '%.60s' holds arrays, which can have no nulls; fill them, or "
                    "make it a list of varying length",
                    array.name);
        if (run.field->kind != ET_ARROW_FIXED_LIST) break;
        length = run.field->length;
    }
    array.element = run.field->element;
    ET_TRY(et_array_lay_out(&array, (et_span){values_of(&run), (size_t)run.count * array.element.size}, false,
                            err));
    return et_intake_array(self->intake, &array, err);
}

static et_status add_field(reading *self, const slice *run, et_error *err) {
    const et_arrow_field *field = run->field;
    if (run->array && run->first + run->count > run->array->offset + run->array->length)
        return et_fail(err, ET_INVALID, "the Arrow column '%.60s' is shorter than its batch", field->name);
    if (field->kind != ET_ARROW_STRUCT)
        return holds_arrays(field) ? add_arrays(self, *run, err) : add_cells(self, run, err);
    for (int64_t i = 0; i < field->child_count; i++) {
        if (field->children[i].kind == ET_ARROW_OTHER) continue;
        slice child = child_of(run, i);
        ET_TRY(add_field(self, &child, err));
    }
    return ET_OK;
}

static et_status add_batch(reading *self, const struct ArrowArray *batch, et_error *err) {
    if (batch && !et_arrow_fits(&self->root, batch))
        return et_fail(err, ET_INVALID, "a batch of the Arrow stream does not fit its schema");
    int64_t done = 0, rows = batch ? batch->length : 0,
            most = (int64_t)et_run_rows((size_t)self->root.child_count);
    do {
        slice run = {&self->root, batch, batch ? batch->offset + done : 0, ET_MIN(rows - done, most), NULL};
        ET_TRY(add_field(self, &run, err));
        ET_TRY(et_intake_end_run(self->intake, (size_t)run.count, err));
        done += run.count;
    } while (done < rows);
    return ET_OK;
}

static et_status name_columns(reading *self, et_arrow_field *parent, et_error *err) {
    for (et_arrow_field *field = parent->children; field < parent->children + parent->child_count; field++) {
        if (parent != &self->root)
            ET_ALLOC(field->name, et_pool_printf(&self->pool, "%s.%s", parent->name, field->name), err);
        if (field->kind == ET_ARROW_OTHER)
            et_intake_skip(self->intake, field->name, "whose type is not read");
        if (field->kind == ET_ARROW_STRUCT) ET_TRY(name_columns(self, field, err));
    }
    return ET_OK;
}

static et_status blame_stream(struct ArrowArrayStream *stream, et_error *err) {
    const char *reason = stream->get_last_error ? stream->get_last_error(stream) : NULL;
    return et_fail(err, ET_FAILED, "the Arrow stream failed: %s", reason ? reason : "it gave no reason");
}

static et_status read_batches(reading *self, const struct ArrowSchema *schema, et_error *err) {
    ET_TRY(et_arrow_describe(&self->root, schema, &self->pool, 0, err));
    if (self->root.kind != ET_ARROW_STRUCT)
        return et_fail(err, ET_INVALID, "the Arrow stream holds one column, not a table");
    ET_TRY(name_columns(self, &self->root, err));
    ET_TRY(add_batch(self, NULL, err));
    for (;;) {
        struct ArrowArray batch = {0};
        if (self->stream->get_next(self->stream, &batch) != 0) return blame_stream(self->stream, err);
        if (!batch.release) return ET_OK;
        et_status status = add_batch(self, &batch, err);
        batch.release(&batch);
        ET_TRY(status);
    }
}

et_status et_feed_arrow(void *stream, et_intake *intake, et_error *err) {
    reading self = {.stream = stream, .intake = intake};
    struct ArrowSchema schema = {0};
    if (self.stream->get_schema(self.stream, &schema) != 0) return blame_stream(self.stream, err);
    et_status status = read_batches(&self, &schema, err);
    if (schema.release) schema.release(&schema);
    et_text_free(&self.cell);
    et_pool_free(&self.pool);
    return status;
}
