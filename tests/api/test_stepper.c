/* Training steps of whole models: shards, their tree, and running statistics. */
#include "models.h"

#include <stdio.h>

#define PLAIN_SGD "trainer: {optimizer: {type: sgd}}\n"

static et_device *own_kernels(int threads) {
    return cpu_device(NULL, threads, ET_PRODUCTS_OWN);
}

static void open_with_sgd(test_model *m, const char *inputs, const char *combiner) {
    char rest[256];
    snprintf(rest, sizeof rest, "%s" PLAIN_SGD, combiner);
    open_model(m, inputs, every_output, rest);
}

/* What a step on ten rows adds to the weights. */
static float *update_with(test_model *m, size_t shards, double *loss) {
    learner l;
    open_learner(&l, m, own_kernels(1), (et_step_settings){.shards = shards});
    float *before = read_floats(m, l.executor.weights);
    *loss = take_step(&l, 10, 0, 1).loss;
    float *update = read_floats(m, l.executor.weights);
    for (size_t i = 0; i < m->model->weights.bytes / sizeof(float); i++) update[i] -= before[i];
    close_learner(&l);
    return update;
}

/* Three shards are 4 + 4 + 2 rows, which have 1, 4 and 0 of the prices. */
TEST(shards_with_uneven_targets_give_the_whole_batchs_update) {
    for (const char *const *combiner = combiners; *combiner; combiner++) {
        if (strstr(*combiner, "norm: batch")) continue;
        test_model m;
        open_with_sgd(&m, every_input, *combiner);
        double whole_loss, loss;
        const float *whole = update_with(&m, 1, &whole_loss);
        static const size_t shards[] = {3, 10, 16};
        for (size_t i = 0; i < ET_COUNT(shards); i++) {
            const float *update = update_with(&m, shards[i], &loss);
            assert_near(loss / whole_loss, 1, 1e-6);
            assert_near(relative_distance(update, whole, m.model->weights.bytes / sizeof(float)), 0, 1e-6);
        }
        close_model(&m);
    }
}

#define ONE_INPUT "input_features: [{name: a, type: number}]\n"

TEST(a_loss_is_the_weighted_mean_over_the_targets_that_are_there) {
    static const size_t priced[] = {3, 4, 5, 6, 7};
    test_model m;
    learner l;
    open_with_sgd(&m, ONE_INPUT, "combiner: {type: concat}\n");
    open_learner(&l, &m, own_kernels(1), (et_step_settings){.shards = 3});
    float prices[10];
    et_gather_values(m.source, m.model->outputs[0].feature, m.rows, 10, prices, 1);
    const float *predicted = predict(&l, 10)[0];
    double squares = 0;
    for (size_t i = 0; i < ET_COUNT(priced); i++) squares += pow(predicted[priced[i]] - prices[priced[i]], 2);
    take_step(&l, 10, 0, 0);
    assert_near(l.stepper.losses[0], 0.5 * squares / 5, 1e-6);

    assert_false(take_step(&l, 3, 1, 0.1).diverged); /* none of these rows has a price */
    assert_near(l.stepper.losses[0], 0, 0);
    close_learner(&l);
    close_model(&m);
}

enum {
    SHARD_ROWS = 3,
    STEP = 5
};

/* The left subtree has the largest power of two of the shards that leaves some for the right. */
static float *tree_sum(learner *l, et_buffer *results, size_t first, size_t count, size_t shards) {
    test_model *m = l->model;
    if (count == 1) {
        et_error err;
        et_draw draw = {et_random_bits(l->stepper.dropout_key, STEP), first * SHARD_ROWS};
        et_shard shard = {.source = m->source,
                          .rows = m->rows + draw.first_row,
                          .count = SHARD_ROWS,
                          .header = {.draw = draw, .share = 1 / (float)shards},
                          .row_weights = l->stepper.row_weights};
        assert_ok(et_executor_gradient(&l->executor, &shard, results, NULL, &err));
        return read_floats(m, results);
    }
    size_t half = 1;
    while (2 * half < count) half *= 2;
    float *left = tree_sum(l, results, first, half, shards);
    const float *right = tree_sum(l, results, first + half, count - half, shards);
    for (size_t i = 0; i < et_buffer_bytes(results) / sizeof(float); i++) left[i] += right[i];
    return left;
}

