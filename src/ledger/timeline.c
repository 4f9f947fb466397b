#include "ledger/timeline.h"

et_totals et_totals_since(const et_totals *earlier, const et_totals *later) {
    et_totals change = {.time = later->time - earlier->time,
                        .lost_seconds = later->lost_seconds - earlier->lost_seconds,
                        .steps = later->steps - earlier->steps,
                        .rows = later->rows - earlier->rows};
    for (int phase = 0; phase < ET_PHASE_COUNT; phase++)
        change.seconds[phase] = later->seconds[phase] - earlier->seconds[phase];
    return change;
}

/* The first point, where training began, stays. */
static void thin(et_timeline *timeline) {
    et_point *points = timeline->points;
    timeline->count /= 2;
    for (int i = 0; i < timeline->count; i++) points[i] = points[2 * i];
    timeline->spacing = (points[timeline->count - 1].totals.time - points[0].totals.time) / timeline->count;
}

void et_timeline_add(et_timeline *timeline, const et_point *point) {
    const et_point *end = timeline->points + timeline->count;
    if (timeline->count >= 2 && end[-1].totals.time - end[-2].totals.time < timeline->spacing)
        timeline->count--;
    else if (timeline->count == ET_MOST_POINTS)
        thin(timeline);
    timeline->points[timeline->count++] = *point;
}
