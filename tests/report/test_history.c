#include "report/history.h"
#include "support/check.h"

#include <unistd.h>

#define METRICS "\"metrics\":{\"validation\":{\"y\":{\"loss\":0.75}}}}\n"
#define FIRST                                                                                                \
    "{\"version\":1,\"epoch\":1,\"step\":10,\"batch_size\":8,\"learning_rate\":0.125,\"training_loss\":0."   \
    "5," METRICS
#define SECOND                                                                                               \
    "{\"version\":1,\"epoch\":2,\"step\":20,\"batch_size\":16,\"learning_rate\":0.0,\"training_loss\":"      \
    "null," METRICS

static const et_progress first = {
    .epoch = 1, .step = 10, .batch_size = 8, .learning_rate = 0.125, .epoch_loss = 0.5};
static const et_progress second = {.epoch = 2, .step = 20, .batch_size = 16, .epoch_loss = NAN};

static et_status tell(et_history *history, et_event_kind kind, const et_progress *at, json_t *memos,
                      et_error *err) {
    json_t *metrics = json_pack("{s{s{sf}}}", "validation", "y", "loss", 0.75);
    et_event event = {.kind = kind, .progress = at, .metrics = metrics, .memos = memos};
    et_callback callback = et_history_callback(history);
    assert_true(callback.events & kind);
    et_status status = callback.receive(callback.user, &event, err);
    json_decref(metrics);
    return status;
}

static void assert_holds(const et_history *history, const char *expected) {
    et_error err;
    et_blob file;
    assert_ok(et_blob_open(&file, history->path.text, &err));
    assert_int_equal(file.size, strlen(expected));
    assert_memory_equal(file.data, expected, file.size);
    et_blob_close(&file);
}

TEST(a_fresh_run_replaces_the_lines_and_a_resumed_one_goes_on_from_its_checkpoint) {
    et_error err;
    char folder[] = "/tmp/etude-history-XXXXXX";
    assert_non_null(mkdtemp(folder));
    json_t *memos = json_object();
    et_history history;
    for (int run = 0; run < 2; run++) {
        assert_ok(et_history_open(&history, folder, &err));
        assert_ok(tell(&history, ET_EVENT_RUN_START, &first, NULL, &err));
        assert_ok(tell(&history, ET_EVENT_EVALUATION, &first, NULL, &err));
        assert_ok(tell(&history, ET_EVENT_CHECKPOINT, &first, memos, &err));
        assert_ok(tell(&history, ET_EVENT_EVALUATION, &second, NULL, &err));
        assert_ok(et_history_close(&history, ET_OK, &err));
        assert_holds(&history, FIRST SECOND);
    }
    assert_ok(et_history_open(&history, folder, &err));
    assert_holds(&history, FIRST SECOND);
    assert_ok(tell(&history, ET_EVENT_RUN_START, &first, memos, &err));
    assert_holds(&history, FIRST);
    assert_ok(tell(&history, ET_EVENT_EVALUATION, &second, NULL, &err));
    assert_ok(et_history_close(&history, ET_OK, &err));
    assert_holds(&history, FIRST SECOND);
    json_decref(memos);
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
    assert_ok(tell(&history, ET_EVENT_RUN_START, &first, NULL, &err));
    et_status status = tell(&history, ET_EVENT_EVALUATION, &first, NULL, &err);
    assert_int_equal(et_history_close(&history, status, &err), ET_FAILED);
    assert_contains(err.message, "metrics.jsonl");
    assert_contains(err.message, "No space left");
    assert_ok(et_remove_tree(folder, &err));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fresh_run_replaces_the_lines_and_a_resumed_one_goes_on_from_its_checkpoint),
        cmocka_unit_test(a_full_disk_fails_the_run_by_the_name_of_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
