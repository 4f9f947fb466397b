#include "base/team.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

struct et_barrier {
    _Alignas(64) atomic_ulong arrivals; /* only ever counts up, so one cache line moves per arrival */
};

typedef struct {
    _Alignas(64) atomic_ulong posted;          /* jobs so far */
    void (*job)(void *user, et_worker worker); /* NULL dismisses the team */
    void *user;
    struct et_barrier barrier;
    _Alignas(64) int size;
} held_team;

/* The team that stands by for this thread, if it holds one and no job is running. */
static _Thread_local held_team *standing_by;

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Spins for some microseconds, then yields for some milliseconds, then naps. */
static void wait_until(atomic_ulong *counter, unsigned long value) {
    enum {
        SPINS = 1000,
        YIELDS = 20000,
        NAP_NANOSECONDS = 100000
    };
    for (long tries = 0; atomic_load_explicit(counter, memory_order_acquire) < value; tries++) {
        if (tries < SPINS)
            relax();
        else if (tries < SPINS + YIELDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
}

void et_team_wait(et_worker worker) {
    if (worker.count == 1) return;
    atomic_ulong *arrivals = &worker.barrier->arrivals;
    unsigned long team = (unsigned long)worker.count;
    wait_until(arrivals, (atomic_fetch_add_explicit(arrivals, 1, memory_order_acq_rel) / team + 1) * team);
}

/* A child of fork() inherits libgomp's pool without its threads, and would wait for them forever. */
static void release_pool(void) {
    omp_pause_resource_all(omp_pause_soft);
}

static void watch_for_fork(void) {
    pthread_atfork(release_pool, NULL, NULL);
}

static void post(held_team *team, void (*job)(void *user, et_worker worker), void *user) {
    team->job = job;
    team->user = user;
    atomic_fetch_add_explicit(&team->posted, 1, memory_order_release);
}

void et_team_run(int threads, void (*job)(void *user, et_worker worker), void *user) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct et_barrier barrier = {0};
    held_team *team = standing_by;
    if (threads > 1 && team && team->size <= threads) {
        et_worker first = {0, team->size, &team->barrier};
        standing_by = NULL;
        post(team, job, user);
        job(user, first);
        et_team_wait(first);
        standing_by = team;
    } else if (threads <= 1 || omp_in_parallel()) {
        job(user, (et_worker){0, 1, &barrier});
    } else {
        pthread_once(&once, watch_for_fork);
#pragma omp parallel num_threads(threads)
        job(user, (et_worker){omp_get_thread_num(), omp_get_num_threads(), &barrier});
    }
}

typedef struct {
    held_team team;
    void (*body)(void *user);
    void *user;
} holding;

static void lead_or_serve(void *user, et_worker worker) {
    holding *hold = user;
    held_team *team = &hold->team;
    if (worker.index == 0) {
        team->size = worker.count;
        standing_by = team;
        hold->body(hold->user);
        standing_by = NULL;
        post(team, NULL, NULL);
        return;
    }
    worker.barrier = &team->barrier;
    for (unsigned long served = 0;; served++) {
        wait_until(&team->posted, served + 1);
        if (!team->job) return;
        team->job(team->user, worker);
        et_team_wait(worker);
    }
}

void et_team_hold(int threads, void (*body)(void *user), void *user) {
    if (threads <= 1 || omp_in_parallel())
        body(user);
    else
        et_team_run(threads, lead_or_serve, &(holding){.body = body, .user = user});
}

static void note_team_size(void *size, et_worker worker) {
    if (worker.index == 0) *(int *)size = worker.count;
}

int et_team_granted(int threads) {
    int size = 1;
    if (!omp_in_parallel()) et_team_run(threads, note_team_size, &size);
    return size;
}
