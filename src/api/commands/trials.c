/* etude_trials: lists a study's trials. */
#include "api/study/trial_list.h"
#include "base/file.h"

static const et_schema trials_options = {
    .name = "options",
    .keys = (const et_key[]){{"study", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED},
                             {"csv", ET_KEY_BOOL, .fallback = "false"},
                             {0}},
};

static et_status run(etude_context *context, const json_t *options, et_error *err) {
    const char *folder = et_get_text(options, "study");
    et_path path;
    et_logbook *logbook;
    ET_TRY(et_path_join(&path, folder, ET_STUDY_FILE, err));
    if (!et_path_exists(path.text))
        return et_fail(err, ET_INVALID, "%s is not a study: there is no %s", folder, path.text);
    ET_TRY(et_logbook_open(&logbook, path.text, err));
    et_status status = et_list_trials(context, logbook, et_get_bool(options, "csv"), err);
    et_logbook_close(logbook);
    return status;
}

etude_status etude_trials(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&trials_options, run}, options);
}
