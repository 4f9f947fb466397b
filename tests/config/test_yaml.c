#include "fixture.h"

#include <locale.h>

TEST(reads_yaml_as_people_write_it) {
    static const example examples[] = {
        {"", "{}"},
        {"{\"a\": \"\\ud83d\\ude00 \\\\ud83d \\u00e9\"}", "{'a': '\xF0\x9F\x98\x80 \\\\ud83d \xC3\xA9'}"},
        {"# nothing\n---\n", "{}"},
        {"---\na: 1\n---\n", "{'a': 1}"},
        {"\xEF\xBB\xBF"
         "a: 1\r\nb:\r\n  - x y \r\n",
         "{'a': 1, 'b': ['x y']}"},
        {"{\n\t\"a\":[1.5,\"1\",null],\n\t\"b\": {}\n}", "{'a': [1.5, '1', null], 'b': {}}"},
        {"a: [1e-3, 1E3, .5, -2., +7, 1_000, 010]", "{'a': [0.001, 1000.0, 0.5, -2.0, 7, 1000, 10]}"},
        {"a: [., e3, 1e, 1.2.3, _1, .inf, 1e999]",
         "{'a': ['.', 'e3', '1e', '1.2.3', '_1', '.inf', '1e999']}"},
        {"a: [9223372036854775807, 9223372036854775808]",
         "{'a': [9223372036854775807, 9.223372036854775808e18]}"},
        {"a: [yes, No, True, off, y, 'yes']", "{'a': [true, false, true, false, 'y', 'yes']}"},
        {"a: [~, null, None, none]\nb:", "{'a': [null, null, null, 'none'], 'b': null}"},
        {"no: 1\n007: 2\n'<<': 3", "{'no': 1, '007': 2, '<<': 3}"},
        {"a: !!str 1\nb: !!python/tuple [1]", "{'a': '1', 'b': [1]}"},
        {"a: &x {k: [1]}\nb: *x\nc: &n 2\nd: *n", "{'a': {'k': [1]}, 'b': {'k': [1]}, 'c': 2, 'd': 2}"},
        {"a: &x {k: 1, m: 1}\nb: {k: 2, <<: [*x, {m: 3, n: 3}]}",
         "{'a': {'k': 1, 'm': 1}, 'b': {'k': 2, 'm': 1, 'n': 3}}"},
        {"a: &x {k: 1}\nb: {<<: *x, k: 2}", "{'a': {'k': 1}, 'b': {'k': 2}}"},
    };
    for (size_t i = 0; i < ET_COUNT(examples); i++) {
        et_config *config = fixture_read(examples[i].yaml);
        assert_json(et_config_root(config), examples[i].expected);
        et_config_free(config);
    }
}

static void assert_unreadable(const char *yaml, size_t size, const char *expected) {
    et_error err;
    et_config *config = fixture_read("kept: 1");
    assert_refused(et_config_read_text(config, yaml, size, "c.yaml", &err), expected);
    assert_json(et_config_root(config), "{'kept': 1}");
    et_config_free(config);
}

TEST(refuses_bad_yaml_by_line) {
    static const example examples[] = {
        {"a:\n  b: 1\n  b: 2", "c.yaml:3: a.b: repeated key; it is already on line 2"},
        {"f:\n- name: age\n  k: 1\n  k: 1", "c.yaml:4: f.age.k: repeated key"},
        {"a:\r\n\tb: 1", "c.yaml:2: this line is indented with a tab"},
        {"a:\n  b: 1\n\tc: 1", "c.yaml:3: this line is indented with a tab"},
        {"a: [1,\n  2\nb: 3", "c.yaml:3: invalid YAML"},
        {"a: 1\nb: caf\xE9 x", "c.yaml:2: this is not UTF-8 text"},
        {"a: 1\n---\nb: 2", "c.yaml:3: a second YAML document"},
        {"- a", "c.yaml:1: a config is made of `key: value` lines, but this is a list"},
        {"x,y\n1,2\n", "this is plain text"},
        {"```yaml\na: 1\n```", "c.yaml:1: remove Markdown's"},
        {"a:\n- b:\xC2\xA0x\n  c: 1", "c.yaml:2: this line holds a no-break space"},
        {"a: *x", "c.yaml:1: *x has no finished anchor"},
        {"a: &x [*x]", "*x has no finished anchor"},
        {"a: {<<: 1}", "`<<` takes a section"},
        {"a: {{ rate }}", "a key must be plain text"},
        {"a: !include b.yaml", "the tag !include is not supported"},
        {"a: \"x\\0y\"", "NUL"},
    };
    for (size_t i = 0; i < ET_COUNT(examples); i++)
        assert_unreadable(examples[i].yaml, strlen(examples[i].yaml), examples[i].expected);
    et_error err;
    et_config *config = fixture_read("");
    assert_refused(et_config_read_file(config, "absent.yaml", &err), "cannot open absent.yaml");
    et_config_free(config);
}

