/* etude_evaluate: a saved model's metrics on a file. */
#include "api/context.h"
#include "api/serving/scoring.h"
#include "model/token_outputs.h"
#include "report/tables.h"

static et_status score(etude_context *context, et_scoring *scoring, const json_t *options, json_t *metrics,
                       et_error *err) {
    const char *split = et_get_text(options, "split");
    ET_TRY(et_scoring_open(scoring, options, true, &context->notices, err));
    uint32_t usable; /* the evaluator passes over the others */
    ET_TRY(et_features_count_usable(scoring->saved->features, scoring->table, scoring->rows,
                                    scoring->whole_file ? "evaluation" : split, &context->notices, &usable,
                                    err));
    if (usable == 0)
        return et_fail(err, ET_INVALID, "%s: it has no rows with a target", scoring->table->path);
    ET_TRY(et_check_tags(scoring->saved->model, scoring->source, scoring->rows, err));
    return et_blend_evaluate(&scoring->blend, scoring->rows, &context->cancelled, metrics, split, err);
}

static et_status evaluate(etude_context *context, const json_t *options, et_error *err) {
    json_t *result;
    ET_ALLOC(result, json_pack("{s{}}", "metrics"), err);
    json_t *metrics = json_object_get(result, "metrics");
    et_scoring scoring = {0};
    et_status status = score(context, &scoring, options, metrics, err);
    if (status == ET_OK) {
        et_deliver(context, result);
        et_report_metrics(&context->result_text, metrics);
    }
    et_scoring_close(&scoring);
    json_decref(result);
    return status;
}

etude_status etude_evaluate(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&et_scoring_options, evaluate}, options);
}
