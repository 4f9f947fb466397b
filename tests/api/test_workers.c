/* Several workers against one, over a transport of threads. */
#include "backend/host.h"
#include "comm/collectives.h"
#include "models.h"
#include "threads.h"
#include "train/trainer.h"

#include <stdatomic.h>
#include <unistd.h>

enum {
    PATIENCE = 100 /* seconds */
};

typedef struct {
    test_model model;
    size_t shards;
    int threads;
    bool side_by_side;
    learner learners[MOST_WORKERS];
    json_t *metrics[MOST_WORKERS];
} team;

static void open_worker(team *all, learner *l, et_comm *comm) {
    open_learner(l, &all->model, cpu_device(NULL, all->threads, ET_PRODUCTS_OWN),
                 (et_step_settings){.shards = all->shards, .side_by_side = all->side_by_side, .comm = comm});
}

/* Full batches, a short one, and one that leaves most workers without a row. */
static et_status take_steps(et_comm *comm, void *user, et_error *err) {
    static const size_t counts[] = {48, 29, 2, 48};
    team *all = user;
    learner *l = &all->learners[et_comm_rank(comm)];
    open_worker(all, l, comm);
    l->stepper.batch_size = counts[0];
    for (size_t step = 0; step < ET_COUNT(counts); step++) {
        et_step_outcome outcome;
        et_step_input input = {all->model.source, all->model.rows + 11 * step, counts[step], (int64_t)step,
                               .learning_rate = 0.01};
        ET_TRY(et_stepper_step(&l->stepper, &input, NULL, &outcome, err));
        if (outcome.diverged) return et_fail(err, ET_FAILED, "diverged");
    }
    return ET_OK;
}

static void succeed(int workers, et_status (*body)(et_comm *, void *, et_error *), void *user,
                    worker_report *reports) {
    run_workers(workers, PATIENCE, body, user, reports);
    for (int rank = 0; rank < workers; rank++)
        if (reports[rank].status != ET_OK) fail_now("%s", reports[rank].error.message);
}

/* Gives the most bytes that a worker sent. */
static size_t compare_with_one(team *all, int workers) {
    et_error err;
    worker_report reports[MOST_WORKERS];
    size_t most = 0;
    assert_ok(take_steps(NULL, all, &err));
    const float *alone = read_floats(&all->model, all->learners->executor.weights);
    close_learner(all->learners);
    succeed(workers, take_steps, all, reports);
    for (int rank = 0; rank < workers; rank++) {
        assert_memory_equal(read_floats(&all->model, all->learners[rank].executor.weights), alone,
                            all->model.model->weights.bytes);
        close_learner(&all->learners[rank]);
        most = ET_MAX(most, reports[rank].sent_bytes);
    }
    return most;
}

TEST(any_number_of_workers_gives_the_bits_of_one) {
    static const size_t shards[] = {1, 3, 6, 8, 16};
    team all = {.threads = 1};
    open_model(&all.model, every_input, every_output, combiners[0]);
    for (size_t i = 0; i < ET_COUNT(shards); i++) {
        all.shards = shards[i];
        for (int workers = 2; workers <= 6; workers++) compare_with_one(&all, workers);
    }
    all.threads = 2;
    all.side_by_side = true;
    compare_with_one(&all, 3);
    close_model(&all.model);
}

#define WIDE "combiner: {type: concat, num_fc_layers: 4, output_size: 200, norm: batch}\n"

TEST(buckets_give_those_bits_too_and_traffic_does_not_grow_with_the_workers) {
    team all = {.threads = 1};
    open_model(&all.model, every_input, every_output, WIDE);
    size_t bytes = et_gradient_bytes(all.model.model), steps = 4;
    assert_true(bytes > 3 * et_bucket_bytes(bytes, 2));
    for (int workers = 2; workers <= 8; workers *= 2) {
        all.shards = (size_t)workers;
        assert_in_range(compare_with_one(&all, workers), steps * bytes / 2, steps * 2 * bytes);
    }
    all.shards = 6;
    all.threads = 2;
    compare_with_one(&all, 2);
    close_model(&all.model);
}

