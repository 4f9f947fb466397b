/* A run as a bounded list of stretches of time. */
#ifndef ET_LEDGER_TIMELINE_H
#define ET_LEDGER_TIMELINE_H

#include "ledger/ledger.h"

#include <stddef.h>
#include <stdint.h>

/* A run's running totals at one moment, or the difference between two such. */
typedef struct {
    double time; /* since the ledger started */
    double seconds[ET_PHASE_COUNT];
    double lost_seconds;
    int64_t steps, rows;
} et_totals;

et_totals et_totals_since(const et_totals *earlier, const et_totals *later);

typedef struct {
    et_totals totals;
    size_t resident_bytes;
    double learning_rate, loss; /* of the latest step */
    int64_t batch_size;
} et_point;

enum {
    ET_MOST_POINTS = 512
};

/* Starts zeroed. */
typedef struct {
    et_point points[ET_MOST_POINTS];
    int count;
    double spacing; /* a point takes the place of the last while that is closer than this to its neighbour */
} et_timeline;

/* A full timeline drops every other point, and doubles its spacing. */
void et_timeline_add(et_timeline *timeline, const et_point *point);

#endif
