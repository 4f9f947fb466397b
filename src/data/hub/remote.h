/* The hub's protocol: what a file is, and its bytes, through redirects and failures. */
#ifndef ET_DATA_HUB_REMOTE_H
#define ET_DATA_HUB_REMOTE_H

#include "base/notice.h"
#include "data/hub/environment.h"
#include "data/hub/http.h"
#include "data/hub/sha.h"

/* Starts zeroed, but for the first two fields. It connects when first used; then close `http`. */
typedef struct {
    et_pool *pool;
    const et_notices *notices;
    et_hub_access access;
    et_http *http;
} et_remote;

typedef struct {
    const char *model, *revision, *name; /* set by the caller */
    bool exists;
    char commit[ET_SHA1 + 1]; /* may be empty if the file does not exist */
    char etag[ET_SHA256 + 1]; /* a plain name; from the hub itself, the content's hash */
    int64_t size;
} et_remote_file;

et_status et_remote_describe(et_remote *remote, et_remote_file *file, et_error *err);
/* Completes what `path` holds of a described file, and checks its size and hash. */
et_status et_remote_fetch(et_remote *remote, const et_remote_file *file, const char *path, et_error *err);

/* Sleeps, unless the user cancels. */
et_status et_remote_pause(const et_remote *remote, double seconds, et_error *err);

/* Whether it is one part of a path, which cannot lead elsewhere and needs no escaping in a URL. */
bool et_is_plain_name(const char *name, size_t length);
bool et_is_hash(const char *text, et_sha_kind kind);

#endif
