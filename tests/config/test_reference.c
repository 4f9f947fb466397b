#include "config/reference.h"

#include "fixture.h"

TEST(describes_each_section_once) {
    static const char *const parts[] = {
        "| `input_features` | list, each: [section](#input_features) | required |",
        "\n## `trainer`\n\nHow the model learns.\n\n| Key | Takes | Default | Meaning |\n",
        "| `batch_size` | whole number; or `auto` | `auto` |",
        "| `learning_rate` | number, above 0 | `0.001` |",
        "| `type` | [adam](#traineroptimizeradam), [sgd](#traineroptimizersgd) | `adam` |",
        "\n### `trainer.optimizer[sgd]`\n",
        "| `dropout` | number, at least 0 and below 1 | `0` | Share \\| dropped. |",
        "| `norm` | `batch`, `layer` | `null` | Not supported: `ghost`. |",
        "The value itself.\n\nNo further keys.\n",
        "Other spellings: `shuffle` (for `should_shuffle`).",
        "as they change no result: `shuffle_buffer_size`.",
        "refused: `model_soup`, `modality_dropout` (unless `0`).",
    };
    et_text page = {0};
    et_reference_write(&page, &fixture_schema);
    assert_false(page.failed);
    for (size_t i = 0; i < ET_COUNT(parts); i++) assert_contains(page.data, parts[i]);
    assert_null(strstr(strstr(page.data, "`fill_value`") + 1, "`fill_value`"));
    assert_contains(strstr(page.data, "## `defaults.number`"), "[section](#input_featurespreprocessing)");
    et_text_free(&page);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(describes_each_section_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
