/* Whole models with row-sparse gradients, against the same models with dense ones. */
#include "models.h"

#include <stdio.h>

static const char tables[] = "input_features:\n"
                             "- {name: b, type: number, encoder: {type: dense, output_size: 3}}\n"
                             "- {name: size, type: category, encoder: {type: dense, embedding_size: 3}}\n"
                             "- {name: town, type: category, encoder: {type: dense, embedding_size: 3}}\n"
                             "- {name: question, type: set, encoder: {type: embed, embedding_size: 9}}\n"
                             "- {name: answer, type: bag, encoder: {type: embed, embedding_size: 5}}\n";
static const char tied[] = "input_features:\n"
                           "- {name: question, type: text, encoder: {type: embed, embedding_size: 9}}\n"
                           "- {name: answer, type: text, tied: question}\n";

enum {
    BATCH = 6
};

static void spoil_tables(void *user, char *host) {
    const et_weights *weights = user;
    for (const et_weight *w = weights->items; w < weights->items + weights->count; w++)
        if (w->marks) memset(host + w->offset, 0xff, et_bytes(&w->shape));
}

static void open_trainee(learner *l, test_model *m, int threads, et_step_settings settings) {
    open_learner(l, m, cpu_device(NULL, threads, ET_PRODUCTS_OWN), settings);
}

/* Each step has other rows, and finds NaNs wherever a sparse gradient goes. */
static void step_on_junk(learner *l, int64_t step) {
    for (uint32_t row = 0; row < BATCH; row++) l->model->rows[row] = (uint32_t)step * BATCH + row;
    for (size_t i = 0; i < l->stepper.sum_count; i++)
        et_buffer_fill(l->stepper.sums[i], spoil_tables, (void *)&l->model->model->weights);
    assert_false(take_step(l, BATCH, step, 0.05).diverged);
}

static float *trained(test_model *m, int64_t least_values, int threads, et_step_settings settings) {
    learner l;
    et_weights_make_sparse(&m->prepared.model->weights, least_values);
    assert_true((m->model->weights.mark_bytes > 0) == (least_values == 0));
    open_trainee(&l, m, threads, settings);
    for (int64_t step = 0; step < 4; step++) step_on_junk(&l, step);
    float *weights = read_floats(m, l.stepper.average ? l.stepper.average : l.executor.weights);
    close_learner(&l);
    return weights;
}

/* With a tolerance of 0, the bits are the same. */
static void compare_with_dense(const char *inputs, const char *outputs, const char *trainer,
                               double tolerance) {
    char rest[512];
    snprintf(rest, sizeof rest, "combiner: {type: concat, num_fc_layers: 1, output_size: 8}\ntrainer: {%s}\n",
             trainer);
    test_model m;
    open_model(&m, inputs, outputs, rest);
    size_t bytes = m.model->weights.bytes;
    const float *dense = trained(&m, INT64_MAX, 1, (et_step_settings){.shards = 3});
    const float *sparse = trained(&m, 0, 1, (et_step_settings){.shards = 3});
    assert_near(relative_distance(sparse, dense, bytes / sizeof(float)), 0, tolerance);
    assert_memory_equal(trained(&m, 0, 2, (et_step_settings){.shards = 3, .side_by_side = true}), sparse,
                        bytes);
    close_model(&m);
}

TEST(every_optimizer_gives_the_dense_result) {
    static const char *const trainers[] = {
        "optimizer: {type: sgd, momentum: 0.9}",
        "optimizer: {type: adam, amsgrad: true}",
        "optimizer: {type: adamw, weight_decay: 0.1}, weight_averaging: 0.5",
        "optimizer: {type: rmsprop, centered: true}",
        "optimizer: {type: adagrad, weight_decay: 0.1}",
        "regularization_type: l1_l2, regularization_lambda: 0.01",
        "gradient_clipping: {clipglobalnorm: null, clipvalue: 0.01}",
        "layers_to_freeze_regex: question",
    };
    for (size_t i = 0; i < ET_COUNT(trainers); i++) compare_with_dense(tables, every_output, trainers[i], 0);
}

TEST(a_clipped_norm_differs_by_rounding_alone) {
    compare_with_dense(tables, every_output, "optimizer: {type: sgd}, gradient_clipping: {clipnorm: 0.1}",
                       1e-7);
    compare_with_dense(
        tables, every_output,
        "optimizer: {type: sgd}, gradient_clipping: {clipnorm: 0.1}, regularization_lambda: 0.1", 1e-7);
}

TEST(a_tied_table_gets_both_lookups_gradients) {
    compare_with_dense(tied, every_output, "optimizer: {type: sgd}", 1e-7);
}

TEST(a_table_that_is_also_a_projection_gets_both_gradients) {
    compare_with_dense(
        "input_features: [{name: question, type: text, encoder: {type: embed, embedding_size: 8}}]\n",
        "output_features:\n"
        "- {name: answer, type: text, decoder: {type: transformer_generator, d_model: 8, num_heads: 2,\n"
        "   num_layers: 1, ffn_size: 8, tie_embeddings: true}}\n",
        "optimizer: {type: sgd}", 1e-7);
}

TEST(small_tables_keep_dense_gradients) {
    test_model m;
    open_model(&m, tables, every_output, "");
    assert_int_equal(m.model->weights.mark_bytes, 0);
    close_model(&m);
}

TEST(lazy_adam_moves_only_the_rows_that_a_batch_looks_up) {
    test_model m;
    learner l;
    open_model(&m, tied, every_output,
               "combiner: {type: concat}\ntrainer: {optimizer: {type: sparse_adam}}\n");
    open_trainee(&l, &m, 1, (et_step_settings){.shards = 2});
    step_on_junk(&l, 0);
    const float *before = read_floats(&m, l.executor.weights);
    step_on_junk(&l, 1);
    const float *after = read_floats(&m, l.executor.weights);

    bool looked_up[100] = {false};
    for (const et_feature *text = m.model->features->inputs; text < m.model->features->inputs + 2; text++) {
        for (const uint32_t *row = m.rows; row < m.rows + BATCH; row++) {
            int32_t ids[8];
            uint32_t length = et_sequence_length(m.source, text, *row);
            et_sequence_tokens(m.source, text, *row, 0, length, ids);
            for (uint32_t i = 0; i < length; i++) looked_up[ids[i]] = true;
        }
    }
    const et_weight *table = m.model->weights.items;
    assert_string_equal(table->name, "encoders.question.embedding.table");
    for (int64_t row = 0, width = et_width(&table->shape); row < et_height(&table->shape); row++) {
        size_t first = table->offset / sizeof(float) + (size_t)(row * width);
        assert_int_equal(relative_distance(after + first, before + first, (size_t)width) > 0, looked_up[row]);
    }
    close_learner(&l);
    close_model(&m);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_optimizer_gives_the_dense_result),
        cmocka_unit_test(a_clipped_norm_differs_by_rounding_alone),
        cmocka_unit_test(a_tied_table_gets_both_lookups_gradients),
        cmocka_unit_test(a_table_that_is_also_a_projection_gets_both_gradients),
        cmocka_unit_test(small_tables_keep_dense_gradients),
        cmocka_unit_test(lazy_adam_moves_only_the_rows_that_a_batch_looks_up),
    };
    return cmocka_run_group_tests(tests, write_table, remove_table);
}
