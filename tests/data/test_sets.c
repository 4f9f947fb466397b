#include "data/fixture.h"

#define TOKENS(type, keys) "input_features: [{name: x, type: " type ", preprocessing: {" keys "}}]\n"

static void expect_tokens(et_tokenizer tokenizer, const char *text, const char *expected) {
    et_tokens tokens = {.tokenizer = tokenizer};
    et_text found = {0};
    et_text_puts(&found, "");
    et_tokens_start(&tokens, text, false);
    while (et_tokens_next(&tokens)) et_text_printf(&found, "%s|", tokens.token.data);
    assert_string_equal(found.data, expected);
    et_text_free(&found);
    et_text_free(&tokens.token);
}

TEST(tokenizers_cut_as_ludwigs_do) {
    expect_tokens(ET_BY_SPACE, " a  b\tc, d ", "a|b\tc,|d|");
    expect_tokens(ET_BY_WORD, "Don't\u00a0go_2, «café»!!", "Don|'|t|go_2|,|«|café|»|!|!|");
    expect_tokens(ET_BY_COMMA, "new york , ,paris,\t", "new york|paris|");
    expect_tokens(ET_BY_UNDERSCORE, "a _ b__c d", "a|b|c d|");
    expect_tokens(ET_BY_CHARACTER, "é 水", "é| |水|");
    expect_tokens(ET_WHOLE, " a b ", " a b |");
    expect_tokens(ET_WHOLE_STRIPPED, " a b\u2003", "a b|");
    expect_tokens(ET_BY_WORD, "", "");
}

static et_status fit_text(fixture *f, const char *text, const char *yaml) {
    f->files.validation = true;
    return prepare(f, write_text(f, text), yaml, "y");
}

/* "label*count" for each item of the first input's row. */
static void expect_items(fixture *f, uint32_t row, const char *expected) {
    const et_feature *feature = f->features->inputs;
    size_t room = 2 * (size_t)feature->most_items;
    int32_t *items = et_pool_alloc(&f->pool, room, sizeof *items);
    et_text found = {0};
    memset(items, 0x7f, room * sizeof *items);
    et_gather_ids(f->source, feature, &row, 1, items, room);
    et_text_puts(&found, "");
    for (size_t i = 0; i < room && items[i + 1]; i += 2)
        et_text_printf(&found, "%s%s*%d", i ? " " : "", feature->labels[items[i]], items[i + 1]);
    assert_string_equal(found.data, expected);
    et_text_free(&found);
}

static const char baskets[] = "x,y\nb a b,1.5\nc b,2.5\n,3.5\nc b,4.5\nA,5.5\n";

DATA_TEST(sets_ignore_repeats_and_bags_count_them) {
    assert_done(fit_text(f, baskets, TOKENS("set", "")));
    expect_items(f, 0, "b*1 a*1");
    expect_items(f, 2, "<UNK>*1");
    assert_done(fit_text(f, baskets, TOKENS("bag", "")));
    expect_items(f, 0, "b*2 a*1");
    assert_done(bind_other(f, write_text(f, "x,z\nnew a new A b c,1\n"), false));
    expect_items(f, 0, "b*1 c*1 A*1 a*1 <UNK>*2");
    assert_done(fit_text(f, baskets, TOKENS("bag", "lowercase: true, most_common: 2")));
    expect_items(f, 1, "b*1 <UNK>*1");
    expect_items(f, 4, "a*1");
}

DATA_TEST(missing_sets_follow_their_strategy) {
    assert_done(fit_text(f, baskets, TOKENS("set", "fill_value: none at all")));
    expect_items(f, 2, "all*1 at*1 none*1");
    assert_done(fit_text(f, baskets, TOKENS("set", "fill_value: ''")));
    expect_items(f, 2, "");
    assert_done(fit_text(f, baskets, TOKENS("set", "missing_value_strategy: fill_with_mode")));
    expect_items(f, 2, "b*1 c*1");
    assert_done(fit_text(f, baskets, TOKENS("set", "missing_value_strategy: ffill")));
    expect_items(f, 2, "b*1 c*1");
}

DATA_TEST(lists_of_labels_are_inferred_as_sets) {
    assert_done(fit_text(f, "x,y\n\"['ice cream', 'tea']\",1.5\n[],2.5\n\"[\"\"tea\"\"]\",3.5\n", ""));
    assert_string_equal(show_features(f), "x:set > y:number");
    expect_items(f, 0, "tea*1 ice cream*1");
    expect_items(f, 1, "");
}

DATA_TEST(lists_of_sentences_are_text) {
    et_text text = {0};
    et_text_puts(&text, "x,z,y\n");
    for (int i = 0; i < 40; i++)
        et_text_printf(&text, "\"['it is %d', 'and not %d']\",%d,%d.5\n", i, i + 1, i % 7, i);
    assert_done(prepare(f, write_built(f, &text), "", "y"));
    assert_string_equal(show_features(f), "x:text z:number > y:number");
}

DATA_TEST(a_set_target_marks_its_labels_and_counts_the_unseen) {
    assert_done(fit_text(f, "x,y\n1,a b\n2,\n4,b\n", "output_features: [{name: y, type: set}]"));
    assert_int_equal(f->splits[ET_TRAINING].count, 2);
    assert_done(bind_other(f, write_text(f, "x,y\n1,a new newer\n2,\n"), true));
    float values[4];
    int32_t unknown;
    const uint32_t rows[] = {0, 1};
    et_gather_values(f->source, f->features->outputs, rows, 2, values, 2);
    assert_memory_equal(values, ((float[]){0, 1, 0, 0}), sizeof values);
    et_gather_unknown(f->source, f->features->outputs, rows, 1, &unknown);
    assert_int_equal(unknown, 2);
    assert_int_equal(et_gather_presence(f->source, f->features->outputs, rows, 2, NULL, 1), 1);
    assert_rejected(fit_text(f, "x,y\n1,[]\n2,[]\n", "output_features: [{name: y, type: set}]"),
                    "an empty set");
}

DATA_TEST(a_row_far_fuller_than_any_in_training_keeps_its_commonest_tokens) {
    et_text text = {0};
    et_text_puts(&text, "x,y\n");
    for (int i = 0; i < 400; i++) et_text_printf(&text, "t%03d,%d.5\n", i, i);
    f->files.validation = true;
    assert_done(prepare(f, write_built(f, &text), TOKENS("set", ""), "y"));
    et_text expected = {0};
    et_text_puts(&text, "x,y\nnew");
    for (int i = 400; i--;) et_text_printf(&text, " t%03d", i);
    et_text_puts(&text, ",1\n");
    for (int i = 0; i < 256; i++) et_text_printf(&expected, "%st%03d*1", i ? " " : "", i);
    assert_done(bind_other(f, write_built(f, &text), false));
    assert_heard("a row has 400 distinct tokens; only the 256 commonest");
    expect_items(f, 0, expected.data);
    et_text_free(&expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokenizers_cut_as_ludwigs_do),
        data_test(sets_ignore_repeats_and_bags_count_them),
        data_test(missing_sets_follow_their_strategy),
        data_test(lists_of_labels_are_inferred_as_sets),
        data_test(lists_of_sentences_are_text),
        data_test(a_set_target_marks_its_labels_and_counts_the_unseen),
        data_test(a_row_far_fuller_than_any_in_training_keeps_its_commonest_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
