/* huggingface_hub's environment variables. */
#ifndef ET_DATA_HUB_ENVIRONMENT_H
#define ET_DATA_HUB_ENVIRONMENT_H

#include "base/file.h"
#include "base/pool.h"

/* The value of the first of the space-separated variables that is set and not empty, or NULL. */
const char *et_first_variable(const char *names);

et_status et_hub_cache_folder(et_path *out, et_error *err);
bool et_hub_is_offline(void);

typedef struct {
    const char *endpoint;              /* with no slash at its end */
    const char *origin;                /* its scheme and authority, and a slash */
    const char *host;                  /* for messages, so without any password */
    const char *authorization;         /* a whole header, or NULL */
    long header_seconds, body_seconds; /* how long a server may be silent */
} et_hub_access;

et_status et_hub_access_read(et_hub_access *out, et_pool *pool, et_error *err);

#endif
