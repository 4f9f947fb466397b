/* Every op: the tuned kernels against the reference, and the gradients against differences. */
#include "all_ops.h"
#include "backend/cpu/kernels.h"
#include "graph/ops/update.h"
#include "trial.h"

#include <stdio.h>

enum {
    MOST_THREADS = 3
};

static bool may_go_to_onednn(const et_op *op) {
    const et_kernel_entry *entry = et_find_kernel(et_kernels_portable, op);
    return entry && (entry->product || entry->convolution);
}

static void check_own_kernels(const trial *t, const char *expected, double tolerance, const char *isa) {
    char *alone = trial_run(t, cpu_device(isa, 1, ET_PRODUCTS_OWN));
    assert_results_near(t, alone, expected, tolerance, isa);
    for (int threads = 2; threads <= MOST_THREADS; threads++) {
        char *shared = trial_run(t, cpu_device(isa, threads, ET_PRODUCTS_OWN));
        if (memcmp(shared, alone, t->bytes) != 0)
            fail_now("%s, %s: %d threads give other bits than one", t->name, isa, threads);
        free(shared);
    }
    free(alone);
}

static void check_onednn(const trial *t, const char *expected, double tolerance, const char *isa) {
    for (int threads = 1; threads <= MOST_THREADS; threads++) {
        char setting[64], *actual = trial_run(t, cpu_device(isa, threads, ET_PRODUCTS_ONEDNN));
        snprintf(setting, sizeof setting, "oneDNN and %s on %d threads", isa, threads);
        assert_results_near(t, actual, expected, tolerance, setting);
        free(actual);
    }
}

/* Frees the device. */
static void check_in_place(const trial *t, int input, et_device *device) {
    trial shared = *t;
    shared.tensors[FIRST_OUTPUT].offset = t->tensors[input].offset;
    const trial *both[] = {t, &shared};
    char *after[2] = {0};
    for (int i = 0; i < 2; i++) {
        et_error err;
        et_plan *plan;
        assert_ok(trial_plan(&plan, both[i], device, &err));
        assert_ok(trial_try(&after[i], both[i], device, plan, &err));
        et_plan_free(plan);
    }
    for (int out = FIRST_OUTPUT; out < FIRST_OUTPUT + ET_MAX_OUTPUTS; out++)
        if (memcmp(trial_floats(t, after[0], out), trial_floats(&shared, after[1], out),
                   et_bytes(&t->tensors[out].shape)) != 0)
            fail_now("%s, %s: in place of input %d, the result differs", t->name,
                     et_device_describe(device)->isa, input);
    free(after[0]);
    free(after[1]);
    et_device_free(device);
}

static void compare_in_place(const op_case *one, case_visitor *visitor) {
    trial t;
    trial_open(&t, one, false);
    for (int input = 0; input < MAX_INPUTS; input++) {
        if (!(one->op->overwrites & ET_INPUT(input)) ||
            et_bytes(&t.tensors[input].shape) != et_bytes(&t.tensors[FIRST_OUTPUT].shape))
            continue;
        check_in_place(&t, input, reference_device());
        for (int i = 0; usable_isa(i); i++)
            check_in_place(&t, input,
                           cpu_device(isa_name(i), 1 + visitor->checked % MOST_THREADS, ET_PRODUCTS_OWN));
        visitor->checked++;
    }
    trial_close(&t);
}

TEST(a_result_may_take_the_place_of_an_input_that_its_op_names) {
    const op_cases *row;
    for (size_t i = 0; (row = cases_at(i)); i++)
        if (row->op->overwrites) assert_true(visit_cases(row, compare_in_place, NULL) > 0);
}

typedef struct {
    const char *isa;
    bool bfloat16;
} comparison;

static void compare_with_reference(const op_case *one, case_visitor *visitor) {
    const comparison *which = visitor->user;
    if ((one->in[0].shape.dtype == ET_BF16) != which->bfloat16) return;
    trial t;
    trial_open(&t, one, false);
    char *expected = trial_run(&t, reference_device());
    if (!which->bfloat16) check_own_kernels(&t, expected, visitor->tolerance, which->isa);
    if (may_go_to_onednn(one->op)) check_onednn(&t, expected, visitor->tolerance, which->isa);
    free(expected);
    trial_close(&t);
    visitor->checked++;
}

static void compare_all(comparison which) {
    require_isa(which.isa);
    const op_cases *row;
    for (size_t i = 0; (row = cases_at(i)); i++)
        if (!which.bfloat16 || may_go_to_onednn(row->op))
            assert_true(visit_cases(row, compare_with_reference, &which) > 0);
}

