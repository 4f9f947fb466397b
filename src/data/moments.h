/* The range, mean and deviation of numbers that are seen once. */
#ifndef ET_DATA_MOMENTS_H
#define ET_DATA_MOMENTS_H

#include <math.h>

/* Starts zeroed. The sums are of differences from the first value, which keeps them accurate, and exact for a
 * constant column. */
typedef struct {
    double count, first, sum, squares, least, greatest;
} et_moments;

static inline void et_moments_add(et_moments *moments, double value, double copies) {
    if (copies == 0) return;
    if (moments->count == 0) moments->first = moments->least = moments->greatest = value;
    double difference = value - moments->first;
    moments->count += copies;
    moments->sum += copies * difference;
    moments->squares += copies * difference * difference;
    moments->least = value < moments->least ? value : moments->least;
    moments->greatest = value > moments->greatest ? value : moments->greatest;
}

static inline double et_moments_mean(const et_moments *moments) {
    return moments->count > 0 ? moments->first + moments->sum / moments->count : 0;
}

static inline double et_moments_deviation(const et_moments *moments) {
    if (moments->count < 2) return 0;
    return sqrt(fmax(moments->squares - moments->sum * moments->sum / moments->count, 0) /
                (moments->count - 1));
}

#endif
