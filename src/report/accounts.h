/* What a monitor saw, as the fields of summary.json and profile.json. */
#ifndef ET_REPORT_ACCOUNTS_H
#define ET_REPORT_ACCOUNTS_H

#include "report/monitor.h"

/* callbacks, lost_seconds, warnings and slow_epochs. */
et_status et_add_findings(json_t *summary, const et_monitor *monitor, et_error *err);
/* steps, rows_per_step, sampled_steps, yardstick, step, ops, layers and timeline. */
et_status et_add_measurements(json_t *profile, const et_monitor *monitor, et_error *err);

#endif
