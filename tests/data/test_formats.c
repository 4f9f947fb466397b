/* JSON, lists in cells, and tables large enough to be built in many chunks. */
#include "base/random.h"
#include "data/fixture.h"

#include <glob.h>
#include <stdio.h>

static void expect(fixture *f, const char *text, const char *table) {
    assert_done(open_table(f, write_text(f, text), ""));
    assert_string_equal(show_table(f), table);
}

static void expect_refusal(fixture *f, const char *text, const char *message) {
    assert_rejected(open_table(f, write_text(f, text), ""), message);
}

DATA_TEST(objects_are_rows) {
    expect(f, "{\"a\": 1, \"b\": \" x \"}\r\n\r\n{\"c\": true, \"a\": null}\n{}\n{\"b\": \"\", \"a\": -2e3}",
           "a|b|c/1|x|~/~|~|true/~|~|~/-2000|~|~");
    assert_int_equal(f->table->lines[1], 3);
    expect(f, "[{\"p\": {\"q\": 1, \"r\": {\"s\": NaN}}, \"t\": \"\\u00e9\\ud83d\\ude00\\\"\\ud800\"}]",
           "p.q|p.r.s|t/1|~|é\U0001F600\"\ufffd");
    expect(f, "{\"a\": 1, \"b\": [ \"x\",\n2,{\"k\":null} ]}", "a|b/1|[\"x\", 2, {\"k\": null}]");
    expect(f, "```json\n[{\"a\": \"x\u00a0y\"}, // the first\n]\n```", "a/x y");
    expect_refusal(f, "{\"a\": 1}\n{\"a\": 1, \"a\": 2}", ":2: the key 'a' appears twice");
    expect_refusal(f, "{\"a\": yes}", ":1: not valid JSON: expected a value, found 'yes}'");
    expect_refusal(f, "{'a': 1}", "a key in double quotes");
    expect_refusal(f, "[{\"a\": 1}] x", "nothing after the array");
    expect_refusal(f, "[[1, 2], [3, 4]]", "expected an object");
    expect_refusal(f, "{\"version\": 1, \"data\": [{\"a\": 1}]}", "one JSON object");
    expect_refusal(f, "[]", "holds no table");
}

DATA_TEST(json_has_limits) {
    et_text text = {0};
    et_text_puts(&text, "{\"a\": 1, \"b\":");
    for (int i = 0; i < 100000; i++) et_text_puts(&text, "[");
    assert_rejected(open_table(f, write_built(f, &text), ""), "limit of 64 levels");
    for (int i = 0; i < 100000; i++) et_text_puts(&text, "{\"a\":");
    assert_rejected(open_table(f, write_built(f, &text), ""), "limit of 64 levels");
    for (int i = 0; i < 50000; i++) et_text_printf(&text, "{\"%d\": 1}\n", i);
    assert_rejected(open_table(f, write_built(f, &text), ""), "too few keys in common");
}

DATA_TEST(lists_of_numbers_are_stored) {
    assert_done(open_table(
        f,
        write_text(f, "even,ragged,words\n1 2,\"[1, 2, 3]\",['a']\nNA,[],\n3 4.5,7,\"[\"\"b, c\"\", 4]\"\n"),
        ""));
    const et_column *even = f->table->columns, *ragged = even + 1, *words = even + 2;
    assert_int_equal(even->width, 2);
    assert_memory_equal(even->floats, ((float[]){1, 2, 0, 0, 3, 4.5F}), 6 * sizeof(float));
    et_vectors vectors;
    assert_done(et_table_vectors(f->table, even, 0, &f->pool, &vectors, &f->err));
    assert_ptr_equal(vectors.floats, even->floats);
    assert_int_equal(ragged->width, 0);
    assert_memory_equal(ragged->offsets, ((uint64_t[]){0, 3, 3, 4}), 4 * sizeof(uint64_t));
    assert_memory_equal(ragged->floats, ((float[]){1, 2, 3, 7}), 4 * sizeof(float));

    assert_null(words->floats);
    assert_true(words->flags & ET_COLUMN_LISTS);
    et_cell_buffer buffer;
    et_text item = {0};
    const char *at = et_cell_text(words, 2, &buffer);
    for (size_t i = 0; i < 2; i++) {
        assert_true(et_list_next(&at, &item));
        assert_string_equal(item.data, i ? "4" : "b, c");
    }
    assert_false(et_list_next(&at, &item));
    et_text_free(&item);
}

enum {
    ROWS = 90000,
    COLUMNS = 4
};

/* Keys that repeat only far apart, numbers with gaps, numbers with one late word, and text that looks like
 * the start of a row. */
