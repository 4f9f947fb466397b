#include "tune/brackets.h"

#include <math.h>

int et_bracket_count(int64_t most_epochs, double factor) {
    int count = 0;
    while (pow(factor, count) <= (double)most_epochs) count++;
    return count;
}

static int64_t full_size(const et_bracket *bracket, int round) {
    int count = et_bracket_count(bracket->most_epochs, bracket->factor);
    int scale = count + (pow(bracket->factor, count - 1) < (double)bracket->most_epochs);
    return (int64_t)ceil(scale * pow(bracket->factor, bracket->rounds - 1 - round) / bracket->rounds);
}

et_bracket et_hyperband_bracket(int64_t most_epochs, double factor, size_t position) {
    size_t count = (size_t)et_bracket_count(most_epochs, factor);
    et_bracket bracket = {most_epochs, factor, .rounds = count ? (int)(count - position % count) : 1};
    bracket.capacity = full_size(&bracket, 0);
    return bracket;
}

int64_t et_round_epochs(const et_bracket *bracket, int round) {
    return (int64_t)ceil((double)bracket->most_epochs / pow(bracket->factor, bracket->rounds - 1 - round));
}

/* The trials in a round. A bracket that was sealed before it was full shrinks in proportion. */
static int64_t round_size(const et_bracket *bracket, int round) {
    int64_t size = bracket->is_sealed ? (int64_t)bracket->count : bracket->capacity;
    return round ? (full_size(bracket, round) * size + bracket->capacity - 1) / bracket->capacity : size;
}

/* One that failed, or ended of its own accord, has left the race in that round. */
static bool has_finished(const et_record *record, int round) {
    return record->round > round ||
           (record->round == round && (record->state == ET_TRIAL_PAUSED || record->state == ET_TRIAL_PRUNED));
}

static int64_t rank_of(const et_record *record, const et_record *first, const et_record *end) {
    int round = record->round;
    int64_t rank = 0;
    for (const et_record *other = first; other < end; other++)
        rank +=
            has_finished(other, round) && (other->losses[round] < record->losses[round] ||
                                           (other->losses[round] == record->losses[round] && other < record));
    return rank;
}

static void decide_round(const et_bracket *bracket, int round, et_record *first, et_record *end) {
    int64_t places = round_size(bracket, round + 1), unfinished = 0;
    bool is_open = !bracket->is_sealed; /* more trials may enter the round */
    for (const et_record *record = first; record < end; record++) {
        is_open |= record->round < round && record->state < ET_TRIAL_PRUNED;
        unfinished += record->round == round && record->state < ET_TRIAL_PAUSED;
    }
    for (et_record *record = first; record < end; record++) {
        if (record->round != round || record->state != ET_TRIAL_PAUSED) continue;
        int64_t rank = rank_of(record, first, end);
        if (rank < places && (is_open || rank + unfinished >= places)) continue;
        record->state = rank < places ? ET_TRIAL_WAITING : ET_TRIAL_PRUNED;
        record->round += rank < places;
        record->is_changed = true;
    }
}

void et_bracket_decide(const et_bracket *bracket, et_record *records) {
    for (int round = 0; round + 1 < bracket->rounds; round++)
        decide_round(bracket, round, records + bracket->first, records + bracket->first + bracket->count);
}
