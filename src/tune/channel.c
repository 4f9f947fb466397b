#include "tune/channel.h"

#include "base/json.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

static bool other_side_left(void) {
    return errno == EPIPE || errno == ECONNRESET;
}

static et_status send_all(int fd, const et_text *line, et_error *err) {
    for (size_t done = 0; done < line->length;) {
        ssize_t sent = send(fd, line->data + done, line->length - done, MSG_NOSIGNAL);
        if (sent < 0 && other_side_left()) break;
        if (sent < 0 && errno != EINTR) return et_fail_errno(err, ET_FAILED, "write", "a worker's socket");
        if (sent > 0) done += (size_t)sent;
    }
    return ET_OK;
}

et_status et_channel_send(const et_channel *channel, const json_t *message, et_error *err) {
    et_text line = {0};
    et_json_write(&line, message, JSON_COMPACT);
    et_text_puts(&line, "\n");
    et_status status = line.failed ? et_fail_memory(err) : send_all(channel->fd, &line, err);
    et_text_free(&line);
    return status;
}

et_status et_channel_fill(et_channel *channel, et_error *err) {
    char chunk[1 << 14];
    ssize_t got = recv(channel->fd, chunk, sizeof chunk, 0);
    if (got < 0 && errno == EINTR) return ET_OK;
    if (got < 0 && !other_side_left()) return et_fail_errno(err, ET_FAILED, "read", "a worker's socket");
    channel->ended = got <= 0;
    if (got > 0) et_text_append(&channel->inbox, chunk, (size_t)got);
    return channel->inbox.failed ? et_fail_memory(err) : ET_OK;
}

et_status et_channel_take(et_channel *channel, json_t **message, et_error *err) {
    et_text *inbox = &channel->inbox;
    const char *end = inbox->length ? memchr(inbox->data, '\n', inbox->length) : NULL;
    *message = NULL;
    if (!end) return ET_OK;
    size_t length = (size_t)(end - inbox->data) + 1;
    et_status status = et_json_parse(message, inbox->data, length, err);
    inbox->length -= length;
    memmove(inbox->data, end + 1, inbox->length);
    return status;
}

et_status et_channel_receive(et_channel *channel, json_t **message, et_error *err) {
    for (;;) {
        ET_TRY(et_channel_take(channel, message, err));
        if (*message || channel->ended) return ET_OK;
        ET_TRY(et_channel_fill(channel, err));
    }
}
