/* Text tables as people save them. */
#include "data/fixture.h"
#include "data/reader.h"

#include <stdio.h>
#include <zlib.h>

#define READER(options) "preprocessing: {reader: {" options "}}"

static void expect_with(fixture *f, const char *yaml, const char *text, const char *table) {
    assert_done(open_table(f, write_text(f, text), yaml));
    assert_string_equal(show_table(f), table);
}

static void expect(fixture *f, const char *text, const char *table) {
    expect_with(f, "", text, table);
}

static void expect_refusal(fixture *f, const char *text, const char *message) {
    assert_rejected(open_table(f, write_text(f, text), ""), message);
}

DATA_TEST(a_record_of_the_wrong_width_is_refused_by_its_physical_line) {
#define START "size,note,y\n3,\"big,\nround\",0\n"
    expect(f, START, "size|note|y/3|big,\nround|0");
    expect_refusal(f, START "4,red,ripe,1\n", "data.csv:4: wrong number of fields: expected 3, found 4");
    expect_refusal(f, START "4,red\n", "data.csv:4: wrong number of fields: expected 3, found 2");
    expect_refusal(f, START "4,\"red,1\n", "data.csv:4: a quote opens here");
    expect_refusal(f, START "4,\"red,1\n5,\"green\",0\n", "data.csv:4: a quote opens here");
    expect_refusal(f, START "4,red,ripe,\n5,red,1\n", "data.csv:4: wrong number");
    expect_refusal(f, "a,b\n1,2,3\n4,5,6\n7,8,9\n",
                   "data.csv:2: wrong number of fields: expected 2, found 3");
    expect_refusal(f, "a,b,c\n1,2\n4,5\n7,8\n", "data.csv:2: wrong number of fields: expected 3, found 2");
    expect_refusal(f, "", "holds no table");
}

DATA_TEST(layouts_give_the_clean_table) {
    static const char *const layouts[] = {
        "a,b,c\n1.5,x,3\n2,y,4\n",
        "a,b,c\r\n1.5,x,3\r\n2,y,4",
        "a,b,c\r1.5,x,3\r2,y,4\r",
        "a,b,c\r\r\n1.5,x,3\r\r\n2,y,4\r\r\n\x1a",
        "\xef\xbb\xbf\"a\",\"b\",\"c\"\n\"1.5\",\"x\",\"3\"\n\"2\",\"y\",\"4\"\n",
        "a;b;c\n1,5;x;3\n2;y;4\n",
        "a\tb\tc\n1.5\tx\t3\n2\ty\t4\n",
        "a|b|c\n1.5|x|3\n2|y|4\n",
        "  a    b  c\n1.5    x  3 \n  2 \t y  4\n",
        "sep=:\na:b:c\n1.5:x:3\n2:y:4\n",
        " a , b , c \n 1.5 , \"x\" ,\u00a03 \n2, y, 4\n",
        "\n\na,b,c\n\n1.5,x,3\n,,\n  \n2,y,4\n\n",
        "Sales report\n\na,b,c\n1.5,x,3\n2,y,4\n",
        "Sales report,,\n,,\na,b,c\n1.5,x,3\n2,y,4\n",
        "Sales, March\na,b,c\n1.5,x,3\n2,y,4\n",
        "a,b,c,\n1.5,x,3,\n2,y,4,\n",
        "a,b,c\n1.5,x,3,\n2,y,4,\n",
        "a,b,c,\n1.5,x,3\n2,y,4\n",
        ",a,b,c\n,1.5,x,3\n,2,y,4\n",
        "a,b,c\n1.5,x,3\na,b,c\n2,y,4\n",
        "a|b|c\n---|---|---\n1.5|x|3\n2|y|4\n",
        "a,b,c\n1.5,x,3\n2,y,4\nTotal,,7\n",
    };
    for (size_t i = 0; i < ET_COUNT(layouts); i++) expect(f, layouts[i], "a|b|c/1.5|x|3/2|y|4");
    assert_heard("skipped the totals on line 4");
    expect(f, layouts[0], "a|b|c/1.5|x|3/2|y|4");
    assert_string_equal(f->heard.data, "");
}

