/* The format: a header's length in 8 bytes, the header in JSON, then the tensors' bytes with no gaps. */
#include "model/safetensors.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/pool.h"
#include "config/words.h"
#include "graph/tensor.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");

#define METADATA "__metadata__"
#define VERSION_KEY "etude.format_version"
#define CHECKSUM_KEY "etude.checksum"
#define FORMAT_VERSION "1"

enum {
    DATA_ALIGNMENT = 64,
    LONGEST_HEADER = 100000000 /* the format's own limit */
};

typedef struct {
    et_named_tensor tensor;
    size_t begin, end; /* in the bytes after the header */
} entry;

struct et_safetensors {
    const char *path;
    et_blob blob;
    json_t *header; /* owns the names */
    entry *entries; /* sorted by name */
    size_t count;
    bool takes_any; /* type of tensor */
    et_pool pool;
};

/* False for an impossible shape. */
static bool count_bytes(const et_named_tensor *tensor, size_t *bytes) {
    *bytes = tensor->type == ET_STORED_F32 ? sizeof(float) : sizeof(uint16_t);
    if (tensor->rank < 0 || tensor->rank > ET_SAFETENSORS_MAX_RANK) return false;
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] < 0 || __builtin_mul_overflow(*bytes, (size_t)tensor->shape[i], bytes))
            return false;
    return true;
}

/* A file's checksum is the sum of these, so that it survives a tool that reorders the tensors. */
static uint64_t hash_tensor(const et_named_tensor *tensor, size_t bytes) {
    uint64_t hash = et_hash(tensor->name, strlen(tensor->name), 0);
    hash = et_hash(tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape, hash);
    return et_hash(tensor->values ? (const void *)tensor->values : tensor->bytes, bytes, hash);
}

typedef struct {
    char text[ET_SAFETENSORS_MAX_RANK * 24];
} label;

static label checksum_label(uint64_t checksum) {
    label out;
    snprintf(out.text, sizeof out.text, "%016" PRIx64, checksum);
    return out;
}

static label shape_label(const et_named_tensor *tensor) {
    label out = {""};
    for (int i = 0, at = 0; i < tensor->rank; i++)
        at += snprintf(out.text + at, sizeof out.text - (size_t)at, "%s%" PRId64, i ? ", " : "",
                       tensor->shape[i]);
    return out;
}

static et_status describe_tensor(json_t *header, const et_named_tensor *tensor, size_t begin, size_t end,
                                 et_error *err) {
    json_t *description = json_pack("{sss[]s[II]}", "dtype", "F32", "shape", "data_offsets",
                                    (json_int_t)begin, (json_int_t)end);
    if (json_object_set_new(header, tensor->name, description)) return et_fail_memory(err);
    for (int i = 0; i < tensor->rank; i++)
        if (json_array_append_new(json_object_get(description, "shape"), json_integer(tensor->shape[i])))
            return et_fail_memory(err);
    return ET_OK;
}

static et_status describe(json_t *header, const et_named_tensor *tensors, size_t count, et_error *err) {
    uint64_t checksum = 0;
    for (size_t i = 0, offset = 0, bytes; i < count; i++, offset += bytes) {
        if (json_object_get(header, tensors[i].name))
            return et_fail(err, ET_INVALID, "the tensor name `%s` is taken", tensors[i].name);
        if (!count_bytes(&tensors[i], &bytes))
            return et_fail(err, ET_INVALID, "the tensor `%s` has an impossible shape", tensors[i].name);
        ET_TRY(describe_tensor(header, &tensors[i], offset, offset + bytes, err));
        checksum += hash_tensor(&tensors[i], bytes);
    }
    if (!json_object_get(json_object_get(header, METADATA), VERSION_KEY)) return ET_OK;
    json_t *text = json_string(checksum_label(checksum).text);
    return json_object_set_new(json_object_get(header, METADATA), CHECKSUM_KEY, text) ? et_fail_memory(err)
                                                                                      : ET_OK;
}

/* Spaces after the JSON align the data. */
static et_status write_header(et_writer *writer, const json_t *header, et_error *err) {
    uint64_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    size_t size = (sizeof length + length + DATA_ALIGNMENT - 1) / DATA_ALIGNMENT * DATA_ALIGNMENT;
    char *bytes;
    ET_ALLOC(bytes, malloc(size), err);
    memset(bytes, ' ', size);
    bool dumped = length && json_dumpb(header, bytes + sizeof length, length, JSON_COMPACT) == length;
    length = size - sizeof length;
    memcpy(bytes, &length, sizeof length);
    et_status status = dumped ? et_writer_write(writer, bytes, size, err) : et_fail_memory(err);
    free(bytes);
    return status;
}

static et_status write_file(const char *path, const json_t *header, const et_named_tensor *tensors,
                            size_t count, et_error *err) {
    et_writer writer;
    ET_TRY(et_writer_open(&writer, path, err));
    et_status status = write_header(&writer, header, err);
    for (size_t i = 0, bytes; i < count && status == ET_OK; i++) {
        count_bytes(&tensors[i], &bytes);
        status = et_writer_write(&writer, tensors[i].values, bytes, err);
    }
    return et_writer_close(&writer, status, err);
}

