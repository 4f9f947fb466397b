/* etude_train: from a data file to a run folder. */
#include "api/cluster.h"
#include "api/prepare.h"
#include "api/run.h"
#include "report/tables.h"

#include <math.h>

static const et_schema train_options = {
    .name = "options",
    .keys = (const et_key[]){{"validation", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE | ET_KEY_ONE_OR_LIST},
                             {"test", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE | ET_KEY_ONE_OR_LIST},
                             {"output", ET_KEY_TEXT, .fallback = "run"},
                             {"overwrite", ET_KEY_BOOL, .fallback = "false"},
                             {"resume", ET_KEY_BOOL, .fallback = "false"},
                             {"initial_model", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {"time_limit", ET_KEY_REAL, ET_KEY_NULLABLE, .max = INFINITY},
                             {"k_fold", ET_KEY_INT, ET_KEY_NULLABLE, .min = 2, .max = 1000},
                             {"debug", ET_KEY_BOOL, .fallback = "false"},
                             {0}},
    .includes = ET_SCHEMAS(&et_preparation_options),
};

static et_status train(etude_context *context, const json_t *options, et_error *err) {
    if (et_get_bool(options, "resume") && et_get_bool(options, "overwrite"))
        return et_fail(err, ET_INVALID,
                       "--resume keeps a run and --overwrite replaces it; give one of the two");
    ET_TRY(et_share_memory(context->comm, (json_t *)options, err));
    json_t *summary = NULL;
    et_status status = et_is_chosen(options, "k_fold") ? et_run_folds(context, options, &summary, err)
                                                       : et_run(context, options, NULL, &summary, err);
    if (summary) {
        et_deliver(context, summary);
        et_report_summary(&context->result_text, summary);
        json_decref(summary);
    }
    return status;
}

static et_status train_on_all(etude_context *context, const json_t *options, et_error *err) {
    return et_with_workers(context, options, train, err);
}

etude_status etude_train(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&train_options, train_on_all}, options);
}
