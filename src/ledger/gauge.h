/* What the kernel says of a team of threads: the time that other work took from it, and the process's memory.
 */
#ifndef ET_LEDGER_GAUGE_H
#define ET_LEDGER_GAUGE_H

#include <stddef.h>

enum {
    ET_MOST_GAUGED_THREADS = 256
};

/* Seconds of processor time so far. */
typedef struct {
    double helpers; /* the process's threads outside the team */
    double others;  /* other processes */
    double stolen;  /* by a hypervisor, from the average processor */
} et_usage;

typedef struct {
    int threads;
    long ids[ET_MOST_GAUGED_THREADS];
    double waited[ET_MOST_GAUGED_THREADS]; /* seconds so far, ready to run but not running */
    et_usage usage;
} et_gauge;

/* Watches the calling thread's team of that size. */
void et_gauge_start(et_gauge *gauge, int threads);

typedef struct {
    /* Since the reading before, and lower bounds: by the most delayed thread, and by the calling one. */
    double team_lost, own_lost;
    size_t resident_bytes;
} et_reading;

/* Allocates nothing. What the system does not tell is 0. */
et_reading et_gauge_read(et_gauge *gauge);

#endif
