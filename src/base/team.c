#include "base/team.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

struct et_barrier {
    _Alignas(64) atomic_uint arrivals; /* only ever counts up, so one cache line moves per arrival */
};

/* A child of fork() inherits libgomp's pool without its threads, and would wait for them forever. */
static void release_pool(void) {
    omp_pause_resource_all(omp_pause_soft);
}

static void watch_for_fork(void) {
    pthread_atfork(release_pool, NULL, NULL);
}

void et_team_run(int threads, void (*job)(void *user, et_worker worker), void *user) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct et_barrier barrier = {0};
    if (threads <= 1 || omp_in_parallel()) {
        job(user, (et_worker){0, 1, &barrier});
        return;
    }
    pthread_once(&once, watch_for_fork);
#pragma omp parallel num_threads(threads)
    job(user, (et_worker){omp_get_thread_num(), omp_get_num_threads(), &barrier});
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

void et_team_wait(et_worker worker) {
    enum {
        SPINS_BEFORE_YIELDING = 2000
    };
    if (worker.count == 1) return;
    atomic_uint *arrivals = &worker.barrier->arrivals;
    unsigned team = (unsigned)worker.count;
    unsigned everyone = (atomic_fetch_add_explicit(arrivals, 1, memory_order_acq_rel) / team + 1) * team;
    for (long spins = 0; atomic_load_explicit(arrivals, memory_order_acquire) < everyone; spins++) {
        if (spins < SPINS_BEFORE_YIELDING)
            relax();
        else
            sched_yield();
    }
}

static void note_team_size(void *size, et_worker worker) {
    if (worker.index == 0) *(int *)size = worker.count;
}

int et_team_granted(int threads) {
    int size = 1;
    et_team_run(threads, note_team_size, &size);
    return size;
}
