#include "models.h"

#include "base/file.h"
#include "base/json.h"
#include "model/pretrained/base.h"

const char every_input[] =
    "input_features:\n"
    "- {name: a, type: number, encoder: {type: passthrough}}\n"
    "- {name: b, type: number, encoder: {type: dense, output_size: 3, activation: gelu}}\n"
    "- {name: c, type: number, encoder: {type: ple, num_bins: 5, output_size: 3, linear_term: true}}\n"
    "- {name: d, type: number, encoder: {type: ple, num_bins: 5, output_size: 3, linear_term: true}}\n"
    "- {name: e, type: number, encoder: {type: ple, num_bins: 3, output_size: 2}}\n"
    "- {name: flag, type: binary, encoder: {type: passthrough}}\n"
    "- {name: shape, type: category, encoder: {type: onehot}}\n"
    "- {name: size, type: category, encoder: {type: dense, embedding_size: 3, dropout: 0.2}}\n"
    "- {name: town, type: category, encoder: {type: dense, embedding_size: 3, dropout: 0.2}}\n"
    "- {name: point, type: vector, encoder: {type: dense, output_size: 4, activation: tanh}}\n";

const char every_output[] =
    "output_features:\n"
    "- {name: price, type: number, loss: {weight: 0.5}}\n"
    "- {name: sold, type: binary}\n"
    "- {name: grade, type: category, decoder: {num_fc_layers: 1, fc_output_size: 5}}\n"
    "- {name: place, type: vector, loss: {type: huber, weight: 2}}\n";

const char *const combiners[] = {
    "combiner: {type: concat, num_fc_layers: 2, output_size: 9, dropout: 0.2}\n",
    "combiner: {type: concat, num_fc_layers: 2, output_size: 9, norm: batch, activation: silu}\n",
    "combiner: {type: concat, num_fc_layers: 3, output_size: 7, norm: layer, residual: true, dropout: 0.1}\n",
    "combiner: {type: tabm, num_members: 3, num_fc_layers: 2, output_size: 17}\n", NULL};

static et_path folder, table, config;

static void write_row(et_text *csv, int row) {
    uint64_t key = et_random_bits(1, (uint64_t)row);
    double x[10];
    for (uint64_t i = 0; i < ET_COUNT(x); i++) x[i] = et_random_normal(key, i);
    et_text_printf(csv, "%.3f,%.3f,%.3f,", x[0], x[1], x[2]);
    if (row % 5 != 1) et_text_printf(csv, "%.3f", x[3]);
    et_text_printf(csv, ",%.3f,%s,s%d,z%d,t%d,%.3f %.3f %.3f,", x[4], x[5] > 0 ? "yes" : "no", row % 3,
                   row % 2, row % 7, x[6], x[7], x[8]);
    if (row % 8 > 2) et_text_printf(csv, "%.3f", x[0] + x[2] * x[2]);
    et_text_printf(csv, ",%s,", row % 5 == 4 ? "" : x[1] + x[9] > 0 ? "true" : "false");
    if (row % 10 < 8) et_text_printf(csv, "g%d", row % 3);
    et_text_printf(csv, ",%.3f %.3f", x[6] - x[7], x[8] * x[0]);
    for (int text = 0; text < 2; text++)
        for (int word = 0; word < 2 + (row + text) % 4; word++)
            et_text_printf(csv, "%cw%d", word ? ' ' : ',', (row * 7 + text + word / 2 * 13) % 80);
    et_text_puts(csv, "\n");
}

int write_table(void **state) {
    (void)state;
    et_error err;
    const char *temporary = getenv("TMPDIR");
    assert_ok(et_path_join(&folder, temporary ? temporary : "/tmp", "etude-models-XXXXXX", &err));
    assert_non_null(mkdtemp(folder.text));
    assert_ok(et_path_join(&table, folder.text, "table.csv", &err));
    assert_ok(et_path_join(&config, folder.text, "config.yaml", &err));
    et_text csv = {0};
    et_text_puts(&csv, "a,b,c,d,e,flag,shape,size,town,point,price,sold,grade,place,question,answer\n");
    for (int row = 0; row < TABLE_ROWS; row++) write_row(&csv, row);
    assert_ok(et_write_file(table.text, csv.data, csv.length, &err));
    et_text_free(&csv);
    return setenv("ETUDE_CACHE", folder.text, 1);
}

