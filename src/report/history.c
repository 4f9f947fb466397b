#include "report/history.h"

#include "base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static const char MEMO[] = "history";

enum {
    FORMAT_VERSION = 1
};

et_status et_history_open(et_history *history, const char *folder, et_error *err) {
    history->fd = -1;
    history->lines = (et_text){0};
    return et_path_join(&history->path, folder, "metrics.jsonl", err);
}

/* Lines go out in one write, so that whoever follows the file sees them whole. */
static et_status write_from(const et_history *history, size_t first, et_error *err) {
    const et_text *lines = &history->lines;
    if (lines->failed) return et_fail_memory(err);
    if (first == lines->length) return ET_OK;
    return et_write_all(history->fd, history->path.text, lines->data + first, lines->length - first, err);
}

static et_status start(et_history *history, const json_t *memos, et_error *err) {
    const char *earlier = json_string_value(json_object_get(memos, MEMO));
    et_text_puts(&history->lines, earlier ? earlier : "");
    history->fd = open(history->path.text, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
    if (history->fd < 0) return et_fail_errno(err, ET_FAILED, "write", history->path.text);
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
    return et_json_set(event->memos, MEMO, json_stringn_nocheck(history->lines.data, history->lines.length),
                       err);
}

et_callback et_history_callback(et_history *history) {
    return (et_callback){ET_EVENT_RUN_START | ET_EVENT_EVALUATION | ET_EVENT_CHECKPOINT, receive, history};
}

et_status et_history_close(et_history *history, et_status status, et_error *err) {
    et_text_free(&history->lines);
    if (history->fd < 0) return status;
    /* EINVAL: a file system that cannot sync. */
    if (status == ET_OK && fsync(history->fd) != 0 && errno != EINVAL)
        status = et_fail_errno(err, ET_FAILED, "write", history->path.text);
    if (close(history->fd) != 0 && status == ET_OK)
        status = et_fail_errno(err, ET_FAILED, "write", history->path.text);
    history->fd = -1;
    return status;
}
