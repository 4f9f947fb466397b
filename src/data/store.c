/* A store is a sequence of sections, each a size and a checksum followed by an array, aligned to cache lines.
 * Checksums are seeded with the key, so a store is never synced: one that a crash has torn is simply rebuilt.
 */
#include "data/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ALIGNMENT = 64
};

typedef struct {
    uint64_t size, checksum;
    char padding[ALIGNMENT - 2 * sizeof(uint64_t)];
} section_header;

typedef struct {
    uint32_t version, rows, column_count, has_header;
} table_summary;

typedef struct {
    uint32_t kind, flags, width, level_count;
} column_summary;

static size_t padding_after(size_t size) {
    return (ALIGNMENT - size % ALIGNMENT) % ALIGNMENT;
}

static uint64_t first_checksum(et_digest key) {
    return et_hash(key.hex, strlen(key.hex), 0);
}

/* Remembers its first failure. Small sections are collected, since a wide table has thousands. */
typedef struct {
    int fd;
    const char *name;
    uint64_t checksum; /* of the previous section, and the seed of the next */
    et_status status;
    et_error *err;
    size_t used;
    char buffer[1 << 14];
} store_writer;

static void write_through(store_writer *writer, const void *bytes, size_t size) {
    if (writer->status == ET_OK)
        writer->status = et_write_all(writer->fd, writer->name, bytes, size, writer->err);
}

static void flush(store_writer *writer) {
    write_through(writer, writer->buffer, writer->used);
    writer->used = 0;
}

static void put_bytes(store_writer *writer, const void *bytes, size_t size) {
    if (size > sizeof writer->buffer - writer->used) flush(writer);
    if (size > sizeof writer->buffer) {
        write_through(writer, bytes, size);
    } else if (size) {
        memcpy(writer->buffer + writer->used, bytes, size);
        writer->used += size;
    }
}

/* A NULL array is stored as an empty one. */
static void put_section(store_writer *writer, const void *items, size_t count, size_t item_size) {
    static const char zeros[ALIGNMENT];
    size_t size = items ? count * item_size : 0;
    writer->checksum = et_hash(items, size, writer->checksum);
    section_header header = {.size = size, .checksum = writer->checksum};
    put_bytes(writer, &header, sizeof header);
    put_bytes(writer, items, size);
    put_bytes(writer, zeros, padding_after(size));
}

static void put_column(store_writer *writer, const et_column *column, size_t rows) {
    const et_levels *levels = &column->levels;
    column_summary summary = {column->kind, column->flags, column->width, levels->count};
    const char *last = levels->count ? et_level_text(levels, levels->count - 1) : NULL;
    put_section(writer, &summary, 1, sizeof summary);
    put_section(writer, column->name, strlen(column->name) + 1, 1);
    put_section(writer, column->numbers, rows, sizeof *column->numbers);
    put_section(writer, column->bytes, rows, column->width);
    put_section(writer, levels->codes, rows, sizeof *levels->codes);
    put_section(writer, levels->starts, levels->count, sizeof *levels->starts);
    put_section(writer, levels->missing, levels->count, sizeof *levels->missing);
    put_section(writer, levels->text, last ? (size_t)(last - levels->text) + strlen(last) + 1 : 0, 1);
}

static et_status write_store(int fd, const char *name, et_digest key, const et_draft *draft, et_error *err) {
    const et_table *table = &draft->table;
    store_writer writer = {.fd = fd, .name = name, .checksum = first_checksum(key), .err = err};
    table_summary summary = {ET_STORE_VERSION, table->rows, table->column_count, table->has_header};
    put_section(&writer, &summary, 1, sizeof summary);
    put_section(&writer, draft->remarks.length ? draft->remarks.data : "", draft->remarks.length + 1, 1);
    put_section(&writer, table->lines, table->rows, sizeof *table->lines);
    for (uint32_t i = 0; i < table->column_count; i++) put_column(&writer, &table->columns[i], table->rows);
    flush(&writer);
    return writer.status;
}

typedef struct {
    const char *at, *end;
    uint64_t checksum;
    bool verify, damaged;
} store_reader;

/* An empty array is a valid pointer to nothing. */
static const void *take_section(store_reader *reader, size_t *size) {
    const section_header *header = (const void *)reader->at;
    size_t left = (size_t)(reader->end - reader->at);
    *size = 0;
    reader->damaged |= left < sizeof *header || left % ALIGNMENT || header->size > left - sizeof *header;
    if (reader->damaged) return NULL;
    if (reader->verify) {
        reader->checksum = et_hash(header + 1, header->size, reader->checksum);
        reader->damaged = reader->checksum != header->checksum;
    }
    *size = header->size;
    reader->at += sizeof *header + *size + padding_after(*size);
    return header + 1;
}

static const void *take_array(store_reader *reader, size_t count, size_t item_size) {
    size_t size;
    const void *items = take_section(reader, &size);
    reader->damaged |= size != count * item_size;
    return items;
}

/* NULL where the writer had no array. */
static const void *take_optional_array(store_reader *reader, size_t count, size_t item_size) {
    size_t size;
    const void *items = take_section(reader, &size);
    reader->damaged |= size && size != count * item_size;
    return size || (!count && item_size) ? items : NULL;
}

static const char *take_text(store_reader *reader) {
    size_t size;
    const char *text = take_section(reader, &size);
    reader->damaged |= size && text[size - 1];
    return size ? text : "";
}