TEST(limits_size_depth_and_aliases) {
    et_text text = {0};
    et_text_puts(&text, "a0: &a0 x\n");
    for (int i = 1; i < 30; i++)
        et_text_printf(&text, "a%d: &a%d [*a%d, *a%d, *a%d]\n", i, i, i - 1, i - 1, i - 1);
    assert_unreadable(text.data, text.length, "aliases repeat more than 200000 values");
    text.length = 0;
    et_text_puts(&text, "a0: &a0 x\n");
    for (int i = 1; i < 40; i++) et_text_printf(&text, "a%d: &a%d [*a%d]\n", i, i, i - 1);
    assert_unreadable(text.data, text.length, "c.yaml:33: nested more than 32 levels");
    text.length = 0;
    for (int i = 0; i < 100000; i++) et_text_puts(&text, "[");
    assert_unreadable(text.data, text.length, "nested more than 32 levels");
    et_text_printf(&text, "%*s", 16 << 20, "");
    assert_unreadable(text.data, text.length, "at most 16 MiB");
    et_text_free(&text);
}

TEST(a_later_source_wins) {
    et_error err;
    et_config *config = fixture_read("a: {b: 1, c: [1, 2]}\no: {type: sgd, momentum: 1}");
    const char *later = "a: {c: [3], d: 4}\no: {type: adam}";
    assert_ok(et_config_read_text(config, later, strlen(later), "d.yaml", &err));
    assert_json(et_config_root(config), "{'a': {'b': 1, 'c': [3], 'd': 4}, 'o': {'type': 'adam'}}");
    et_config_free(config);
}

static void assert_written(const char *yaml, const char *expected) {
    et_config *config = fixture_read(yaml);
    et_text text = {0};
    et_yaml_write(&text, et_config_root(config));
    assert_string_equal(text.data, expected);
    et_text_free(&text);
    et_config_free(config);
}

TEST(writes_tidy_yaml) {
    assert_written(
        "{f: [{name: a b, e: {k: ~}}, {name: 'no'}], l: [[1], []], m: {}, t: ['1', 'a: b', '<UNK>']}",
        "f:\n  - name: a b\n    e:\n      k: null\n  - name: \"no\"\nl:\n  - [1]\n  - []\nm: {}\n"
        "t: [\"1\", \"a: b\", \"<UNK>\"]\n");
    assert_written("r: [0.1, 1e-3, 1e-8, 1200., -0., 1.25e20, 0.30000000000000004]",
                   "r: [0.1, 0.001, 1.0e-08, 1200.0, -0.0, 1.25e+20, 0.30000000000000004]\n");
}

TEST(what_is_written_reads_back) {
    static const char *const texts[] = {
        "",   " a", "a ", "None", "~",       "1_0",      "- a",      "a #b",         "<<",
        "\"", "\\", "'",  "a\nb", "\t\r\x1", "\xC2\x85", "\xC3\xA9", "\xE2\x80\xA8", "\xF0\x9F\x98\x80"};
    json_t *reals = json_array(), *tree = json_pack("{so}", "reals", reals);
    for (size_t i = 0; i < ET_COUNT(texts); i++) json_object_set_new(tree, texts[i], json_string(texts[i]));
    char long_key[2000] = "";
    memset(long_key, 'k', sizeof long_key - 1);
    json_array_append_new(reals, json_pack("{s{si}si}", long_key, "a", 1, "b", 2));
    for (int power = -1074; power < 1024; power += 3)
        json_array_append_new(reals, json_real(ldexp(sin(power), power)));
    et_text text = {0};
    et_yaml_write(&text, tree);
    et_config *config = fixture_read(text.data);
    assert_true(json_equal(et_config_root(config), tree));
    et_config_free(config);
    et_text_free(&text);
    json_decref(tree);
}

TEST(numbers_ignore_the_locale) {
    if (!setlocale(LC_NUMERIC, "de_DE.UTF-8")) {
        print_message("the locale de_DE.UTF-8 is not installed\n");
        skip();
    }
    assert_written("r: [1.5, 2.5e-7]", "r: [1.5, 2.5e-07]\n");
    setlocale(LC_NUMERIC, "C");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_yaml_as_people_write_it),
        cmocka_unit_test(refuses_bad_yaml_by_line),
        cmocka_unit_test(limits_size_depth_and_aliases),
        cmocka_unit_test(a_later_source_wins),
        cmocka_unit_test(writes_tidy_yaml),
        cmocka_unit_test(what_is_written_reads_back),
        cmocka_unit_test(numbers_ignore_the_locale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
