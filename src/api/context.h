/* The inside of a context, and the frame that every call runs in. */
#ifndef ET_API_CONTEXT_H
#define ET_API_CONTEXT_H

#include "base/pool.h"
#include "config/config.h"
#include "etude/etude.h"
#include "report/progress.h"

#include <stdatomic.h>

struct etude_context {
    et_pool pool; /* holds the context itself, and its callbacks' state */
    et_callbacks callbacks;
    et_notices notices; /* sends each to the callbacks */
    et_progress_display *display;
    atomic_bool cancelled, checkpoint_requested, stop_requested;
    const char *failed_callback; /* the name of the first to fail in the running call */
    struct et_comm *comm;        /* the other workers of the running command; NULL for one that works alone */
    bool follows;                /* another worker reports the latest command's outcome */
    et_error error;
    et_text result, result_text;
};

typedef et_status et_call_body(etude_context *context, void *user, et_error *err);

/* Runs `body` in the C locale, and leaves its outcome in the context. It allocates nothing. */
etude_status et_run_call(etude_context *context, et_call_body *body, void *user);
/* What a call returns that has no result, and so ran without that frame. */
etude_status et_end_call(etude_context *context, et_status status);
/* Parses and resolves a JSON object, or NULL for an empty one. The caller frees `*out`, also after a failure.
 */
et_status et_read_options(et_config **out, const et_schema *schema, const char *text, et_error *err);

typedef struct {
    const et_schema *options;
    /* `options` are resolved. A command may deliver a result and fail as well. */
    et_status (*run)(etude_context *context, const json_t *options, et_error *err);
} et_command;

typedef struct {
    const et_command *command;
    const char *options;
} et_invocation;

etude_status et_run_command(etude_context *context, const et_command *command, const char *options);
/* Its last part: clears the progress display, and the requests that were meant for this command. */
etude_status et_end_command(etude_context *context, etude_status status);

#define ET_RESULT_FORMAT (JSON_INDENT(2) | JSON_REAL_PRECISION(15))

/* Sets the context's JSON result. The command writes `result_text` itself. */
void et_deliver(etude_context *context, const json_t *result);
/* The same, but takes `result`, which is NULL if making it ran out of memory. */
et_status et_deliver_new(etude_context *context, json_t *result, et_error *err);

#endif
