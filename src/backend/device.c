/* Devices and buffers, for back ends that compute in host memory. */
#include "backend/backend.h"
#include "base/file.h"
#include "graph/planner.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20,
    WORTH_FILING = 64 << 20
};

void et_device_free(et_device *device) {
    if (!device) return;
    if (device->backend->close) device->backend->close(device);
    et_buffer_free(device->arena);
    free(device);
}

et_status et_device_new_lane(et_device **out, const et_device *parent, et_error *err) {
    ET_TRY(parent->backend->new_lane(out, parent, err));
    (*out)->tally = parent->tally;
    return ET_OK;
}

void et_device_make_dry(et_device *device) {
    device->tally = &device->dry_bytes;
}

size_t et_device_dry_bytes(const et_device *device) {
    return device->dry_bytes;
}

typedef struct {
    et_status (*body)(void *user, et_error *err);
    void *user;
    et_error *err;
    et_status status;
} held_call;

static void call_body(void *user) {
    held_call *call = user;
    call->status = call->body(call->user, call->err);
}

et_status et_device_hold(et_device *device, et_status (*body)(void *user, et_error *err), void *user,
                         et_error *err) {
    held_call call = {body, user, err, ET_OK};
    et_team_hold(device->opens_regions ? 1 : device->info.threads, call_body, &call);
    return call.status;
}

void et_device_expect_bfloat16(et_device *device) {
    device->opens_regions = true;
}

bool et_device_prefers_float32(const et_device *device, const et_op *op, const et_call *call) {
    return device->backend->prefers_float32 && device->backend->prefers_float32(device, op, call);
}

const et_device_info *et_device_describe(const et_device *device) {
    return &device->info;
}

void et_device_set_errand(et_device *device, void (*errand)(void *user, size_t step, size_t steps),
                          void *user) {
    device->errand = errand;
    device->errand_user = user;
}

size_t et_device_arena_bytes(const et_device *device) {
    return et_buffer_bytes(device->arena);
}

void et_device_vacate_arena(et_device *device) {
    et_buffer_vacate(device->arena);
}

/* Huge pages spare a product's strided reads most of their TLB misses. The tail gets none, so that a buffer
 * takes no more than its size. */
static void map_large(et_buffer *buffer) {
    char *mapping =
        mmap(NULL, buffer->bytes + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return;
    buffer->mapping = mapping;
    buffer->data = mapping + (HUGE_PAGE - (uintptr_t)mapping % HUGE_PAGE) % HUGE_PAGE;
    madvise(mapping, buffer->bytes + HUGE_PAGE, MADV_NOHUGEPAGE);
    madvise(buffer->data, buffer->bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

static void allocate_small(et_buffer *buffer) {
    buffer->data = aligned_alloc(ET_ALIGNMENT, et_align(ET_MAX(buffer->bytes, 1)));
    if (buffer->data) memset(buffer->data, 0, buffer->bytes);
}

et_status et_buffer_new(et_buffer **out, et_device *device, size_t bytes, et_error *err) {
    *out = NULL;
    et_buffer *buffer;
    ET_ALLOC(buffer, calloc(1, sizeof *buffer), err);
    buffer->bytes = bytes;
    buffer->tally = device->tally;
    if (buffer->tally)
        *buffer->tally += bytes;
    else if (bytes >= HUGE_PAGE)
        map_large(buffer);
    else
        allocate_small(buffer);
    if (!buffer->data && !buffer->tally) {
        free(buffer);
        return et_fail(err, ET_FAILED, "out of memory: a block of %.1f MiB is needed on the %s device",
                       (double)bytes / (1 << 20), device->info.isa);
    }
    *out = buffer;
    return ET_OK;
}

/* The space is reserved now, since a full disk could not be reported later. NULL if there is none. */
static char *map_file(size_t bytes) {
    int fd;
    et_error ignored;
    if (et_open_nameless(&fd, NULL, &ignored) != ET_OK) return NULL;
    bool reserved = fallocate(fd, 0, 0, (off_t)bytes) == 0;
    char *data = reserved ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
    close(fd);
    return data == MAP_FAILED ? NULL : data;
}

et_status et_buffer_new_seldom_used(et_buffer **out, et_device *device, size_t bytes, et_error *err) {
    if (bytes < WORTH_FILING) return et_buffer_new(out, device, bytes, err);
    ET_ALLOC(*out, calloc(1, sizeof **out), err);
    **out =
        (et_buffer){device->tally ? NULL : map_file(bytes), bytes, .tally = device->tally, .is_filed = true};
    if ((*out)->data || device->tally) return ET_OK;
    free(*out);
    return et_buffer_new(out, device, bytes, err);
}

size_t et_buffer_held_bytes(const et_buffer *buffer) {
    return buffer && !buffer->is_filed ? buffer->bytes : 0;
}

void et_buffer_free(et_buffer *buffer) {
    if (!buffer) return;
    if (buffer->tally)
        *buffer->tally -= et_buffer_held_bytes(buffer);
    else if (buffer->is_filed)
        munmap(buffer->data, buffer->bytes);
    else if (buffer->mapping)
        munmap(buffer->mapping, buffer->bytes + HUGE_PAGE);
    else
        free(buffer->data);
    free(buffer);
}

void et_buffer_vacate(et_buffer *buffer) {
    if (buffer && buffer->mapping) madvise(buffer->data, buffer->bytes, MADV_DONTNEED);
}

size_t et_buffer_bytes(const et_buffer *buffer) {
    return buffer ? buffer->bytes : 0;
}

et_status et_buffer_reserve(et_buffer **buffer, et_device *device, size_t bytes, et_error *err) {
    if (*buffer && (*buffer)->bytes >= bytes) return ET_OK;
    et_buffer_free(*buffer);
    return et_buffer_new(buffer, device, bytes, err);
}

/* One side lies in the buffer. A file's pages go back to the system's cache piece by piece. */
static void copy(const et_buffer *buffer, char *to, const char *from, size_t bytes) {
    if (!buffer->is_filed) {
        memcpy(to, from, bytes);
        return;
    }
    for (size_t at = 0; at < bytes; at += HUGE_PAGE) {
        memcpy(to + at, from + at, ET_MIN((size_t)HUGE_PAGE, bytes - at));
        madvise(buffer->data, buffer->bytes, MADV_DONTNEED);
    }
}

void et_buffer_write(et_buffer *buffer, size_t offset, const void *source, size_t bytes) {
    if (buffer->data) copy(buffer, buffer->data + offset, source, bytes);
}

void et_buffer_read(const et_buffer *buffer, size_t offset, void *destination, size_t bytes) {
    if (buffer->data)
        copy(buffer, destination, buffer->data + offset, bytes);
    else
        memset(destination, 0, bytes);
}

void et_buffer_copy(et_buffer *to, const et_buffer *from) {
    if (to->data) copy(to->is_filed ? to : from, to->data, from->data, from->bytes);
}

void et_buffer_fill(et_buffer *buffer, void (*fill)(void *user, char *host), void *user) {
    if (buffer->data) fill(user, buffer->data);
}
