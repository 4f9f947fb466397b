/* The machine's speeds as a study keeps them. `shared` is an et_study_setup's. */
#ifndef ET_API_STUDY_SPEEDS_H
#define ET_API_STUDY_SPEEDS_H

#include "train/speed.h"
#include "tune/logbook.h"

/* Measures the machine once for each study, so that a limit on time treats all of its trials alike. */
et_status et_study_calibrate(json_t *shared, et_logbook *book, et_error *err);
et_speeds et_setup_speeds(const json_t *shared);

#endif
