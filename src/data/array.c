/* Finds the arrays in a set of files, and chooses and splits them as the options say. */
#include "data/array.h"

#include "data/compression.h"
#include "data/unicode.h"

enum {
    IDX_LABELS = 1,
    IDX_IMAGES = 2,
    MOST_STORAGE_IN_MEMORY = 32 << 20
};

et_status et_array_lay_out(et_array *array, et_span values, bool first_axis_fastest, et_error *err) {
    uint64_t bytes = array->element.size, stride = bytes;
    bool within = array->shape[0] <= ET_MOST_ROWS;
    for (uint32_t axis = 1; within && axis < array->rank; axis++)
        within = !__builtin_mul_overflow(bytes, array->shape[axis], &bytes) && bytes &&
                 bytes <= (uint64_t)ET_MOST_CELL_MIB << 20;
    if (!within)
        return et_fail(err, ET_INVALID,
                       "%s: array '%.60s': its sizes are outside the limits of %d rows of 1 byte to %d MiB",
                       array->path, array->name, ET_MOST_ROWS, ET_MOST_CELL_MIB);
    if (array->rank) bytes *= array->shape[0];
    if (bytes != values.length)
        return et_fail(err, ET_INVALID,
                       "%s: array '%.60s': the header promises %llu bytes of values, and the file has %zu",
                       array->path, array->name, (unsigned long long)bytes, values.length);
    array->values = values.text;
    for (uint32_t i = 0; i < array->rank; i++) {
        uint32_t axis = first_axis_fastest ? i : array->rank - 1 - i;
        array->strides[axis] = stride;
        stride *= array->shape[axis];
    }
    return ET_OK;
}

static bool is_separator(char c) {
    return c == '_' || c == '-' || c == '.';
}

static bool tells_part(et_span word) {
    size_t digits = 0;
    while (digits < word.length && et_is_digit(word.text[digits])) digits++;
    return digits == word.length || et_span_is_one_of(word, "train training val valid validation dev test");
}

et_span et_name_of_array(const char *path) {
    et_file_name file = et_split_file_name(path);
    if (!et_span_is_one_of(file.extension, "npy")) return et_span_of("array");
    et_span name = file.stem;
    for (size_t at = name.length; at-- > 1 && name.length > at;) {
        if (!is_separator(name.text[at])) continue;
        if (!tells_part((et_span){name.text + at + 1, name.length - at - 1})) break;
        name.length = at;
    }
    size_t first = 0;
    while (first < name.length && !is_separator(name.text[first])) first++;
    if (first + 1 < name.length && tells_part((et_span){name.text, first}))
        name = (et_span){name.text + first + 1, name.length - first - 1};
    return tells_part(name) ? et_span_of("array") : name;
}

bool et_holds_array_file(et_span content) {
    enum {
        NAME_LENGTH_AT = 26,
        NAME_AT = 30
    };
    if (!et_is_zip(content) || content.length < NAME_AT) return et_is_npy(content) || et_is_idx(content);
    const unsigned char *bytes = (const unsigned char *)content.text;
    size_t end = NAME_AT + (size_t)(bytes[NAME_LENGTH_AT] | bytes[NAME_LENGTH_AT + 1] << 8);
    return end <= content.length && !memcmp(bytes + end - 4, ".npy", 4);
}

et_status et_arrays_storage(et_arrays *arrays, et_spool **out, et_error *err) {
    et_draft *draft = arrays->builder->draft;
    ET_ALLOC(arrays->storage,
             et_pool_grow(&draft->pool, arrays->storage, arrays->storage_count, sizeof(et_spool *)), err);
    ET_NEW(&draft->pool, *out, 1, err);
    if (arrays->storage_count)
        arrays->storage_in_memory += arrays->storage[arrays->storage_count - 1]->memory.length;
    **out = et_draft_spool(draft);
    (*out)->frugal = arrays->storage_in_memory > MOST_STORAGE_IN_MEMORY;
    arrays->storage[arrays->storage_count++] = *out;
    return ET_OK;
}

static et_status add(et_arrays *arrays, const et_array *array, et_error *err) {
    if (arrays->count == ET_MOST_COLUMNS)
        return et_fail(err, ET_INVALID, "%s: more than the limit of %d arrays", array->path, ET_MOST_COLUMNS);
    ET_ALLOC(arrays->items,
             et_pool_grow(&arrays->builder->draft->pool, arrays->items, arrays->count, sizeof *array), err);
    arrays->items[arrays->count++] = *array;
    return ET_OK;
}

et_status et_array_branch(et_array *out, const et_array *array, uint32_t axis, uint32_t index, et_pool *pool,
                          et_error *err) {
    if (axis >= array->rank)
        return et_fail(err, ET_INVALID,
                       "%s: preprocessing.reader.split_axis: array '%.60s' has no axis %u; its last is %u",
                       array->path, array->name, axis, array->rank - 1);
    *out = *array;
    out->rank--;
    for (uint32_t i = axis; i < out->rank; i++) {
        out->shape[i] = array->shape[i + 1];
        out->strides[i] = array->strides[i + 1];
    }
    out->values = array->values + index * array->strides[axis];
    ET_ALLOC(out->name, et_pool_printf(pool, "%s_%u", array->name, index), err);
    return ET_OK;
}

