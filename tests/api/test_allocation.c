/* Our code allocates nothing while stepping. The linker sends this program's calls through the wrappers
 * below; those of shared libraries, such as oneDNN's, pass them by. */
#include "etude/model.h"
#include "models.h"

#include <stdatomic.h>
#include <sys/types.h>

static atomic_long allocations;

#define COUNTED(type, name, parameters, arguments)                                                           \
    type __real_##name parameters;                                                                           \
    type __wrap_##name parameters {                                                                          \
        allocations++;                                                                                       \
        return __real_##name arguments;                                                                      \
    }

COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(void *, realloc, (void *old, size_t size), (old, size))
COUNTED(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
COUNTED(void *, mmap, (void *at, size_t size, int protection, int flags, int fd, off_t offset),
        (at, size, protection, flags, fd, offset))

enum {
    BATCH = 40,
    LAST_BATCH = 11
};

static void check_steps(test_model *m, et_products products, et_step_settings settings) {
    et_error err;
    et_ledger ledger;
    learner l;
    float **predictions;
    open_learner(&l, m, cpu_device(NULL, 2, products), settings);
    assert_ok(et_predictions_new(&predictions, &m->pool, m->model, BATCH, &err));
    allocations = 0;
    assert_ok(et_stepper_prepare(&l.stepper, LAST_BATCH, &err));
    assert_ok(et_stepper_prepare(&l.stepper, BATCH, &err));
    assert_ok(et_executor_prepare(&l.executor, ET_PREDICTING, BATCH, &err));
    assert_true(allocations > 0); /* so the wrappers are in place */

    allocations = 0;
    et_ledger_start(&ledger);
    for (int64_t step = 0; step < 4; step++) {
        et_step_outcome outcome;
        et_step_input input = {.source = m->source,
                               .rows = m->rows + step,
                               .count = step % 2 ? LAST_BATCH : BATCH,
                               .index = step,
                               .learning_rate = 0.01};
        assert_ok(et_stepper_step(&l.stepper, &input, &ledger, &outcome, &err));
        assert_ok(et_executor_predict(&l.executor, m->source, m->rows, BATCH, predictions, &err));
    }
    assert_int_equal(allocations, 0);
    close_learner(&l);
}

TEST(prepared_steps_and_predictions_allocate_nothing) {
    for (const char *const *combiner = combiners; *combiner; combiner++) {
        test_model m;
        open_model(&m, every_input, every_output, *combiner);
        for (et_products products = ET_PRODUCTS_OWN; products <= ET_PRODUCTS_ONEDNN; products++) {
            check_steps(&m, products, (et_step_settings){.shards = 1});
            check_steps(&m, products, (et_step_settings){.shards = 3});
            check_steps(&m, products, (et_step_settings){.shards = 3, .side_by_side = true});
        }
        close_model(&m);
    }
}

TEST(tabnet_and_sparse_tables_allocate_nothing) {
    test_model m;
    open_model(&m, every_input, every_output,
               "combiner: {type: tabnet, size: 3, output_size: 4, num_steps: 2, bn_virtual_bs: 8}\n"
               "trainer: {optimizer: {type: sparse_adam}}\n");
    assert_true(m.model->weights.mark_bytes > 0);
    check_steps(&m, ET_PRODUCTS_OWN, (et_step_settings){.shards = 2});
    close_model(&m);
}

TEST(a_predictor_allocates_nothing_for_plain_rows) {
    static const char *const colours[] = {"red", "green", "unheard of", NULL};
    const char *colour = "the longest so far";
    double size = 50;
    etude_column row[] = {{sizeof *row, "colour", ETUDE_TEXT, &colour, .rows = 1},
                          {sizeof *row, "size", ETUDE_FLOAT64, &size, .rows = 1}};
    etude_context *context = etude_context_new();
    etude_model *model;
    etude_predictor *predictor;
    assert_int_equal(
        etude_model_open(context, "{\"model\": \"" ET_SOURCE_DIR "/tests/cli/fixtures/1/ensemble\"}", &model),
        ETUDE_OK);
    assert_int_equal(etude_predictor_new(context, model, &predictor), ETUDE_OK);
    assert_int_equal(etude_predictor_run(context, predictor, row, 2), ETUDE_OK);
    allocations = 0;
    for (size_t i = 0; i < ET_COUNT(colours); i++) {
        colour = colours[i];
        size = i % 2 ? NAN : 40;
        assert_int_equal(etude_predictor_run(context, predictor, row, 2), ETUDE_OK);
    }
    assert_int_equal(allocations, 0);
    etude_predictor_free(predictor);
    etude_model_free(model);
    etude_context_free(context);
}

int main(void) {
    json_set_alloc_funcs(malloc, free); /* what Jansson allocates for us counts as ours */
    const struct CMUnitTest tests[] = {cmocka_unit_test(prepared_steps_and_predictions_allocate_nothing),
                                       cmocka_unit_test(tabnet_and_sparse_tables_allocate_nothing),
                                       cmocka_unit_test(a_predictor_allocates_nothing_for_plain_rows)};
    return cmocka_run_group_tests(tests, write_table, remove_table);
}
