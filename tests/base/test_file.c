/* Each test runs in an empty folder of its own. */
#include "base/file.h"

#include "base/json.h"
#include "support/check.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static et_path folder;

static int enter_folder(void **state) {
    (void)state;
    et_error err;
    const char *temporary = getenv("TMPDIR");
    assert_ok(et_path_join(&folder, temporary ? temporary : "/tmp", "etude-file-XXXXXX", &err));
    return mkdtemp(folder.text) ? chdir(folder.text) : -1;
}

static int remove_folder(void **state) {
    (void)state;
    et_error err;
    return (int)et_remove_tree(folder.text, &err);
}

static void assert_holds(const char *path, const char *text) {
    et_error err;
    et_blob blob;
    assert_ok(et_blob_open(&blob, path, &err));
    assert_int_equal(blob.size, strlen(text));
    assert_memory_equal(blob.data, text, blob.size);
    et_blob_close(&blob);
}

static size_t files_here(void) {
    glob_t found;
    size_t count = glob("*", 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

TEST(a_file_appears_only_when_whole) {
    et_error err;
    et_writer writer;
    assert_ok(et_write_file("model", "", 0, &err));
    assert_ok(et_writer_open(&writer, "model", &err));
    assert_ok(et_writer_write(&writer, "new", 3, &err));
    assert_holds("model", "");
    assert_ok(et_writer_close(&writer, ET_OK, &err));
    assert_holds("model", "new");

    assert_ok(et_writer_open(&writer, "model", &err));
    assert_ok(et_writer_write(&writer, "half", 4, &err));
    assert_int_equal(et_writer_close(&writer, ET_CANCELLED, &err), ET_CANCELLED);
    assert_holds("model", "new");
    assert_int_equal(files_here(), 1);
}

TEST(a_write_that_runs_out_of_room_keeps_the_old_file) {
    et_error err;
    struct rlimit usual;
    assert_ok(et_write_file("model", "old", 3, &err));
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max}), 0);
    et_status status = et_write_file("model", "too long", 8, &err);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(status, ET_FAILED);
    assert_contains(err.message, "model: File too large");
    assert_holds("model", "old");
    assert_int_equal(files_here(), 1);
}

TEST(links_and_pipes_are_written_through) {
    et_error err;
    struct stat info;
    assert_ok(et_write_file("real", "old", 3, &err));
    assert_int_equal(symlink("real", "link"), 0);
    assert_ok(et_write_file("link", "new", 3, &err));
    assert_holds("real", "new");
    assert_true(lstat("link", &info) == 0 && S_ISLNK(info.st_mode));

    char received[4] = "";
    assert_int_equal(mkfifo("pipe", 0600), 0);
    int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    assert_ok(et_write_file("pipe", "row", 3, &err));
    assert_int_equal(read(reader, received, 3), 3);
    assert_string_equal(received, "row");
    close(reader);
}

TEST(removing_a_tree_follows_no_links) {
    et_error err;
    assert_ok(et_make_folders("run/model/deep", &err));
    assert_ok(et_make_folders("run/model", &err));
    assert_ok(et_make_folders("data", &err));
    assert_ok(et_write_file("data/table", "kept", 4, &err));
    assert_int_equal(symlink("../data", "run/link"), 0);
    assert_ok(et_remove_tree("run", &err));
    assert_ok(et_remove_tree("run", &err));
    assert_false(et_path_exists("run"));
    assert_holds("data/table", "kept");
    assert_int_equal(et_make_folders("data/table", &err), ET_FAILED);
}

TEST(failures_name_the_path_and_the_reason) {
    et_error err;
    et_blob blob;
    assert_refused(et_blob_open(&blob, "absent.csv", &err), "cannot open absent.csv: No such file");
    assert_refused(et_blob_open(&blob, ".", &err), "Is a directory");
    assert_int_equal(et_write_file("absent/out.csv", "", 0, &err), ET_FAILED);
    assert_contains(err.message, "cannot write absent/out.csv: No such file");
}

TEST(failed_writes_are_told_from_other_failures) {
    et_error err;
    et_blob blob;
    assert_true(et_is_write_failure(et_write_file("absent/out.csv", "", 0, &err), &err));
    et_error_prefix(&err, "fold 1");
    assert_true(et_is_write_failure(ET_FAILED, &err));
    assert_false(et_is_write_failure(ET_INVALID, &err)); /* as when a program's own words are quoted */
    assert_true(et_is_write_failure(et_make_folders("/dev/null/folder", &err), &err));
    assert_false(et_is_write_failure(et_blob_open(&blob, "absent.csv", &err), &err));
    assert_false(et_is_write_failure(et_fail_memory(&err), &err));
}

TEST(json_reads_back_exactly) {
    et_error err;
    json_t *read,
        *written = json_pack("[f f f o o]", 0.1 + 0.2, 1e-300, 3.0, et_json_number(NAN), et_json_text("é"));
    assert_ok(et_json_save(written, "values.json", &err));
    assert_ok(et_json_load(&read, "values.json", &err));
    assert_true(json_equal(read, written) && json_is_null(json_array_get(read, 3)));
    json_decref(read);
    json_decref(written);
}

#define file_test(name) cmocka_unit_test_setup_teardown(name, enter_folder, remove_folder)

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(a_file_appears_only_when_whole),
        file_test(a_write_that_runs_out_of_room_keeps_the_old_file),
        file_test(links_and_pipes_are_written_through),
        file_test(removing_a_tree_follows_no_links),
        file_test(failures_name_the_path_and_the_reason),
        file_test(failed_writes_are_told_from_other_failures),
        file_test(json_reads_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
