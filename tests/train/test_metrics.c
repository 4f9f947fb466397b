#include "train/metrics.h"

#include "base/random.h"
#include "support/check.h"

enum {
    MOST_VALUES = 240
};

static json_t *report(et_metrics *metrics) {
    et_error err;
    json_t *out = json_object();
    assert_ok(et_metrics_report(metrics, out, &err));
    return out;
}

static void feed(et_metrics *metrics, const et_metrics_spec *spec, const json_t *example, size_t batch) {
    et_error err;
    double predictions[MOST_VALUES], targets[MOST_VALUES];
    float probabilities[MOST_VALUES];
    int32_t classes[MOST_VALUES];
    for (size_t i = 0; i < MOST_VALUES; i++) {
        predictions[i] = json_number_value(json_array_get(json_object_get(example, "predictions"), i));
        targets[i] = json_number_value(json_array_get(json_object_get(example, "targets"), i));
        probabilities[i] = (float)predictions[i];
        classes[i] = (int32_t)targets[i];
    }
    size_t rows = json_array_size(json_object_get(example, "predictions")) / spec->width;
    for (size_t row = 0; row < rows; row += batch) {
        size_t count = ET_MIN(batch, rows - row), at = row * spec->width;
        if (spec->kind == ET_METRICS_NUMBER || spec->kind == ET_METRICS_VECTOR)
            et_metrics_add_values(metrics, predictions + at, targets + at, count);
        else
            assert_ok(et_metrics_add_classes(metrics, probabilities + at, classes + row, count, &err));
    }
}

static void compare_with_peer(const json_t *example, et_metrics_spec spec) {
    et_error err;
    et_metrics *metrics;
    assert_ok(et_metrics_new(&metrics, &spec, &err));
    feed(metrics, &spec, example, 7);
    json_t *in_pieces = report(metrics), *expected = json_object_get(example, "expected"), *value;
    const char *name;
    json_object_foreach(expected, name, value) {
        double wanted = json_real_value(value);
        assert_near(json_real_value(json_object_get(in_pieces, name)), wanted, 1e-7 * fabs(wanted));
    }
    assert_int_equal(json_object_size(in_pieces), json_object_size(expected) + 1);
    assert_int_equal(json_integer_value(json_object_get(in_pieces, "rows")), 60);

    et_metrics_reset(metrics);
    feed(metrics, &spec, example, 60);
    json_t *at_once = report(metrics);
    assert_true(json_equal(at_once, in_pieces));
    json_decref(at_once);
    json_decref(in_pieces);
    et_metrics_free(metrics);
}

TEST(match_scikit_learn_however_rows_are_batched) {
    json_t *peers = json_load_file(ET_SOURCE_DIR "/tests/train/metrics_and_rates.json", 0, NULL);
    assert_non_null(peers);
    compare_with_peer(json_object_get(peers, "binary"),
                      (et_metrics_spec){ET_METRICS_BINARY, 2, .threshold = 0.625, .rows = 10});
    compare_with_peer(json_object_get(peers, "category"),
                      (et_metrics_spec){ET_METRICS_CATEGORY, 4, .top_k = 2});
    compare_with_peer(json_object_get(peers, "number"), (et_metrics_spec){ET_METRICS_NUMBER, .width = 1});
    compare_with_peer(json_object_get(peers, "vector"), (et_metrics_spec){ET_METRICS_VECTOR, .width = 3});
    json_decref(peers);
}

TEST(roc_auc_counts_every_pair) {
    enum {
        ROWS = 1500
    };
    float probabilities[2 * ROWS] = {0};
    int32_t targets[ROWS];
    for (size_t i = 0; i < ROWS; i++) { /* scores that differ in each of their bytes */
        double near_half = 0.5 + floor(et_random_uniform(1, i) * 600) * 0x1p-24;
        probabilities[2 * i + 1] = (float)(i % 2 ? near_half : pow(et_random_uniform(1, i), 30));
        targets[i] = et_random_uniform(2, i) < et_random_uniform(1, i);
    }
    double wins = 0, pairs = 0;
    for (size_t i = 0; i < ROWS; i++)
        for (size_t j = 0; j < ROWS; j++) {
            if (!targets[i] || targets[j]) continue;
            float positive = probabilities[2 * i + 1], negative = probabilities[2 * j + 1];
            wins += positive == negative ? 0.5 : positive > negative;
            pairs++;
        }
    et_error err;
    et_metrics *metrics;
    assert_ok(et_metrics_new(&metrics, &(et_metrics_spec){ET_METRICS_BINARY, 2, .rows = ROWS}, &err));
    assert_ok(et_metrics_add_classes(metrics, probabilities, targets, ROWS, &err));
    json_t *result = report(metrics);
    assert_near(json_real_value(json_object_get(result, "roc_auc")), wins / pairs, 0);
    json_decref(result);
    et_metrics_free(metrics);
}

