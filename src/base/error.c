#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void et_error_set(et_error *err, const char *format, ...) {
    et_error fresh; /* an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    *err = fresh;
}

void et_error_prefix(et_error *err, const char *format, ...) {
    et_error prefix;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix.message, sizeof prefix.message, format, arguments);
    va_end(arguments);
    et_error_set(err, "%s: %s", prefix.message, err->message);
}

void et_error_from_errno(et_error *err, const char *action, const char *path) {
    char reason[128];
    et_error_set(err, "cannot %s %s: %s", action, path, strerror_r(errno, reason, sizeof reason));
}