static et_status add_branches(et_arrays *arrays, const et_array *array, uint32_t axis, et_error *err) {
    for (uint32_t i = 0; !i || i < array->shape[axis]; i++) {
        et_array branch;
        ET_TRY(et_array_branch(&branch, array, axis, i, &arrays->builder->draft->pool, err));
        ET_TRY(add(arrays, &branch, err));
    }
    return ET_OK;
}

static et_status add_whole(et_arrays *arrays, const et_array *array, et_error *err) {
    const json_t *axis = json_object_get(arrays->options->split_axis, array->name);
    if (array->rank)
        return axis ? add_branches(arrays, array, (uint32_t)json_integer_value(axis), err)
                    : add(arrays, array, err);
    et_remark(arrays->builder->draft, "skipped '%.60s', which is a single value", array->name);
    return ET_OK;
}

static bool is_chosen(et_arrays *arrays, const char *name) {
    if (arrays->offered.length < 300) et_text_printf(&arrays->offered, " '%.60s'", name);
    return et_reader_chooses(arrays->options, name);
}

/* Names become JSON, so bytes that may not be UTF-8 are replaced. */
static et_status name_array(et_array *array, et_span name, et_draft *draft, et_error *err) {
    char *copy;
    ET_ALLOC(copy, et_pool_printf(&draft->pool, "%.*s", (int)name.length, name.text), err);
    et_mend_utf8(copy);
    *array = (et_array){.path = draft->path, .name = copy};
    return ET_OK;
}

static et_status add_archive(et_arrays *arrays, et_span archive, et_error *err) {
    et_draft *draft = arrays->builder->draft;
    et_zip zip;
    ET_TRY(et_zip_open(&zip, archive, draft->path, err));
    for (;;) {
        et_zip_member member;
        ET_TRY(et_zip_next(&zip, &member, err));
        if (!member.name.text) return ET_OK;
        et_array array;
        size_t length = member.name.length;
        if (length < 4 || memcmp(member.name.text + length - 4, ".npy", 4) != 0) continue;
        ET_TRY(name_array(&array, (et_span){member.name.text, length - 4}, draft, err));
        if (!is_chosen(arrays, array.name)) continue;
        et_spool *storage;
        et_span content;
        ET_TRY(et_arrays_storage(arrays, &storage, err));
        ET_TRY(et_zip_unpack(&zip, &member, &content, storage, err));
        ET_TRY(et_parse_npy(&array, content, err));
        ET_TRY(add_whole(arrays, &array, err));
    }
}

et_status et_arrays_add_file(et_arrays *arrays, et_span content, et_error *err) {
    if (et_is_zip(content)) return add_archive(arrays, content, err);
    et_draft *draft = arrays->builder->draft;
    et_array array;
    ET_TRY(name_array(&array, et_name_of_array(draft->path), draft, err));
    ET_TRY((et_is_npy(content) ? et_parse_npy : et_parse_idx)(&array, content, err));
    if (et_is_idx(content)) arrays->idx_kinds |= array.rank == 1 ? IDX_LABELS : IDX_IMAGES;
    return is_chosen(arrays, array.name) ? add_whole(arrays, &array, err) : ET_OK;
}

static bool has_array(const et_arrays *arrays, const char *name, bool split) {
    size_t length = strlen(name);
    for (size_t i = 0; i < arrays->count; i++) {
        const char *own = arrays->items[i].name;
        if (!strncmp(own, name, length) && !strcmp(own + length, split ? "_0" : "")) return true;
    }
    return false;
}

/* An option must name something. But a file for prediction may lack the targets, so one name is enough. */
static et_status check_options(const et_arrays *arrays, const char *title, et_error *err) {
    json_t *split_axis = (json_t *)arrays->options->split_axis;
    const char *option = arrays->options->arrays ? "arrays" : NULL;
    bool any_split = !json_object_size(split_axis);
    for (void *at = json_object_iter(split_axis); at; at = json_object_iter_next(split_axis, at))
        any_split |= has_array(arrays, json_object_iter_key(at), true);
    if (arrays->count && any_split) return ET_OK;
    if (arrays->count) option = "split_axis";
    if (!option || !arrays->offered.length)
        return et_fail(err, ET_INVALID, "%s: it holds no array with rows", title);
    return et_fail(err, ET_INVALID, "%s: preprocessing.reader.%s names none of its arrays, which are%s",
                   title, option, arrays->offered.data);
}

et_status et_arrays_finish(et_arrays *arrays, const char *title, et_error *err) {
    et_draft *draft = arrays->builder->draft;
    if (arrays->offered.failed) return et_fail_memory(err);
    ET_TRY(check_options(arrays, title, err));
    if (arrays->idx_kinds == IDX_LABELS || arrays->idx_kinds == IDX_IMAGES)
        et_remark(draft, "found no file of %s beside it",
                  arrays->idx_kinds == IDX_IMAGES ? "labels" : "images");
    draft->path = title;
    draft->has_header = true;
    arrays->builder->decimal_mark = '.';
    return et_store_arrays(arrays->builder, arrays->items, arrays->count, err);
}

void et_arrays_free(et_arrays *arrays) {
    for (size_t i = 0; i < arrays->storage_count; i++) et_spool_free(arrays->storage[i]);
    et_text_free(&arrays->offered);
}
