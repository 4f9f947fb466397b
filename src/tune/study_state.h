/* Inside a study. */
#ifndef ET_TUNE_STUDY_STATE_H
#define ET_TUNE_STUDY_STATE_H

#include "tune/roster.h"
#include "tune/study.h"

struct et_study {
    et_logbook *book;
    json_t *search;
    et_roster roster;
    double sign; /* turns a score into a loss */
    int64_t budget;
    bool is_open;      /* its file is its own to write */
    bool is_exhausted; /* the space has no untried point */
};

#endif
