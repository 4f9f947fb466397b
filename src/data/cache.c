/* KEY.table is a store. It is written as KEY.table.XXXXXX and renamed, while KEY.lock makes others wait for
 * it rather than repeat the work. Whoever uses one of these files holds a lock on it, which a mapping keeps
 * alive and the end of a process releases; only files without one are removed.
 *
 * KEY.derived is a folder of what was derived from that store, which counts with it and goes with it.
 *
 * Syncing or rereading a large store would cost more than parsing, so it is sealed instead: the nanoseconds
 * of its modification time are set to a hash of the boot's identity. A write or a restart breaks the seal,
 * and then the store is verified in full, synced, and sealed for good. */
#include "data/cache.h"

#include "base/lock.h"
#include "base/machine.h"
#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define DEFAULT_LIMIT "20G"

enum {
    MOST_STORES = 1000, /* each build lists them */
    LASTING_SEAL = 314159265,
    KEY_LENGTH = sizeof(et_digest) - 1,
    NOTEWORTHY_BYTES = 1 << 20
};

static et_status read_limit(uint64_t *out, et_error *err) {
    const char *text = getenv("ETUDE_CACHE_LIMIT");
    size_t bytes = 0;
    if (!text || !*text) text = DEFAULT_LIMIT;
    if (strcmp(text, "0") != 0 && !et_parse_size(text, &bytes))
        return et_fail(err, ET_INVALID,
                       "ETUDE_CACHE_LIMIT: expected a size such as 500M or 20G, or 0, found '%.40s'", text);
    *out = bytes;
    return ET_OK;
}

et_status et_cache_find(et_cache *out, et_error *err) {
    static const char *const places[][2] = {
        {"ETUDE_CACHE", NULL}, {"XDG_CACHE_HOME", "etude"}, {"HOME", ".cache/etude"}};
    ET_TRY(read_limit(&out->limit, err));
    out->folder.text[0] = '\0';
    for (size_t i = 0; i < ET_COUNT(places); i++) {
        const char *folder = getenv(places[i][0]), *below = places[i][1];
        if (folder && *folder)
            return et_path_join(&out->folder, below ? folder : "", below ? below : folder, err);
    }
    return ET_OK;
}

static et_status path_of(et_path *out, const et_cache *cache, et_digest key, const char *suffix,
                         et_error *err) {
    char name[64];
    if (!*cache->folder.text) return et_fail(err, ET_FAILED, "there is no home folder");
    snprintf(name, sizeof name, "%s%s", key.hex, suffix);
    return et_path_join(out, cache->folder.text, name, err) == ET_OK ? ET_OK : ET_FAILED;
}

/* What follows the key, or NULL for a file that is not ours. */
static const char *suffix_of(const char *name) {
    if (strspn(name, "0123456789abcdef") != KEY_LENGTH) return NULL;
    const char *suffix = name + KEY_LENGTH;
    bool part = !strncmp(suffix, ".table.", 7) && strlen(suffix) == strlen(".table.XXXXXX");
    return part || !strcmp(suffix, ".table") || !strcmp(suffix, ".lock") ? suffix : NULL;
}

/* `name` starts with a key. */
static bool find_derived(et_path *out, const et_cache *cache, const char *name) {
    et_digest key = {0};
    et_error ignored;
    memcpy(key.hex, name, KEY_LENGTH);
    return path_of(out, cache, key, ".derived", &ignored) == ET_OK;
}

