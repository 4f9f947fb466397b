/* What a run writes as it trains: its history and TensorBoard's files. */
#ifndef ET_REPORT_LOGS_H
#define ET_REPORT_LOGS_H

#include "data/feature.h"
#include "report/history.h"
#include "report/tensorboard.h"

typedef struct {
    et_history history;
    et_tensorboard *board;
} et_logs;

/* Adds their listeners to `callbacks`. Close them also after a failure. */
et_status et_logs_open(et_logs *logs, const char *folder, const et_features *features,
                       et_callbacks *callbacks, et_error *err);
/* Returns `status`, or if that is ET_OK, the failure that writing met. `durably` waits for the disk. */
et_status et_logs_close(et_logs *logs, bool durably, et_status status, et_error *err);

#endif
