#include "faults/inject.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

static fault armed = {.kind = FAULT_KINDS};
static atomic_long calls, mappings;

void fault_arm(fault chosen) {
    json_set_alloc_funcs(malloc, free); /* this file's `malloc` is wrapped too */
    calls = 0;
    armed = chosen;
}

long fault_disarm(void) {
    armed.kind = FAULT_KINDS;
    return calls;
}

long fault_open_mappings(void) {
    return mappings;
}

static bool fails(fault_kind kind) {
    if (kind != armed.kind) return false;
    long call = ++calls;
    if (!armed.call || call < armed.call || (call > armed.call && !armed.lasting)) return false;
#ifdef __SANITIZE_ADDRESS__
    if (armed.traced && call == armed.call) __sanitizer_print_stack_trace();
#endif
    errno = kind == FAULT_ALLOCATION ? ENOMEM : ENOSPC;
    return true;
}

/* Writing to a file from memfd_create takes memory, not disk. */
static fault_kind kind_of(int fd) {
    static const char prefix[] = "/memfd:";
    char link[32], target[sizeof prefix] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, target, sizeof target - 1) > 0 && strcmp(target, prefix) == 0 ? FAULT_ALLOCATION
                                                                                        : FAULT_WRITE;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker chooses these names. */

#define DECLARE(type, name, parameters) type __real_##name parameters, __wrap_##name parameters

#define WRAP(kind, type, name, parameters, arguments, failure)                                               \
    DECLARE(type, name, parameters);                                                                         \
    type __wrap_##name parameters {                                                                          \
        return fails(kind) ? (failure) : __real_##name arguments;                                            \
    }

typedef void *pointer;

/* clang-format off */
WRAP(FAULT_ALLOCATION, pointer, malloc, (size_t size), (size), NULL)
WRAP(FAULT_ALLOCATION, pointer, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(FAULT_ALLOCATION, pointer, realloc, (void *old, size_t size), (old, size), NULL)
WRAP(FAULT_ALLOCATION, pointer, reallocarray, (void *old, size_t count, size_t size), (old, count, size), NULL)
WRAP(FAULT_ALLOCATION, pointer, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
WRAP(FAULT_ALLOCATION, int, memfd_create, (const char *name, unsigned flags), (name, flags), -1)
WRAP(FAULT_ALLOCATION, int, pthread_create,
     (pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *user),
     (thread, attributes, body, user), ENOMEM)

WRAP(FAULT_WRITE, int, mkdir, (const char *path, mode_t mode), (path, mode), -1)
WRAP(FAULT_WRITE, int, mkostemp, (char *pattern, int flags), (pattern, flags), -1)
WRAP(FAULT_WRITE, int, rename, (const char *from, const char *to), (from, to), -1)
WRAP(FAULT_WRITE, int, symlink, (const char *target, const char *path), (target, path), -1)
WRAP(FAULT_WRITE, int, unlink, (const char *path), (path), -1)
WRAP(FAULT_WRITE, int, unlinkat, (int folder, const char *path, int flags), (folder, path, flags), -1)
WRAP(FAULT_WRITE, int, futimens, (int fd, const struct timespec times[2]), (fd, times), -1)
WRAP(FAULT_WRITE, int, remove, (const char *path), (path), -1)
WRAP(FAULT_WRITE, int, truncate, (const char *path, off_t length), (path, length), -1)
WRAP(kind_of(fd), int, ftruncate, (int fd, off_t length), (fd, length), -1)
WRAP(kind_of(fd), int, posix_fallocate, (int fd, off_t offset, off_t length), (fd, offset, length), errno)
WRAP(kind_of(fd), ssize_t, pwrite, (int fd, const void *bytes, size_t size, off_t offset),
     (fd, bytes, size, offset), -1)
/* clang-format on */

DECLARE(pointer, mmap, (void *at, size_t size, int protection, int flags, int fd, off_t offset));
DECLARE(int, munmap, (void *at, size_t size));
DECLARE(int, open, (const char *path, int flags, ...));
DECLARE(int, close, (int fd));
DECLARE(ssize_t, write, (int fd, const void *bytes, size_t size));
DECLARE(int, fsync, (int fd));
DECLARE(int, fdatasync, (int fd));

void *__wrap_mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset) {
    void *made = fails(FAULT_ALLOCATION) ? MAP_FAILED : __real_mmap(at, size, protection, flags, fd, offset);
    if (made != MAP_FAILED) mappings++;
    return made;
}

int __wrap_munmap(void *at, size_t size) {
    mappings--;
    return __real_munmap(at, size);
}

static bool is_writable(int flags) {
    return (flags & O_ACCMODE) != O_RDONLY;
}

int __wrap_open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return is_writable(flags) && fails(FAULT_WRITE) ? -1 : __real_open(path, flags, mode);
}

/* A network file system may report a full disk only here. The descriptor is closed all the same. */
int __wrap_close(int fd) {
    bool written = is_writable(fcntl(fd, F_GETFL));
    int result = __real_close(fd);
    return written && fails(FAULT_WRITE) ? -1 : result;
}

/* A disk that fills up takes a part of the bytes first. */
ssize_t __wrap_write(int fd, const void *bytes, size_t size) {
    if (!fails(kind_of(fd))) return __real_write(fd, bytes, size);
    int reason = errno;
    (void)!__real_write(fd, bytes, size / 2);
    errno = reason;
    return -1;
}

/* No trial loses power, so none waits for the disk. */
int __wrap_fsync(int fd) {
    (void)fd;
    return fails(FAULT_WRITE) ? -1 : 0;
}

int __wrap_fdatasync(int fd) {
    return __wrap_fsync(fd);
}

/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */
