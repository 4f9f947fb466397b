/* Predictions from memory are those of the command on the equal file, bit for bit. */
#include "base/file.h"
#include "data/cell.h"
#include "data/image/codec.h"
#include "etude/model.h"
#include "support/check.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ROWS = 70,
    THREADS = 4
};

typedef struct {
    double size, side_left, side_right;
    float point[3];
    int32_t floor;
    bool open;
    const char *colour, *weight, *day, *tags, *words, *photo;
} row;

static row rows[ROWS];
static char home[] = "/tmp/etude-predictor-XXXXXX";
static etude_context *context;

#define FIELD(name, type, ...)                                                                               \
    { sizeof(etude_column), #name, type, &at->name, count, sizeof *at, __VA_ARGS__ }
typedef struct {
    etude_column items[12];
} columns;

static columns columns_of(const row *at, size_t count) {
    static const size_t three = 3;
    return (columns){{FIELD(photo, ETUDE_TEXT, 0, NULL), FIELD(size, ETUDE_FLOAT64, 0, NULL),
                      FIELD(colour, ETUDE_TEXT, 0, NULL), FIELD(side_right, ETUDE_FLOAT64, 0, NULL),
                      FIELD(side_left, ETUDE_FLOAT64, 0, NULL), FIELD(point, ETUDE_FLOAT32, 1, &three),
                      FIELD(floor, ETUDE_INT32, 0, NULL), FIELD(open, ETUDE_BOOL, 0, NULL),
                      FIELD(weight, ETUDE_TEXT, 0, NULL), FIELD(day, ETUDE_TEXT, 0, NULL),
                      FIELD(tags, ETUDE_TEXT, 0, NULL), FIELD(words, ETUDE_TEXT, 0, NULL)}};
}

static etude_status run_rows(etude_context *in, etude_predictor *predictor, const row *at, size_t count) {
    columns all = columns_of(at, count);
    return etude_predictor_run(in, predictor, all.items, ET_COUNT(all.items));
}

#define PICK(i, ...) ((const char *[]){__VA_ARGS__}[(size_t)(i) % ET_COUNT(((const char *[]){__VA_ARGS__}))])
#define assert_done(call)                                                                                    \
    do {                                                                                                     \
        if ((call) != ETUDE_OK) fail_now("%s", etude_error(context));                                        \
    } while (0)

static void write_rows(const char *path) {
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs("size,side_left,side_right,point,floor,open,colour,weight,day,tags,words,photo,price,ripe,grade,"
          "kinds,echo,mask\n",
          file);
    for (int i = 0; i < ROWS; i++) {
        const row *at = &rows[i];
        fprintf(file, "%.17g,%g,%g,%g %g %g,%d,%s,%s,%s,%s,%s,%s,%s,%d,%s,%s,%s,%s,%s\n", at->size,
                at->side_left, at->side_right, at->point[0], at->point[1], at->point[2], at->floor,
                at->open ? "True" : "False", at->colour ? at->colour : "", at->weight, at->day, at->tags,
                at->words, at->photo, 3 * i % 17, PICK(i, "yes", "no"), PICK(i, "a", "b", "c"), at->tags,
                at->words, at->photo);
    }
    assert_int_equal(fclose(file), 0);
}

static int set_up(void **state) {
    (void)state;
    static const uint8_t pixels[] = {0, 200, 200, 0, 0, 0, 200, 0, 200, 200, 0, 0, 0, 200, 0, 0, 200};
    et_error err;
    assert_non_null(mkdtemp(home));
    assert_int_equal(chdir(home), 0);
    for (size_t i = 0; i < 2; i++) {
        et_picture picture = et_picture_of(pixels + i, ET_BYTES, 4, 4, 1);
        assert_ok(et_write_png(&picture, PICK(i, "0.png", "1.png"), &err));
    }
    for (int i = 0; i < ROWS; i++)
        rows[i] = (row){i % 9 ? i / 7.0 : NAN,
                        i % 5,
                        i % 11 ? i / 4.0 : NAN,
                        {(float)i, 0.5F, (float)(i % 3)},
                        i % 4,
                        i % 3 == 0,
                        PICK(i, "red", "green", "bl\u00e5", NULL),
                        PICK(i, "1.5", "2e1", "?", " -3 ", "7"),
                        PICK(i, "2024-03-04", "2023-12-31 10:00:00"),
                        PICK(i, "x y", "y", "z x"),
                        PICK(i, "a big cat", "a dog", "the small dog ran"),
                        PICK(i, "0.png", "1.png")};
    write_rows("training.csv");
    rows[5].colour = "RED";
    rows[6].colour = "mauve";
    rows[8].colour = "bla\u030a";
    rows[9].weight = "$4";
    rows[10].floor = 99;
    write_rows("new.csv");
    context = etude_context_new();
    return setenv("ETUDE_CACHE", "cache", 1);
}

static int tear_down(void **state) {
    (void)state;
    et_error err;
    etude_context_free(context);
    return (int)et_remove_tree(home, &err);
}

static const char plain_inputs[] =
    "[{name: size, type: number, encoder: {type: ple}}, {name: sides, type: vector, column: 'side_*'},"
    " {name: point, type: vector}, {name: floor, type: category}, {name: open, type: binary},"
    " {name: colour, type: category}, {name: weight, type: number}]";
static const char plain_outputs[] =
    "[{name: price, type: number}, {name: ripe, type: binary}, {name: grade, type: category}]";

typedef struct {
    etude_model *model;
    etude_predictor *predictor;
    et_table *truth;
} trained;

static trained train(const char *inputs, const char *outputs) {
    char options[2000];
    et_error err;
    trained self;
    snprintf(
        options, sizeof options,
        "{\"data\": \"training.csv\", \"overwrite\": true, \"threads\": 1, \"set\": [\"input_features=%s\","
        "\"output_features=%s\", \"combiner={type: concat, num_fc_layers: 1, output_size: 8}\","
        "\"trainer={epochs: 1, batch_size: 32, eval_batch_size: 20}\"]}",
        inputs, outputs);
    assert_done(etude_train(context, options));
    assert_done(
        etude_predict(context, "{\"model\": \"run\", \"data\": \"new.csv\", \"output\": \"truth.csv\"}"));
    json_t *path = json_string("truth.csv");
    assert_ok(et_table_open(&self.truth, path, NULL, 1, NULL, &err));
    json_decref(path);
    assert_done(etude_model_open(context, "{\"model\": \"run\", \"threads\": 1}", &self.model));
    assert_done(etude_predictor_new(context, self.model, &self.predictor));
    assert_ok(et_remove_tree("run", &err));
    return self;
}

static void forget(trained self) {
    etude_model_free(self.model); /* the predictor still holds it */
    assert_done(run_rows(context, self.predictor, rows, 1));
    etude_predictor_free(self.predictor);
    et_table_free(self.truth);
}

static bool cell_agrees(const etude_column *column, const void *cell, const char *text) {
    if (column->type == ETUDE_FLOAT32) return *(const float *)cell == strtof(text, NULL);
    if (column->type == ETUDE_INT32) return column->rank == 2 && strstr(text, ".png");
    if (column->type != ETUDE_FLOAT64) return strcmp(*(const char *const *)cell, text) == 0;
    for (size_t i = 0; i < (column->rank ? column->shape[0] : 1); i++)
        if ((float)((const double *)cell)[i] != strtof(text, (char **)&text)) return false;
    return !*text;
}

static bool agrees(const etude_predictor *predictor, const et_table *truth, size_t first, size_t count) {
    for (size_t c = 0; c < truth->column_count; c++) {
        const etude_column *column = etude_predictor_column(predictor, c);
        if (!column || column->rows != count || strcmp(column->name, truth->columns[c].name) != 0)
            return false;
        for (size_t i = 0; i < count; i++) {
            et_cell_buffer buffer;
            if (!cell_agrees(column, (const char *)column->values + i * column->stride,
                             et_cell_text(&truth->columns[c], (uint32_t)(first + i), &buffer)))
                return false;
        }
    }
    return !etude_predictor_column(predictor, truth->column_count);
}

typedef struct {
    const trained *shared;
    size_t step, wrong;
} caller;

static void *call_repeatedly(void *user) {
    caller *self = user;
    etude_context *own = etude_context_new();
    etude_predictor *predictor;
    self->wrong = etude_predictor_new(own, self->shared->model, &predictor) != ETUDE_OK;
    for (size_t first = 0; first < ROWS && !self->wrong; first += self->step) {
        size_t count = ET_MIN(self->step, ROWS - first);
        if (run_rows(own, predictor, rows + first, count) != ETUDE_OK ||
            !agrees(predictor, self->shared->truth, first, count)) {
            fprintf(stderr, "%zu rows from %zu: %s\n", count, first, etude_error(own));
            self->wrong++;
        }
    }
    etude_predictor_free(predictor);
    etude_context_free(own);
    return NULL;
}

static void check_from_threads(const trained *self) {
    caller callers[THREADS] = {{self, 1, 0}, {self, 3, 0}, {self, 32, 0}, {self, ROWS, 0}};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call_repeatedly, &callers[i]), 0);
    for (int i = 0; i < THREADS; i++) assert_int_equal(pthread_join(threads[i], NULL), 0);
    for (int i = 0; i < THREADS; i++) assert_int_equal(callers[i].wrong, 0);
}

