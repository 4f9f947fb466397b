#include "data/inputs.h"

#include "data/folder.h"
#include "data/image/column.h"
#include "data/reader.h"
#include "data/tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LEAF_BYTES = 4 << 20
};

typedef struct {
    et_span bytes;
    et_digest *leaves;
    const atomic_bool *cancelled;
} hashing;

static et_status hash_leaf(void *user, size_t index, et_error *err) {
    const hashing *work = user;
    ET_TRY(et_check_cancelled(work->cancelled, err));
    size_t start = index * LEAF_BYTES;
    work->leaves[index] =
        et_digest_of(work->bytes.text + start, ET_MIN(work->bytes.length - start, LEAF_BYTES), 0);
    return ET_OK;
}

et_status et_digest_in_parallel(et_digest *out, et_span bytes, int threads, const atomic_bool *cancelled,
                                et_error *err) {
    size_t count = bytes.length / LEAF_BYTES + 1;
    hashing work = {.bytes = bytes, .cancelled = cancelled};
    ET_ALLOC(work.leaves, calloc(count, sizeof *work.leaves), err);
    et_status status = et_run_tasks(threads, count, hash_leaf, &work, err);
    *out = et_digest_of(work.leaves, count * sizeof *work.leaves, 0);
    free(work.leaves);
    return status;
}

et_file_name et_split_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    et_file_name name = {et_span_of(slash ? slash + 1 : path), {"", 0}};
    do {
        const char *dot = memrchr(name.stem.text, '.', name.stem.length);
        if (!dot) return (et_file_name){name.stem, {"", 0}};
        size_t length = (size_t)(dot - name.stem.text);
        name = (et_file_name){{name.stem.text, length}, {dot + 1, name.stem.length - length - 1}};
    } while (et_span_is_one_of(name.extension, "gz zst"));
    return name;
}

static et_status add_path(et_inputs *inputs, const char *path, et_error *err) {
    if (inputs->count == ET_MOST_FILES)
        return et_fail(err, ET_INVALID, "%s: more than the limit of %d files in one set", path,
                       ET_MOST_FILES);
    ET_ALLOC(inputs->items, et_pool_grow(&inputs->pool, inputs->items, inputs->count, sizeof(et_input)), err);
    ET_ALLOC(inputs->items[inputs->count].path, et_pool_printf(&inputs->pool, "%s", path), err);
    inputs->count++;
    return ET_OK;
}

static int compare_paths(const void *left, const void *right) {
    return strverscmp(*(char *const *)left, *(char *const *)right); /* part2 before part10 */
}

static et_status add_name(et_inputs *inputs, const char *name, et_error *err) {
    if (!strpbrk(name, "*?[{") || et_path_exists(name)) return add_path(inputs, name, err);
    glob_t found;
    int result = glob(name, GLOB_BRACE | GLOB_NOSORT, NULL, &found); /* its own order follows the locale */
    et_status status = result == GLOB_NOSPACE ? et_fail_memory(err)
                       : result
                           ? et_fail(err, ET_INVALID, "no file has the name or fits the pattern %s", name)
                           : ET_OK;
    if (status == ET_OK) qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, compare_paths);
    for (size_t i = 0; status == ET_OK && i < found.gl_pathc; i++)
        status = add_path(inputs, found.gl_pathv[i], err);
    globfree(&found);
    return status;
}

static et_status add_partners(et_inputs *inputs, et_error *err) {
    for (uint32_t i = 0, named = inputs->count; i < named; i++) {
        et_path partner;
        bool wanted = et_idx_partner(inputs->items[i].path, &partner);
        for (uint32_t j = 0; wanted && j < named; j++)
            wanted = strcmp(inputs->items[j].path, partner.text) != 0;
        if (wanted) ET_TRY(add_path(inputs, partner.text, err));
        if (wanted && named == 1 && strcmp(inputs->items[0].path, partner.text) > 0) {
            /* The images come first, whichever was named. */
            inputs->items[1].path = inputs->items[0].path;
            ET_ALLOC(inputs->items[0].path, et_pool_printf(&inputs->pool, "%s", partner.text), err);
        }
    }
    return ET_OK;
}

static et_status copy_stream(et_input *input, int fd, et_error *err) {
    char buffer[1 << 16];
    for (ssize_t got; (got = read(fd, buffer, sizeof buffer));) {
        if (got < 0 && errno != EINTR) return et_fail_errno(err, ET_INVALID, "read", input->path);
        if (got > 0) ET_TRY(et_spool_append(&input->copy, buffer, (size_t)got, err));
    }
    return et_spool_read(&input->copy, &input->content, err);
}

static et_status open_input(et_input *input, et_error *err) {
    if (!strcmp(input->path, "-")) {
        input->path = "standard input";
        if (isatty(STDIN_FILENO))
            return et_fail(err, ET_INVALID, "standard input is a terminal; pipe the data in, or name a file");
        return copy_stream(input, STDIN_FILENO, err);
    }
    input->is_folder = *input->path && et_folder_holds(input->path, ".");
    input->is_listing = input->is_folder || et_is_named_as_image(input->path);
    if (input->is_listing) {
        ET_TRY((input->is_folder ? et_list_folder : et_list_image)(&input->copy, input->path, err));
        return et_spool_read(&input->copy, &input->content, err);
    }
    int fd = open(input->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return et_fail_errno(err, ET_INVALID, "open", input->path);
    struct stat info;
    void *data = MAP_FAILED;
    if (fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0)
        data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    et_status status = data == MAP_FAILED ? copy_stream(input, fd, err) : ET_OK;
    if (data != MAP_FAILED) {
        input->mapping = (et_blob){data, (size_t)info.st_size, true};
        input->content = (et_span){data, (size_t)info.st_size};
    }
    close(fd);
    return status;
}

et_status et_inputs_open(et_inputs *inputs, const char *const *names, size_t name_count, const char *folder,
                         int threads, et_error *err) {
    for (size_t i = 0; i < name_count; i++) ET_TRY(add_name(inputs, names[i], err));
    if (!inputs->count) return et_fail(err, ET_INVALID, "no data file is named");
    ET_TRY(add_partners(inputs, err));
    et_digest *digests;
    ET_NEW(&inputs->pool, digests, inputs->count, err);
    for (uint32_t i = 0; i < inputs->count; i++) {
        et_input *input = &inputs->items[i];
        input->copy = (et_spool){.folder = folder, .cancelled = inputs->cancelled};
        ET_TRY(open_input(input, err));
        if (!inputs->is_trusted)
            ET_TRY(et_digest_in_parallel(&digests[i], input->content, threads, inputs->cancelled, err));
        inputs->bytes += input->content.length;
    }
    if (!inputs->is_trusted) inputs->digest = et_digest_of(digests, inputs->count * sizeof *digests, 0);
    inputs->title = strcmp(names[0], "-") ? names[0] : inputs->items[0].path;
    if (name_count > 1)
        ET_ALLOC(inputs->title,
                 et_pool_printf(&inputs->pool, "%s and %zu more", inputs->title, name_count - 1), err);
    return ET_OK;
}

void et_inputs_close(et_inputs *inputs) {
    for (uint32_t i = 0; i < inputs->count; i++) {
        et_blob_close(&inputs->items[i].mapping);
        et_spool_free(&inputs->items[i].copy);
    }
    et_pool_free(&inputs->pool);
}
