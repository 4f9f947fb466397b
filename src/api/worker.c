#include "api/context.h"

etude_status etude_worker(etude_context *context, const char *options) {
    (void)options;
    return (etude_status)et_fail(&context->error, ET_INVALID, "the command 'worker' is not in this build");
}
