#include "data/fixture.h"

#include "data/sequence.h"
#include "data/spacing.h"

#define ALL_ROWS "preprocessing: {split: {probabilities: [1, 0, 0]}}, "
#define INPUT(type, keys)                                                                                    \
    "{" ALL_ROWS "input_features: [{name: x, type: " type ", preprocessing: {" keys "}}]}"
#define OUTPUT(type, keys)                                                                                   \
    "{" ALL_ROWS "output_features: [{name: y, type: " type ", preprocessing: {" keys "}}]}"

enum {
    MOST_TOKENS = 32
};

static et_status fit_text(fixture *f, const char *text, const char *yaml) {
    return prepare(f, write_text(f, text), yaml, "y");
}

static uint32_t gather(fixture *f, const et_feature *feature, uint32_t row, int32_t ids[MOST_TOKENS]) {
    uint32_t length = et_sequence_length(f->source, feature, row);
    assert_true(length >= (uint32_t)feature->shortest && length <= (uint32_t)feature->longest);
    et_sequence_tokens(f->source, feature, row, 0, MOST_TOKENS, ids);
    assert_int_equal(ids[length], ET_PADDING_TOKEN);
    return length;
}

static void expect_tokens(fixture *f, const et_feature *feature, uint32_t row, const char *expected) {
    int32_t ids[MOST_TOKENS];
    et_text text = {0};
    for (uint32_t i = 0, length = gather(f, feature, row, ids); i < length; i++)
        et_text_printf(&text, "%s%s", i ? "|" : "", feature->labels[ids[i]]);
    assert_string_equal(text.data, expected);
    et_text_free(&text);
}

DATA_TEST(ids_follow_the_counts_in_the_training_rows) {
    assert_done(fit_text(f, "x,split,y\n\"b, a b\",0,1\nÄb b,0,2\n,0,3\nheld out b and long,2,4\n",
                         "{preprocessing: {split: {type: fixed}}, input_features: [{name: x, type: text}]}"));
    const et_feature *x = f->features->inputs;
    assert_int_equal(x->classes, ET_FIRST_TOKEN + 4);
    assert_string_equal(x->labels[ET_FIRST_TOKEN], "b");
    assert_int_equal(x->longest, 6);
    assert_true(x->mean_length == 13.0 / 3);
    expect_tokens(f, x, 0, "<SOS>|b|,|a|b|<EOS>");
    expect_tokens(f, x, 1, "<SOS>|Äb|b|<EOS>");
    expect_tokens(f, x, 2, "<SOS>|<UNK>|<EOS>");
    expect_tokens(f, x, 3, "<SOS>|<UNK>|<UNK>|b|<UNK>|<UNK>");
    assert_heard("1 of 4 rows of 'x' are cut to 6 tokens, which is the most that training kept");
}

DATA_TEST(keys_limit_the_vocabulary_and_the_length) {
    const char *table = "x,y\nA a b c,1\nb <EOS> b,2\n,3\n";
    static const char *const cases[][2] = {
        {INPUT("sequence", "min_count: 2, lowercase: true"), "<SOS>|a|a|b|<UNK>|<EOS>"},
        {INPUT("sequence", "most_common: 1"), "<SOS>|<UNK>|<UNK>|b|<UNK>|<EOS>"},
        {INPUT("sequence", "max_sequence_length: 3"), "<SOS>|A|a"},
        {INPUT("sequence", "tokenizer: characters, sequence_length: 4"), "<SOS>|A| |a"},
    };
    for (size_t i = 0; i < ET_COUNT(cases); i++) {
        assert_done(fit_text(f, table, cases[i][0]));
        expect_tokens(f, f->features->inputs, 0, cases[i][1]);
    }
    assert_heard("to 4 tokens, which is its preprocessing.sequence_length");
    assert_done(fit_text(f, table, INPUT("sequence", "sequence_length: 20, fill_value: c b")));
    assert_int_equal(f->features->inputs->longest, 20);
    expect_tokens(f, f->features->inputs, 2, "<SOS>|c|b|<EOS>");
    int32_t ids[MOST_TOKENS];
    gather(f, f->features->inputs, 1, ids);
    assert_true(ids[2] >= ET_FIRST_TOKEN); /* data cannot end a row early */
    assert_done(fit_text(f, table, INPUT("sequence", "missing_value_strategy: ffill")));
    expect_tokens(f, f->features->inputs, 2, "<SOS>|b|<EOS>|b|<EOS>");
    assert_rejected(fit_text(f, "x,y\n1,a\n2,b\n", OUTPUT("text", "min_count: 2")), "no token that often");
}