TEST(plain_rows_agree_with_the_file_from_any_thread) {
    trained self = train(plain_inputs, plain_outputs);
    check_from_threads(&self);
    etude_data *data;
    assert_done(etude_data_from_files(context, "{\"data\": \"new.csv\"}", &data));
    assert_done(etude_predictor_run_data(context, self.predictor, data));
    assert_true(agrees(self.predictor, self.truth, 0, ROWS));
    etude_data_free(data);
    forget(self);
}

TEST(so_do_dates_sets_texts_and_images) {
    trained self =
        train("[{name: day, type: date}, {name: tags, type: bag}, {name: words, type: text},"
              " {name: photo, type: image, encoder: {type: unet, stack_depth: 1, out_channels: 2}}]",
              "[{name: point, type: vector}, {name: mask, type: image}, {name: kinds, type: set},"
              " {name: echo, type: text}]");
    check_from_threads(&self);
    forget(self);
}

static etude_status count_notice(void *user, unsigned event, const char *json) {
    (void)event;
    *(int *)user += strstr(json, "mauve") != NULL;
    return ETUDE_OK;
}

static void assert_invalid(etude_predictor *predictor, const etude_column *given, size_t count,
                           const char *complaint) {
    assert_int_equal(etude_predictor_run(context, predictor, given, count), ETUDE_INVALID);
    if (!strstr(etude_error(context), complaint)) fail_now("%s", etude_error(context));
    assert_int_equal(etude_predictor_column(predictor, 0)->rows, 0);
}