static void check_tree(test_model *m, int threads, et_step_settings settings) {
    et_error err;
    et_buffer *results;
    learner l;
    open_learner(&l, m, own_kernels(threads), settings);
    assert_ok(et_buffer_new(&results, l.device, et_gradient_bytes(m->model), &err));
    take_step(&l, settings.shards * SHARD_ROWS, STEP, 0);
    const float *actual = read_floats(m, l.stepper.sums[0]);
    assert_memory_equal(actual, tree_sum(&l, results, 0, settings.shards, settings.shards),
                        et_buffer_bytes(results));
    et_buffer_free(results);
    close_learner(&l);
}

TEST(shards_are_added_along_the_fixed_tree_wherever_they_run) {
    test_model m;
    open_with_sgd(&m, every_input, combiners[1]);
    for (size_t shards = 1; shards <= 15; shards += shards < 9 ? 1 : 3) {
        check_tree(&m, 1, (et_step_settings){.shards = shards});
        for (int threads = 2; threads <= 3; threads++)
            check_tree(&m, threads, (et_step_settings){.shards = shards, .side_by_side = true});
    }
    close_model(&m);
}

TEST(a_short_batch_has_fewer_shards_not_smaller_ones) {
    et_error err;
    test_model m;
    learner whole, cut;
    open_with_sgd(&m, every_input, combiners[1]);
    open_learner(&whole, &m, own_kernels(1), (et_step_settings){.shards = 1});
    open_learner(&cut, &m, own_kernels(1), (et_step_settings){.shards = 4});
    take_step(&whole, 5, STEP, 0);
    et_step_outcome outcome;
    cut.stepper.batch_size = 20;
    et_step_input rest = {.source = m.source, .rows = m.rows, .count = 5, .index = STEP};
    assert_ok(et_stepper_step(&cut.stepper, &rest, NULL, &outcome, &err));
    assert_memory_equal(read_floats(&m, cut.stepper.sums[0]), read_floats(&m, whole.stepper.sums[0]),
                        et_gradient_bytes(m.model));
    close_learner(&whole);
    close_learner(&cut);
    close_model(&m);
}

static et_status train_briefly(void *user, et_error *err) {
    learner *l = user;
    for (int64_t step = 0; step < 6; step++) {
        et_step_outcome outcome;
        et_step_input input = {.source = l->model->source,
                               .rows = l->model->rows,
                               .count = step % 3 == 2 ? 5 : TABLE_ROWS,
                               .index = step,
                               .learning_rate = 0.01};
        ET_TRY(et_stepper_step(&l->stepper, &input, NULL, &outcome, err));
    }
    return ET_OK;
}

static float *trained_weights(test_model *m, int threads, et_step_settings settings) {
    et_error err;
    learner l;
    open_learner(&l, m, own_kernels(threads), settings);
    assert_ok(et_stepper_prepare(&l.stepper, TABLE_ROWS, &err));
    assert_ok(et_device_hold(l.device, train_briefly, &l, &err));
    float *weights = read_floats(m, l.executor.weights);
    close_learner(&l);
    return weights;
}

TEST(the_seed_decides_the_bits_and_the_threads_do_not) {
    test_model m;
    open_model(&m, every_input, every_output, "combiner: {type: tabm, num_fc_layers: 2, output_size: 40}\n");
    size_t bytes = m.model->weights.bytes;
    const float *alone = trained_weights(&m, 1, (et_step_settings){.shards = 4});
    for (int threads = 2; threads <= 3; threads++) {
        assert_memory_equal(trained_weights(&m, threads, (et_step_settings){.shards = 4}), alone, bytes);
        assert_memory_equal(
            trained_weights(&m, threads, (et_step_settings){.shards = 4, .side_by_side = true}), alone,
            bytes);
    }
    assert_memory_not_equal(trained_weights(&m, 1, (et_step_settings){.shards = 4, .seed = 1}), alone, bytes);
    close_model(&m);
}