DATA_TEST(tied_inputs_share_their_ids) {
    assert_done(fit_text(f, "a,b,c,d,y\np q,q r r r,u,w,1\np,,v,,2\n",
                         "{" ALL_ROWS
                         "input_features: [{name: a, type: text, tied: b}, {name: b, type: text}, "
                         "{name: c, type: category}, {name: d, type: category, tied: c}]}"));
    const et_feature *inputs = f->features->inputs;
    for (int i = 0; i < 2; i++) {
        assert_int_equal(inputs[i].classes, ET_FIRST_TOKEN + 3);
        assert_int_equal(inputs[i].longest, 6);
        assert_string_equal(inputs[i].labels[ET_FIRST_TOKEN], "r");
    }
    expect_tokens(f, inputs, 0, "<SOS>|p|q|<EOS>");
    int32_t ids[4];
    et_gather_ids(f->source, &inputs[2], (uint32_t[]){0, 1}, 2, ids, 1);
    et_gather_ids(f->source, &inputs[3], (uint32_t[]){0, 1}, 2, ids + 2, 1);
    assert_memory_equal(ids, ((int32_t[]){1, 2, 4, 3}), sizeof ids);
    assert_int_equal(inputs[2].classes, 5);
}

DATA_TEST(lists_hold_tokens_sentences_or_answers) {
    const char *table = "x,y\n\"['a b', '', 'c.']\",\"['d e', 'f']\"\n[],['g']\n";
    assert_done(fit_text(f, table,
                         "{" ALL_ROWS "input_features: [{name: x, type: text}, {name: z, column: x, type: "
                         "sequence}], output_features: [{name: y, type: text}]}"));
    expect_tokens(f, f->features->inputs, 0, "<SOS>|a|b|c|.|<EOS>");
    expect_tokens(f, f->features->inputs, 1, "<SOS>|<EOS>");
    expect_tokens(f, f->features->inputs + 1, 0, "<SOS>|a b|c.|<EOS>");
    expect_tokens(f, f->features->outputs, 0, "<SOS>|d|e|<EOS>");
    et_text answers = {0};
    assert_int_equal(et_sequence_references(f->source, f->features->outputs, 0, &answers), 2);
    assert_memory_equal(answers.data, "d e\0f", 6);
    et_text_free(&answers);
}

static void expect_same_text(fixture *f, const et_feature *output, const char *const *texts, uint32_t count) {
    et_text text = {0};
    for (uint32_t row = 0; row < count; row++) {
        int32_t ids[MOST_TOKENS];
        et_detokenize(output, ids + 1, gather(f, f->features->outputs, row, ids) - 1, &text);
        assert_string_equal(text.data, texts[row]);
    }
    et_text_free(&text);
}

static void expect_round_trips(fixture *f, const char *yaml, const char *const *texts, uint32_t count) {
    et_text table = {0};
    et_text_puts(&table, "x\ty\n");
    for (uint32_t row = 0; row < 2 * count; row++)
        et_text_printf(&table, "%u.5\t%s\n", row, texts[row % count]);
    assert_done(prepare(f, write_built(f, &table), yaml, "y"));
    json_t *json;
    et_features *loaded;
    assert_done(et_features_to_json(f->features, &json, &f->err));
    assert_done(et_features_from_json(&loaded, json, &f->err));
    expect_same_text(f, loaded->outputs, texts, count);
    et_features_free(loaded);
    json_t *saved = json_array_get(json_object_get(json, "outputs"), 0);
    json_object_set_new(saved, "spacing", json_string("00"));
    assert_rejected(et_features_from_json(&loaded, json, &f->err), "'spacing'");
    json_decref(json);
}

DATA_TEST(detokenizing_restores_the_training_texts_spacing) {
    static const char *const english[] = {"A man's T-shirt (red) says \"hi\", and he waves.",
                                          "He says \"no\" & goes. Why, then?"},
                             *const french[] = {"Alors, pourquoi ? Il dit : « non », c'est tout."},
                             *const tokenized[] = {"it 's here , at last ."}, *const letters[] = {"a b-c"};
    expect_round_trips(f, OUTPUT("text", ""), english, 2);
    expect_round_trips(f, OUTPUT("text", ""), french, 1);
    expect_round_trips(f, OUTPUT("text", ""), tokenized, 1);
    expect_round_trips(f, OUTPUT("sequence", ""), english, 2);
    expect_round_trips(f, OUTPUT("sequence", "tokenizer: characters"), letters, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(ids_follow_the_counts_in_the_training_rows),
        data_test(keys_limit_the_vocabulary_and_the_length),
        data_test(tied_inputs_share_their_ids),
        data_test(lists_hold_tokens_sentences_or_answers),
        data_test(detokenizing_restores_the_training_texts_spacing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
