#include "data/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_IN_MEMORY = 8 << 20,
    PAGE = 4096
};

static const char working_file[] = "a temporary file (ETUDE_CACHE chooses the folder)";

et_status et_spool_append(et_spool *spool, const void *bytes, size_t size, et_error *err) {
    ET_TRY(et_check_cancelled(spool->cancelled, err));
    spool->size += size;
    if (spool->size <= (spool->frugal ? PAGE : MOST_IN_MEMORY)) {
        et_text_append(&spool->memory, bytes, size);
        return spool->memory.failed ? et_fail_memory(err) : ET_OK;
    }
    if (!spool->on_disk) {
        ET_TRY(et_open_nameless(&spool->fd, spool->folder, err));
        spool->on_disk = true;
        ET_TRY(et_write_all(spool->fd, working_file, spool->memory.data, spool->memory.length, err));
        et_text_free(&spool->memory);
    }
    return et_write_all(spool->fd, working_file, bytes, size, err);
}

et_status et_spool_drain(et_spool *spool, et_text *text, et_error *err) {
    size_t length = text->length;
    text->length = 0;
    return text->failed ? et_fail_memory(err) : et_spool_append(spool, text->data, length, err);
}

et_status et_spool_read(et_spool *spool, et_span *out, et_error *err) {
    if (!spool->on_disk) {
        *out = (et_span){spool->size ? spool->memory.data : "", spool->size};
        return ET_OK;
    }
    void *data = mmap(NULL, spool->size, PROT_READ, MAP_SHARED, spool->fd, 0);
    if (data == MAP_FAILED) return et_fail_errno(err, ET_FAILED, "map", working_file);
    close(spool->fd);
    spool->on_disk = false;
    spool->mapping = (et_blob){data, spool->size, true};
    *out = (et_span){data, spool->size};
    return ET_OK;
}

void et_spool_free(et_spool *spool) {
    if (spool->on_disk) close(spool->fd);
    et_blob_close(&spool->mapping);
    et_text_free(&spool->memory);
    *spool = (et_spool){.folder = spool->folder, .cancelled = spool->cancelled};
}

et_status et_scratch_new(et_scratch *out, size_t size, const char *folder, et_error *err) {
    *out = (et_scratch){0};
    if (size <= MOST_IN_MEMORY) {
        ET_ALLOC(out->data, calloc(1, size + 1), err);
        return ET_OK;
    }
    int fd;
    ET_TRY(et_open_nameless(&fd, folder, err));
    /* A full disk must show now, not as a signal when a page is first written. */
    errno = posix_fallocate(fd, 0, (off_t)size);
    void *data = errno ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    et_status status = data == MAP_FAILED ? et_fail_errno(err, ET_FAILED, "write", working_file) : ET_OK;
    close(fd);
    if (status == ET_OK) *out = (et_scratch){data, size};
    return status;
}

void et_scratch_free(et_scratch *scratch) {
    if (scratch->mapped_size)
        munmap(scratch->data, scratch->mapped_size);
    else
        free(scratch->data);
    *scratch = (et_scratch){0};
}
