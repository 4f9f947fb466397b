/* Waiting for another process's lock. */
#ifndef ET_BASE_LOCK_H
#define ET_BASE_LOCK_H

#include "base/notice.h"

/* Takes the exclusive lock of `fd`, unless its file system has none. It fails only if the wait is cancelled.
 * `notices` may be NULL. */
et_status et_await_lock(int fd, const et_notices *notices, et_error *err);

#endif
