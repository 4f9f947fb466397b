/* A study's trials as a context's result. */
#ifndef ET_API_STUDY_TRIAL_LIST_H
#define ET_API_STUDY_TRIAL_LIST_H

#include "api/context.h"
#include "tune/logbook.h"

/* The best first. The result's text is a table, or CSV. */
et_status et_list_trials(etude_context *context, et_logbook *logbook, bool csv, et_error *err);

#endif