TEST(of_a_sparse_gradient_only_the_marked_rows_travel) {
    static const char inputs[] =
        "input_features:\n"
        "- {name: question, type: text, encoder: {type: embed, embedding_size: 64}}\n"
        "- {name: town, type: category, encoder: {type: dense, embedding_size: 3}}\n"
        "- {name: answer, type: bag, encoder: {type: embed, embedding_size: 64}}\n";
    team all = {.threads = 1, .shards = 6};
    open_model(&all.model, inputs, every_output,
               "combiner: {type: concat, num_fc_layers: 1, output_size: 2}\n");
    size_t dense = compare_with_one(&all, 2);
    et_weights_make_sparse(&all.model.prepared.model->weights, 0);
    for (int workers = 3; workers <= 6; workers++) compare_with_one(&all, workers);
    assert_true(compare_with_one(&all, 2) < dense * 9 / 10);
    close_model(&all.model);
}

TEST(buckets_are_ready_before_the_backward_pass_ends) {
    et_error err;
    team all = {.threads = 1, .shards = 1};
    const et_plan *plan;
    open_model(&all.model, every_input, every_output, WIDE);
    open_worker(&all, all.learners, NULL);
    assert_ok(
        et_executor_plan(&all.learners->executor, ET_TRAINING_STEP, &(et_shard){.count = 8}, &plan, &err));
    size_t third = all.model.model->weights.trained_bytes / 3;
    et_settling parts[] = {{0, third, 0}, {third, third, 0}, {2 * third, third, 0}};
    et_plan_find_settling(plan, ET_SLOT_RESULTS, parts, ET_COUNT(parts));
    assert_true(parts[2].step < parts[1].step && parts[1].step < parts[0].step);
    assert_int_equal(parts[0].step, et_plan_describe(plan).steps - 1);
    close_learner(all.learners);
    close_model(&all.model);
}

static et_status evaluate(et_comm *comm, void *user, et_error *err) {
    team *all = user;
    learner l;
    et_evaluator evaluator;
    json_t *metrics = all->metrics[et_comm_rank(comm)] = json_object();
    open_worker(all, &l, NULL);
    et_status status = et_evaluator_open(&evaluator, &l.executor, 7, TABLE_ROWS, err);
    evaluator.comm = comm;
    for (uint32_t rows = 2; rows <= TABLE_ROWS && status == ET_OK; rows += TABLE_ROWS - 2)
        status = et_evaluate(&evaluator, (et_dataset){all->model.source, {all->model.rows, rows}}, metrics,
                             rows == 2 ? "two" : "all", err);
    et_evaluator_close(&evaluator);
    close_learner(&l);
    return status;
}

TEST(every_worker_gets_the_metrics_of_one) {
    et_error err;
    worker_report reports[4];
    team all = {.threads = 1, .shards = 1};
    open_model(&all.model, every_input, every_output, combiners[0]);
    assert_ok(evaluate(NULL, &all, &err));
    json_t *alone = all.metrics[0];
    assert_true(json_is_real(et_get(et_get(et_get(alone, "all"), "sold"), "roc_auc")));
    succeed(4, evaluate, &all, reports);
    for (int rank = 0; rank < 4; rank++) {
        assert_true(json_equal(all.metrics[rank], alone));
        assert_true(rank == 0 ||
                    reports[rank].sent_bytes > 3 * 7 * 8 * sizeof(float)); /* it took its turns */
        json_decref(all.metrics[rank]);
    }
    json_decref(alone);
    close_model(&all.model);
}

/* ---- Failures ---- */

typedef struct {
    int culprit;
    bool freezes;
    atomic_int ended;
    unsigned bits[4];
} mishap;

static et_status vote_without_one(et_comm *comm, void *user, et_error *err) {
    mishap *planted = user;
    int rank = et_comm_rank(comm);
    while (rank == planted->culprit && planted->freezes && planted->ended < 3) usleep(1000);
    if (rank == planted->culprit) return et_fail(err, ET_INVALID, "a bad file");
    et_status status = et_vote(comm, &planted->bits[rank], NULL, NULL, err);
    planted->ended++;
    return status;
}

