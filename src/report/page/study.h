/* The page of a study. */
#ifndef ET_REPORT_PAGE_STUDY_H
#define ET_REPORT_PAGE_STUDY_H

#include "report/page/run.h"
#include "tune/logbook.h"

typedef struct {
    et_logbook *logbook;
    const json_t *outcome;    /* what `etude tune` delivered, or NULL */
    const et_run_files *best; /* of the best trial's run, which need not exist */
} et_study_files;

et_status et_study_page(et_text *page, const char *name, et_study_files files, et_error *err);

/* Trials, best first, and how their scores are drawn. */
typedef struct {
    const json_t *list;
    size_t scored; /* the trials with a score, which come first */
    const char *metric;
    double best, edge; /* a score beyond `edge` is drawn there, so that it does not flatten the others */
} et_ranking;

static inline double et_drawn_score(const et_ranking *ranking, double score) {
    bool is_beyond = ranking->best < ranking->edge ? score > ranking->edge
                                                   : ranking->best > ranking->edge && score < ranking->edge;
    return is_beyond ? ranking->edge : score;
}

/* Item `i` of at most `most` ranks: the first `leaders`, and an even sample of the rest. */
static inline size_t et_sampled_rank(const et_ranking *ranking, size_t i, size_t leaders, size_t most) {
    if (i < leaders || ranking->scored <= most) return i;
    return leaders + (i - leaders) * (ranking->scored - leaders) / (most - leaders);
}

/* A line for each of some trials, across an axis for each parameter. `shares` is their importance. */
void et_page_parallel_coordinates(et_text *page, const et_ranking *ranking, const json_t *shares);

#endif
