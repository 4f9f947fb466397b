#include "data/derived.h"

#include "base/file.h"
#include "base/lock.h"
#include "base/random.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file is the bytes and then their checksum, chained over chunks and started from the file's key. It is
 * synced before it gets its name, and then sealed: the nanoseconds of its modification time follow from the
 * key and its size. So only a file that was written to since needs reading in full. */
enum {
    VERSION = 2, /* part of every key: raise it when any derivation would write something else */
    CHUNK = 1 << 20
};

struct et_shelved {
    struct et_shelved *next;
    et_blob mapping;
    et_text memory;
};

struct et_outlet {
    et_text pending;
    et_writer *file; /* NULL: everything stays pending */
    uint64_t checksum;
    bool unwritten;
};

void et_shelf_free(et_shelf *shelf) {
    for (struct et_shelved *item = shelf->items; item; item = item->next) {
        et_blob_close(&item->mapping);
        et_text_free(&item->memory);
    }
    shelf->items = NULL;
    et_pool_free(&shelf->pool);
}

uint64_t et_hash_text(const char *text, uint64_t settings) {
    return text ? et_hash(text, strlen(text) + 1, settings) : et_random_bits(settings, 0);
}

uint64_t et_hash_json(const json_t *value, uint64_t settings) {
    const char *key;
    json_t *item;
    double number = json_number_value(value);
    settings =
        et_hash(&number, sizeof number, et_random_bits(settings, value ? json_typeof(value) : JSON_NULL));
    json_object_foreach((json_t *)value, key, item) settings =
        et_hash_json(item, et_hash_text(key, settings));
    for (size_t i = 0; i < json_array_size(value); i++)
        settings = et_hash_json(json_array_get(value, i), settings);
    return et_hash_text(json_string_value(value), settings);
}

static void write_out(et_outlet *outlet, const void *bytes, size_t size) {
    et_error ignored;
    outlet->unwritten = outlet->unwritten || et_writer_write(outlet->file, bytes, size, &ignored) != ET_OK;
}

static void flush(et_outlet *outlet) {
    if (!outlet->pending.length) return;
    outlet->checksum = et_hash(outlet->pending.data, outlet->pending.length, outlet->checksum);
    write_out(outlet, outlet->pending.data, outlet->pending.length);
    outlet->pending.length = 0;
}

void et_outlet_put(et_outlet *outlet, const void *bytes, size_t size) {
    for (const char *next = bytes; size && !outlet->pending.failed;) {
        size_t part = outlet->file ? ET_MIN(size, CHUNK - outlet->pending.length) : size;
        et_text_append(&outlet->pending, next, part);
        if (outlet->file && outlet->pending.length == CHUNK) flush(outlet);
        next += part;
        size -= part;
    }
}

static bool is_whole(const et_blob *mapping, const char *path, uint64_t key) {
    struct stat info;
    if (mapping->size < sizeof key || stat(path, &info) != 0) return false;
    long seal = (long)(et_random_bits(key, mapping->size) % 999999999) + 1;
    if (info.st_mtim.tv_nsec == seal) return true;
    size_t size = mapping->size - sizeof key;
    for (size_t at = 0; at < size; at += CHUNK)
        key = et_hash(mapping->data + at, ET_MIN(CHUNK, size - at), key);
    if (memcmp(mapping->data + size, &key, sizeof key) != 0) return false;
    utimensat(AT_FDCWD, path, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {info.st_mtim.tv_sec - 1, seal}},
              0);
    return true;
}

static bool map_if_whole(et_derived *out, et_blob *mapping, const char *path, uint64_t key, bool changeable) {
    et_error ignored;
    if (et_blob_open(mapping, path, &ignored) != ET_OK) return false;
    void *data = (void *)mapping->data;
    if (is_whole(mapping, path, key) &&
        (!changeable || !mapping->mapped || mprotect(data, mapping->size, PROT_READ | PROT_WRITE) == 0)) {
        *out = (et_derived){data, mapping->size - sizeof key, false};
        return true;
    }
    et_blob_close(mapping);
    return false;
}

/* Fails only if the derivation does. A cache that cannot be written just lacks the file. */
static et_status save(const char *path, uint64_t key, et_derivation how, et_error *err) {
    et_error ignored;
    et_writer file;
    if (et_writer_open(&file, path, &ignored) != ET_OK) return ET_OK;
    et_outlet outlet = {.file = &file, .checksum = key};
    et_status status = how.write(how.user, &outlet, err);
    flush(&outlet);
    write_out(&outlet, &outlet.checksum, sizeof outlet.checksum);
    bool whole = status == ET_OK && !outlet.unwritten && !outlet.pending.failed;
    et_writer_close(&file, whole ? ET_OK : ET_FAILED, &ignored);
    et_text_free(&outlet.pending);
    return status;
}

/* Of the processes that want a costly result at once, the first works it out. The lock is the folder's. */
static et_status save_once(const char *folder, const char *path, uint64_t key, et_derivation how,
                           et_error *err) {
    bool was_damaged = et_path_exists(path);
    int lock = how.costly ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (lock < 0) return save(path, key, how, err);
    et_status status = et_await_lock(lock, how.notices, err);
    if (status == ET_OK && (was_damaged || !et_path_exists(path))) status = save(path, key, how, err);
    close(lock);
    return status;
}

static bool find_path(et_path *out, const et_table *table, uint64_t key, bool costly) {
    char name[17];
    et_error ignored;
    snprintf(name, sizeof name, "%016llx", (unsigned long long)key);
    return (costly || table->rows >= ET_LARGE_ROWS) && table->derived_folder &&
           et_path_join(out, table->derived_folder, name, &ignored) == ET_OK;
}

et_status et_derive(et_derived *out, et_shelf *shelf, const et_table *table, et_derivation how,
                    et_error *err) {
    struct et_shelved *item;
    ET_NEW(&shelf->pool, item, 1, err);
    item->next = shelf->items;
    shelf->items = item;
    uint64_t key = et_hash_text(how.purpose, et_random_bits(how.settings, VERSION));
    et_path path;
    if (find_path(&path, table, key, how.costly)) {
        bool found = map_if_whole(out, &item->mapping, path.text, key, how.changeable);
        out->reused = found;
        if (found) return ET_OK;
        mkdir(table->derived_folder, 0700); /* only its owner may read it, as the data may be */
        ET_TRY(save_once(table->derived_folder, path.text, key, how, err));
        if (map_if_whole(out, &item->mapping, path.text, key, how.changeable)) return ET_OK;
    }
    et_outlet outlet = {0};
    et_text_puts(&outlet.pending, "");
    et_status status = how.write(how.user, &outlet, err);
    item->memory = outlet.pending;
    *out = (et_derived){item->memory.data, item->memory.length, false};
    return status == ET_OK && item->memory.failed ? et_fail_memory(err) : status;
}
