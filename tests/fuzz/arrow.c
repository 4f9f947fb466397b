/* Arrow's formats, and any values of each. The interface tells no buffer's size, so a reader must trust
 * offsets and indices: those are made valid here. */
#include "data/arrow_cells.h"
#include "etude/data.h"
#include "fuzz/fuzz.h"

enum {
    ROWS = 3,
    MOST_FIELDS = 12,
    MOST_VALUES = 4096,
    WIDEST_VALUE = 16
};

typedef struct {
    et_pool pool;
    et_span lines, noise;
    size_t fields, drawn;
    struct ArrowSchema *schema;
    struct ArrowArray *batch;
} maker;

static void *allocate(maker *self, size_t count, size_t size) {
    void *memory = et_pool_alloc(&self->pool, count, size);
    require(memory);
    return memory;
}

static uint8_t *draw(maker *self, int64_t size) {
    uint8_t *bytes = allocate(self, (size_t)size, 1);
    for (int64_t i = 0; self->noise.length && i < size; i++)
        bytes[i] = (uint8_t)self->noise.text[self->drawn++ % self->noise.length];
    return bytes;
}

/* A line is a count of children, or D for a dictionary, then a format and a name. The children follow it. */
static struct ArrowSchema *read_schema(maker *self) {
    et_span line = cut_at(&self->lines, '\n'), count = cut_at(&line, ' '), format = cut_at(&line, ' ');
    char mark = ++self->fields < MOST_FIELDS && count.length ? *count.text : '0';
    struct ArrowSchema *schema = allocate(self, 1, sizeof *schema);
    schema->format = memcpy(allocate(self, format.length + 1, 1), format.text, format.length);
    schema->name = memcpy(allocate(self, line.length + 1, 1), line.text, line.length);
    schema->n_children = et_is_digit(mark) ? mark - '0' : 0;
    schema->children = allocate(self, (size_t)schema->n_children, sizeof(void *));
    for (int64_t i = 0; i < schema->n_children; i++) schema->children[i] = read_schema(self);
    if (mark == 'D') schema->dictionary = read_schema(self);
    return schema;
}

/* `count` numbers from `first`, which rise by `step`. */
static void *ramp(maker *self, et_element element, int64_t count, int64_t first, int64_t step) {
    char *values = allocate(self, (size_t)count, element.size);
    for (int64_t i = 0; i < count; i++)
        memcpy(values + i * element.size, &(int64_t){first + i * step}, element.size);
    return values;
}

static void fill_buffers(maker *self, const et_arrow_field *field, const void **buffers, int64_t count) {
    et_arrow_kind kind = field->kind;
    buffers[0] = draw(self, (count + 7) / 8);
    if (kind == ET_ARROW_TEXT || kind == ET_ARROW_LIST || kind == ET_ARROW_LIST_VIEW) {
        buffers[1] = ramp(self, field->element, count + 1, 0, 2);
        buffers[2] = kind == ET_ARROW_TEXT ? draw(self, 2 * count) : ramp(self, field->element, count, 2, 0);
    } else if (kind == ET_ARROW_TEXT_VIEW) {
        uint32_t *views = (uint32_t *)draw(self, WIDEST_VALUE * count);
        for (uint32_t *view = views; view < views + 4 * count; view += 4)
            if ((view[0] %= WIDEST_VALUE) > 12) view[2] = view[3] = 0;
        buffers[1] = views, buffers[2] = draw(self, WIDEST_VALUE);
    } else if (kind != ET_ARROW_OTHER) {
        buffers[1] = kind == ET_ARROW_DICTIONARY ? ramp(self, field->element, count, 1, 0)
                                                 : draw(self, count * field->element.size);
    }
}

/* NULL if it would be too large. */
static struct ArrowArray *make_array(maker *self, const et_arrow_field *field, int64_t length) {
    if (length < 0 || length > MOST_VALUES || field->length > MOST_VALUES || field->length < -MOST_VALUES)
        return NULL;
    struct ArrowArray *array = allocate(self, 1, sizeof *array);
    uint8_t choices = *draw(self, 1);
    *array = (struct ArrowArray){length, .null_count = -(choices & 1), .offset = choices >> 7, .n_buffers = 3,
                                 .buffers = allocate(self, 3, sizeof(void *))};
    int64_t count = length + array->offset;
    fill_buffers(self, field, array->buffers, count);
    if (field->kind == ET_ARROW_DICTIONARY) {
        array->dictionary = make_array(self, field->children, 2);
        return array;
    }
    int64_t each = field->kind == ET_ARROW_FIXED_LIST ? field->length
                   : field->kind == ET_ARROW_STRUCT   ? 1
                                                      : 2;
    array->n_children = field->child_count;
    array->children = allocate(self, (size_t)field->child_count, sizeof(void *));
    for (int64_t i = 0; i < field->child_count; i++)
        array->children[i] = make_array(self, &field->children[i], count * each);
    return array;
}

static void release_batch(struct ArrowArray *batch) {
    batch->release = NULL;
}

static void release_stream(struct ArrowArrayStream *stream) {
    stream->release = NULL;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    *out = *((maker *)stream->private_data)->schema;
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    maker *self = stream->private_data;
    if (self->batch) *out = *self->batch;
    out->release = self->batch ? release_batch : NULL;
    self->batch = NULL;
    return 0;
}

/* The values are what follows the schema. */
void fuzz_arrow(et_span input) {
    maker self = {.lines = input};
    self.schema = read_schema(&self);
    self.noise = self.lines;
    et_arrow_field root;
    et_error err = {""};
    if (accepted(et_arrow_describe(&root, self.schema, &self.pool, 0, &err), &err))
        self.batch = make_array(&self, &root, ROWS);
    struct ArrowArrayStream stream = {get_schema, get_next, NULL, release_stream, &self};
    etude_context *context = etude_context_new();
    etude_data *data;
    require(context);
    succeeded(etude_data_from_arrow(context, &stream, &data), context);
    require(!stream.release);
    etude_data_free(data);
    etude_context_free(context);
    et_pool_free(&self.pool);
}
