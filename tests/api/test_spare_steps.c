/* Whole models over sequences: what lies in the spare steps of a batch reaches no result. */
#include "base/file.h"
#include "base/json.h"
#include "models.h"

#include <stdio.h>

enum {
    ROWS = 11
};

static void write_rows(const char *path) {
    et_error err;
    et_text csv = {0};
    et_text_puts(&csv, "words,series,label\n");
    for (int row = 0; row < TABLE_ROWS; row++) {
        for (int i = 0; i <= row * 5 % 9; i++) et_text_printf(&csv, " w%d", (row + i * i) % 7);
        et_text_puts(&csv, ",");
        for (int i = 0; i <= row * 7 % 23; i++) et_text_printf(&csv, " %d", (row * i + 3) % 11);
        et_text_printf(&csv, ",%d\n", row % 2);
    }
    assert_ok(et_write_file(path, csv.data, csv.length, &err));
    et_text_free(&csv);
}

static void open_sequence_model(test_model *m, const char *features) {
    et_error err;
    et_path table;
    assert_ok(et_path_join(&table, getenv("ETUDE_CACHE"), "sequences.csv", &err));
    write_rows(table.text);
    open_model_on(m, table.text, "combiner: {type: concat}\n", features, "");
}

typedef struct {
    const et_batch_layout *layout;
    const et_shard *shard;
    int64_t spoilt;
} spoiler;

/* Finite values and real tokens, as graph/packed.h asks. A spare step's weight in the loss stays zero. */
static void spoil(void *user, char *host) {
    spoiler *job = user;
    for (const et_field *field = job->layout->fields; field < job->layout->fields + job->layout->count;
         field++) {
        if (!field->packing || field->kind == ET_FIELD_OFFSETS || field->kind == ET_FIELD_STEP_WEIGHTS)
            continue;
        int64_t real =
            et_packed_total(field->packing, job->shard->source, job->shard->rows, job->shard->count);
        for (int64_t i = real * (int64_t)field->stride; i < field->packing->capacity * (int64_t)field->stride;
             i++, job->spoilt++) {
            if (field->kind == ET_FIELD_STEPS)
                ((float *)(host + field->offset))[i] = 1e4F;
            else
                ((int32_t *)(host + field->offset))[i] = ET_FIRST_TOKEN + 1;
        }
    }
}

static void check(const char *features) {
    et_error err;
    test_model m;
    learner l;
    open_sequence_model(&m, features);
    open_learner(&l, &m, cpu_device(NULL, 1, ET_PRODUCTS_OWN), (et_step_settings){.shards = 1});
    et_buffer *clean, *spoilt;
    assert_ok(et_buffer_new(&clean, l.device, et_gradient_bytes(m.model), &err));
    assert_ok(et_buffer_new(&spoilt, l.device, et_gradient_bytes(m.model), &err));
    et_shard shard = {m.source, m.rows, ROWS, .header = {{.key = 1}, 1}, .row_weights = (float[]){0.1F}};
    assert_ok(et_executor_gradient(&l.executor, &shard, clean, NULL, &err));

    const et_cached_plan *used = l.executor.plans;
    while (used->last_use != l.executor.uses) used++;
    spoiler job = {&used->layout, &shard, 0};
    et_buffer_fill(l.executor.batch, spoil, &job);
    assert_true(job.spoilt > 0);
    et_buffer *slots[ET_MAX_SLOTS] = {[ET_SLOT_WEIGHTS] = l.executor.weights,
                                      [ET_SLOT_BATCH] = l.executor.batch,
                                      [ET_SLOT_RESULTS] = spoilt};
    assert_ok(et_plan_run(used->plan, slots, NULL, &err));

    const float *expected = read_floats(&m, clean), *actual = read_floats(&m, spoilt);
    assert_true(expected[et_loss_offset(m.model, 0) / sizeof(float)] > 0);
    for (size_t i = 0; i < et_gradient_bytes(m.model) / sizeof(float); i++)
        if (actual[i] != expected[i])
            fail_now("result %zu is %g, not %g, with\n%s", i, actual[i], expected[i], features);
    et_buffer_free(clean);
    et_buffer_free(spoilt);
    close_learner(&l);
    close_model(&m);
}

#define CNN "num_filters: 5, num_fc_layers: 0, dropout: 0.1"

TEST(junk_changes_no_encoders_loss_gradient_or_statistic) {
    static const char *const encoders[] = {
        "type: parallel_cnn, reduce_output: max, " CNN,
        "type: stacked_cnn, norm: batch, reduce_output: concat, " CNN,
        "type: stacked_cnn, num_conv_layers: 2, strides: 2, norm: layer, reduce_output: attention, " CNN,
        "type: stacked_parallel_cnn, pool_size: 2, pool_function: mean, reduce_output: mean, " CNN,
        "type: rnn, cell_type: lstm, state_size: 5, bidirectional: true, reduce_output: sum",
        "type: cnnrnn, cell_type: gru, state_size: 5, num_filters: 5",
        "type: transformer, hidden_size: 8, num_heads: 2, transformer_output_size: 8",
    };
    for (size_t i = 0; i < ET_COUNT(encoders); i++) {
        char features[600];
        snprintf(features, sizeof features,
                 "output_features: [{name: label, type: binary}]\n"
                 "input_features: [{name: words, type: text, encoder: {%s}}, {name: series, type: "
                 "timeseries, encoder: {%s}}]\n",
                 encoders[i], encoders[i]);
        check(features);
    }
}

TEST(junk_changes_no_decoders_loss_or_gradient) {
    check("input_features: [{name: series, type: timeseries, encoder: {type: rnn, state_size: 6}}]\n"
          "output_features: [{name: words, type: text, decoder: {type: generator}}]\n");
    check("input_features: [{name: series, type: timeseries, encoder: {type: rnn, state_size: 8, "
          "reduce_output: null}}]\n"
          "output_features: [{name: words, type: text, decoder: {type: transformer_generator}}]\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(junk_changes_no_encoders_loss_gradient_or_statistic),
        cmocka_unit_test(junk_changes_no_decoders_loss_or_gradient),
    };
    return cmocka_run_group_tests(tests, write_table, remove_table);
}