DATA_TEST(headers_are_told_from_rows) {
    expect(f, "|junk line\n25, Private, no\n38, ?, yes\n7, x, no\n",
           "column_1|column_2|column_3/25|Private|no/38|~|yes/7|x|no");
    assert_heard("skipped the title above line 2; no header");
    expect(f, "Report,,\n5,2,3\n", "column_1|column_2|column_3/5|2|3");
    expect(f, "u,,\nv,2,3\nu,4,5\n", "column_1|column_2|column_3/u|~|~/v|2|3/u|4|5");
    expect(f, "1,2,3\n", "column_1|column_2|column_3/1|2|3");
    expect(f, "red,s\nblue,m\nred,m\n", "column_1|column_2/red|s/blue|m/red|m");
    expect(f, "colour,size\nblue,m\nred,m\n", "colour|size/blue|m/red|m");
    expect(f, "0,1,2\n0.5,7,1\n", "0|1|2/0.5|7|1");
    expect(f, "land,2019,2020\nPeru,5,6\n", "land|2019|2020/Peru|5|6");
    expect(f, "a,b\n", "a|b");
    expect(f, ",x,x\n0,1,2\n", "column_1|x|x_3/0|1|2");
    expect(f, "city\nNew York\n\"\"\nSan Jose\n", "city/New York/~/San Jose");
    expect(f, "x\n1\n\n2\n\n", "x/1/2");
    assert_heard("skipped rows of empty cells (1)");
}

DATA_TEST(options_override_detection) {
    expect_with(f, READER("header: true"), "1,2\n3,4\n", "1|2/3|4");
    expect_with(f, READER("header: false"), "a,b\n3,4\n", "column_1|column_2/a|b/3|4");
    expect_with(f, READER("delimiter: ':'"), "a:b\n1,2:4\n", "a|b/1.2|4");
    expect_with(f, READER("delimiter: comma"), "a;b,c\n1;2,3\n", "a;b|c/1;2|3");
    expect_with(f, READER("skip_lines: 2"), "x,y\n1,2\na,b\n3,4\n", "a|b/3|4");
    expect_with(f, READER("quoting: false"), "a\tb\n\"x\t1\ny\"\t2\n", "a|b/\"x|1/y\"|2");
    expect_with(f, READER("missing_values: [-999]"), "a,b\nNA,-999\n,1\n", "a|b/NA|~/~|1");
    expect_with(f, READER("encoding: windows-1252"), "a,b\n\xc3\xa9,1\n", "a|b/Ã©|1");
    assert_string_equal(f->heard.data, "");
    assert_rejected(open_table(f, write_text(f, "a,b\n\xe9,1\n"), READER("encoding: utf-8")),
                    ":2: not valid UTF-8");
    assert_rejected(open_table(f, f->path.text, READER("delimiter: pipes")), "reader.delimiter: expected");
}

DATA_TEST(decimal_marks_follow_the_whole_file) {
    expect(f, "a;b\n1.234;2,5\n12;1.000,25\n", "a|b/1234|2.5/12|1000.25");
    assert_heard("decimal commas");
    expect(f, "a;b\n1,234;2.5\n12;1,000.25\n", "a|b/1234|2.5/12|1000.25");
    expect(f, "a,b\n\"1,234\",1.234\n", "a|b/1234|1.234");
    expect_with(f, READER("decimal: comma"), "a;b\n1,234;1.234\n", "a|b/1.234|1234");
    expect_with(f, READER("decimal: point"), "a;b\n1,234;1.234\n", "a|b/1234|1.234");
    assert_rejected(prepare(f, write_text(f, "a;y\n7;1\n1,234;0\n5;0\n"), "", "y"),
                    "data.csv:3: column 'a': '1,234' could have a decimal mark or a thousands mark; set "
                    "preprocessing.reader.decimal");
}

DATA_TEST(missing_values_have_many_spellings) {
    expect(f, "n,t\n1,None\nNA,-\nn/a,NULL\n?,x\n-,\nNone,nan\n#DIV/0!,x\n",
           "n|t/1|None/~|-/~|~/~|x/~|~/~|~/~|x");
}

