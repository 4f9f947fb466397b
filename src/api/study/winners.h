/* What a study keeps of the trials that have ended, and what it delivers from them. */
#ifndef ET_API_STUDY_WINNERS_H
#define ET_API_STUDY_WINNERS_H

#include "api/context.h"
#include "api/study/study_folder.h"
#include "tune/study.h"

enum {
    ET_ENSEMBLE_CANDIDATES = 24,
    ET_FIRST_TRIALS = 200
};

typedef struct {
    int64_t trial;
    double loss; /* the score, signed so that less is better */
    double parameters, seconds_per_row;
} et_kept_trial;

/* Starts zeroed, but for its first four fields. Owns nothing. */
typedef struct {
    et_study *study;
    const json_t *setup; /* see study_setup.h */
    const et_study_folder *folder;
    bool for_ensemble;
    et_kept_trial kept[ET_ENSEMBLE_CANDIDATES + 1]; /* the best first, with room for a newcomer */
    int kept_count;
    int first_failures; /* among the ET_FIRST_TRIALS */
} et_winners;

/* Removes the checkpoints of the trials that have ended and been beaten. */
et_status et_winners_review(et_winners *winners, et_error *err);

/* Roughly how long delivering will take, if the study stops now. */
et_status et_delivery_seconds(double *out, const et_winners *winners, et_error *err);

/* Each adds to the study's `summary`. The study must have a leader. */
et_status et_deliver_best(const et_winners *winners, etude_context *context, json_t *summary, et_error *err);
et_status et_deliver_ensemble(const et_winners *winners, const json_t *options, double deadline,
                              const et_notices *notices, json_t *summary, et_error *err);

#endif
