#include "base/team.h"

#include "support/check.h"

#include <stdatomic.h>

enum {
    MOST_THREADS = 4,
    ROUNDS = 100
};

TEST(shares_cover_the_range_in_whole_grains) {
    for (int64_t total = 0; total < 100; total++) {
        for (et_worker worker = {.count = 1}; worker.count <= 7; worker.count++) {
            int64_t next = 0;
            for (worker.index = 0; worker.index < worker.count; worker.index++) {
                et_range share = et_worker_share(worker, total, 8);
                assert_int_equal(share.begin, next);
                assert_true(share.end == total || share.end % 8 == 0);
                assert_true(share.begin <= share.end && share.end - share.begin <= total / worker.count + 8);
                next = share.end;
            }
            assert_int_equal(next, total);
        }
    }
}

typedef struct {
    int threads;
    int rounds[MOST_THREADS]; /* plain memory, which only the barrier orders */
    atomic_int visits, faults;
} relay;

static void keep_in_step(void *user, et_worker worker) {
    relay *r = user;
    r->visits += 1 << worker.index;
    for (int round = 1; round <= ROUNDS; round++) {
        r->rounds[worker.index] = round;
        et_team_wait(worker);
        for (int other = 0; other < r->threads; other++) r->faults += r->rounds[other] != round;
        et_team_wait(worker);
    }
}

TEST(nobody_passes_the_barrier_early) {
    for (int threads = 1; threads <= MOST_THREADS; threads++) {
        relay r = {.threads = threads};
        et_team_run(threads, keep_in_step, &r);
        assert_int_equal(r.visits, (1 << threads) - 1);
        assert_int_equal(r.faults, 0);
    }
}

static void run_three_jobs(void *user) {
    relay *r = user;
    for (int job = 0; job < 3; job++) et_team_run(r->threads, keep_in_step, r);
}

TEST(a_held_team_runs_job_after_job) {
    for (int threads = 1; threads <= 3; threads++) {
        relay r = {.threads = threads};
        et_team_hold(threads, run_three_jobs, &r);
        assert_int_equal(r.visits, 3 * ((1 << threads) - 1));
        assert_int_equal(r.faults, 0);
    }
}

static void ask_for_more(void *user, et_worker worker) {
    ((int *)user)[worker.index] = et_team_granted(2);
}

static void ask_from_a_job(void *user) {
    et_team_run(2, ask_for_more, user);
}

TEST(teams_do_not_nest) {
    int granted[2] = {0}, granted_while_held[2] = {0};
    assert_int_equal(et_team_granted(2), 2);
    ask_from_a_job(granted);
    et_team_hold(2, ask_from_a_job, granted_while_held);
    for (int i = 0; i < 2; i++) assert_true(granted[i] == 1 && granted_while_held[i] == 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_cover_the_range_in_whole_grains),
        cmocka_unit_test(nobody_passes_the_barrier_early),
        cmocka_unit_test(a_held_team_runs_job_after_job),
        cmocka_unit_test(teams_do_not_nest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