TEST(a_failure_reaches_every_worker_with_its_rank) {
    worker_report reports[4];
    run_workers(4, PATIENCE / 200.0, vote_without_one, &(mishap){.culprit = 2}, reports);
    for (int rank = 0; rank < 4; rank++) {
        assert_int_equal(reports[rank].status, ET_INVALID);
        assert_contains(reports[rank].error.message, "worker 2 on ");
        assert_contains(reports[rank].error.message, ": a bad file");
        assert_int_equal(reports[rank].speaks, rank == 0);
    }
}

TEST(a_frozen_coordinator_is_named_by_the_next_worker) {
    worker_report reports[4];
    run_workers(4, 0.5, vote_without_one, &(mishap){.culprit = 0, .freezes = true}, reports);
    assert_int_equal(reports[1].status, ET_FAILED);
    assert_contains(reports[1].error.message, "worker 0 on ");
    assert_contains(reports[1].error.message, "has not answered for 0.5 s");
    assert_true(reports[1].speaks);
}

/* ---- Stragglers ---- */

static et_timesheet sheet(int64_t rows, double computing, double waiting) {
    return (et_timesheet){rows, {[ET_PHASE_BACKWARD] = computing, [ET_PHASE_WAITING] = waiting}};
}

typedef struct {
    atomic_bool cancelled, over;
} absence;

static et_status work_long(et_comm *comm, void *user, et_error *err) {
    absence *away = user;
    if (et_comm_rank(comm) == 1) {
        et_comm_step_out(comm, &away->cancelled);
        usleep(1700000);
    }
    return et_comm_agree(comm, ET_OK, err);
}

/* The coordinator waits for something that the frozen worker holds. */
static et_status wait_outside(et_comm *comm, void *user, et_error *err) {
    absence *away = user;
    if (et_comm_rank(comm) == 0) et_comm_step_out(comm, &away->cancelled);
    while (!(et_comm_rank(comm) == 0 ? away->cancelled : away->over)) usleep(1000);
    et_status status = et_comm_agree(comm, ET_OK, err);
    away->over = true;
    return status;
}

TEST(a_worker_that_steps_out_is_waited_for_and_hears_of_a_frozen_one) {
    worker_report reports[MOST_WORKERS];
    absence away = {0};
    run_workers(2, 0.5, work_long, &away, reports);
    assert_int_equal(reports[0].status, ET_OK);
    assert_false(away.cancelled);
    run_workers(2, 0.05, wait_outside, &away, reports);
    assert_int_equal(reports[0].status, ET_FAILED);
    assert_non_null(strstr(reports[0].error.message, "worker 1 on "));
}

TEST(a_straggler_is_slow_for_its_rows_and_keeps_others_waiting) {
    et_straggler found =
        et_find_straggler((et_timesheet[]){sheet(100, 5, 5), sheet(100, 10, 0), sheet(0, 0, 10)}, 3);
    assert_int_equal(found.rank, 1);
    assert_near(found.slowness, 2, 1e-9);
    assert_near(found.waiting, 5, 1e-9);
    assert_int_equal(et_find_straggler((et_timesheet[]){sheet(100, 5, 5), sheet(200, 10, 0)}, 2).rank, -1);
    assert_int_equal(et_find_straggler((et_timesheet[]){sheet(100, 5, 0.1), sheet(100, 10, 0)}, 2).rank, -1);
    assert_int_equal(et_find_straggler((et_timesheet[]){sheet(0, 0, 10), sheet(100, 10, 0)}, 2).rank, -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_number_of_workers_gives_the_bits_of_one),
        cmocka_unit_test(buckets_give_those_bits_too_and_traffic_does_not_grow_with_the_workers),
        cmocka_unit_test(of_a_sparse_gradient_only_the_marked_rows_travel),
        cmocka_unit_test(buckets_are_ready_before_the_backward_pass_ends),
        cmocka_unit_test(every_worker_gets_the_metrics_of_one),
        cmocka_unit_test(a_failure_reaches_every_worker_with_its_rank),
        cmocka_unit_test(a_frozen_coordinator_is_named_by_the_next_worker),
        cmocka_unit_test(a_worker_that_steps_out_is_waited_for_and_hears_of_a_frozen_one),
        cmocka_unit_test(a_straggler_is_slow_for_its_rows_and_keeps_others_waiting),
    };
    return cmocka_run_group_tests(tests, write_table, remove_table);
}
