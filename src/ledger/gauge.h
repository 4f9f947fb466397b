/* What the kernel says of a team of threads: the time that other work took from it, and the process's memory.
 */
#ifndef ET_LEDGER_GAUGE_H
#define ET_LEDGER_GAUGE_H

#include <stddef.h>

enum {
    ET_MOST_GAUGED_THREADS = 256
};

typedef struct {
    int threads;
    long ids[ET_MOST_GAUGED_THREADS];
    /* Seconds so far: */
    double waited[ET_MOST_GAUGED_THREADS]; /* ready to run, but not running */
    double helpers, others; /* the processor time of the process's other threads, and of other processes */
    double stolen;          /* by a hypervisor, from the average processor */
} et_gauge;

/* Watches the calling thread's team of that size. */
void et_gauge_start(et_gauge *gauge, int threads);

typedef struct {
    double lost_seconds; /* since the reading before; a lower bound */
    size_t resident_bytes;
} et_reading;

/* Allocates nothing. What the system does not tell is 0. */
et_reading et_gauge_read(et_gauge *gauge);

#endif
