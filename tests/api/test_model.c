/* Whole models: their gradients, both back ends, and the cache of plans. */
#include "models.h"

static const et_step_settings one_shard = {.shards = 1};

static double loss_with(learner *l, size_t at, float weight, size_t rows) {
    et_buffer_write(l->executor.weights, at, &weight, sizeof weight);
    return take_step(l, rows, 0, 0).loss;
}

/* Where a step crosses a ReLU's kink, the difference on the other side is the true one. */
static void check_slope(learner *l, const et_weight *tensor, size_t i, float weight, float slope,
                        size_t rows) {
    const float step = 1.F / 512;
    size_t at = tensor->offset + i * sizeof(float);
    double above = loss_with(l, at, weight + step, rows), below = loss_with(l, at, weight - step, rows);
    double centre = loss_with(l, at, weight, rows);
    double right = (above - centre) / step, left = (centre - below) / step;
    double miss = fmin(fabs((left + right) / 2 - slope), fmin(fabs(left - slope), fabs(right - slope)));
    if (!(miss <= 5e-4 + 5e-3 * fabsf(slope)))
        fail_now("the gradient of %s[%zu] is %g, but the differences are %g and %g", tensor->name, i, slope,
                 left, right);
}

TEST(gradients_match_differences) {
    const size_t rows = 10;
    for (const char *const *combiner = combiners; *combiner; combiner++) {
        test_model m;
        learner l;
        open_model(&m, every_input, every_output, *combiner);
        open_learner(&l, &m, reference_device(), one_shard);
        take_step(&l, rows, 0, 0);
        const float *gradient = read_floats(&m, l.stepper.sums[0]),
                    *weights = read_floats(&m, l.executor.weights);
        const et_weights *all = &m.model->weights;
        for (const et_weight *tensor = all->items; tensor < all->items + all->count; tensor++) {
            if (tensor->is_statistic) continue;
            size_t first = tensor->offset / sizeof(float), count = (size_t)et_elements(&tensor->shape),
                   steepest = 0;
            for (size_t i = 0; i < count; i++)
                if (fabsf(gradient[first + i]) > fabsf(gradient[first + steepest])) steepest = i;
            const size_t chosen[] = {steepest, count / 2, count - 1};
            for (const size_t *i = chosen; i < chosen + ET_COUNT(chosen); i++)
                check_slope(&l, tensor, *i, weights[first + *i], gradient[first + *i], rows);
        }
        close_learner(&l);
        close_model(&m);
    }
}

static void compare_with_reference(test_model *m, et_device *device) {
    const size_t rows = 45;
    const et_model *model = m->model;
    learner cpu, reference;
    open_learner(&cpu, m, device, one_shard);
    open_learner(&reference, m, reference_device(), one_shard);
    assert_near(take_step(&cpu, rows, 3, 0).loss / take_step(&reference, rows, 3, 0).loss, 1, 1e-6);
    const float *actual = read_floats(m, cpu.stepper.sums[0]),
                *expected = read_floats(m, reference.stepper.sums[0]);
    for (size_t i = 0; i < et_gradient_bytes(model) / sizeof(float); i++)
        assert_near(actual[i], expected[i], 1e-5 * (0.1 + fabsf(expected[i])));
    float **got = predict(&cpu, rows), **wanted = predict(&reference, rows);
    for (int o = 0; o < model->output_count; o++)
        assert_near(relative_distance(got[o], wanted[o], rows * (size_t)model->outputs[o].width), 0, 2e-6);
    close_learner(&cpu);
    close_learner(&reference);
}

TEST(the_cpu_matches_the_reference) {
    for (const char *const *combiner = combiners; *combiner; combiner++) {
        test_model m;
        open_model(&m, every_input, every_output, *combiner);
        for (int i = 0; usable_isa(i); i++) {
            compare_with_reference(&m, cpu_device(isa_name(i), 2, ET_PRODUCTS_OWN));
            compare_with_reference(&m, cpu_device(isa_name(i), 2, ET_PRODUCTS_ONEDNN));
        }
        close_model(&m);
    }
}

static bool is_cached(const et_executor *executor, size_t rows) {
    for (const et_cached_plan *entry = executor->plans; entry < executor->plans + ET_CACHED_PLANS; entry++)
        if (entry->plan && entry->size.mode == ET_PREDICTING && entry->size.rows == (int64_t)rows)
            return true;
    return false;
}

/* Each larger plan also moves the arena and the batch from under the older ones. */
TEST(the_plan_unused_for_longest_makes_room) {
    test_model m;
    learner l;
    open_model(&m, every_input, every_output, combiners[3]);
    open_learner(&l, &m, cpu_device(NULL, 1, ET_PRODUCTS_OWN), one_shard);
    const float *first = predict(&l, 1)[0], *second = predict(&l, 2)[0];
    for (size_t rows = 3; rows <= ET_CACHED_PLANS + 1; rows++) {
        assert_true(is_cached(&l.executor, 2));
        assert_memory_equal(predict(&l, 1)[0], first, sizeof(float));
        assert_memory_equal(predict(&l, rows)[0], second, 2 * sizeof(float));
    }
    for (size_t rows = 1; rows <= ET_CACHED_PLANS + 1; rows++)
        assert_int_equal(is_cached(&l.executor, rows), rows != 2);
    assert_memory_equal(predict(&l, 2)[0], second, 2 * sizeof(float));
    assert_false(is_cached(&l.executor, 3));
    close_learner(&l);
    close_model(&m);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_differences),
        cmocka_unit_test(the_cpu_matches_the_reference),
        cmocka_unit_test(the_plan_unused_for_longest_makes_room),
    };
    return cmocka_run_group_tests(tests, write_table, remove_table);
}
