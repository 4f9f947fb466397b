/* JSON maps over a stream socket, one to a line. */
#ifndef ET_TUNE_CHANNEL_H
#define ET_TUNE_CHANNEL_H

#include "base/text.h"

#include <jansson.h>

/* Starts zeroed, but for `fd`. */
typedef struct {
    int fd;
    et_text inbox; /* bytes that were read and not yet taken */
    bool ended;    /* the other side has gone */
} et_channel;

/* Sending to a side that has gone sets nothing and fails nothing: reading finds that out. */
et_status et_channel_send(const et_channel *channel, const json_t *message, et_error *err);
/* One read, which waits unless poll has said that it need not. */
et_status et_channel_fill(et_channel *channel, et_error *err);
/* The next whole message of those read, for the caller to free, or NULL. */
et_status et_channel_take(et_channel *channel, json_t **message, et_error *err);
/* Waits for the next message. NULL means that the other side has gone. */
et_status et_channel_receive(et_channel *channel, json_t **message, et_error *err);

#endif