DATA_TEST(cells_keep_their_text) {
    static const char *const cells[] = {"007",
                                        "1.50",
                                        "-0",
                                        "12345678901234567890",
                                        "9007199254740993",
                                        "1e3",
                                        "+4",
                                        ".5",
                                        "NA",
                                        "0.30000000000000004",
                                        "$1"};
    et_text text = {0};
    et_text_puts(&text, "a\n");
    for (size_t i = 0; i < ET_COUNT(cells); i++) et_text_printf(&text, "%s\n", cells[i]);
    assert_done(open_table(f, write_built(f, &text), ""));
    assert_int_equal(f->table->columns[0].kind, ET_COLUMN_NUMBERS);
    et_cell_buffer buffer;
    for (uint32_t row = 0; row < ET_COUNT(cells); row++)
        assert_string_equal(et_cell_text(f->table->columns, row, &buffer), cells[row]);
}

DATA_TEST(a_late_word_counts_as_an_early_one) {
    et_text text = {0};
    et_text_puts(&text, "a,y\n");
    for (int i = 0; i < 5000; i++) et_text_printf(&text, "%d.50,%d\n", i % 100, i % 2);
    et_text_puts(&text, "oops,1\n");
    assert_rejected(prepare(f, write_built(f, &text), "", "y"),
                    "data.csv:5002: column 'a': 'oops' is not a number");
    et_cell_buffer buffer;
    assert_string_equal(et_cell_text(f->table->columns, 7, &buffer), "7.50");
}

DATA_TEST(encodings_become_utf8) {
    expect(f, "a,b\ncaf\xe9 \x80,1\nnaïve,2\n", "a|b/café €|1/naïve|2");
    assert_heard("Windows-1252");
    static const char little[] = "\xff\xfe"
                                 "a\0,\0b\0\n\0\xe9\0\x3d\xd8\x00\xde,\0"
                                 "1\0";
    static const char big[] = "\0a\0,\0b\0\n\0\xe9\0,\0"
                              "1";
    assert_done(open_table(f, write_bytes(f, "le.csv", little, sizeof little - 1), ""));
    assert_string_equal(show_table(f), "a|b/é\U0001F600|1");
    assert_done(open_table(f, write_bytes(f, "be.csv", big, sizeof big - 1), ""));
    assert_string_equal(show_table(f), "a|b/é|1");
    assert_rejected(open_table(f, write_bytes(f, "cut.csv", little, sizeof little - 2), ""),
                    "cut.csv:2: the UTF-16");
}

/* Appends one gzip member that holds `times` copies of the bytes. */
static const char *append_gzip(fixture *f, const char *name, const void *bytes, unsigned size, int times) {
    assert_done(et_path_join(&f->path, f->folder.text, name, &f->err));
    gzFile file = gzopen(f->path.text, "ab");
    for (int i = 0; i < times; i++) assert_int_equal(gzwrite(file, bytes, size), size);
    assert_int_equal(gzclose(file), Z_OK);
    return f->path.text;
}

DATA_TEST(gzip_is_known_by_its_content) {
    append_gzip(f, "packed", "a,b\n1,2\n", 8, 1);
    assert_done(open_table(f, append_gzip(f, "packed", "3,4\n", 4, 1), ""));
    assert_string_equal(show_table(f), "a|b/1|2/3|4");
    et_blob packed;
    assert_done(et_blob_open(&packed, f->path.text, &f->err));
    write_bytes(f, "cut", packed.data, packed.size - 3);
    et_blob_close(&packed);
    assert_rejected(open_table(f, f->path.text, ""), "damaged or cut short");
}

DATA_TEST(limits_are_enforced) {
    et_text text = {0};
    for (int i = 0; i <= ET_MOST_COLUMNS; i++) et_text_puts(&text, "x,");
    assert_rejected(open_table(f, write_built(f, &text), ""), "limit of 100000 columns");

    size_t size = ((size_t)ET_MOST_CELL_MIB << 20) + 1;
    char *cell = et_pool_alloc(&f->pool, size, 1);
    assert_non_null(cell);
    memset(cell, 'x', size);
    assert_rejected(open_table(f, write_bytes(f, "long.csv", cell, size), READER("delimiter: comma")),
                    "limit of 16 MiB");

    et_blob member;
    assert_done(et_blob_open(&member, append_gzip(f, "member", cell, 1 << 20, 1), &f->err));
    for (int i = 0; i <= ET_FREE_INFLATION_MIB; i++) et_text_append(&text, member.data, member.size);
    et_blob_close(&member);
    assert_rejected(open_table(f, write_built(f, &text), ""), "limit for a compressed file");
}