static uint64_t derived_bytes(const et_cache *cache, const char *name) {
    et_path path;
    struct stat info;
    uint64_t bytes = 0;
    DIR *folder = find_derived(&path, cache, name) ? opendir(path.text) : NULL;
    for (const struct dirent *file; folder && (file = readdir(folder));)
        if (fstatat(dirfd(folder), file->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(info.st_mode))
            bytes += (uint64_t)info.st_size;
    if (folder) closedir(folder);
    return bytes;
}

static int compare_use(const void *left, const void *right) {
    const et_cache_entry *a = left, *b = right;
    if (a->used.tv_sec != b->used.tv_sec) return a->used.tv_sec < b->used.tv_sec ? 1 : -1;
    if (a->used.tv_nsec != b->used.tv_nsec) return a->used.tv_nsec < b->used.tv_nsec ? 1 : -1;
    return strcmp(a->name, b->name);
}

static et_status list_folder(const et_cache *cache, DIR *folder, et_pool *pool, et_cache_entry **entries,
                             size_t *count, et_error *err) {
    for (const struct dirent *file; (file = readdir(folder));) {
        struct stat info;
        if (!suffix_of(file->d_name) ||
            fstatat(dirfd(folder), file->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(info.st_mode))
            continue;
        et_cache_entry entry = {.bytes = (uint64_t)info.st_size, .used = info.st_ctim};
        if (!strcmp(suffix_of(file->d_name), ".table")) entry.bytes += derived_bytes(cache, file->d_name);
        ET_ALLOC(entry.name, et_pool_printf(pool, "%s", file->d_name), err);
        ET_ALLOC(*entries, et_pool_grow(pool, *entries, *count, sizeof entry), err);
        (*entries)[(*count)++] = entry;
    }
    if (*count) qsort(*entries, *count, sizeof **entries, compare_use);
    return ET_OK;
}

et_status et_cache_list(const et_cache *cache, et_pool *pool, et_cache_entry **entries, size_t *count,
                        et_error *err) {
    *entries = NULL;
    *count = 0;
    DIR *folder = opendir(cache->folder.text);
    if (!folder) return errno == ENOENT ? ET_OK : et_fail_errno(err, ET_FAILED, "read", cache->folder.text);
    et_status status = list_folder(cache, folder, pool, entries, count, err);
    closedir(folder);
    return status;
}

et_status et_cache_inspect(const et_cache *cache, const et_cache_entry *entry, et_store *store,
                           et_error *err) {
    et_path path;
    et_digest key = {0};
    memcpy(key.hex, entry->name, KEY_LENGTH);
    ET_TRY(et_path_join(&path, cache->folder.text, entry->name, err));
    int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return et_fail_errno(err, ET_INVALID, "open", path.text);
    et_status status = et_store_map(store, fd, key, err);
    close(fd);
    return status;
}

et_status et_cache_remove(const et_cache *cache, const et_cache_entry *entry, bool *removed, et_error *err) {
    et_path path;
    ET_TRY(et_path_join(&path, cache->folder.text, entry->name, err));
    int fd = open(path.text, O_RDWR | O_CLOEXEC);
    *removed = fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    bool failed = *removed && unlink(path.text) != 0 && errno != ENOENT;
    et_status status = failed ? et_fail_errno(err, ET_FAILED, "remove", path.text) : ET_OK;
    if (*removed && !failed && !strcmp(entry->name + KEY_LENGTH, ".table") &&
        find_derived(&path, cache, entry->name))
        status = et_remove_tree(path.text, err);
    if (fd >= 0) close(fd);
    return status;
}

/* Removes what killed builds left, and the least recently used stores beyond the limit. */
static void trim(const et_cache *cache) {
    et_pool pool = {0};
    et_cache_entry *entries;
    size_t count;
    et_error ignored;
    if (et_cache_list(cache, &pool, &entries, &count, &ignored) != ET_OK) count = 0;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        if (!strcmp(entries[i].name + KEY_LENGTH, ".table")) total += entries[i].bytes;
    while (count--) {
        bool finished = !strcmp(entries[count].name + KEY_LENGTH, ".table"), removed;
        if (finished && total <= cache->limit && count < MOST_STORES) continue;
        if (et_cache_remove(cache, &entries[count], &removed, &ignored) == ET_OK && removed && finished)
            total -= entries[count].bytes;
    }
    et_pool_free(&pool);
}

/* -1 if this boot cannot be told from others. */
static long seal_of_this_boot(void) {
    char identity[64];
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, identity, sizeof identity);
    if (fd >= 0) close(fd);
    return length > 0 ? (long)(et_hash(identity, (size_t)length, 0) % 999999999) + 1 : -1;
}

/* It also marks the store as used. A store that cannot be sealed is verified each time. */
static void put_seal(int fd, long seal) {
    if (seal > 0) futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {time(NULL) - 1, seal}});
}

