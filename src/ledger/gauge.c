#include "ledger/gauge.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/team.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The first `count` numbers of a kernel file. */
static void read_numbers(const char *path, double *numbers, int count) {
    char text[ET_KERNEL_FILE_BYTES];
    et_kernel_file(path, text);
    char *at = text + strcspn(text, "0123456789");
    for (int i = 0; i < count; i++) numbers[i] = (double)strtoull(at, &at, 10);
}

static double process_seconds(void) {
    struct timespec used = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

/* `helpers` still includes the team. The machine's own counts advance a tick at a time. */
static et_usage read_usage(void) {
    enum {
        USER,
        NICE,
        SYSTEM,
        STEAL = 7,
        COUNT
    };
    double ticks[COUNT], per_second = (double)sysconf(_SC_CLK_TCK), own = process_seconds();
    read_numbers("/proc/stat", ticks, COUNT);
    return (et_usage){own, (ticks[USER] + ticks[NICE] + ticks[SYSTEM]) / per_second - own,
                      ticks[STEAL] / per_second / (double)sysconf(_SC_NPROCESSORS_ONLN)};
}

static void note_id(void *gauge, et_worker worker) {
    if (worker.index < ET_MOST_GAUGED_THREADS) ((et_gauge *)gauge)->ids[worker.index] = syscall(SYS_gettid);
}

void et_gauge_start(et_gauge *gauge, int threads) {
    *gauge = (et_gauge){.threads = ET_MIN(threads, ET_MOST_GAUGED_THREADS)};
    et_team_run(threads, note_id, gauge);
    et_gauge_read(gauge);
}

/* What made way for the process's own threads was not lost to other work. */
static double lost_by(double waited, const et_usage *before, const et_usage *now) {
    double displaced = fmin(waited - fmax(0, now->helpers - before->helpers), now->others - before->others);
    return fmax(0, displaced) + fmax(0, now->stolen - before->stolen);
}

et_reading et_gauge_read(et_gauge *gauge) {
    et_usage before = gauge->usage, *now = &gauge->usage;
    double own_wait = 0, longest_wait = 0, pages[2];
    *now = read_usage();
    for (int i = 0; i < gauge->threads; i++) {
        char path[64];
        double nanoseconds[2]; /* running, and waiting to */
        snprintf(path, sizeof path, "/proc/self/task/%ld/schedstat", gauge->ids[i]);
        read_numbers(path, nanoseconds, 2);
        now->helpers -= 1e-9 * nanoseconds[0];
        longest_wait = fmax(longest_wait, 1e-9 * nanoseconds[1] - gauge->waited[i]);
        gauge->waited[i] = 1e-9 * nanoseconds[1];
        if (i == 0) own_wait = longest_wait;
    }
    read_numbers("/proc/self/statm", pages, 2);
    return (et_reading){lost_by(longest_wait, &before, now), lost_by(own_wait, &before, now),
                        (size_t)pages[1] * (size_t)sysconf(_SC_PAGESIZE)};
}