static void take_column(store_reader *reader, et_column *column, size_t rows) {
    const column_summary *summary = take_array(reader, 1, sizeof *summary);
    if (reader->damaged) return;
    et_levels *levels = &column->levels;
    column->kind = (et_column_kind)summary->kind;
    column->flags = summary->flags;
    column->width = summary->width;
    levels->count = summary->level_count;
    column->name = take_text(reader);
    column->numbers = take_optional_array(reader, rows, sizeof *column->numbers);
    column->bytes = take_optional_array(reader, rows, column->width);
    levels->codes = take_optional_array(reader, rows, sizeof *levels->codes);
    levels->starts = take_array(reader, levels->count, sizeof *levels->starts);
    levels->missing = take_array(reader, levels->count, sizeof *levels->missing);
    levels->text = take_text(reader);
}

static et_status take_table(store_reader *reader, et_store *store, et_error *err) {
    const table_summary *summary = take_array(reader, 1, sizeof *summary);
    if (reader->damaged || summary->version != ET_STORE_VERSION || summary->column_count > ET_MOST_COLUMNS)
        return ET_INVALID;
    et_column *columns;
    ET_NEW(&store->pool, columns, summary->column_count, err);
    store->table = (et_table){.rows = summary->rows,
                              .column_count = summary->column_count,
                              .columns = columns,
                              .has_header = summary->has_header};
    store->remarks = take_text(reader);
    store->table.lines = take_optional_array(reader, summary->rows, sizeof *store->table.lines);
    for (uint32_t i = 0; i < summary->column_count; i++) take_column(reader, &columns[i], summary->rows);
    return reader->damaged || reader->at != reader->end ? ET_INVALID : ET_OK;
}

/* ET_INVALID means that the file cannot be used. */
static et_status map_store(et_store *store, int fd, et_digest key, bool verify, et_error *err) {
    struct stat info;
    void *data = MAP_FAILED;
    if (fstat(fd, &info) == 0) data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED) return et_fail_errno(err, ET_INVALID, "map", "the prepared data");
    store->mapping = (et_blob){data, (size_t)info.st_size, true};
    store_reader reader = {data, store->mapping.data + info.st_size, first_checksum(key), verify, false};
    et_status status = take_table(&reader, store, err);
    if (status != ET_OK) et_store_close(store);
    return status == ET_INVALID ? et_fail(err, status, "the prepared data is damaged") : status;
}

static et_status find_cache(et_path *out, et_error *err) {
    static const char *const places[][2] = {
        {"ETUDE_CACHE", ""}, {"XDG_CACHE_HOME", "etude"}, {"HOME", ".cache/etude"}};
    for (size_t i = 0; i < ET_COUNT(places); i++) {
        const char *folder = getenv(places[i][0]);
        if (folder && *folder) return et_path_join(out, folder, places[i][1], err);
    }
    return et_fail(err, ET_INVALID, "there is no home folder");
}

static et_status store_path(et_path *out, et_digest key, const char *suffix, et_error *err) {
    et_path folder;
    char name[64];
    snprintf(name, sizeof name, "%s.table%s", key.hex, suffix);
    ET_TRY(find_cache(&folder, err));
    return et_path_join(out, folder.text, name, err);
}

et_status et_store_find(et_store *store, et_digest key, et_error *err) {
    et_path path;
    int fd = store_path(&path, key, "", err) == ET_OK ? open(path.text, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) return ET_OK;
    et_status status = map_store(store, fd, key, true, err);
    close(fd);
    store->table.reused = status == ET_OK;
    return status == ET_INVALID ? ET_OK : status;
}

static et_status create_in_cache(et_store *store, et_digest key, const et_draft *draft, et_error *err) {
    et_path folder, path, temporary;
    ET_TRY(find_cache(&folder, err));
    ET_TRY(store_path(&path, key, "", err));
    ET_TRY(store_path(&temporary, key, ".XXXXXX", err));
    ET_TRY(et_make_folders(folder.text, err));
    int fd = mkostemp(temporary.text, O_CLOEXEC); /* readable by its owner alone, as the data may be */
    if (fd < 0) return et_fail_errno(err, ET_FAILED, "write to", folder.text);
    et_status status = write_store(fd, path.text, key, draft, err);
    if (status == ET_OK && rename(temporary.text, path.text) != 0)
        status = et_fail_errno(err, ET_FAILED, "write", path.text);
    if (status == ET_OK)
        status = map_store(store, fd, key, false, err);
    else
        unlink(temporary.text);
    close(fd);
    return status;
}

et_status et_store_create(et_store *store, et_digest key, const et_draft *draft, const et_notices *notices,
                          et_error *err) {
    if (create_in_cache(store, key, draft, err) == ET_OK) return ET_OK;
    et_notice(notices, "the prepared data is not cached (%s); ETUDE_CACHE names another folder",
              err->message);
    int fd = memfd_create("etude", MFD_CLOEXEC);
    if (fd < 0) return et_fail_errno(err, ET_FAILED, "allocate", "the prepared data");
    et_status status = write_store(fd, "the prepared data", key, draft, err);
    if (status == ET_OK) status = map_store(store, fd, key, false, err);
    close(fd);
    return status == ET_OK ? ET_OK : ET_FAILED;
}

void et_store_close(et_store *store) {
    et_blob_close(&store->mapping);
    et_pool_free(&store->pool);
    *store = (et_store){0};
}