static et_status write_marked(const char *path, const char *key, const char *value,
                              const et_named_tensor *tensors, size_t count, et_error *err) {
    json_t *header;
    ET_ALLOC(header, json_pack("{s{ss}}", METADATA, key, value), err);
    et_status status = describe(header, tensors, count, err);
    if (status == ET_OK) status = write_file(path, header, tensors, count, err);
    json_decref(header);
    return status;
}

et_status et_safetensors_write(const char *path, const et_named_tensor *tensors, size_t count,
                               et_error *err) {
    return write_marked(path, VERSION_KEY, FORMAT_VERSION, tensors, count, err);
}

et_status et_safetensors_export(const char *path, const et_named_tensor *tensors, size_t count,
                                et_error *err) {
    return write_marked(path, "format", "pt", tensors, count, err);
}

#define damaged(err, ...) et_fail(err, ET_INVALID, "the file is damaged: " __VA_ARGS__)

static et_status read_header(et_safetensors *file, size_t *data_at, et_error *err) {
    uint64_t length = UINT64_MAX;
    if (file->blob.size >= sizeof length) memcpy(&length, file->blob.data, sizeof length);
    if (length > LONGEST_HEADER || length > file->blob.size - sizeof length)
        return et_fail(err, ET_INVALID, "this is not a safetensors file, or it was cut short");
    if (et_json_parse(&file->header, file->blob.data + sizeof length, length, err) == ET_FAILED)
        return ET_FAILED;
    if (!json_is_object(file->header)) return damaged(err, "its header is not a JSON map");
    *data_at = sizeof length + length;
    return ET_OK;
}

static et_status read_entry(entry *out, const char *name, const json_t *description, bool takes_any,
                            et_error *err) {
    const json_t *offsets = json_object_get(description, "data_offsets");
    const char *type = json_string_value(json_object_get(description, "dtype"));
    const json_t *shape = json_object_get(description, "shape");
    if (!type || !json_is_array(shape) || json_array_size(offsets) != 2 ||
        !json_is_integer(json_array_get(offsets, 0)) || !json_is_integer(json_array_get(offsets, 1)))
        return damaged(err, "the tensor `%s` lacks its type, shape or place", name);
    int known = et_words_index("F32 F16 BF16", type);
    if (known != ET_STORED_F32 && !takes_any)
        return et_fail(err, ET_INVALID, "the tensor `%s` has the type %s, and only F32 can be read", name,
                       type);
    json_int_t begin = json_integer_value(json_array_get(offsets, 0));
    json_int_t end = json_integer_value(json_array_get(offsets, 1));
    *out = (entry){{.name = name, .rank = (int)json_array_size(shape)}, (size_t)begin, (size_t)end};
    out->tensor.type = known < 0 ? ET_STORED_OTHER : (et_stored_type)known;
    for (int i = 0; i < ET_MIN(out->tensor.rank, ET_SAFETENSORS_MAX_RANK); i++) {
        const json_t *extent = json_array_get(shape, (size_t)i);
        out->tensor.shape[i] = json_is_integer(extent) ? json_integer_value(extent) : -1;
    }
    size_t bytes;
    if (!count_bytes(&out->tensor, &bytes) || begin < 0 || end < begin ||
        (known >= 0 && out->end - out->begin != bytes))
        return damaged(err, "the shape of the tensor `%s` does not fit its size", name);
    return ET_OK;
}

static int by_place(const void *left, const void *right) {
    const entry *a = left, *b = right;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const entry *)left)->tensor.name, ((const entry *)right)->tensor.name);
}

static et_status place_entries(et_safetensors *file, const char *data, size_t size, et_error *err) {
    qsort(file->entries, file->count, sizeof *file->entries, by_place);
    size_t expected = 0;
    for (size_t i = 0; i < file->count; expected = file->entries[i++].end)
        if (file->entries[i].begin != expected)
            return damaged(err, "the tensor `%s` does not follow the one before it",
                           file->entries[i].tensor.name);
    if (expected != size)
        return damaged(err, "it should hold %zu bytes of tensors, but holds %zu", expected, size);
    /* Other writers need not pad their header. */
    if (!file->takes_any && (uintptr_t)data % sizeof(float))
        ET_ALLOC(data, et_pool_copy(&file->pool, data, size, 1), err);
    for (entry *at = file->entries; at < file->entries + file->count; at++) {
        at->tensor.bytes = data + at->begin;
        if (!file->takes_any) at->tensor.values = (const float *)at->tensor.bytes;
    }
    qsort(file->entries, file->count, sizeof *file->entries, by_name);
    return ET_OK;
}

static const char *metadata(const et_safetensors *file, const char *key) {
    return json_string_value(json_object_get(json_object_get(file->header, METADATA), key));
}

