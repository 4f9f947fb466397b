/* Teams of threads on the process's one OpenMP pool, which oneDNN shares. */
#ifndef ET_BASE_TEAM_H
#define ET_BASE_TEAM_H

#include <stdint.h>

/* One thread's place in a team. */
typedef struct {
    int index, count;
    struct et_barrier *barrier;
} et_worker;

typedef struct {
    int64_t begin, end;
} et_range;

/* The worker's share of 0 to `total`, cut at multiples of `grain`. */
static inline et_range et_worker_share(et_worker worker, int64_t total, int64_t grain) {
    int64_t grains = (total + grain - 1) / grain;
    int64_t begin = grains * worker.index / worker.count * grain;
    int64_t end = grains * (worker.index + 1) / worker.count * grain;
    return (et_range){begin < total ? begin : total, end < total ? end : total};
}

/* Runs `job` once on each thread of a team of at most `threads`; `worker.count` is what was granted. */
void et_team_run(int threads, void (*job)(void *user, et_worker worker), void *user);

/* Runs `body` on the calling thread while the rest of a team stands by for its et_team_run calls. Those then
 * start in a fraction of the time, and threads that wait give way to other processes; libgomp's would spin
 * for their whole time slice, which on shared cores slows short steps a hundredfold. `body` is inside a
 * parallel region, so it cannot open another. */
void et_team_hold(int threads, void (*body)(void *user), void *user);

/* Waits for the whole team. It spins before it yields, since the steps that it separates take microseconds.
 */
void et_team_wait(et_worker worker);

/* The size of team that a request for `threads` gets from this thread now: smaller under OMP_THREAD_LIMIT,
 * and one inside a parallel region. */
int et_team_granted(int threads);

#endif
