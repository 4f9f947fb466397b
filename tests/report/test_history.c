#include "report/history.h"
#include "support/check.h"

#include <unistd.h>

static et_status record(et_history *history, et_progress progress, et_error *err) {
    json_t *metrics = json_pack("{s{s{sf}}}", "validation", "y", "loss", 0.75);
    et_event event = {.kind = ET_EVENT_EVALUATION, .progress = &progress, .metrics = metrics};
    et_callback callback = et_history_callback(history);
    assert_int_equal(callback.events, ET_EVENT_EVALUATION);
    et_status status = callback.receive(callback.user, &event, err);
    json_decref(metrics);
    return status;
}

TEST(each_evaluation_is_a_line_and_an_old_history_is_replaced) {
    et_error err;
    char folder[] = "/tmp/etude-history-XXXXXX";
    assert_non_null(mkdtemp(folder));
    et_history history;
    for (int run = 0; run < 2; run++) {
        assert_ok(et_history_open(&history, folder, &err));
        et_progress progress = {.epoch = 1, .step = 10, .learning_rate = 0.125, .epoch_loss = 0.5};
        assert_ok(record(&history, progress, &err));
        assert_ok(record(&history, (et_progress){.epoch = 2, .step = 20, .epoch_loss = NAN}, &err));
        assert_ok(et_history_close(&history, ET_OK, &err));
    }
    const char *expected =
        "{\"version\":1,\"epoch\":1,\"step\":10,\"learning_rate\":0.125,\"training_loss\":0.5,"
        "\"metrics\":{\"validation\":{\"y\":{\"loss\":0.75}}}}\n"
        "{\"version\":1,\"epoch\":2,\"step\":20,\"learning_rate\":0.0,\"training_loss\":null,"
        "\"metrics\":{\"validation\":{\"y\":{\"loss\":0.75}}}}\n";
    et_blob file;
    assert_ok(et_blob_open(&file, history.path.text, &err));
    assert_int_equal(file.size, strlen(expected));
    assert_memory_equal(file.data, expected, file.size);
    et_blob_close(&file);
    assert_ok(et_remove_tree(folder, &err));
}

TEST(a_full_disk_fails_the_run_by_the_name_of_the_file) {
    et_error err;
    char folder[] = "/tmp/etude-history-XXXXXX";
    assert_non_null(mkdtemp(folder));
    et_path link;
    assert_ok(et_path_join(&link, folder, "metrics.jsonl", &err));
    assert_int_equal(symlink("/dev/full", link.text), 0);
    et_history history;
    assert_ok(et_history_open(&history, folder, &err));
    et_status status = record(&history, (et_progress){.epoch = 1}, &err);
    assert_int_equal(et_history_close(&history, status, &err), ET_FAILED);
    assert_contains(err.message, "metrics.jsonl");
    assert_contains(err.message, "No space left");
    assert_ok(et_remove_tree(folder, &err));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_evaluation_is_a_line_and_an_old_history_is_replaced),
        cmocka_unit_test(a_full_disk_fails_the_run_by_the_name_of_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
