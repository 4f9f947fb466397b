#include "report/tables.h"
#include "support/check.h"

/* `document` is JSON with single quotes. */
static void assert_rendered(void (*render)(et_text *, const json_t *), const char *document,
                            const char *expected) {
    et_text source = {0}, text = {0};
    for (const char *c = document; *c; c++) et_text_append(&source, *c == '\'' ? "\"" : c, 1);
    json_t *value = json_loads(source.data, 0, NULL);
    assert_non_null(value);
    render(&text, value);
    assert_string_equal(text.data, expected);
    json_decref(value);
    et_text_free(&text);
    et_text_free(&source);
}

TEST(columns_align_whatever_the_names) {
    assert_rendered(et_report_metrics,
                    "{'training': {'価格': {'loss': 0.5, 'rows': 12000}, 'a\\u001b': {'loss': 46167.2},"
                    "              'combined': {'loss': 1.25}},"
                    " 'test': {'価格': {'loss': 0.25, 'r2': null, 'rows': 3}, 'a\\u001b': {'loss': 12.5},"
                    "          'combined': {'loss': 2.0}}}",
                    "output    metric  training    test\n"
                    "価格      loss      0.5000  0.2500\n"
                    "          r2             -       -\n"
                    "          rows      12,000       3\n"
                    "a\\x1b     loss      46,167   12.50\n"
                    "combined  loss      1.2500  2.0000\n");
}

TEST(a_summary_tells_how_the_run_went) {
    assert_rendered(
        et_report_summary,
        "{'status': 'stopped_early', 'run': 'runs/a', 'epochs': 8, 'best_epoch': 3, 'parameters': 30722,"
        " 'metrics': {'validation': {'y': {'accuracy': 0.875}, 'combined': {'loss': 0.3}}},"
        " 'seconds': {'input': 0.5, 'forward': 1.49, 'callbacks': 0.01, 'total': 2.0},"
        " 'memory': {'planned_bytes': 20971520, 'peak_bytes': 19922944},"
        " 'engine': {'isa': 'avx2', 'threads': 2, 'precision': 'float32'}}",
        "output  metric    validation\n"
        "y       accuracy      0.8750\n"
        "\n"
        "Model:   30,722 parameters, from epoch 3 of 8 (stopped early)\n"
        "Time:    2.0 s: input 25%, forward 74%\n"
        "Memory:  19.0 MiB at peak, 20.0 MiB planned\n"
        "Engine:  avx2, float32, 2 threads\n"
        "Run:     runs/a\n");
}

TEST(folds_show_means_and_deviations) {
    assert_rendered(et_report_summary,
                    "{'status': 'time_limit', 'run': 'run', 'folds': [{}, {}, {}], 'seconds': {'total': 2.0},"
                    " 'metrics': {'test': {'y': {'accuracy': 0.875, 'r2': null, 'rows': 133.3}, 'combined': "
                    "{'loss': 0.3}}},"
                    " 'deviations': {'test': {'y': {'accuracy': 0.012, 'r2': null, 'rows': 0.5}, 'combined': "
                    "{'loss': 0.1}}}}",
                    "output  metric               test\n"
                    "y       accuracy  0.8750 ± 0.0120\n"
                    "        r2                      -\n"
                    "        rows                  133\n"
                    "\n"
                    "Folds:   3, as mean ± standard deviation (stopped at the time limit)\n"
                    "Time:    2.0 s\n"
                    "Run:     run\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_align_whatever_the_names),
        cmocka_unit_test(a_summary_tells_how_the_run_went),
        cmocka_unit_test(folds_show_means_and_deviations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