TEST(odd_rows_get_the_errors_and_notices_of_a_file) {
    trained self = train(plain_inputs, plain_outputs);
    row odd = rows[1];
    columns given = columns_of(&odd, 1);
    assert_invalid(self.predictor, given.items, 2, "no column");
    odd.weight = "heavy";
    assert_invalid(self.predictor, given.items, 12, "row 1: column 'weight': 'heavy' is not a number");
    odd = rows[1];
    odd.size = INFINITY;
    assert_invalid(self.predictor, given.items, 12, "'size'");
    odd = rows[1];
    given.items[2].rows = 2;
    assert_invalid(self.predictor, given.items, 12, "rows");
    given = columns_of(&odd, 1);
    given.items[3].size = 0;
    assert_invalid(self.predictor, given.items, 12, "size");
    assert_invalid(self.predictor, NULL, 0, "");
    assert_done(run_rows(context, self.predictor, rows, 0));

    etude_cancel(context);
    assert_int_equal(run_rows(context, self.predictor, rows, 1), ETUDE_CANCELLED);
    etude_context *listening = etude_context_new();
    int notices = 0;
    assert_done(etude_add_callback(listening, "count", ETUDE_EVENT_NOTICE, count_notice, &notices));
    assert_done(run_rows(listening, self.predictor, rows + 6, 1));
    assert_int_equal(notices, 1);
    assert_true(agrees(self.predictor, self.truth, 6, 1));
    etude_context_free(listening);
    forget(self);
}

TEST(a_forked_child_predicts_with_threads) {
    etude_model *model;
    etude_predictor *predictor;
    int status;
    assert_done(etude_model_open(
        context, "{\"model\": \"" ET_SOURCE_DIR "/tests/cli/fixtures/1/ensemble\", \"threads\": 2}", &model));
    assert_done(etude_predictor_new(context, model, &predictor));
    assert_done(run_rows(context, predictor, rows, ROWS));
    const etude_column *price = etude_predictor_column(predictor, 0);
    double before = *(const double *)price->values;
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(run_rows(context, predictor, rows, ROWS) != ETUDE_OK ||
              *(const double *)price->values != before);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_done(run_rows(context, predictor, rows, 1)); /* an ensemble's slates */
    assert_true(*(const double *)price->values == before);
    etude_predictor_free(predictor);
    etude_model_free(model);
}

TEST(a_models_reader_holds_for_requests_which_leave_nothing_in_the_cache) {
    etude_model *model;
    etude_predictor *predictor;
    assert_done(etude_model_open(context,
                                 "{\"model\": \"" ET_SOURCE_DIR "/tests/cli/fixtures/1/ensemble\","
                                 "\"set\": [\"preprocessing.reader.missing_values=[-999]\"]}",
                                 &model));
    assert_done(etude_predictor_new(context, model, &predictor));
    assert_done(etude_cache(context, "{\"clear\": true}"));
    assert_done(etude_cache(context, NULL));
    char *empty = strdup(etude_result(context));
    row gaps[] = {rows[0], rows[0]};
    gaps[0].size = NAN;
    gaps[1].size = -999;
    assert_done(run_rows(context, predictor, gaps, 2));
    const etude_column *price = etude_predictor_column(predictor, 0);
    assert_memory_equal(price->values, (const char *)price->values + price->stride, sizeof(double));
    assert_done(etude_cache(context, NULL));
    assert_string_equal(etude_result(context), empty);
    free(empty);
    etude_predictor_free(predictor);
    etude_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_rows_agree_with_the_file_from_any_thread),
        cmocka_unit_test(so_do_dates_sets_texts_and_images),
        cmocka_unit_test(odd_rows_get_the_errors_and_notices_of_a_file),
        cmocka_unit_test(a_forked_child_predicts_with_threads),
        cmocka_unit_test(a_models_reader_holds_for_requests_which_leave_nothing_in_the_cache)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
