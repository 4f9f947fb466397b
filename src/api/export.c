#include "api/context.h"

etude_status etude_export(etude_context *context, const char *options) {
    (void)options;
    return (etude_status)et_fail(&context->error, ET_INVALID, "the command 'export' is not in this build");
}
