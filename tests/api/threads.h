/* Workers that are threads of this process. As with MPI, a transfer reads its memory as late as it may. */
#ifndef ET_TESTS_API_THREADS_H
#define ET_TESTS_API_THREADS_H

#include "comm/comm.h"

enum {
    MOST_WORKERS = 8
};

typedef struct {
    et_status status;
    et_error error;
    bool speaks;
    size_t sent_bytes; /* in transfers */
} worker_report;

/* Runs `body` on each, and then has them agree. `reports` is [count]. */
void run_workers(int count, double timeout, et_status (*body)(et_comm *comm, void *user, et_error *err),
                 void *user, worker_report *reports);

#endif
