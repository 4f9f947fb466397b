#include "report/history.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

enum {
    FORMAT_VERSION = 1
};

et_status et_history_open(et_history *history, const char *folder, et_error *err) {
    ET_TRY(et_path_join(&history->path, folder, "metrics.jsonl", err));
    history->fd = open(history->path.text, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
    return history->fd < 0 ? et_fail_errno(err, ET_FAILED, "create", history->path.text) : ET_OK;
}

static json_t *number_or_null(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *entry_of(const et_event *event) {
    const et_progress *at = event->progress;
    json_t *entry = json_object();
    if (entry && json_object_set_new(entry, "version", json_integer(FORMAT_VERSION)) == 0 &&
        json_object_set_new(entry, "epoch", json_integer(at->epoch)) == 0 &&
        json_object_set_new(entry, "step", json_integer(at->step)) == 0 &&
        json_object_set_new(entry, "learning_rate", number_or_null(at->learning_rate)) == 0 &&
        json_object_set_new(entry, "training_loss", number_or_null(at->epoch_loss)) == 0 &&
        json_object_set(entry, "metrics", (json_t *)event->metrics) == 0)
        return entry;
    json_decref(entry);
    return NULL;
}

static int append_dumped(const char *bytes, size_t size, void *text) {
    et_text_append(text, bytes, size);
    return 0;
}

/* A line goes out in one write, so that whoever follows the file sees whole lines. */
static et_status receive(void *user, const et_event *event, et_error *err) {
    const et_history *history = user;
    et_text line = {0};
    json_t *entry = entry_of(event);
    bool dumped = entry && json_dump_callback(entry, append_dumped, &line, JSON_COMPACT) == 0;
    json_decref(entry);
    et_text_puts(&line, "\n");
    et_status status = dumped && !line.failed
                           ? et_write_all(history->fd, history->path.text, line.data, line.length, err)
                           : et_fail_memory(err);
    et_text_free(&line);
    return status;
}

et_callback et_history_callback(et_history *history) {
    return (et_callback){ET_EVENT_EVALUATION, receive, history};
}

et_status et_history_close(et_history *history, et_status status, et_error *err) {
    /* EINVAL: a file system that cannot sync. */
    if (status == ET_OK && fsync(history->fd) != 0 && errno != EINVAL)
        status = et_fail_errno(err, ET_FAILED, "write", history->path.text);
    if (close(history->fd) != 0 && status == ET_OK)
        status = et_fail_errno(err, ET_FAILED, "write", history->path.text);
    history->fd = -1;
    return status;
}
