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

/* The machine's own counts, which advance a tick at a time. */
static void read_machine(et_gauge *gauge, double own_seconds) {
    enum {
        USER,
        NICE,
        SYSTEM,
        STEAL = 7,
        COUNT
    };
    double ticks[COUNT], per_second = (double)sysconf(_SC_CLK_TCK);
    read_numbers("/proc/stat", ticks, COUNT);
    gauge->others = (ticks[USER] + ticks[NICE] + ticks[SYSTEM]) / per_second - own_seconds;
    gauge->stolen = ticks[STEAL] / per_second / (double)sysconf(_SC_NPROCESSORS_ONLN);
}

static void note_id(void *gauge, et_worker worker) {
    if (worker.index < ET_MOST_GAUGED_THREADS) ((et_gauge *)gauge)->ids[worker.index] = syscall(SYS_gettid);
}

void et_gauge_start(et_gauge *gauge, int threads) {
    *gauge = (et_gauge){.threads = ET_MIN(threads, ET_MOST_GAUGED_THREADS)};
    et_team_run(threads, note_id, gauge);
    et_gauge_read(gauge);
}

/* A team goes at the pace of its most delayed thread. What made way for the process's own threads was not
 * lost to other work. */
et_reading et_gauge_read(et_gauge *gauge) {
    double longest_wait = 0, helpers = gauge->helpers, others = gauge->others, stolen = gauge->stolen,
           pages[2];
    gauge->helpers = process_seconds();
    read_machine(gauge, gauge->helpers);
    for (int i = 0; i < gauge->threads; i++) {
        char path[64];
        double nanoseconds[2]; /* running, and waiting to */
        snprintf(path, sizeof path, "/proc/self/task/%ld/schedstat", gauge->ids[i]);
        read_numbers(path, nanoseconds, 2);
        gauge->helpers -= 1e-9 * nanoseconds[0];
        longest_wait = fmax(longest_wait, 1e-9 * nanoseconds[1] - gauge->waited[i]);
        gauge->waited[i] = 1e-9 * nanoseconds[1];
    }
    double displaced = fmin(longest_wait - fmax(0, gauge->helpers - helpers), gauge->others - others);
    read_numbers("/proc/self/statm", pages, 2);
    return (et_reading){fmax(0, displaced) + fmax(0, gauge->stolen - stolen),
                        (size_t)pages[1] * (size_t)sysconf(_SC_PAGESIZE)};
}
