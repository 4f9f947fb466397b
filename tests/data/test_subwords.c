/* The rows of texts with a pretrained tokenizer. tests/cli/test_tokenizers.py checks the tokenizers
 * themselves. */
#include "data/fixture.h"

#include "data/sequence.h"
#include "data/spacing.h"

#include <unistd.h>

#define ALL_ROWS "preprocessing: {split: {probabilities: [1, 0, 0]}}, "
#define KEYS "tokenizer: hf_tokenizer, pretrained_model_name_or_path: ."
#define TEXT(name, keys) "{name: " name ", type: text, preprocessing: {" KEYS ", " keys "}}"
#define INPUT(keys) "{" ALL_ROWS "input_features: [" TEXT("x", keys) "]}"
#define FRAME "{\"type\": \"BertProcessing\", \"cls\": [\"\", 4], \"sep\": [\"\", 5]}"
#define END_ALONE "{\"type\": \"TemplateProcessing\", \"single\": [{\"seq\": \"A\"}, {\"ids\": [5]}]}"

enum {
    MOST_TOKENS = 16
};

static void write_tokenizer(fixture *f, const char *processor, const char *first_word) {
    et_text text = {0};
    et_text_printf(&text,
                   "{\"added_tokens\": [{\"id\": 3, \"content\": \"[UNK]\", \"special\": true}, {\"id\": 6, "
                   "\"content\": \"[PAD]\", \"special\": true}],"
                   " \"pre_tokenizer\": {\"type\": \"BertPreTokenizer\"}, \"post_processor\": %s,"
                   " \"decoder\": {\"type\": \"WordPiece\", \"prefix\": \"##\"},"
                   " \"model\": {\"unk_token\": \"[UNK]\", \"continuing_subword_prefix\": \"##\", "
                   "\"max_input_chars_per_word\": 9,"
                   " \"vocab\": {\"%s\": 0, \"b\": 1, \"##b\": 2, \"[UNK]\": 3, \"[CLS]\": 4, \"[SEP]\": 5, "
                   "\"[PAD]\": 6, \"T\": 7}}}",
                   processor, first_word);
    write_bytes(f, "tokenizer.json", text.data, text.length);
    et_text_free(&text);
    assert_int_equal(chdir(f->folder.text), 0);
}

static void expect_row(fixture *f, const et_feature *feature, uint32_t row, const char *expected) {
    int32_t ids[MOST_TOKENS];
    uint32_t length = et_sequence_length(f->source, feature, row);
    et_text text = {0};
    assert_in_range(length, feature->shortest, feature->longest);
    et_sequence_tokens(f->source, feature, row, 0, MOST_TOKENS, ids);
    assert_int_equal(ids[length], 6);
    for (uint32_t i = 0; i < length; i++)
        et_text_printf(&text, "%s%s", i ? " " : "", feature->labels[ids[i]]);
    assert_string_equal(text.data, expected);
    et_text_free(&text);
}

DATA_TEST(a_long_row_loses_tokens_but_keeps_its_template) {
    write_tokenizer(f, FRAME, "a");
    assert_done(
        prepare(f, write_text(f, "x,y\nabb,1\na b ab a,2\n,3\nA,4\n"), INPUT("max_sequence_length: 5"), "y"));
    const et_feature *x = f->features->inputs;
    expect_row(f, x, 0, "[CLS] a ##b ##b [SEP]");
    expect_row(f, x, 1, "[CLS] a b a [SEP]");
    expect_row(f, x, 2, "[CLS] [UNK] [SEP]");
    expect_row(f, x, 3, "[CLS] [UNK] [SEP]");
    assert_true(x->mean_length == 4 && x->classes == 8);
    assert_heard("1 of 4 rows of 'x' are cut to 5 tokens, which is its preprocessing.max_sequence_length");
}

