/* Notices tell the user what was assumed or left out. The library never prints them itself. */
#ifndef ET_BASE_NOTICE_H
#define ET_BASE_NOTICE_H

#include "base/error.h"

#include <stdatomic.h>

typedef struct {
    void (*receive)(void *user, const char *message);
    void *user;
    const atomic_bool *cancelled; /* NULL, or how the user stops long work, such as a download */
} et_notices;

/* `notices` may be NULL, which drops the message. */
void et_notice(const et_notices *notices, const char *format, ...) ET_PRINTF(2, 3);

/* Fails with ET_CANCELLED once the flag is set. It may be NULL. */
static inline et_status et_check_cancelled(const atomic_bool *cancelled, et_error *err) {
    return cancelled && *cancelled ? et_fail(err, ET_CANCELLED, "interrupted") : ET_OK;
}

#endif