static et_status verify_checksum(const et_safetensors *file, et_error *err) {
    const char *stored = metadata(file, CHECKSUM_KEY);
    if (!stored && !metadata(file, VERSION_KEY)) return ET_OK;
    uint64_t checksum = 0;
    for (const entry *at = file->entries; at < file->entries + file->count; at++)
        checksum += hash_tensor(&at->tensor, at->end - at->begin);
    if (stored && strcmp(stored, checksum_label(checksum).text) == 0) return ET_OK;
    return damaged(err, "its tensors do not match their checksum");
}

static et_status read_contents(et_safetensors *file, et_error *err) {
    size_t data_at;
    ET_TRY(read_header(file, &data_at, err));
    const char *name, *version = metadata(file, VERSION_KEY);
    if (version && strcmp(version, FORMAT_VERSION) != 0)
        return et_fail(err, ET_INVALID, "its format version is %s, and this Etude reads only " FORMAT_VERSION,
                       version);
    ET_NEW(&file->pool, file->entries, json_object_size(file->header), err);
    json_t *description;
    json_object_foreach(file->header, name, description) {
        if (strcmp(name, METADATA) != 0)
            ET_TRY(read_entry(&file->entries[file->count++], name, description, file->takes_any, err));
    }
    ET_TRY(place_entries(file, file->blob.data + data_at, file->blob.size - data_at, err));
    return verify_checksum(file, err);
}

static et_status load(et_safetensors *file, const char *path, et_error *err) {
    ET_ALLOC(file->path, et_pool_printf(&file->pool, "%s", path), err);
    ET_TRY(et_blob_open(&file->blob, path, err));
    et_status status = read_contents(file, err);
    if (status != ET_OK) et_error_prefix(err, "%s", path);
    return status;
}

static et_status open_file(et_safetensors **out, const char *path, bool takes_any, et_error *err) {
    ET_ALLOC(*out, calloc(1, sizeof **out), err);
    (*out)->takes_any = takes_any;
    et_status status = load(*out, path, err);
    if (status != ET_OK) {
        et_safetensors_close(*out);
        *out = NULL;
    }
    return status;
}

et_status et_safetensors_open(et_safetensors **out, const char *path, et_error *err) {
    return open_file(out, path, false, err);
}

et_status et_safetensors_open_any(et_safetensors **out, const char *path, et_error *err) {
    return open_file(out, path, true, err);
}

void et_safetensors_close(et_safetensors *file) {
    if (!file) return;
    json_decref(file->header);
    et_blob_close(&file->blob);
    et_pool_free(&file->pool);
    free(file);
}

size_t et_safetensors_count(const et_safetensors *file) {
    return file->count;
}

const et_named_tensor *et_safetensors_find(const et_safetensors *file, const char *name) {
    entry wanted = {.tensor.name = name};
    const entry *found = bsearch(&wanted, file->entries, file->count, sizeof wanted, by_name);
    return found ? &found->tensor : NULL;
}

et_status et_safetensors_get(const et_safetensors *file, et_named_tensor *wanted, et_error *err) {
    const et_named_tensor *found = et_safetensors_find(file, wanted->name);
    if (!found) return et_fail(err, ET_INVALID, "%s: there is no tensor `%s`", file->path, wanted->name);
    if (found->rank != wanted->rank ||
        memcmp(found->shape, wanted->shape, (size_t)found->rank * sizeof *found->shape) != 0)
        return et_fail(err, ET_INVALID, "%s: the tensor `%s` has the shape [%s], but [%s] is needed",
                       file->path, wanted->name, shape_label(found).text, shape_label(wanted).text);
    if (found->type == ET_STORED_OTHER)
        return et_fail(err, ET_INVALID, "%s: the tensor `%s` is not of float32, float16 or bfloat16",
                       file->path, wanted->name);
    *wanted = *found;
    return ET_OK;
}

void et_safetensors_release(const et_safetensors *file) {
    if (file->blob.mapped) madvise((void *)file->blob.data, file->blob.size, MADV_DONTNEED);
}

static float float_from_half(uint16_t half) {
    uint32_t magnitude = half & 0x7fffU,
             bits = (magnitude << 13) + (magnitude < 0x7c00 ? 112U << 23 : 224U << 23);
    float value;
    memcpy(&value, &bits, sizeof value);
    if (magnitude < 0x400) value = (float)magnitude * 0x1p-24F; /* subnormal */
    return half >> 15 ? -value : value;
}

void et_read_tensor(const et_named_tensor *tensor, int64_t first, int64_t count, float *out) {
    if (tensor->type == ET_STORED_F32) {
        memcpy(out, tensor->bytes + (size_t)first * sizeof *out, (size_t)count * sizeof *out);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        uint16_t narrow;
        memcpy(&narrow, tensor->bytes + (size_t)(first + i) * sizeof narrow, sizeof narrow);
        out[i] = tensor->type == ET_STORED_F16 ? float_from_half(narrow) : et_float_from_bf16(narrow);
    }
}
