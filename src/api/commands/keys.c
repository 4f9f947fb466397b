/* etude_keys: the reference of config keys. */
#include "api/context.h"
#include "api/schema.h"
#include "config/reference.h"

static et_status describe_keys(etude_context *context, const json_t *options, et_error *err) {
    (void)options;
    et_reference_write(&context->result_text, &et_root_schema);
    return et_deliver_new(context, json_pack("{ss}", "markdown", context->result_text.data), err);
}

etude_status etude_keys(etude_context *context, const char *options) {
    static const et_schema no_options = {.name = "options"};
    return et_run_command(context, &(et_command){&no_options, describe_keys}, options);
}
