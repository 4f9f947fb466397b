/* The framing and the rewinding. tests/cli has TensorBoard's own reader read a run's logs. */
#include "report/event_file.h"
#include "support/check.h"

#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    char folder[32];
    et_event_file file;
} log_folder;

static void reopen(log_folder *logs) {
    et_error err;
    assert_ok(et_event_file_init(&logs->file, logs->folder, "training", &err));
}

static void create(log_folder *logs) {
    strcpy(logs->folder, "/tmp/etude-events-XXXXXX");
    assert_non_null(mkdtemp(logs->folder));
    reopen(logs);
}

/* Returns the file's length after it. */
static int64_t add(log_folder *logs, int64_t step, const char *name) {
    et_error err;
    et_text summary = {0};
    et_summary_add(&summary, "y", name, 0.5f);
    assert_ok(et_event_file_add(&logs->file, 2.0, step, &summary, &err));
    et_text_free(&summary);
    return logs->file.length;
}

static int64_t rewound(log_folder *logs, int64_t length, int64_t step) {
    et_error err;
    assert_ok(et_event_file_close(&logs->file, ET_OK, &err));
    reopen(logs);
    assert_ok(et_event_file_rewind(&logs->file, length, step, &err));
    struct stat info;
    bool exists = stat(logs->file.path.text, &info) == 0;
    assert_int_equal(exists ? info.st_size : 0, logs->file.length);
    assert_int_equal(exists, logs->file.length > 0);
    return logs->file.length;
}

TEST(the_checksum_has_the_standard_check_value_however_it_is_cut) {
    static const char digits[] = "123456789";
    for (size_t cut = 0; cut <= 9; cut++)
        assert_int_equal(et_crc32c(et_crc32c(0, digits, cut), digits + cut, 9 - cut), 0xe3069283u);
}

TEST(rewinding_keeps_the_whole_records_up_to_the_length_and_the_step) {
    et_error err;
    log_folder logs;
    create(&logs);
    char longer_than_the_buffer[sizeof logs.file.buffer + 100] = {0};
    memset(longer_than_the_buffer, 'x', sizeof longer_than_the_buffer - 1);
    int64_t ends[5];
    for (int64_t i = 0; i < 5; i++)
        ends[i] = add(&logs, 100 * i + 1, i == 1 ? longer_than_the_buffer : "loss");
    assert_int_equal(rewound(&logs, ends[4], 401), ends[4]);
    assert_int_equal(rewound(&logs, ends[3], 401), ends[3]);
    assert_int_equal(rewound(&logs, ends[3], 300), ends[2]);
    assert_int_equal(add(&logs, 301, "loss"), ends[3]);
    assert_int_equal(rewound(&logs, ends[3], 301), ends[3]);

    /* What a power failure leaves: a torn record, or one whose end is zeros. */
    assert_int_equal(truncate(logs.file.path.text, ends[3] - 1), 0);
    assert_int_equal(rewound(&logs, ends[4], 401), ends[2]);
    assert_int_equal(truncate(logs.file.path.text, ends[2] - 8), 0);
    assert_int_equal(truncate(logs.file.path.text, ends[4]), 0);
    assert_int_equal(rewound(&logs, ends[4], 401), ends[1]);

    assert_int_equal(rewound(&logs, 0, 0), 0);
    assert_int_equal(rewound(&logs, ends[4], 401), 0);
    assert_ok(et_remove_tree(logs.folder, &err));
}

TEST(a_full_disk_is_an_error_that_names_the_file) {
    et_error err;
    log_folder logs;
    create(&logs);
    assert_ok(et_make_folders(logs.file.folder.text, &err));
    assert_int_equal(symlink("/dev/full", logs.file.path.text), 0);
    add(&logs, 1, "loss");
    assert_int_equal(et_event_file_close(&logs.file, ET_OK, &err), ET_FAILED);
    assert_contains(err.message, "training/events.out.tfevents.etude: No space left");
    assert_ok(et_remove_tree(logs.folder, &err));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_checksum_has_the_standard_check_value_however_it_is_cut),
        cmocka_unit_test(rewinding_keeps_the_whole_records_up_to_the_length_and_the_step),
        cmocka_unit_test(a_full_disk_is_an_error_that_names_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