/* Frees `metrics`. */
static void assert_reports(et_metrics *metrics, const char *expected) {
    json_t *result = report(metrics);
    char *text = json_dumps(result, JSON_COMPACT);
    for (char *at = text; (at = strchr(at, '"')) != NULL;) *at = '\'';
    assert_contains(text, expected);
    free(text);
    json_decref(result);
    et_metrics_free(metrics);
}

static et_metrics *of_classes(et_metrics_kind kind, const float *probabilities, const int32_t *targets,
                              size_t rows) {
    et_error err;
    et_metrics *metrics;
    assert_ok(et_metrics_new(&metrics, &(et_metrics_spec){kind, 2, .threshold = 0.5, .top_k = 3}, &err));
    assert_ok(et_metrics_add_classes(metrics, probabilities, targets, rows, &err));
    return metrics;
}

static et_metrics *of_values(size_t width, const double *predictions, const double *targets, size_t rows) {
    et_error err;
    et_metrics *metrics;
    assert_ok(et_metrics_new(&metrics, &(et_metrics_spec){ET_METRICS_VECTOR, .width = width}, &err));
    et_metrics_add_values(metrics, predictions, targets, rows);
    return metrics;
}

TEST(what_is_undefined_is_null) {
    assert_reports(
        of_classes(ET_METRICS_BINARY, (float[]){1, 0}, (int32_t[]){0}, 1),
        "{'roc_auc':null,'accuracy':1.0,'precision':null,'recall':null,'specificity':1.0,'rows':1}");
    assert_reports(of_classes(ET_METRICS_BINARY, NULL, NULL, 0), "'accuracy':null");
    assert_reports(of_classes(ET_METRICS_BINARY, (float[]){NAN, NAN}, (int32_t[]){0}, 1), "'accuracy':null");
    assert_reports(of_classes(ET_METRICS_CATEGORY, (float[]){NAN, NAN}, (int32_t[]){0}, 1),
                   "'accuracy':null");
    assert_reports(of_values(1, (double[]){1, 3}, (double[]){0, 0}, 2),
                   "'mean_absolute_error':2.0,'mean_absolute_percentage_error':null,'r2':null");
    assert_reports(of_values(1, (double[]){INFINITY}, (double[]){1}, 1), "'mean_squared_error':null");
    assert_reports(of_values(2, (double[]){9, 1, 9, 2}, (double[]){5, 1, 5, 3}, 2), "'r2':0.5");
}

TEST(an_unknown_class_is_wrong_and_a_tie_goes_to_the_first) {
    const float even[] = {0.5F, 0.5F, 0.5F, 0.5F, 0.5F, 0.5F, 0.5F, 0.5F};
    assert_reports(of_classes(ET_METRICS_CATEGORY, even, (int32_t[]){0, 1, 1, -1}, 4),
                   "{'accuracy':0.25,'hits_at_k':0.75,'rows':4}");
}

TEST(finds_metrics_by_name) {
    et_error err;
    const et_metric *metric;
    assert_ok(et_metric_find(&metric, ET_METRICS_CATEGORY, "accuracy_micro", &err));
    assert_ptr_equal(metric, et_metric_default(ET_METRICS_CATEGORY));
    assert_string_equal(metric->name, "accuracy");
    assert_true(metric->higher_is_better);
    assert_ok(et_metric_find(&metric, ET_METRICS_BINARY, "loss", &err));
    assert_false(metric->higher_is_better);
    assert_string_equal(et_metric_default(ET_METRICS_BINARY)->name, "roc_auc");
    assert_string_equal(et_metric_default(ET_METRICS_VECTOR)->name, "mean_squared_error");
    assert_refused(et_metric_find(&metric, ET_METRICS_CATEGORY, "r2", &err),
                   "a category output has no metric `r2`; the choices are accuracy, hits_at_k, loss");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(match_scikit_learn_however_rows_are_batched),
        cmocka_unit_test(roc_auc_counts_every_pair),
        cmocka_unit_test(what_is_undefined_is_null),
        cmocka_unit_test(an_unknown_class_is_wrong_and_a_tie_goes_to_the_first),
        cmocka_unit_test(finds_metrics_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
