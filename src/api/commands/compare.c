/* etude_compare: what became slower or larger between two runs or profiles. */
#include "api/context.h"
#include "api/run/profile_file.h"
#include "report/comparison.h"
#include "report/comparison_tables.h"

#include <math.h>

static const et_schema compare_options = {
    .name = "options",
    .keys = (const et_key[]){{"before", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED},
                             {"after", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED},
                             {"fail_above", ET_KEY_REAL, ET_KEY_NULLABLE, .max = INFINITY},
                             {0}},
};

static et_status explain_failure(const json_t *change, double percent, et_error *err) {
    et_text name = {0};
    et_name_change(&name, change);
    et_status status = name.failed
                           ? et_fail_memory(err)
                           : et_fail(err, ET_FAILED, "%s grew by %.0f%%, which is above the limit of %g%%",
                                     name.data, 100 * et_get_real(change, "change"), percent);
    et_text_free(&name);
    return status;
}

static et_status deliver(etude_context *context, const json_t *before, const json_t *after, double percent,
                         et_error *err) {
    if (et_text_is(before, "kind", "input") != et_text_is(after, "kind", "input"))
        return et_fail(err, ET_INVALID,
                       "a profile of the input alone can only be compared with another such");
    json_t *comparison;
    et_status status = et_compare(&comparison, before, after, percent / 100, err);
    if (status == ET_OK) {
        const json_t *failure = et_first_failure(comparison);
        et_deliver(context, comparison);
        et_report_comparison(&context->result_text, comparison);
        if (failure) status = explain_failure(failure, percent, err);
    }
    json_decref(comparison);
    return status;
}

static et_status compare(etude_context *context, const json_t *options, et_error *err) {
    double percent = et_is_chosen(options, "fail_above") ? et_get_real(options, "fail_above") : INFINITY;
    json_t *before, *after = NULL;
    et_status status = et_load_profile(&before, et_get_text(options, "before"), err);
    if (status == ET_OK) status = et_load_profile(&after, et_get_text(options, "after"), err);
    if (status == ET_OK) status = deliver(context, before, after, percent, err);
    json_decref(before);
    json_decref(after);
    return status;
}

etude_status etude_compare(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&compare_options, compare}, options);
}
