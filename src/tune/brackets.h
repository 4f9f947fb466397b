/* Hyperband's brackets, with KerasTuner's sizes. A bracket's trials run in rounds, and the best of each round
 * go on to the next. */
#ifndef ET_TUNE_BRACKETS_H
#define ET_TUNE_BRACKETS_H

#include "tune/record.h"

typedef struct {
    int64_t most_epochs; /* of the last round; 0 if each trial has its own end */
    double factor;
    int rounds;
    int64_t capacity;
    size_t first, count; /* its trials, among the study's */
    bool is_sealed;      /* it takes no further trial */
} et_bracket;

int et_bracket_count(int64_t most_epochs, double factor);
/* The empty bracket at `position`, from 0, of one set after another. */
et_bracket et_hyperband_bracket(int64_t most_epochs, double factor, size_t position);

/* The epoch at which a round ends. */
int64_t et_round_epochs(const et_bracket *bracket, int round);

/* Promotes or prunes each paused trial as soon as no score still to come can change its fate. So the outcome
 * is that of waiting for whole rounds, whatever the order in which trials finish. */
void et_bracket_decide(const et_bracket *bracket, et_record *records);

#endif
