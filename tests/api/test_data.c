/* Data sets through the public interface. tests/python/test_datasets.py has the types of Arrow, and training.
 */
#include "base/file.h"
#include "data/arrow_abi.h"
#include "etude/data.h"
#include "faults/inject.h"
#include "support/check.h"

#include <stdio.h>

enum {
    ROWS = 7
};

typedef struct {
    int32_t id;
    const char *word;
    float point[2];
} record;

static const record records[ROWS] = {{0, "a", {0, 1}},  {1, NULL, {2, 3}},    {2, " c ", {4, 5}},
                                     {3, "12", {6, 7}}, {4, "z\xff", {8, 9}}, {5, "f", {10, 11}},
                                     {6, "g", {12, 13}}};
static const size_t two = 2;
static const etude_column columns[] = {
    {sizeof(etude_column), "id", ETUDE_INT32, &records->id, ROWS, .stride = sizeof(record)},
    {sizeof(etude_column), "word", ETUDE_TEXT, &records->word, ROWS, .stride = sizeof(record)},
    {sizeof(etude_column), "point", ETUDE_FLOAT32, records->point, ROWS, sizeof(record), 1, &two}};

static char cache[] = "/tmp/etude-data-XXXXXX";
static etude_context *context;

#define assert_done(call)                                                                                    \
    do {                                                                                                     \
        if ((call) != ETUDE_OK) fail_now("%s: %s", #call, etude_error(context));                             \
    } while (0)

/* Replaces `point` by its sum. */
static etude_status add_up(void *user, etude_batch *batch) {
    (void)user;
    const etude_column *points = etude_batch_column(batch, 2);
    const float *values = points->values;
    double sums[ROWS];
    for (size_t row = 0; row < points->rows; row++) sums[row] = values[2 * row] + values[2 * row + 1];
    etude_column column = {sizeof column, "sum", ETUDE_FLOAT64, sums, .rows = points->rows};
    etude_batch_drop(batch, "point");
    return etude_batch_set(batch, &column);
}

/* Leaves only the last stage's handle. */
static etude_status make_pipeline(etude_data **out) {
    etude_data *stages[4] = {0};
    *out = NULL;
    etude_status status = etude_data_from_columns(context, columns, ET_COUNT(columns), &stages[0]);
    if (status == ETUDE_OK) status = etude_data_skip(context, stages[0], 1, &stages[1]);
    if (status == ETUDE_OK) status = etude_data_batch(context, stages[1], 4, &stages[2]);
    if (status == ETUDE_OK) status = etude_data_map(context, stages[2], add_up, NULL, &stages[3]);
    if (status == ETUDE_OK) status = etude_data_prefetch(context, stages[3], 1, out);
    for (size_t i = 0; i < ET_COUNT(stages); i++) etude_data_free(stages[i]);
    return status;
}

TEST(a_cursor_outlives_its_stages) {
    static const char *const words[] = {NULL, "c", "12", "z?", "f", "g"};
    etude_data *data;
    etude_cursor *cursor;
    const etude_batch *batch;
    assert_done(make_pipeline(&data));
    assert_int_equal(etude_data_rows(data), 6);
    assert_int_equal(etude_data_batch_size(data), 4);
    assert_done(etude_cursor_new(context, data, &cursor));
    etude_data_free(data);
    for (size_t row = 0; row < 6; row++) {
        if (row % 4 == 0) assert_done(etude_cursor_next(context, cursor, &batch));
        const int64_t *ids = etude_batch_column(batch, 0)->values;
        const char *const *texts = etude_batch_column(batch, 1)->values;
        const double *sums = etude_batch_column(batch, 2)->values;
        assert_null(etude_batch_column(batch, 3));
        assert_int_equal(ids[row % 4], row + 1);
        assert_true(row ? strcmp(texts[row % 4], words[row]) == 0 : !texts[0]);
        assert_near(sums[row % 4], 4.0 * (double)row + 5, 0);
    }
    assert_done(etude_cursor_next(context, cursor, &batch));
    assert_null(batch);
    etude_cursor_free(cursor);
}

static void assert_column_refused(etude_column column, const char *expected) {
    etude_data *data;
    assert_int_equal(etude_data_from_columns(context, &column, 1, &data), ETUDE_INVALID);
    assert_null(data);
    assert_contains(etude_error(context), expected);
}

TEST(wrong_columns_are_refused) {
    const size_t size = sizeof(etude_column), huge[] = {SIZE_MAX / 2, 4};
    assert_column_refused((etude_column){.name = "a"}, "its size");
    assert_column_refused((etude_column){.size = size}, "a name");
    assert_column_refused((etude_column){size, "a", .type = 99}, "no etude_type");
    assert_column_refused((etude_column){size, "a", ETUDE_BOOL, .rows = 1}, "no values");
    assert_column_refused((etude_column){size, "a", ETUDE_INT64, records, 2, .stride = 4}, "stride");
    assert_column_refused((etude_column){size, "a", ETUDE_UINT8, records, 1, 0, 2, huge}, "16 MiB");
}

TEST(cancelling_ends_one_call) {
    etude_data *data;
    etude_cancel(context);
    assert_int_equal(etude_data_from_columns(context, columns, 1, &data), ETUDE_CANCELLED);
    assert_done(etude_data_from_columns(context, columns, 1, &data));
    etude_data_free(data);
}

TEST(the_handle_of_a_failed_call_is_refused) {
    etude_data *data;
    etude_cursor *cursor;
    const etude_batch *batch;
    const char *name;
    assert_int_equal(etude_data_take(context, NULL, 1, &data), ETUDE_INVALID);
    assert_int_equal(etude_data_name(context, data, &name), ETUDE_INVALID);
    assert_int_equal(etude_cursor_new(context, data, &cursor), ETUDE_INVALID);
    assert_int_equal(etude_cursor_next(context, cursor, &batch), ETUDE_INVALID);
    assert_true(!data && !name && !cursor && !batch);
}

static etude_status refuse(void *user, unsigned event, const char *json) {
    (void)user, (void)event, (void)json;
    return ETUDE_FAILED;
}

TEST(a_call_leaves_only_its_own_outcome) {
    char path[64], options[96];
    snprintf(path, sizeof path, "%s/latin.csv", cache);
    snprintf(options, sizeof options, "{\"data\": \"%s\"}", path);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs("a,b\ncaf\xe9,1\n", file);
    fclose(file);
    etude_context *own = etude_context_new();
    etude_data *data;
    assert_int_equal(etude_add_callback(own, "picky", ETUDE_EVENT_NOTICE, refuse, NULL), ETUDE_OK);
    assert_int_equal(etude_data_from_files(own, options, &data), ETUDE_FAILED);
    assert_contains(etude_error(own), "picky");
    assert_null(data);
    assert_int_equal(etude_cache(own, NULL), ETUDE_OK);
    assert_int_equal(etude_data_from_columns(own, columns, 1, &data), ETUDE_OK);
    assert_string_equal(etude_result(own), "");
    etude_data_free(data);
    etude_context_free(own);
}

/* ---- A stream of two batches of one column: 10, null and 30 ---- */

static int unreleased;

static void release_schema(struct ArrowSchema *schema) {
    schema->release = NULL;
    unreleased--;
}

static void release_array(struct ArrowArray *array) {
    array->release = NULL;
    unreleased--;
}

static void release_stream(struct ArrowArrayStream *stream) {
    stream->release = NULL;
    unreleased--;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    (void)stream;
    static struct ArrowSchema field = {.format = "s", .name = "n"}, *fields[] = {&field};
    *out = (struct ArrowSchema){"+s", .n_children = 1, .children = fields, .release = release_schema};
    unreleased++;
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    static const int16_t values[] = {10, 20, 30};
    static const void *buffers[] = {"\5", values}, *none[] = {NULL};
    static struct ArrowArray column = {3, 1, .n_buffers = 2, .buffers = buffers}, *children[] = {&column};
    int *left = stream->private_data;
    *out = (struct ArrowArray){3, 0, 0, 1, 1, none, children, .release = (*left)-- ? release_array : NULL};
    unreleased += out->release != NULL;
    return 0;
}

static etude_status from_stream(etude_data **out) {
    struct ArrowArrayStream stream = {get_schema, get_next, NULL, release_stream, &(int){2}};
    unreleased = 1;
    return etude_data_from_arrow(context, &stream, out);
}

TEST(a_stream_equals_its_columns) {
    const double values[] = {10, NAN, 30, 10, NAN, 30};
    etude_data *data;
    etude_cursor *cursor;
    const etude_batch *batch;
    assert_done(from_stream(&data));
    assert_done(etude_cursor_new(context, data, &cursor));
    assert_done(etude_cursor_next(context, cursor, &batch));
    assert_int_equal(etude_batch_column(batch, 0)->rows, ET_COUNT(values));
    assert_memory_equal(etude_batch_column(batch, 0)->values, values, sizeof values);
    etude_cursor_free(cursor);
    etude_data_free(data);
}

static etude_status name_and_reopen(void) {
    etude_data *data, *again = NULL;
    const char *name;
    char options[256];
    etude_status status = from_stream(&data);
    etude_data_free(data);
    if (status != ETUDE_OK) return status;
    status = make_pipeline(&data);
    if (status == ETUDE_OK) status = etude_data_name(context, data, &name);
    if (status == ETUDE_OK) {
        snprintf(options, sizeof options, "{\"data\": \"%s\", \"reader\": {\"missing_values\": [\"c\"]}}",
                 name);
        status = etude_data_from_files(context, options, &again);
    }
    if (status == ETUDE_OK && etude_data_rows(again) != 6) status = ETUDE_INVALID;
    etude_data_free(again);
    etude_data_free(data);
    return status;
}

TEST(any_allocation_or_write_may_fail) {
    et_error err;
    for (fault_kind kind = 0; kind < FAULT_KINDS; kind++) {
        for (long call = 1, calls = 1; call <= calls; call++) {
            assert_ok(et_remove_tree(cache, &err));
            fault_arm((fault){kind, .call = call});
            etude_status status = name_and_reopen();
            calls = fault_disarm();
            if (status != ETUDE_OK && (status != ETUDE_FAILED || call > calls))
                fail_now("call %ld of kind %d: %s", call, (int)kind, etude_error(context));
            assert_int_equal(unreleased, 0);
            assert_int_equal(fault_open_mappings(), 0);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_cursor_outlives_its_stages),
                                       cmocka_unit_test(wrong_columns_are_refused),
                                       cmocka_unit_test(cancelling_ends_one_call),
                                       cmocka_unit_test(the_handle_of_a_failed_call_is_refused),
                                       cmocka_unit_test(a_call_leaves_only_its_own_outcome),
                                       cmocka_unit_test(a_stream_equals_its_columns),
                                       cmocka_unit_test(any_allocation_or_write_may_fail)};
    et_error ignored;
    if (!mkdtemp(cache) || setenv("ETUDE_CACHE", cache, 1) != 0) return 1;
    context = etude_context_new();
    int failures = context ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
    etude_context_free(context);
    et_remove_tree(cache, &ignored);
    return failures;
}
