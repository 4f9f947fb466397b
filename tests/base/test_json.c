/* Jansson's parser is the truth: with memory to spare, ours must accept and give the same. */
#include "base/json.h"
#include "base/random.h"
#include "support/check.h"

static const char document[] =
    "{\"a\": [0, -12, 9223372036854775807, 1.5e-3, -0.0, 2E+30, 4e-320, true, false, null],\r\n"
    "\t\"\\u00e9\\n\": \"é価\\\"\\\\\\/\\b\\f\\r\\t\\u0041\\u20AC\\ud83d\\ude00\", \"b\": {\"\": [[], {}], "
    "\"c\": \"\"}} ";

/* Returns whether the text is valid. It is copied so that the sanitizer sees a read past its end. */
static bool assert_parsed_alike(const char *text, size_t size) {
    et_error err;
    char *copy = malloc(size + !size);
    if (!copy) fail_now("out of memory");
    memcpy(copy, text, size);
    json_t *ours, *theirs = json_loadb(text, size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
    et_status status = et_json_parse(&ours, copy, size, &err);
    free(copy);
    if (status != (theirs ? ET_OK : ET_INVALID) || (theirs ? !json_equal(ours, theirs) : ours != NULL))
        fail_now("the parsers differ on %.*s", (int)size, text);
    json_decref(ours);
    json_decref(theirs);
    return status == ET_OK;
}

TEST(a_document_its_beginnings_and_its_mutations_are_read_as_jansson_reads_them) {
    static const char hostile[] = "\"\\{}[],:.-+eEu0d9ab \n\x01\x80\xc3";
    size_t size = strlen(document);
    for (size_t length = 0; length <= size; length++)
        assert_int_equal(assert_parsed_alike(document, length), length >= size - 1);
    int valid = 0;
    for (uint64_t trial = 0; trial < 20000; trial++) {
        char text[sizeof document];
        memcpy(text, document, sizeof document);
        for (uint64_t change = 0; change <= trial % 2; change++)
            text[et_random_bits(change, trial) % size] =
                hostile[et_random_bits(7 + change, trial) % strlen(hostile)];
        valid += assert_parsed_alike(text, size);
    }
    assert_in_range(valid, 1000, 19000);
}

TEST(a_refusal_names_the_line_and_the_cause) {
    static const char *const cases[][2] = {
        {"{\"a\": 1,\n\"a\": 2}", "line 2: the key \"a\" is there twice"},
        {"[1,\n\n2", "line 3: the text ends too soon"},
        {"[9223372036854775808]", "out of range"},
        {"[1e999]", "out of range"},
        {"[\"\\u0000\"]", "an escape is not valid"},
        {"[\"\xff\"]", "not UTF-8"},
        {"{} x", "more text follows"},
    };
    et_error err;
    json_t *value;
    for (size_t i = 0; i < ET_COUNT(cases); i++)
        assert_refused(et_json_parse(&value, cases[i][0], strlen(cases[i][0]), &err), cases[i][1]);
    char deep[100000];
    memset(deep, '[', sizeof deep);
    assert_refused(et_json_parse(&value, deep, sizeof deep, &err), "nested too deeply");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_document_its_beginnings_and_its_mutations_are_read_as_jansson_reads_them),
        cmocka_unit_test(a_refusal_names_the_line_and_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
