/* The sizes of Hyperband's brackets, as KerasTuner has them. */
#ifndef ET_TUNE_BRACKETS_H
#define ET_TUNE_BRACKETS_H

#include <stdint.h>

int et_bracket_count(int64_t most_epochs, double factor);

#endif
