#include "api/serving/fit_scoring.h"

#include "api/budget.h"
#include "api/device.h"

typedef struct {
    const et_model *model;
    et_dataset data;
    int threads;
    bool with_targets;
    et_budget room;
    et_footprint latest;
} scoring_fit;

static et_status try_scoring_rows(void *user, int64_t rows, bool *fitting_now, et_error *err) {
    scoring_fit *fit = user;
    et_device *device;
    et_executor executor = {0};
    ET_TRY(et_open_device(&device, fit->threads, err));
    et_device_make_dry(device);
    et_status status = et_executor_open(&executor, fit->model, device, ET_FLOAT32, err);
    if (status == ET_OK)
        status = et_count_scoring(&fit->latest, &executor, fit->data, (size_t)rows, fit->with_targets, err);
    et_executor_close(&executor);
    et_device_free(device);
    et_count_process(&fit->latest, fit->room.held);
    *fitting_now = et_budget_fits(&fit->room, &fit->latest);
    return status;
}

et_status et_fit_scoring(size_t *batch_size, const et_model *model, et_dataset data, int threads,
                         bool with_targets, const json_t *options, et_error *err) {
    scoring_fit fit = {model, data, threads, .with_targets = with_targets};
    int64_t rows = 1;
    bool fitting_now;
    ET_TRY(et_budget_open(&fit.room, options, err));
    fit.room.held = et_process_holdings();
    ET_TRY(try_scoring_rows(&fit, (int64_t)*batch_size, &fitting_now, err));
    if (fitting_now) return ET_OK;
    ET_TRY(try_scoring_rows(&fit, rows, &fitting_now, err));
    if (!fitting_now)
        return et_budget_refuse(&fit.room, "one row at a time, this model", &fit.latest, "allow it more",
                                err);
    ET_TRY(et_dial_approach((et_dial){try_scoring_rows, &fit}, &rows, (int64_t)*batch_size, err));
    *batch_size = (size_t)rows;
    return ET_OK;
}
