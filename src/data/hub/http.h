/* Single HTTP requests through libcurl, which is loaded only now, so that other runs do not pay for it. */
#ifndef ET_DATA_HUB_HTTP_H
#define ET_DATA_HUB_HTTP_H

#include "base/pool.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct et_http et_http;

/* The pool must outlive it. */
et_status et_http_open(et_http **out, et_pool *pool, et_error *err);
void et_http_close(et_http *http); /* accepts NULL */

typedef struct {
    const char *url;
    const char *authorization; /* a whole header, or NULL */
    int64_t offset;            /* of the first byte wanted */
    long patience;             /* seconds of silence */
    /* Takes each piece of a successful reply's body. NULL asks for the headers alone. */
    et_status (*receive)(void *user, const char *bytes, size_t size, et_error *err);
    /* Called at least once a second. */
    et_status (*tick)(void *user, et_error *err);
    void *user;
} et_request;

/* Follows no redirect. `transient` tells whether a failure may pass. */
et_status et_http_send(et_http *http, const et_request *request, bool *transient, et_error *err);

/* These describe the latest reply, from its body's first piece on. */
long et_http_status(const et_http *http);
const char *et_http_header(const et_http *http, const char *name); /* "" if it has none */
const char *et_http_redirect(const et_http *http);                 /* a whole URL, or NULL */

#endif
