/* A library for LD_PRELOAD, which slows a process down from outside.
 *
 *   SLOW_PATH, SLOW_MILLISECONDS   opening a path that holds this text takes so much longer
 *   CLOCK_COST                     a file that gets the seconds which reading the clock took in all
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static atomic_long clock_reads;

static long setting(const char *name) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved */

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
    va_end(rest);
    const char *slow = getenv("SLOW_PATH");
    if (slow && strstr(path, slow)) usleep((useconds_t)setting("SLOW_MILLISECONDS") * 1000);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*_Atomic real)(clockid_t, struct timespec *);
    if (!real) real = (int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime");
    atomic_fetch_add_explicit(&clock_reads, 1, memory_order_relaxed);
    return real(clock, time);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

__attribute__((destructor)) static void report_clock_cost(void) {
    enum {
        TRIES = 100000
    };
    const char *path = getenv("CLOCK_COST");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (!file) return;
    double reads = (double)clock_reads, start = now();
    for (int i = 0; i < TRIES; i++) now();
    fprintf(file, "%g\n", reads * (now() - start) / TRIES);
    fclose(file);
}