static double weight_named(const test_model *m, const float *weights, const char *name) {
    const et_weights *all = &m->model->weights;
    for (const et_weight *w = all->items; w < all->items + all->count; w++)
        if (strcmp(w->name, name) == 0) return weights[w->offset / sizeof(float)];
    fail_now("no weight is named %s", name);
}

#define NORMED(weights, name) weight_named(&m, weights, "combiner.fc.0." name)

TEST(running_statistics_follow_the_shards_by_their_share_of_rows) {
    test_model m;
    learner l;
    open_with_sgd(
        &m, ONE_INPUT,
        "combiner: {type: concat, num_fc_layers: 1, output_size: 1, activation: null, norm: batch,\n"
        "  norm_params: {momentum: 0.25, eps: 0.01}}\n");
    open_learner(&l, &m, own_kernels(1), (et_step_settings){.shards = 3});
    const float *before = read_floats(&m, l.executor.weights);
    float x[10];
    et_gather_values(m.source, &m.model->features->inputs[0], m.rows, 10, x, 1);
    double h[10], mean = 0, variance = 0;
    for (int row = 0; row < 10; row++) h[row] = x[row] * NORMED(before, "weight") + NORMED(before, "bias");
    for (int first = 0; first < 10; first += 4) {
        int count = ET_MIN(4, 10 - first);
        double sum = 0, squares = 0;
        for (int row = first; row < first + count; row++) sum += h[row];
        for (int row = first; row < first + count; row++) squares += pow(h[row] - sum / count, 2);
        mean += sum / 10;
        variance += squares / (count - 1) * count / 10;
    }
    take_step(&l, 10, 0, 0);
    const float *predicted = predict(&l, 10)[0], *after = read_floats(&m, l.executor.weights);
    mean = 0.75 * NORMED(before, "norm.running_mean") + 0.25 * mean;
    variance = 0.75 * NORMED(before, "norm.running_var") + 0.25 * variance;
    assert_near(NORMED(after, "norm.running_mean"), mean, 1e-6);
    assert_near(NORMED(after, "norm.running_var"), variance, 1e-6);

    for (int row = 0; row < 10; row++) {
        double y = (h[row] - mean) / sqrt(variance + 0.01) * NORMED(after, "norm.weight") +
                   NORMED(after, "norm.bias");
        assert_near(predicted[row],
                    y * weight_named(&m, after, "decoders.price.weight") +
                        weight_named(&m, after, "decoders.price.bias"),
                    1e-5);
    }
    close_learner(&l);
    close_model(&m);
}

TEST(a_step_says_when_it_diverged) {
    test_model m;
    learner l;
    open_with_sgd(&m, every_input, combiners[0]);
    open_learner(&l, &m, own_kernels(1), (et_step_settings){.shards = 2});
    assert_false(take_step(&l, 10, 0, 1e25).diverged); /* the weights are huge, but finite */
    assert_true(take_step(&l, 10, 1, 0).diverged);
    close_learner(&l);

    open_learner(&l, &m, own_kernels(1), (et_step_settings){.shards = 2});
    et_step_outcome outcome = take_step(&l, 10, 0, 1e45);
    assert_true(outcome.diverged && isfinite(outcome.loss));
    close_learner(&l);
    close_model(&m);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_with_uneven_targets_give_the_whole_batchs_update),
        cmocka_unit_test(a_loss_is_the_weighted_mean_over_the_targets_that_are_there),
        cmocka_unit_test(shards_are_added_along_the_fixed_tree_wherever_they_run),
        cmocka_unit_test(a_short_batch_has_fewer_shards_not_smaller_ones),
        cmocka_unit_test(the_seed_decides_the_bits_and_the_threads_do_not),
        cmocka_unit_test(running_statistics_follow_the_shards_by_their_share_of_rows),
        cmocka_unit_test(a_step_says_when_it_diverged),
    };
    return cmocka_run_group_tests(tests, write_table, remove_table);
}