DATA_TEST(other_formats_are_named) {
    expect_refusal(f, "PAR1\x15\x04", "Parquet");
    expect_refusal(f, "PK\3\4 xl/workbook.xml", "Excel workbook");
    expect_refusal(f, "PK\3\4 data.csv", "zip archive");
    expect_refusal(f, "\x80\4\x95", "a Python pickle");
    expect_refusal(f, "<!DOCTYPE html>\n<html>", "a web page");
    expect(f, "[mm],PAR1\n1,2\n", "[mm]|PAR1/1|2");
    assert_rejected(open_table(f, write_bytes(f, "zero.csv", "a,b\n1,\0\n22222,3\n", 16), ""),
                    ":2: holds a zero byte");
    assert_rejected(open_table(f, f->folder.text, ""), "is a folder, and holds no JPEG or PNG");
}

DATA_TEST(idx_files_come_in_pairs) {
    static const uint8_t images[] = {0, 0, 8, 3, 0, 0, 0,  3,   0,   0,   0,
                                     1, 0, 0, 0, 2, 0, 51, 102, 153, 204, 255};
    static const uint8_t labels[] = {0, 0, 8, 1, 0, 0, 0, 3, 9, 4, 7};
    assert_done(open_table(f, write_bytes(f, "t-images-idx3-ubyte", images, sizeof images), ""));
    assert_int_equal(f->table->column_count, 1);
    assert_int_equal(f->table->columns[0].rank, 2);
    assert_memory_equal(f->table->columns[0].shape, ((uint32_t[]){1, 2}), 2 * sizeof(uint32_t));
    assert_heard("no file of labels");

    f->files.validation = true;
    assert_done(prepare(f, append_gzip(f, "t-labels-idx1-ubyte.gz", labels, sizeof labels, 1), "", "label"));
    assert_string_equal(show_features(f), "image:vector > label:category");
    assert_string_equal(f->features->outputs[0].labels[0], "4");
    float values[6] = {0};
    et_gather_values(f->source, f->features->inputs, (uint32_t[]){2, 0}, 2, values, 3);
    const float expected[] = {0.8F, 1, 0, 0, 0.2F, 0};
    for (int i = 0; i < 6; i++) assert_near(values[i], expected[i], 1e-6);

    assert_rejected(open_table(f, write_bytes(f, "t-images-idx3-ubyte", images, sizeof images - 1), ""),
                    "promises 6 bytes");
    static const uint8_t fewer[] = {0, 0, 8, 2, 0, 0, 0, 1, 0, 0, 0, 1, 5};
    assert_rejected(open_table(f, write_bytes(f, "t-images-idx3-ubyte", fewer, sizeof fewer), ""),
                    "'image' has 1 rows and 'label' has 3");
}

DATA_TEST(columns_are_found_by_name) {
    const et_column *column;
    assert_done(open_table(f, write_text(f, "Body Mass (g),price,Price\n1,2,3\n"), ""));
    assert_ptr_equal(et_table_find(f->table, "body_mass__g_"), &f->table->columns[0]);
    assert_ptr_equal(et_table_find(f->table, "Price"), &f->table->columns[2]);
    assert_null(et_table_find(f->table, "PRICE"));
    assert_rejected(et_table_require(f->table, "prize", &column, &f->err), "did you mean 'price'?");
    assert_rejected(et_table_require(f->table, "y", &column, &f->err),
                    "its columns are 'Body Mass (g)', 'price'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(a_record_of_the_wrong_width_is_refused_by_its_physical_line),
        data_test(layouts_give_the_clean_table),
        data_test(headers_are_told_from_rows),
        data_test(options_override_detection),
        data_test(decimal_marks_follow_the_whole_file),
        data_test(missing_values_have_many_spellings),
        data_test(cells_keep_their_text),
        data_test(a_late_word_counts_as_an_early_one),
        data_test(encodings_become_utf8),
        data_test(gzip_is_known_by_its_content),
        data_test(limits_are_enforced),
        data_test(other_formats_are_named),
        data_test(idx_files_come_in_pairs),
        data_test(columns_are_found_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
