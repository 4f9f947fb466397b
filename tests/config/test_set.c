#include "fixture.h"

TEST(sets_by_key_index_and_name) {
    static const struct {
        const char *yaml, *assignment, *expected;
    } examples[] = {
        {"", "a.b.c=1e-3", "{'a': {'b': {'c': 0.001}}}"},
        {"a:", "a.b=x=y", "{'a': {'b': 'x=y'}}"},
        {"a: 1", "a=", "{'a': null}"},
        {"", "delimiter=|", "{'delimiter': '|'}"},
        {"a: {b: 1, c: 2}", "a={c: [3]}", "{'a': {'b': 1, 'c': [3]}}"},
        {"a: [{k: 1}]", "a.1.k=2", "{'a': [{'k': 1}, {'k': 2}]}"},
        {"", "a.0.k=1", "{'a': [{'k': 1}]}"},
        {"", "a.0=1", "{'a': {'0': 1}}"},
        {"a: [1, 2]", "a.1=5", "{'a': [1, 5]}"},
        {"f: [{name: x}, {name: 0}]", "f.0.k=1", "{'f': [{'name': 'x'}, {'name': 0, 'k': 1}]}"},
        {"f: [{name: x, encoder: dense}]", "x.encoder.k=1",
         "{'f': [{'name': 'x', 'encoder': {'type': 'dense', 'k': 1}}]}"},
        {"f: [{name: a}, {name: a.b}]", "a.b.k=1", "{'f': [{'name': 'a'}, {'name': 'a.b', 'k': 1}]}"},
        {"f: [{name: seed}]", "seed=1", "{'f': [{'name': 'seed'}], 'seed': 1}"},
    };
    for (size_t i = 0; i < ET_COUNT(examples); i++) {
        et_error err;
        et_config *config = fixture_read(examples[i].yaml);
        assert_ok(et_config_set(config, examples[i].assignment, &err));
        assert_json(et_config_root(config), examples[i].expected);
        et_config_free(config);
    }
}

TEST(the_index_after_the_last_adds_an_item) {
    et_error err;
    et_config *config = fixture_read("input_features: [{name: age, type: number}]");
    assert_ok(et_config_set(config, "input_features.1={name: size, type: number}", &err));
    const json_t *inputs = et_get(et_config_root(config), "input_features");
    assert_int_equal(json_array_size(inputs), 2);
    assert_string_equal(et_get_text(json_array_get(inputs, 1), "name"), "size");
    et_config_free(config);
}

TEST(messages_name_the_assignment) {
    static const example examples[] = {
        {"trainer.epochs", "--set trainer.epochs: expected PATH=VALUE"},
        {"trainer..epochs=1", "--set trainer..epochs=1: the path has an empty part"},
        {"trainer.=1", "the path has an empty part"},
        {"trainer.epochs=[1", "--set trainer.epochs=[1: invalid YAML"},
        {"caf\xE9=1", "not UTF-8"},
        {"input_features.agee.type=x", "did you mean `age`?"},
        {"input_features.2.type=x", "`2` is neither the name nor the index"},
        {"a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a=1", "more than 32 parts"},
        {"trainer.epoch=1", "--set trainer.epoch=1: trainer.epoch: unknown key; did you mean `epochs`?"},
        {"traner.epochs=1", "--set traner.epochs=1: traner: unknown key; did you mean `trainer`?"},
        {"age.encoder=ple", "--set age.encoder=ple: input_features.age.encoder.type: Ludwig's `ple`"},
    };
    for (size_t i = 0; i < ET_COUNT(examples); i++) {
        et_error err;
        et_config *config = fixture_read("trainer: {epochs: 2}\ninput_features: [{name: age, type: number}]");
        et_status status = et_config_set(config, examples[i].yaml, &err);
        if (status == ET_OK) status = et_config_check(config, &fixture_schema, NULL, &err);
        assert_refused(status, examples[i].expected);
        et_config_free(config);
    }
}

TEST(an_assignment_wins_over_another_spelling) {
    et_error err;
    et_config *config = fixture_read("trainer: {shuffle: true}");
    assert_ok(et_config_set(config, "trainer.should_shuffle=no", &err));
    assert_ok(et_config_set(config, "defaults.number.preprocessing.fill_value=No", &err));
    assert_ok(et_config_check(config, &fixture_schema, NULL, &err));
    assert_json(et_config_root(config), "{'trainer': {'should_shuffle': false}, 'defaults': {'number': "
                                        "{'preprocessing': {'fill_value': 'No'}}}}");
    et_config_free(config);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sets_by_key_index_and_name),
        cmocka_unit_test(the_index_after_the_last_adds_an_item),
        cmocka_unit_test(messages_name_the_assignment),
        cmocka_unit_test(an_assignment_wins_over_another_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
