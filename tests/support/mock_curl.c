#include "support/mock_curl.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CURL_DISABLE_TYPECHECK
#pragma GCC visibility push(default)
#include <curl/curl.h>
#pragma GCC visibility pop
#undef curl_easy_setopt
#undef curl_easy_getinfo

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
void *__real_dlopen(const char *path, int flags), *__wrap_dlopen(const char *path, int flags);

void *__wrap_dlopen(const char *path, int flags) {
    return __real_dlopen(strstr(path, "libcurl") ? NULL : path, flags);
}
/* NOLINTEND(bugprone-reserved-identifier) */

typedef struct {
    const char *url;
    long headers_only, status;
    curl_write_callback take_header, take_body;
    curl_xferinfo_callback tick;
    void *user;
    char location[200];
} transfer;

static transfer current;

CURL *curl_easy_init(void) {
    return &current;
}

void curl_easy_reset(CURL *curl) {
    *(transfer *)curl = (transfer){0};
}

void curl_easy_cleanup(CURL *curl) {
    (void)curl;
}

const char *curl_easy_strerror(CURLcode code) {
    (void)code;
    return "the transfer failed";
}

CURLcode curl_easy_setopt(CURL *curl, CURLoption option, ...) {
    transfer *self = curl;
    va_list value;
    va_start(value, option);
    if (option == CURLOPT_URL) self->url = va_arg(value, const char *);
    if (option == CURLOPT_NOBODY) self->headers_only = va_arg(value, long);
    if (option == CURLOPT_HEADERFUNCTION) self->take_header = va_arg(value, curl_write_callback);
    if (option == CURLOPT_WRITEFUNCTION) self->take_body = va_arg(value, curl_write_callback);
    if (option == CURLOPT_XFERINFOFUNCTION) self->tick = va_arg(value, curl_xferinfo_callback);
    if (option == CURLOPT_WRITEDATA) self->user = va_arg(value, void *);
    va_end(value);
    return CURLE_OK;
}

CURLcode curl_easy_getinfo(CURL *curl, CURLINFO info, ...) {
    transfer *self = curl;
    va_list out;
    va_start(out, info);
    if (info == CURLINFO_RESPONSE_CODE) *va_arg(out, long *) = self->status;
    if (info == CURLINFO_REDIRECT_URL)
        *va_arg(out, char **) = self->status / 100 == 3 && *self->location ? self->location : NULL;
    va_end(out);
    return CURLE_OK;
}

static void read_header(transfer *self, const char *start, size_t length) {
    char line[sizeof self->location];
    snprintf(line, sizeof line, "%.*s", (int)length - 1, start);
    if (!strncmp(line, "HTTP/1.1 ", 9)) self->status = strtol(line + 9, NULL, 10) % 1000;
    if (!strncmp(line, "Location: ", 10)) snprintf(self->location, sizeof self->location, "%s", line + 10);
}

/* Lines end in a bare line feed, and a body comes in two pieces. */
CURLcode curl_easy_perform(CURL *curl) {
    transfer *self = curl;
    et_span reply = mock_reply(self->url);
    char *at = (char *)reply.text, *end = at + reply.length;
    for (size_t length = 0; length != 1; at += length) {
        const char *feed = memchr(at, '\n', (size_t)(end - at));
        if (!feed) return CURLE_GOT_NOTHING;
        length = (size_t)(feed + 1 - at);
        read_header(self, at, length);
        if (self->take_header(at, 1, length, self->user) != length) return CURLE_WRITE_ERROR;
    }
    for (size_t piece = (size_t)(end - at + 1) / 2; !self->headers_only && at < end; at += piece) {
        piece = ET_MIN(piece, (size_t)(end - at));
        if (self->take_body(at, 1, piece, self->user) != piece) return CURLE_WRITE_ERROR;
        if (self->tick(self->user, 0, 0, 0, 0)) return CURLE_ABORTED_BY_CALLBACK;
    }
    return CURLE_OK;
}
