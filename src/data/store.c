/* A store is a label, the columns' arrays aligned to cache lines, a directory of them, and a trailer. */
#include "data/store.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const char label[] = "Etude prepared data\n";

/* The columns follow it, then each file's first row, the names, the remarks and the title. */
typedef struct {
    uint32_t rows, column_count, file_count, has_header, side_by_side, version;
    uint64_t lines, name_bytes, remark_bytes;
    char arrays_digest[40];
} directory;

typedef struct {
    uint64_t directory_offset, directory_checksum;
} trailer;

static uint64_t checksum(const char *bytes, size_t size, et_digest key, uint64_t offset) {
    return et_hash(bytes, size, et_hash(key.hex, strlen(key.hex), offset));
}

static et_status hash_arrays(const et_draft *draft, directory *out, et_error *err) {
    void *data = MAP_FAILED;
    if (ftruncate(draft->fd, (off_t)draft->size) == 0)
        data = mmap(NULL, draft->size, PROT_READ, MAP_SHARED, draft->fd, 0);
    if (data == MAP_FAILED) return et_fail_errno(err, ET_FAILED, "write", "the prepared data");
    et_digest digest = {0};
    et_status status =
        et_digest_in_parallel(&digest, (et_span){data, draft->size}, draft->threads, draft->cancelled, err);
    munmap(data, draft->size);
    memcpy(out->arrays_digest, digest.hex, sizeof digest.hex);
    return status;
}

static et_status write_directory(const et_draft *draft, et_digest *key, const et_inputs *inputs,
                                 et_error *err) {
    directory head = {draft->rows,       draft->column_count,      inputs->count,
                      draft->has_header, draft->side_by_side,      ET_STORE_VERSION,
                      draft->lines,      draft->names.text.length, .remark_bytes = draft->remarks.length};
    ET_TRY(hash_arrays(draft, &head, err));
    et_text text = {0};
    et_text_append(&text, (const char *)&head, sizeof head);
    et_text_append(&text, (const char *)draft->columns, draft->column_count * sizeof *draft->columns);
    et_text_append(&text, (const char *)draft->first_rows, inputs->count * sizeof *draft->first_rows);
    et_text_append(&text, draft->names.text.data, head.name_bytes);
    et_text_append(&text, draft->remarks.data, head.remark_bytes);
    if (!*key->hex) *key = et_digest_of(text.data, text.length, 0);
    et_text_append(&text, inputs->title, strlen(inputs->title) + 1);
    trailer end = {draft->size, checksum(text.data, text.length, *key, draft->size)};
    et_sink sink;
    et_sink_open(&sink, draft, draft->size);
    et_sink_put(&sink, text.data, text.length);
    et_sink_put(&sink, &end, sizeof end);
    et_status status = text.failed ? et_fail_memory(err) : et_sink_close(&sink, err);
    et_text_free(&text);
    return status;
}

et_status et_store_build(int fd, et_digest *key, const et_inputs *inputs, const et_reader_options *options,
                         const char *folder, int threads, et_error *err) {
    et_draft draft = {.folder = folder, .cancelled = inputs->cancelled, .threads = threads, .fd = fd};
    et_draft_reserve(&draft, sizeof label);
    et_status status = et_write_all(fd, "the prepared data", label, sizeof label, err);
    if (status == ET_OK) status = et_read_inputs(&draft, inputs, options, err);
    if (status == ET_OK) status = write_directory(&draft, key, inputs, err);
    et_draft_free(&draft);
    return status;
}

static const void *array_at(const et_store *store, uint64_t offset) {
    return offset ? store->mapping.data + offset : NULL;
}

static et_column column_at(const et_store *store, const et_stored_column *stored, const char *names) {
    et_column column = {.name = names + stored->name,
                        .kind = (et_column_kind)stored->kind,
                        .flags = stored->flags,
                        .numbers = array_at(store, stored->numbers),
                        .levels = {stored->level_count, array_at(store, stored->codes),
                                   array_at(store, stored->starts), array_at(store, stored->text),
                                   array_at(store, stored->missing)},
                        .width = stored->width,
                        .bytes = array_at(store, stored->bytes),
                        .floats = array_at(store, stored->floats),
                        .offsets = array_at(store, stored->offsets),
                        .rank = stored->rank};
    memcpy(column.shape, stored->shape, sizeof column.shape);
    return column;
}

static trailer trailer_of(const et_store *store) {
    trailer end;
    memcpy(&end, store->mapping.data + store->mapping.size - sizeof end, sizeof end);
    return end;
}

static et_status refuse_damage(et_error *err) {
    return et_fail(err, ET_INVALID, "the prepared data is damaged");
}

static et_status read_directory(et_store *store, et_digest key, et_error *err) {
    if (store->mapping.size < sizeof(directory) + sizeof(trailer)) return refuse_damage(err);
    trailer end = trailer_of(store);
    size_t size = store->mapping.size - sizeof end;
    if (end.directory_offset > size - sizeof(directory)) return refuse_damage(err);
    const char *start = store->mapping.data + end.directory_offset;
    if (checksum(start, size - end.directory_offset, key, end.directory_offset) != end.directory_checksum)
        return refuse_damage(err);
    const directory *head = (const void *)start;
    if (head->version != ET_STORE_VERSION) return refuse_damage(err);

    const et_stored_column *stored = (const void *)(head + 1);
    store->first_rows = (const void *)(stored + head->column_count);
    const char *names = (const void *)(store->first_rows + head->file_count);
    store->remarks = names + head->name_bytes;
    store->title = store->remarks + head->remark_bytes;
    et_column *columns;
    ET_NEW(&store->pool, columns, head->column_count, err);
    for (uint32_t i = 0; i < head->column_count; i++) columns[i] = column_at(store, &stored[i], names);
    store->table = (et_table){.rows = head->rows,
                              .column_count = head->column_count,
                              .columns = columns,
                              .lines = array_at(store, head->lines),
                              .has_header = head->has_header,
                              .file_count = head->file_count,
                              .side_by_side = head->side_by_side};
    return ET_OK;
}

et_status et_store_map(et_store *store, int fd, et_digest key, et_error *err) {
    struct stat info;
    if (fstat(fd, &info) != 0 || !info.st_size) return refuse_damage(err);
    void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED) return et_fail_errno(err, ET_FAILED, "map", "the prepared data");
    store->mapping = (et_blob){data, (size_t)info.st_size, true};
    et_status status = read_directory(store, key, err);
    if (status != ET_OK) et_store_close(store);
    return status;
}

et_status et_store_verify(const et_store *store, int threads, et_error *err) {
    et_span arrays = {store->mapping.data, trailer_of(store).directory_offset};
    const directory *head = array_at(store, arrays.length);
    et_digest digest;
    ET_TRY(et_digest_in_parallel(&digest, arrays, threads, NULL, err));
    return head && !strcmp(digest.hex, head->arrays_digest) ? ET_OK : refuse_damage(err);
}

void et_store_close(et_store *store) {
    et_blob_close(&store->mapping);
    et_pool_free(&store->pool);
    *store = (et_store){0};
}
