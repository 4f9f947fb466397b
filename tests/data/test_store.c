/* The prepared store is reused when it may be, and only then. */
#include "data/fixture.h"
#include "data/store.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const char file[] = "a;b\n3;x\nNA;y\n", table[] = "a|b/3|x/~|y";

static void expect_open(fixture *f, const char *path, const char *yaml, bool reused, const char *expected) {
    assert_done(open_table(f, path, yaml));
    assert_int_equal(f->table->reused, reused);
    assert_string_equal(show_table(f), expected);
}

DATA_TEST(the_key_is_the_content_and_the_options) {
    expect_open(f, write_text(f, file), "", false, table);
    et_digest digest = f->table->digest;
    expect_open(f, write_bytes(f, "copy.csv", file, strlen(file)), "preprocessing: {sample_size: 1}", true,
                table);
    assert_heard("copy.csv: separated by semicolons");
    assert_int_equal(f->table->lines[1], 3);
    expect_open(f, f->path.text, "preprocessing: {reader: {missing_values: [x]}}", false, "a|b/3|~/NA|y");
    assert_string_equal(f->table->digest.hex, digest.hex);

    struct stat before;
    assert_int_equal(stat(write_text(f, file), &before), 0);
    write_text(f, "a;b\n8;x\nNA;y\n");
    assert_int_equal(
        utimensat(AT_FDCWD, f->path.text, (struct timespec[]){before.st_atim, before.st_mtim}, 0), 0);
    expect_open(f, f->path.text, "", false, "a|b/8|x/~|y");
    assert_string_not_equal(f->table->digest.hex, digest.hex);
}

DATA_TEST(a_damaged_store_is_rebuilt) {
    expect_open(f, write_text(f, file), "", false, table);
    glob_t found;
    et_path pattern, name;
    assert_done(et_path_join(&pattern, f->cache.text, "*", &f->err));
    assert_int_equal(glob(pattern.text, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    assert_done(et_path_join(&name, "cache", strrchr(found.gl_pathv[0], '/') + 1, &f->err));
    et_blob blob;
    assert_done(et_blob_open(&blob, found.gl_pathv[0], &f->err));
    globfree(&found);
    size_t size = blob.size, rebuilt = 0;
    char *bytes = et_pool_copy(&f->pool, blob.data, size, 1);
    et_blob_close(&blob);
    assert_non_null(bytes);

    for (size_t at = 0; at < size; at += 4) {
        write_bytes(f, name.text, bytes, at);
        expect_open(f, write_text(f, file), "", false, table);
        bytes[at] ^= 0x10; /* harmless in padding */
        write_bytes(f, name.text, bytes, size);
        bytes[at] ^= 0x10;
        assert_done(open_table(f, write_text(f, file), ""));
        assert_string_equal(show_table(f), table);
        rebuilt += !f->table->reused;
    }
    assert_true(rebuilt > 80);
    expect_open(f, f->path.text, "", true, table);
}

DATA_TEST(a_run_needs_no_cache) {
    write_bytes(f, "cache", "a file is in the way", 20);
    for (int i = 0; i < 2; i++) expect_open(f, write_text(f, file), "", false, table);
    assert_heard("not cached");
}

DATA_TEST(the_cache_follows_xdg) {
    assert_int_equal(unsetenv("ETUDE_CACHE"), 0);
    assert_int_equal(setenv("XDG_CACHE_HOME", f->folder.text, 1), 0);
    expect_open(f, write_text(f, file), "", false, table);
    assert_done(et_path_join(&f->path, f->folder.text, "etude", &f->err));
    assert_true(et_path_exists(f->path.text));
}

DATA_TEST(a_cancelled_build_leaves_nothing) {
    atomic_bool cancelled = true;
    f->notices.cancelled = &cancelled;
    assert_int_equal(open_table(f, write_text(f, file), ""), ET_CANCELLED);
    cancelled = false;
    expect_open(f, f->path.text, "", false, table);
    f->notices.cancelled = NULL;
}

/* The files have been hashed by then. */
DATA_TEST(each_kind_of_file_is_cancelled_before_its_columns_are_written) {
    static const char gzipped[] = "\x1f\x8b\x08\0\0\0\0\0\0\3", /* and cut short, which must go unnoticed */
        array[] = "\x93NUMPY\1\0\x36\0{'descr':'|u1','fortran_order':False,'shape':(2,2),} \nabcd";
    const et_input kinds[] = {{"a.csv", .content = et_span_of(file)},
                              {"a.en", .content = et_span_of("one\ntwo\n")},
                              {"a.json", .content = et_span_of("[{\"a\": 1}]")},
                              {"a.gz", .content = {gzipped, sizeof gzipped - 1}},
                              {"a.npy", .content = {array, sizeof array - 1}}};
    et_reader_options options;
    assert_done(et_reader_options_read(&options, NULL, &f->err));
    for (size_t i = 0; i < ET_COUNT(kinds); i++) {
        et_input input = kinds[i];
        atomic_bool cancelled = true;
        et_inputs inputs = {&input, 1, .title = input.path, .cancelled = &cancelled};
        int fd = memfd_create("store", 0);
        assert_int_equal(et_store_build(fd, &(et_digest){0}, &inputs, &options, NULL, 1, &f->err),
                         ET_CANCELLED);
        assert_true(lseek(fd, 0, SEEK_END) < 64); /* the label */
        close(fd);
    }
}

/* The padding fills three volumes with few rows. */
DATA_TEST(a_table_of_several_volumes_keeps_every_cell) {
    enum {
        ROWS = 9000,
        PADDING = 4000
    };
    et_text text = {0};
    et_text_puts(&text, "number,kind,pair,list,note\n");
    for (int row = 0; row < ROWS; row++)
        et_text_printf(&text, "%d.5,k%d,%d 1,%d%s,n%0*d\n", row, row % 7 + row / 1000, row, row,
                       row % 2 ? " 2" : "", PADDING, row);
    assert_done(open_table(f, write_built(f, &text), ""));
    const et_column *columns = f->table->columns;
    et_cell_buffer buffer;
    for (uint32_t row = 0; row < ROWS; row++) {
        assert_int_equal(f->table->lines[row], row + 2);
        assert_true(columns[0].numbers[row] == row + 0.5);
        assert_int_equal(strtol(et_cell_text(&columns[1], row, &buffer) + 1, NULL, 10), row % 7 + row / 1000);
        assert_int_equal(columns[2].floats[2 * (size_t)row], row);
        assert_int_equal(columns[3].offsets[row], row + row / 2);
        assert_int_equal(columns[3].floats[row + row / 2], row);
        assert_int_equal(strtol(et_cell_text(&columns[4], row, &buffer) + PADDING - 5, NULL, 10), row);
        assert_false(et_cell_is_missing(&columns[4], row));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(the_key_is_the_content_and_the_options),
        data_test(a_damaged_store_is_rebuilt),
        data_test(a_run_needs_no_cache),
        data_test(a_table_of_several_volumes_keeps_every_cell),
        data_test(a_cancelled_build_leaves_nothing),
        data_test(each_kind_of_file_is_cancelled_before_its_columns_are_written),
        data_test(the_cache_follows_xdg),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