DATA_TEST(a_prefix_keeps_its_case_and_parts_are_joined) {
    write_tokenizer(f, END_ALONE, "a");
    const char *rows =
        "{\"x\": [\"A\", \"b a\"], \"y\": [\"ab b\", \"a\"]}\n{\"x\": [\"b\"], \"y\": [\"b\"]}\n";
    assert_done(prepare(f, write_bytes(f, "data.jsonl", rows, strlen(rows)),
                        "{" ALL_ROWS "input_features: [" TEXT(
                            "x", "prefix: 'T ', lowercase: true") "], output_features: [" TEXT("y", "") "]}",
                        NULL));
    expect_row(f, f->features->inputs, 0, "T a b a [SEP]");
    expect_row(f, f->features->outputs, 0, "[PAD] a ##b b [SEP]");
    et_text text = {0};
    et_detokenize(f->features->outputs, (int32_t[]){6, 0, 2, 99, 3, 1, 5, 0}, 8, &text);
    assert_string_equal(text.data, "ab b");
    et_text_free(&text);

    json_t *json, *again;
    et_features *read;
    assert_done(et_features_to_json(f->features, &json, &f->err));
    assert_int_equal(json_array_size(et_get(json, "tokenizers")), 1);
    assert_done(et_features_from_json(&read, json, &f->err));
    assert_done(et_features_to_json(read, &again, &f->err));
    assert_true(json_equal(json, again) && read->outputs->special.start == 6);
    et_features_free(read);
    json_object_del(json, "tokenizers");
    assert_rejected(et_features_from_json(&read, json, &f->err), "'subwords' is missing or not valid");
    json_decref(json);
    json_decref(again);
}

DATA_TEST(a_row_is_never_empty_and_a_target_needs_an_end) {
    write_tokenizer(f, "null", "a");
    const char *path = write_text(f, "x,y\na,a\n,b\n");
    assert_done(prepare(f, path, INPUT("fill_value: ''"), "y"));
    expect_row(f, f->features->inputs, 1, "[PAD]");
    assert_rejected(prepare(f, path,
                            "{" ALL_ROWS
                            "input_features: [" TEXT("x", "") "], output_features: [" TEXT("y", "") "]}",
                            NULL),
                    "no token that ends a text");
}

DATA_TEST(tied_inputs_share_the_tokenizer) {
    write_tokenizer(f, FRAME, "a");
    const char *path = write_text(f, "x,z,y\na,b ab,1\nb,a,2\n");
    assert_done(prepare(
        f, path, "{" ALL_ROWS "input_features: [" TEXT("x", "") ", {name: z, type: text, tied: x}]}", "y"));
    expect_row(f, &f->features->inputs[1], 0, "[CLS] b a ##b [SEP]");
    assert_int_equal(f->features->inputs->longest, 5);
    assert_rejected(
        prepare(f, path,
                "{" ALL_ROWS
                "input_features: [{name: x, type: text}, {name: z, type: text, tied: x, preprocessing: {" KEYS
                "}}]}",
                "y"),
        "it must be that of 'x'");
}

/* Row r spells r in binary, so there are several waves of distinct texts. */
DATA_TEST(threads_keep_the_order_and_the_cache_follows_the_tokenizer_s_content) {
    enum {
        BITS = 15
    };
    et_text table = {0};
    et_text_puts(&table, "x,y\n");
    for (uint32_t row = 0; row < ET_LARGE_ROWS; row++) {
        for (int bit = 0; bit < BITS; bit++) et_text_puts(&table, row >> bit & 1 ? "b " : "a ");
        et_text_puts(&table, row % 3 ? ",0\n" : ",1\n");
    }
    write_built(f, &table);
    for (int pass = 0; pass < 2; pass++) {
        write_tokenizer(f, "null", pass ? "c" : "a");
        assert_done(prepare(f, "data.csv", INPUT(""), "y"));
        for (uint32_t row = 0; row < ET_LARGE_ROWS; row += 7) {
            int32_t ids[BITS];
            et_sequence_tokens(f->source, f->features->inputs, row, 0, BITS, ids);
            for (int bit = 0; bit < BITS; bit++)
                assert_int_equal(ids[bit], row >> bit & 1 ? 1 : pass ? 3 : 0);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(a_long_row_loses_tokens_but_keeps_its_template),
        data_test(a_prefix_keeps_its_case_and_parts_are_joined),
        data_test(a_row_is_never_empty_and_a_target_needs_an_end),
        data_test(tied_inputs_share_the_tokenizer),
        data_test(threads_keep_the_order_and_the_cache_follows_the_tokenizer_s_content),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