int remove_table(void **state) {
    (void)state;
    et_error err;
    return (int)et_remove_tree(folder.text, &err);
}

void open_model(test_model *m, const char *inputs, const char *outputs, const char *rest) {
    open_model_on(m, table.text, inputs, outputs, rest);
}

void open_model_on(test_model *m, const char *data, const char *inputs, const char *outputs,
                   const char *rest) {
    et_error err;
    *m = (test_model){0};
    const char *yaml = et_pool_printf(&m->pool, "%s%s%s", inputs, outputs, rest);
    assert_ok(et_write_file(config.text, yaml, strlen(yaml), &err));
    json_t *options = json_pack("{ss ss}", "data", data, "config", config.text);
    assert_ok(et_prepare_config(&m->prepared, options, NULL, &err));
    assert_ok(et_prepare_model(&m->prepared, options, NULL, &err));
    json_decref(options);
    m->model = m->prepared.model;
    m->source = m->prepared.splits[ET_TRAINING].source;
    for (uint32_t row = 0; row < TABLE_ROWS; row++) m->rows[row] = row;
}

void close_model(test_model *m) {
    et_preparation_free(&m->prepared);
    et_pool_free(&m->pool);
}

float *new_floats(test_model *m, size_t bytes) {
    float *floats = et_pool_alloc(&m->pool, bytes, 1);
    if (!floats) fail_now("out of memory");
    return floats;
}

float *read_floats(test_model *m, const et_buffer *buffer) {
    float *floats = new_floats(m, et_buffer_bytes(buffer));
    et_buffer_read(buffer, 0, floats, et_buffer_bytes(buffer));
    return floats;
}

static void disturb_weights(void *user, char *host) {
    const et_weights *weights = user;
    for (const et_weight *w = weights->items; w < weights->items + weights->count; w++)
        for (int64_t i = 0; i < et_elements(&w->shape); i++)
            ((float *)(host + w->offset))[i] += (float)(et_random_normal(w->offset, (uint64_t)i) / 10);
}

void open_learner(learner *l, test_model *m, et_device *device, et_step_settings settings) {
    et_error err;
    *l = (learner){.model = m, .device = device};
    assert_ok(et_executor_open(&l->executor, m->model, device, ET_FLOAT32, &err));
    assert_ok(et_model_initialise(m->model, 1, l->executor.weights, NULL, &err));
    et_buffer_fill(l->executor.weights, disturb_weights, (void *)&m->model->weights);
    settings.trainer = et_get(m->model->config, "trainer");
    settings.batch_size = TABLE_ROWS;
    assert_ok(et_stepper_open(&l->stepper, &l->executor, settings, &err));
}

void close_learner(learner *l) {
    et_stepper_close(&l->stepper);
    et_executor_close(&l->executor);
    et_device_free(l->device);
}

et_step_outcome take_step(learner *l, size_t count, int64_t index, double rate) {
    et_error err;
    et_step_outcome outcome;
    et_step_input input = {.source = l->model->source,
                           .rows = l->model->rows,
                           .count = count,
                           .index = index,
                           .learning_rate = rate};
    l->stepper.batch_size = count;
    assert_ok(et_stepper_step(&l->stepper, &input, NULL, &outcome, &err));
    return outcome;
}

float **predict(learner *l, size_t count) {
    et_error err;
    float **predictions;
    test_model *m = l->model;
    assert_ok(et_predictions_new(&predictions, &m->pool, m->model, count, &err));
    assert_ok(et_executor_predict(&l->executor, m->source, m->rows, count, predictions, &err));
    return predictions;
}

double relative_distance(const float *actual, const float *expected, size_t count) {
    double distance = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        distance += pow((double)actual[i] - expected[i], 2);
        size += pow(expected[i], 2);
    }
    return sqrt(distance / size);
}
