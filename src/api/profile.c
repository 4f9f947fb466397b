#include "api/context.h"

etude_status etude_profile(etude_context *context, const char *options) {
    (void)options;
    return (etude_status)et_fail(&context->error, ET_INVALID, "the command 'profile' is not in this build");
}
