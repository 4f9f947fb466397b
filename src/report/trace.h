/* Chrome's trace event format, which Perfetto opens. */
#ifndef ET_REPORT_TRACE_H
#define ET_REPORT_TRACE_H

#include "base/text.h"
#include "report/monitor.h"

/* Phases with their ops nested in them, and tracks of the arena's and the process's memory. */
void et_trace_write(et_text *out, const et_monitor *monitor);

#endif
