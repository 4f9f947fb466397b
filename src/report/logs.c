#include "report/logs.h"

#include <stdlib.h>

static et_status open_board(et_tensorboard **out, const char *folder, const et_features *features,
                            et_error *err) {
    const char **outputs;
    ET_ALLOC(outputs, calloc((size_t)features->output_count, sizeof *outputs), err);
    for (int o = 0; o < features->output_count; o++) outputs[o] = features->outputs[o].name;
    et_status status = et_tensorboard_open(out, folder, outputs, features->output_count, err);
    free(outputs);
    return status;
}

et_status et_logs_open(et_logs *logs, const char *folder, const et_features *features,
                       et_callbacks *callbacks, et_error *err) {
    logs->board = NULL;
    ET_TRY(et_history_open(&logs->history, folder, err));
    ET_TRY(open_board(&logs->board, folder, features, err));
    ET_TRY(et_callbacks_add(callbacks, et_history_callback(&logs->history), err));
    return et_callbacks_add(callbacks, et_tensorboard_callback(logs->board), err);
}

et_status et_logs_close(et_logs *logs, bool durably, et_status status, et_error *err) {
    status = et_tensorboard_close(logs->board, status, err);
    if (durably) return et_history_close(&logs->history, status, err);
    et_history_close(&logs->history, ET_CANCELLED, err); /* after a failure it does not sync */
    return status;
}
