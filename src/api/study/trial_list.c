#include "api/study/trial_list.h"

#include "base/json.h"
#include "report/study.h"
#include "report/trials.h"

static et_status lay_out(et_text *out, et_logbook *logbook, const json_t *trials, et_error *err) {
    json_t *about;
    et_grid grid = {0};
    ET_TRY(et_logbook_about(logbook, &about, err));
    et_trials_grid(&grid, trials, SIZE_MAX, et_study_metric(about), ET_WITH_COSTS | ET_WITH_PARAMETERS);
    et_grid_write(out, &grid);
    if (et_get_bool(about, "order_dependent")) et_text_puts(out, "\nNote: " ET_ORDER_DEPENDENT "\n");
    json_decref(about);
    return ET_OK;
}

et_status et_list_trials(etude_context *context, et_logbook *logbook, bool csv, et_error *err) {
    json_t *trials;
    et_text *text = &context->result_text;
    ET_TRY(et_logbook_trials(logbook, ET_TRIALS_BY_SCORE, 0, &trials, err));
    et_status status = csv ? et_trials_csv(text, trials, err) : lay_out(text, logbook, trials, err);
    if (status == ET_OK)
        et_json_write(&context->result, trials, JSON_INDENT(2)); /* values read back exactly */
    json_decref(trials);
    return status;
}
