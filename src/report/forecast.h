/* What `etude plan` prints. */
#ifndef ET_REPORT_FORECAST_H
#define ET_REPORT_FORECAST_H

#include "base/text.h"

#include <jansson.h>

/* `plan` is the command's JSON result. */
void et_report_forecast(et_text *out, const json_t *plan);

#endif
