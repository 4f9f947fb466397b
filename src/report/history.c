#include "report/history.h"

#include "base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const char MEMO[] = "history", SETTLED_MEMO[] = "history_offset";

enum {
    FORMAT_VERSION = 1,
    MOST_UNSETTLED = 64 << 10 /* bytes, so that neither memory nor checkpoints grow with a run */
};

et_status et_history_open(et_history *history, const char *folder, et_error *err) {
    *history = (et_history){.fd = -1};
    return et_path_join(&history->path, folder, "metrics.jsonl", err);
}

/* Lines go out in one write, so that whoever follows the file sees them whole. */
static et_status write_from(const et_history *history, size_t first, et_error *err) {
    const et_text *lines = &history->lines;
    if (lines->failed) return et_fail_memory(err);
    if (first == lines->length) return ET_OK;
    return et_write_all(history->fd, history->path.text, lines->data + first, lines->length - first, err);
}

static et_status sync_file(const et_history *history, et_error *err) {
    /* EINVAL: a file system that cannot sync. */
    if (fsync(history->fd) == 0 || errno == EINVAL) return ET_OK;
    return et_fail_errno(err, ET_FAILED, "write", history->path.text);
}

static et_status settle(et_history *history, et_error *err) {
    ET_TRY(sync_file(history, err));
    history->settled += (int64_t)history->lines.length;
    et_text_free(&history->lines);
    return ET_OK;
}

/* The whole lines among the first `length` bytes, of a file that someone may have cut or removed. An earlier
 * resume has then put the `unsettled` lines within those bytes, and they are not counted twice. */
static et_status find_settled(et_history *history, int64_t length, const char *unsettled, et_error *err) {
    if (length <= 0 || !et_path_exists(history->path.text)) return ET_OK;
    et_blob old;
    ET_TRY(et_blob_open(&old, history->path.text, err));
    const char *text = old.data;
    size_t end = ET_MIN(old.size, (size_t)length), first_line = strcspn(unsettled, "\n");
    const char *restored = end && first_line ? memmem(text, end, unsettled, first_line) : NULL;
    if (restored) end = (size_t)(restored - text);
    while (end > 0 && text[end - 1] != '\n') end--;
    et_blob_close(&old);
    history->settled = (int64_t)end;
    return ET_OK;
}

static et_status start(et_history *history, const json_t *memos, et_error *err) {
    const char *unsettled = json_string_value(json_object_get(memos, MEMO));
    if (!unsettled) unsettled = "";
    ET_TRY(find_settled(history, json_integer_value(json_object_get(memos, SETTLED_MEMO)), unsettled, err));
    et_text_puts(&history->lines, unsettled);
    int emptying = history->settled ? 0 : O_TRUNC;
    history->fd = open(history->path.text, O_WRONLY | O_CREAT | emptying | O_APPEND | O_CLOEXEC, 0666);
    if (history->fd < 0 || (history->settled && truncate(history->path.text, history->settled) != 0))
        return et_fail_errno(err, ET_FAILED, "write", history->path.text);
    return write_from(history, 0, err);
}

static et_status describe(json_t *entry, const et_event *event, et_error *err) {
    const et_progress *at = event->progress;
    ET_TRY(et_json_set(entry, "version", json_integer(FORMAT_VERSION), err));
    ET_TRY(et_json_set(entry, "epoch", json_integer(at->epoch), err));
    ET_TRY(et_json_set(entry, "step", json_integer(at->step), err));
    ET_TRY(et_json_set(entry, "batch_size", json_integer(at->batch_size), err));
    ET_TRY(et_json_set(entry, "learning_rate", et_json_number(at->learning_rate), err));
    ET_TRY(et_json_set(entry, "training_loss", et_json_number(at->epoch_loss), err));
    return et_json_set(entry, "metrics", json_incref((json_t *)event->metrics), err);
}

static et_status add_line(et_history *history, const et_event *event, et_error *err) {
    if (history->lines.length >= MOST_UNSETTLED) ET_TRY(settle(history, err));
    size_t first = history->lines.length;
    json_t *entry = json_object();
    et_status status = entry ? describe(entry, event, err) : et_fail_memory(err);
    if (status == ET_OK) {
        et_json_write(&history->lines, entry, JSON_COMPACT);
        et_text_puts(&history->lines, "\n");
        status = write_from(history, first, err);
    }
    json_decref(entry);
    return status;
}

static et_status receive(void *user, const et_event *event, et_error *err) {
    et_history *history = user;
    if (event->kind == ET_EVENT_RUN_START) return start(history, event->memos, err);
    if (event->kind == ET_EVENT_EVALUATION) return add_line(history, event, err);
    ET_TRY(et_json_set(event->memos, SETTLED_MEMO, json_integer(history->settled), err));
    return et_json_set(event->memos, MEMO, json_stringn_nocheck(history->lines.data, history->lines.length),
                       err);
}

et_callback et_history_callback(et_history *history) {
    return (et_callback){ET_EVENT_RUN_START | ET_EVENT_EVALUATION | ET_EVENT_CHECKPOINT, receive, history};
}

et_status et_history_close(et_history *history, et_status status, et_error *err) {
    et_text_free(&history->lines);
    if (history->fd < 0) return status;
    if (status == ET_OK) status = sync_file(history, err);
    if (close(history->fd) != 0 && status == ET_OK)
        status = et_fail_errno(err, ET_FAILED, "write", history->path.text);
    history->fd = -1;
    return status;
}
