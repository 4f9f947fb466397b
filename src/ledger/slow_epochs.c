#include "ledger/slow_epochs.h"

#include "base/error.h"

#include <string.h>

static const et_totals *epoch_at(const et_slow_epochs *epochs, int64_t place) {
    return &epochs->recent[place % ET_EPOCH_WINDOW];
}

/* The slower of two neighbours, or the second slowest of more. NULL with fewer. */
static const et_totals *typical_beside(const et_slow_epochs *epochs, int64_t place) {
    const et_totals *slowest = NULL, *second = NULL;
    int64_t first = ET_MAX(place - ET_EPOCH_NEIGHBOURS, 0),
            last = ET_MIN(place + ET_EPOCH_NEIGHBOURS, epochs->seen - 1);
    for (int64_t i = first; i <= last; i++) {
        const et_totals *other = epoch_at(epochs, i);
        if (i == place) continue;
        if (!slowest || other->time > slowest->time) {
            second = slowest;
            slowest = other;
        } else if (!second || other->time > second->time) {
            second = other;
        }
    }
    return last - first == 2 ? slowest : second;
}

static et_slow_epoch explain(const et_totals *epoch, const et_totals *typical) {
    et_totals growth = et_totals_since(typical, epoch);
    et_slow_epoch slow = {.seconds = epoch->time, .typical_seconds = typical->time};
    for (et_phase phase = 0; phase < ET_PHASE_COUNT; phase++)
        if (growth.seconds[phase] > growth.seconds[slow.phase]) slow.phase = phase;
    slow.lost = growth.lost_seconds >= growth.seconds[slow.phase] / 2;
    slow.growth = slow.lost ? growth.lost_seconds : growth.seconds[slow.phase];
    return slow;
}

static double excess(const et_slow_epoch *slow) {
    return slow->seconds - slow->typical_seconds;
}

static void keep_if_among_slowest(et_slow_epochs *epochs, et_slow_epoch slow) {
    if (epochs->count == ET_MOST_SLOW_EPOCHS) {
        et_slow_epoch *mildest = epochs->slowest, *end = epochs->slowest + epochs->count;
        for (et_slow_epoch *other = mildest; other < end; other++)
            if (excess(other) < excess(mildest)) mildest = other;
        if (excess(&slow) <= excess(mildest)) return;
        memmove(mildest, mildest + 1, (size_t)(end - mildest - 1) * sizeof *mildest);
        epochs->count--;
    }
    epochs->slowest[epochs->count++] = slow;
}

static void judge(et_slow_epochs *epochs, int64_t place) {
    const double least_ratio = 1.5, least_excess = 0.5;
    if (place < 1) return;
    const et_totals *epoch = epoch_at(epochs, place), *typical = typical_beside(epochs, place);
    if (!typical || epoch->time < least_ratio * typical->time || epoch->time < typical->time + least_excess)
        return;
    et_slow_epoch slow = explain(epoch, typical);
    slow.epoch = epochs->first_number + place;
    keep_if_among_slowest(epochs, slow);
}

void et_slow_epochs_add(et_slow_epochs *epochs, int64_t number, const et_totals *epoch) {
    if (epochs->seen == 0) epochs->first_number = number;
    epochs->recent[epochs->seen++ % ET_EPOCH_WINDOW] = *epoch;
    judge(epochs, epochs->seen - 1 - ET_EPOCH_NEIGHBOURS);
}

void et_slow_epochs_finish(et_slow_epochs *epochs) {
    for (int64_t place = epochs->seen - ET_EPOCH_NEIGHBOURS; place < epochs->seen; place++)
        judge(epochs, place);
}