static et_status check_seal(const et_store *store, int fd, int threads, et_error *err) {
    struct stat info;
    long seal = fstat(fd, &info) == 0 ? info.st_mtim.tv_nsec : 0;
    if (seal != LASTING_SEAL && seal != seal_of_this_boot()) {
        ET_TRY(et_store_verify(store, threads, err));
        seal = fdatasync(fd) == 0 ? LASTING_SEAL : -1;
    }
    put_seal(fd, seal);
    return ET_OK;
}

typedef struct {
    const et_cache *cache;
    et_store *store;
    const et_inputs *inputs;
    const et_reader_options *options;
    int threads;
    const et_notices *notices;
    et_digest key;
} request;

/* Sets `table.reused` unless the store is absent or damaged. */
static et_status reuse(const request *work, et_error *err) {
    et_path path;
    int fd = path_of(&path, work->cache, work->key, ".table", err) == ET_OK
                 ? open(path.text, O_RDONLY | O_CLOEXEC)
                 : -1;
    if (fd < 0) return ET_OK;
    flock(fd, LOCK_SH | LOCK_NB);
    et_status status = et_store_map(work->store, fd, work->key, err);
    if (status == ET_OK) status = check_seal(work->store, fd, work->threads, err);
    close(fd);
    if (status != ET_OK) et_store_close(work->store);
    work->store->table.reused = status == ET_OK;
    return status == ET_INVALID ? ET_OK : status;
}

static et_status build(const request *work, int fd, const char *folder, et_error *err) {
    et_digest key = work->key;
    ET_TRY(et_store_build(fd, &key, work->inputs, work->options, folder, work->threads, err));
    return et_store_map(work->store, fd, work->key, err) == ET_OK ? ET_OK : ET_FAILED;
}

static et_status build_and_keep(const request *work, et_error *err) {
    const et_cache *cache = work->cache;
    et_path path, part;
    ET_TRY(path_of(&path, cache, work->key, ".table", err));
    ET_TRY(path_of(&part, cache, work->key, ".table.XXXXXX", err));
    trim(cache);
    int fd = mkostemp(part.text, O_CLOEXEC); /* readable by its owner alone, as the data may be */
    if (fd < 0) return et_fail_errno(err, ET_FAILED, "write to", cache->folder.text);
    flock(fd, LOCK_SH);
    et_status status = build(work, fd, cache->folder.text, err);
    bool keep = status == ET_OK && work->store->mapping.size <= cache->limit;
    if (keep) put_seal(fd, seal_of_this_boot());
    if (!keep || rename(part.text, path.text) != 0) unlink(part.text);
    close(fd);
    if (keep) trim(cache);
    if (status == ET_OK && !keep && cache->limit)
        et_notice(work->notices, "%s: its prepared data is over ETUDE_CACHE_LIMIT, so it is not cached",
                  work->inputs->title);
    return status;
}

/* The lock only saves work, so the build goes ahead where it cannot be had. */
static et_status build_in_turn(const request *work, et_error *err) {
    et_path path;
    ET_TRY(path_of(&path, work->cache, work->key, ".lock", err));
    ET_TRY(et_make_folders(work->cache->folder.text, err));
    int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (work->inputs->bytes >= NOTEWORTHY_BYTES)
            et_notice(work->notices, "%s: waiting for another process that is preparing it",
                      work->inputs->title);
        if (et_await_lock(lock, work->notices, err) != ET_OK) {
            close(lock);
            return ET_CANCELLED;
        }
    }
    et_status status = reuse(work, err);
    if (status == ET_OK && !work->store->table.reused) status = build_and_keep(work, err);
    if (lock >= 0) {
        unlink(path.text);
        close(lock);
    }
    return status;
}

static et_status build_anywhere(const request *work, et_error *err) {
    et_status status = build_in_turn(work, err);
    if (status != ET_FAILED) return status;
    et_error reason = *err;
    int fd;
    ET_TRY(et_open_nameless(&fd, NULL, err));
    status = build(work, fd, NULL, err);
    close(fd);
    if (status == ET_OK)
        et_notice(work->notices, "the prepared data is not cached (%s); ETUDE_CACHE names another folder",
                  reason.message);
    if (status == ET_FAILED)
        et_error_prefix(err, "in %s, and then in a temporary folder", work->cache->folder.text);
    return status;
}

