#include "api/context.h"

#include "base/json.h"

#include <locale.h>
#include <string.h>

_Static_assert((int)ETUDE_FAILED == ET_FAILED && (int)ETUDE_INVALID == ET_INVALID &&
                   (int)ETUDE_CANCELLED == ET_CANCELLED,
               "statuses pass through unchanged");

const char *etude_version(void) {
    return ET_VERSION;
}

static void send_notice(void *user, const char *message) {
    etude_context *context = user;
    et_error ignored; /* a notice that cannot be shown is no reason to stop */
    et_callbacks_emit(&context->callbacks, &(et_event){.kind = ET_EVENT_NOTICE, .message = message}, NULL,
                      &ignored);
}

etude_context *etude_context_new(void) {
    et_pool pool = {0};
    etude_context *context = et_pool_alloc(&pool, 1, sizeof *context);
    if (!context) return NULL;
    context->pool = pool;
    context->notices = (et_notices){send_notice, context, &context->cancelled};
    return context;
}

void etude_context_free(etude_context *context) {
    if (!context) return;
    et_text_free(&context->result);
    et_text_free(&context->result_text);
    et_pool_free(&context->pool);
}

const char *etude_error(const etude_context *context) {
    return context->error.message;
}

const char *etude_result(const etude_context *context) {
    return context->result.data ? context->result.data : "";
}

const char *etude_result_text(const etude_context *context) {
    return context->result_text.data ? context->result_text.data : "";
}

void etude_cancel(etude_context *context) {
    context->cancelled = true;
}

void etude_request_checkpoint(etude_context *context) {
    context->checkpoint_requested = true;
}

void etude_request_stop(etude_context *context) {
    context->stop_requested = true;
}

etude_status etude_show_progress(etude_context *context, int fd) {
    et_error *err = &context->error;
    if (context->display)
        return (etude_status)et_fail(err, ET_INVALID, "this context already shows progress");
    context->display = et_pool_alloc(&context->pool, 1, sizeof *context->display);
    if (!context->display) return (etude_status)et_fail_memory(err);
    return (etude_status)et_callbacks_add(&context->callbacks, et_progress_callback(context->display, fd),
                                          err);
}

void et_deliver(etude_context *context, const json_t *result) {
    et_json_write(&context->result, result, ET_RESULT_FORMAT);
}

et_status et_deliver_new(etude_context *context, json_t *result, et_error *err) {
    if (!result) return et_fail_memory(err);
    et_deliver(context, result);
    json_decref(result);
    return ET_OK;
}

et_status et_read_options(et_config **out, const et_schema *schema, const char *text, et_error *err) {
    json_t *parsed;
    *out = NULL;
    if (!text) text = "{}";
    et_status status = et_json_parse(&parsed, text, strlen(text), err);
    if (status == ET_INVALID) et_error_prefix(err, "the options are not a JSON object");
    if (status != ET_OK) return status;
    status = json_is_object(parsed) ? et_config_from_json(out, parsed, "options", err)
                                    : et_fail(err, ET_INVALID, "the options are not a JSON object");
    json_decref(parsed);
    return status == ET_OK ? et_config_resolve(*out, schema, NULL, err) : status;
}

static void clear_results(etude_context *context) {
    et_text_free(&context->result);
    et_text_free(&context->result_text);
}

/* Uses up whatever ended the call, so that it does not end the next one too. */
static etude_status conclude(etude_context *context, et_status status) {
    if (status == ET_CANCELLED || context->failed_callback) context->cancelled = false;
    if (context->failed_callback)
        status = et_fail(&context->error, ET_FAILED, "the callback '%s' failed", context->failed_callback);
    context->failed_callback = NULL;
    if (status == ET_OK) context->error.message[0] = '\0';
    return (etude_status)status;
}

etude_status et_end_call(etude_context *context, et_status status) {
    clear_results(context);
    context->follows = false;
    return conclude(context, status);
}

etude_status et_run_call(etude_context *context, et_call_body *body, void *user) {
    et_error *err = &context->error;
    clear_results(context);
    context->follows = false;
    /* Numbers are read and written the same way whatever locale the host program chose. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return (etude_status)et_fail_memory(err);
    locale_t hosts = uselocale(plain);
    et_status status = body(context, user, err);
    uselocale(hosts);
    freelocale(plain);

    if (context->result.failed || context->result_text.failed) {
        clear_results(context);
        if (status == ET_OK) status = et_fail_memory(err);
    }
    return conclude(context, status);
}

static et_status invoke(etude_context *context, void *user, et_error *err) {
    const et_invocation *call = user;
    et_config *parsed;
    et_status status = et_read_options(&parsed, call->command->options, call->options, err);
    if (status == ET_OK) status = call->command->run(context, et_config_root(parsed), err);
    et_config_free(parsed);
    return status;
}

etude_status et_run_command(etude_context *context, const et_command *command, const char *options) {
    return et_end_command(context, et_run_call(context, invoke, &(et_invocation){command, options}));
}

etude_status et_end_command(etude_context *context, etude_status status) {
    if (context->display) et_progress_finish(context->display);
    context->cancelled = context->checkpoint_requested = context->stop_requested = false;
    return status;
}