static const char *cell_of(uint32_t row, int column, et_cell_buffer *buffer) {
    uint64_t bits = et_random_bits((uint64_t)column, row);
    if (column == 1 && bits % 50 == 0) return "NA";
    if (column == 2 && row == ROWS - 2) return "late";
    if (column == 3) return bits % 3 ? "x\n1,2,3,4\n}, {y\n5,6,7" : "z";
    snprintf(buffer->text, sizeof buffer->text, column ? "%u.5" : "key%u",
             column ? (unsigned)(bits % 9999) : row % 80000);
    return buffer->text;
}

static void write_row(et_text *text, uint32_t row, bool json) {
    for (int column = 0; column < COLUMNS; column++) {
        et_cell_buffer buffer;
        const char *cell = cell_of(row, column, &buffer);
        if (json) et_text_printf(text, "%s\"c%d\": ", column ? "" : row ? ",\n{" : "[{", column);
        if (json && *cell == 'x') cell = "x\\n1,2,3,4\\n}, {y\\n5,6,7";
        et_text_printf(text, json || column == 3 ? "\"%s\"%s" : "%s%s", cell,
                       column < 3 ? ","
                       : json     ? "}"
                                  : "\r\n");
    }
}

static et_status open_on(fixture *f, int threads) {
    et_table_free(f->table);
    assert_done(et_remove_tree(f->cache.text, &f->err));
    json_t *name = json_string(f->path.text);
    et_status status = et_table_open(&f->table, name, NULL, threads, NULL, &f->err);
    json_decref(name);
    return status;
}

static uint64_t hash_of_store(fixture *f) {
    et_path pattern;
    glob_t found;
    et_blob store;
    assert_done(et_path_join(&pattern, f->cache.text, "*", &f->err));
    assert_int_equal(glob(pattern.text, 0, NULL, &found), 0);
    assert_done(et_blob_open(&store, found.gl_pathv[0], &f->err));
    uint64_t hash = et_hash(store.data, store.size, 0);
    et_blob_close(&store);
    globfree(&found);
    return hash;
}

/* Returns the line after the last row. */
static uint32_t check_rows(const et_table *table, bool json) {
    uint32_t line = 2 - json;
    assert_int_equal(table->rows, ROWS);
    assert_int_equal(table->columns[0].levels.count, 80000);
    assert_int_equal(table->columns[1].kind, ET_COLUMN_NUMBERS);
    assert_int_equal(table->columns[2].kind, ET_COLUMN_TEXT);
    for (uint32_t row = 0; row < ROWS; row++) {
        et_cell_buffer expected, found;
        for (int i = 0; i < COLUMNS; i++)
            assert_string_equal(et_cell_text(&table->columns[i], row, &found), cell_of(row, i, &expected));
        assert_int_equal(table->columns[0].levels.codes[row], row % 80000);
        assert_int_equal(table->lines[row], line);
        line += !json && *cell_of(row, 3, &expected) == 'x' ? 4 : 1;
    }
    return line;
}

DATA_TEST(threads_change_neither_the_store_nor_an_error) {
    for (int json = 0; json < 2; json++) {
        et_text text = {0};
        et_text_puts(&text, json ? "" : "c0,c1,c2,c3\r\n");
        for (uint32_t row = 0; row < ROWS; row++) write_row(&text, row, json);
        et_text_puts(&text, json ? "]\n" : "");
        write_bytes(f, "data.csv", text.data, text.length);
        assert_done(open_on(f, 1));
        uint64_t hash = hash_of_store(f);
        assert_done(open_on(f, 3));
        assert_int_equal(hash_of_store(f), hash);
        char place[32];
        snprintf(place, sizeof place, "data.csv:%u: ", check_rows(f->table, json));
        et_text_puts(&text, "1,2\n");
        write_built(f, &text);
        assert_rejected(open_on(f, 3), place);
    }
}

DATA_TEST(totals_are_told_by_their_whole_column) {
    for (int earlier = 0; earlier < 2; earlier++) {
        et_text text = {0};
        et_text_printf(&text, "item,note,n\n%s,Total,1\n", earlier ? "Total" : "a");
        for (int row = 1; row < ROWS; row++) et_text_puts(&text, "some,thing,2\n");
        et_text_puts(&text, "Total,,9\n");
        write_built(f, &text);
        assert_done(open_on(f, 2));
        assert_int_equal(f->table->rows, ROWS + earlier);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(objects_are_rows),
        data_test(json_has_limits),
        data_test(lists_of_numbers_are_stored),
        data_test(threads_change_neither_the_store_nor_an_error),
        data_test(totals_are_told_by_their_whole_column),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