/* What earlier runs derived is dropped once it takes the store past the limit. */
static et_status offer_derived_folder(const request *work, et_error *err) {
    const et_cache *cache = work->cache;
    et_store *store = work->store;
    et_path path;
    et_error ignored;
    if (path_of(&path, cache, work->key, ".table", &ignored) != ET_OK || !et_path_exists(path.text) ||
        !find_derived(&path, cache, work->key.hex))
        return ET_OK;
    uint64_t bytes = derived_bytes(cache, work->key.hex);
    if (store->mapping.size + bytes > cache->limit) et_remove_tree(path.text, &ignored);
    if (bytes) trim(cache);
    ET_ALLOC(store->table.derived_folder, et_pool_printf(&store->pool, "%s", path.text), err);
    return ET_OK;
}

et_status et_cache_open_store(const et_cache *cache, et_store *store, const et_inputs *inputs,
                              const et_reader_options *options, int threads, const et_notices *notices,
                              et_error *err) {
    uint64_t seed = et_hash_of_names(inputs, options, et_reader_options_hash(options, ET_STORE_VERSION));
    request work = {
        cache, store, inputs, options, threads, notices, et_digest_of(inputs->digest.hex, KEY_LENGTH, seed)};
    double start = et_now();
    ET_TRY(reuse(&work, err));
    if (!store->table.reused && inputs->is_trusted)
        return et_fail(err, ET_INVALID, "%s: its prepared data is no longer cached", inputs->title);
    if (!store->table.reused) ET_TRY(build_anywhere(&work, err));
    ET_TRY(offer_derived_folder(&work, err));
    if (inputs->bytes < NOTEWORTHY_BYTES) return ET_OK;
    if (store->table.reused)
        et_notice(notices, "%s: reused its prepared data", inputs->title);
    else
        et_notice(notices, "%s: prepared %u rows in %.0f ms", inputs->title, store->table.rows,
                  1000 * (et_now() - start));
    return ET_OK;
}

/* ---- Stores that were built elsewhere ---- */

et_status et_cache_reuse(const et_cache *cache, et_store *store, et_digest key, int threads, et_error *err) {
    request work = {cache, store, .threads = threads, .key = key};
    ET_TRY(reuse(&work, err));
    return store->table.reused ? offer_derived_folder(&work, err) : ET_OK;
}

/* For file systems that cannot give a nameless file a name. */
static void copy_in(const et_cache *cache, const et_store *built, et_digest key, const char *path) {
    et_path part;
    et_error ignored;
    int fd =
        path_of(&part, cache, key, ".table.XXXXXX", &ignored) == ET_OK ? mkostemp(part.text, O_CLOEXEC) : -1;
    if (fd < 0) return;
    flock(fd, LOCK_SH);
    bool whole = et_write_all(fd, part.text, built->mapping.data, built->mapping.size, &ignored) == ET_OK;
    if (whole) put_seal(fd, seal_of_this_boot());
    if (!whole || rename(part.text, path) != 0) unlink(part.text);
    close(fd);
}

void et_cache_keep(const et_cache *cache, et_store *store, const et_store *built, int fd, et_digest key,
                   int threads) {
    request work = {cache, store, .threads = threads, .key = key};
    et_path path;
    et_error ignored;
    char own[32];
    if (reuse(&work, &ignored) != ET_OK || store->table.reused || built->mapping.size > cache->limit ||
        path_of(&path, cache, key, ".table", &ignored) != ET_OK)
        return;
    snprintf(own, sizeof own, "/proc/self/fd/%d", fd);
    flock(fd, LOCK_SH);
    put_seal(fd, seal_of_this_boot());
    linkat(AT_FDCWD, own, AT_FDCWD, path.text, AT_SYMLINK_FOLLOW); /* or another process was first */
    if (reuse(&work, &ignored) == ET_OK && !store->table.reused) {
        copy_in(cache, built, key, path.text);
        reuse(&work, &ignored);
    }
    trim(cache);
}
