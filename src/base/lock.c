#include "base/lock.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

et_status et_await_lock(int fd, const et_notices *notices, et_error *err) {
    while (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (notices && notices->cancelled && *notices->cancelled)
            return et_fail(err, ET_CANCELLED, "interrupted while another process prepared the data");
        usleep(5000);
    }
    return ET_OK;
}
