/* etude_init: the config that training would infer. */
#include "api/context.h"
#include "api/prepare/prepare.h"

static et_status init(etude_context *context, const json_t *options, et_error *err) {
    et_preparation work = {0};
    et_status status = et_prepare_config(&work, options, &context->notices, err);
    if (status == ET_OK) {
        et_deliver(context, et_config_root(work.config));
        et_yaml_write(&context->result_text, et_config_root(work.config));
    }
    et_preparation_free(&work);
    return status;
}

etude_status etude_init(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&et_preparation_options, init}, options);
}
