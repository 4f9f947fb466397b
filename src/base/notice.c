#include "base/notice.h"

#include <stdarg.h>
#include <stdio.h>

void et_notice(const et_notices *notices, const char *format, ...) {
    if (!notices || !notices->receive) return;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    notices->receive(notices->user, message);
}
