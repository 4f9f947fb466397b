/* etude_train: from a data file to a run folder. */
#include "api/cluster.h"
#include "api/options.h"
#include "api/run/run.h"
#include "report/tables.h"

#include <math.h>

static const et_schema train_options = {
    .name = "options",
    .keys = (const et_key[]){{"output", ET_KEY_TEXT, .fallback = "run"},
                             {"overwrite", ET_KEY_BOOL, .fallback = "false"},
                             {"resume", ET_KEY_BOOL, .fallback = "false"},
                             {"time_limit", ET_KEY_REAL, ET_KEY_NULLABLE, .max = INFINITY},
                             {"k_fold", ET_KEY_INT, ET_KEY_NULLABLE, .min = 2, .max = 1000},
                             {"debug", ET_KEY_BOOL, .fallback = "false"},
                             {0}},
    .includes = ET_SCHEMAS(&et_run_options),
};

/* As in `etude train --resume run`. */
static et_status refuse_run_as_data(const json_t *data, et_error *err) {
    const char *path;
    for (size_t i = 0; (path = et_file_at(data, i)); i++) {
        if (et_folder_holds(path, "config.yaml") && et_folder_holds(path, "checkpoints"))
            return et_fail(err, ET_INVALID,
                           "%s holds a run, not data; to go on with it, give its data and `-o %s --resume`",
                           path, path);
    }
    return ET_OK;
}

static et_status train(etude_context *context, const json_t *options, et_error *err) {
    if (et_get_bool(options, "resume") && et_get_bool(options, "overwrite"))
        return et_fail(err, ET_INVALID,
                       "--resume keeps a run and --overwrite replaces it; give one of the two");
    ET_TRY(refuse_run_as_data(et_get(options, "data"), err));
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

etude_status etude_train(etude_context *context, const char *options) {
    return et_run_on_workers(context, &(et_command){&train_options, train}, options);
}
