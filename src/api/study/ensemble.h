/* Chooses an ensemble of trained models on validation rows, and writes it as a folder that loads like a
 * model. */
#ifndef ET_API_STUDY_ENSEMBLE_H
#define ET_API_STUDY_ENSEMBLE_H

#include "api/prepare/prepare.h"

/* Refuses outputs whose predictions cannot be averaged. */
et_status et_ensemble_check(const et_preparation *prepared, et_error *err);

typedef struct {
    const et_preparation *prepared; /* the study's own config, for its tables and its splits */
    const json_t *candidates;       /* a list of {trial, model}, the best first; `model` is a folder */
    const json_t *search;           /* for the metric */
    const json_t *options;          /* threads and memory_limit */
    const et_notices *notices;
    double deadline; /* by et_now: after it, no further candidate is looked at */
} et_ensemble_request;

/* Replaces `folder`. `*summary` is {members: [{trial, weight}], metrics: SPLIT.OUTPUT.METRIC}, and the
 * caller's. A candidate is passed over if it was trained on other rows or codes its outputs otherwise; if
 * that leaves none, there is a notice, no folder, and a NULL summary. */
et_status et_ensemble_deliver(json_t **summary, const char *folder, const et_ensemble_request *request,
                              et_error *err);

#endif