TEST(portable_kernels_match_the_reference) {
    compare_all((comparison){.isa = "portable"});
}

TEST(avx2_kernels_match_the_reference) {
    compare_all((comparison){.isa = "avx2"});
}

TEST(avx512_kernels_match_the_reference) {
    compare_all((comparison){.isa = "avx512"});
}

/* oneDNN emulates the type on any AVX-512, so this needs no native support. */
TEST(bfloat16_products_match_the_reference) {
    compare_all((comparison){.isa = "avx512", .bfloat16 = true});
}

static void count_bfloat16(const op_case *one, case_visitor *visitor) {
    visitor->checked += one->in[0].shape.dtype == ET_BF16;
}

/* On any processor, so that the test above does not fail only where it can run. */
TEST(every_op_that_narrows_has_cases_in_bfloat16) {
    const op_cases *row;
    for (size_t i = 0; (row = cases_at(i)); i++) {
        assert_int_equal(may_go_to_onednn(row->op), row->op->narrows != 0);
        if (row->op->narrows) assert_true(visit_cases(row, count_bfloat16, NULL) > 0);
    }
}

static void require_cases(const et_op *op) {
    size_t i = 0;
    while (cases_at(i) && cases_at(i)->op != op) i++;
    if (!cases_at(i) && is_wanted(op)) fail_now("%s has no row in a table of cases", op->name);
}

#define DECLARE(name) extern const et_op et_op_##name;
#define LIST(name) &et_op_##name,
#define LIST_OPTIMIZER(name, flops) LIST(name)
ALL_OPS(DECLARE) /* NOLINT(readability-redundant-declaration) */

/* The list lacks the optimizers, which are compared with PyTorch's. Only their kernels need cases. */
TEST(every_op_and_kernel_has_cases) {
    static const et_op *const ops[] = {ALL_OPS(LIST)};
    for (size_t i = 0; i < ET_COUNT(ops); i++) require_cases(ops[i]);
    for (const et_kernel_entry *const *table = et_kernels_portable; *table; table++)
        for (const et_kernel_entry *entry = *table; entry->op; entry++) require_cases(entry->op);
}

/* Without a kernel an op still gives the right results, so no other test would miss one. */
TEST(every_op_has_a_kernel) {
    static const et_op *const ops[] = {ALL_OPS(LIST) ET_OPTIMIZERS(LIST_OPTIMIZER)};
    static const et_op *const left_to_the_reference[] = {&et_op_distance_bias, &et_op_distance_bias_grad};
    for (size_t i = 0; i < ET_COUNT(ops); i++) {
        int ways = et_find_kernel(et_kernels_portable, ops[i]) != NULL;
        for (size_t j = 0; j < ET_COUNT(left_to_the_reference); j++)
            ways += ops[i] == left_to_the_reference[j];
        if (ways != 1 && is_wanted(ops[i]))
            fail_now("%s needs either a kernel or a place in left_to_the_reference", ops[i]->name);
    }
}

static void check_last_row_alone(const char *isa, op_case batch) {
    op_case single = batch;
    single.in[0].shape.dims[0] = 1;
    trial all, one;
    trial_open(&all, &batch, false);
    trial_open(&one, &single, false);
    int64_t rows = batch.in[0].shape.dims[0], inputs = et_elements(&single.in[0].shape);
    int64_t outputs = et_elements(&one.tensors[FIRST_OUTPUT].shape);
    memcpy(trial_floats(&one, one.image, 0), trial_floats(&all, all.image, 0) + (rows - 1) * inputs,
           (size_t)inputs * sizeof(float));
    char *together = trial_run(&all, cpu_device(isa, 2, ET_PRODUCTS_OWN));
    char *alone = trial_run(&one, cpu_device(isa, 1, ET_PRODUCTS_OWN));
    assert_memory_equal(trial_floats(&all, together, FIRST_OUTPUT) + (rows - 1) * outputs,
                        trial_floats(&one, alone, FIRST_OUTPUT), (size_t)outputs * sizeof(float));
    free(together);
    free(alone);
    trial_close(&all);
    trial_close(&one);
}

