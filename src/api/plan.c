#include "api/context.h"

etude_status etude_plan(etude_context *context, const char *options) {
    (void)options;
    return (etude_status)et_fail(&context->error, ET_INVALID, "the command 'plan' is not in this build");
}