TEST(a_dense_rows_bits_do_not_depend_on_its_batch) {
    const et_activate_attrs plain = {0};
    for (int i = 0; usable_isa(i); i++) {
        for (int64_t rows = 2; rows < 130; rows = 2 * rows + 1) {
            check_last_row_alone(isa_name(i), (op_case){&et_op_dense, &plain,
                                                        .in = {IN(NORMAL, rows, 300), IN(NORMAL, 300, 37)}});
            check_last_row_alone(isa_name(i), (op_case){&et_op_dense, &plain,
                                                        .in = {IN(NORMAL, rows, 45), IN(NORMAL, 45, 1)}});
            check_last_row_alone(isa_name(i),
                                 (op_case){&et_op_dense, &plain, /* only a batch skips the zeros */
                                           .in = {IN(MOSTLY_ZERO, rows, 150), IN(NORMAL, 150, 130)}});
        }
    }
}

TEST(a_convolved_images_bits_do_not_depend_on_its_batch) {
    for (int i = 0; usable_isa(i); i++) {
        for (int64_t stride = 1; stride <= 2; stride++) { /* by Winograd's method, and by patches */
            const et_convolve_attrs attrs = {.down = {stride, 1, 1, 1}, .across = {stride, 1, 1, 1}};
            check_last_row_alone(isa_name(i), (op_case){&et_op_convolve, &attrs,
                                                        .in = {IN(NORMAL, 23, 7, 8, 9),
                                                               IN(NORMAL, 3, 3, 9, 16), IN(NORMAL, 16)}});
        }
    }
}

/* The first output, weighed by its gradient. For the loss, which has none, its sum. */
static double objective(const trial *t) {
    char *after = trial_run(t, reference_device());
    const float *y = trial_floats(t, after, FIRST_OUTPUT), *dy = trial_floats(t, after, OUTPUT_GRADIENT);
    double sum = 0;
    for (int64_t i = 0; i < et_elements(&t->tensors[FIRST_OUTPUT].shape); i++)
        sum += t->backward ? (double)y[i] * dy[i] : y[i];
    free(after);
    return sum;
}

static void check_slopes(trial *t, int input, const float *slopes) {
    const float step = 1.F / 128;
    const uint64_t count = (uint64_t)et_elements(&t->tensors[input].shape), samples = 8;
    for (uint64_t sample = 0; sample < ET_MIN(count, samples); sample++) {
        uint64_t i = et_random_permuted(3, count, sample);
        float *x = trial_floats(t, t->image, input) + i, centre = *x;
        *x = centre + step;
        double rise = objective(t);
        *x = centre - step;
        rise -= objective(t);
        *x = centre;
        double slope = rise / (2 * step);
        if (!(fabs(slopes[i] - slope) <= 1e-3 * (0.5 + fabs(slope))))
            fail_now("%s: the gradient of input %d at %d is %g, not %g", t->name, input, (int)i, slopes[i],
                     slope);
    }
}

static void compare_with_differences(const op_case *one, case_visitor *visitor) {
    const int64_t largest = 400;
    if (one->no_numeric_gradient) return;
    trial t;
    trial_open(&t, one, one->op != &et_op_loss);
    if (et_elements(&one->in[0].shape) <= largest && et_elements(&t.tensors[FIRST_OUTPUT].shape) <= largest) {
        char *after = trial_run(&t, reference_device());
        if (!t.backward) check_slopes(&t, 0, trial_floats(&t, after, FIRST_OUTPUT + 1));
        for (int i = 0; i < MAX_INPUTS; i++)
            if (t.tensors[FIRST_GRADIENT + i].shape.rank)
                check_slopes(&t, i, trial_floats(&t, after, FIRST_GRADIENT + i));
        free(after);
        visitor->checked++;
    }
    trial_close(&t);
}

TEST(gradients_match_differences) {
    const op_cases *row;
    for (size_t i = 0; (row = cases_at(i)); i++)
        if (row->op->gradient || row->op == &et_op_loss)
            assert_true(visit_cases(row, compare_with_differences, NULL) > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_and_kernel_has_cases),
        cmocka_unit_test(every_op_has_a_kernel),
        cmocka_unit_test(portable_kernels_match_the_reference),
        cmocka_unit_test(avx2_kernels_match_the_reference),
        cmocka_unit_test(avx512_kernels_match_the_reference),
        cmocka_unit_test(every_op_that_narrows_has_cases_in_bfloat16),
        cmocka_unit_test(bfloat16_products_match_the_reference),
        cmocka_unit_test(a_result_may_take_the_place_of_an_input_that_its_op_names),
        cmocka_unit_test(a_dense_rows_bits_do_not_depend_on_its_batch),
        cmocka_unit_test(a_convolved_images_bits_do_not_depend_on_its_batch),
        cmocka_unit_test(gradients_match_differences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
