#include "tune/roster.h"

#include "tune/hyperopt.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static et_status read_space(et_space *space, const json_t *search, et_error *err) {
    et_config *nowhere;
    ET_TRY(et_config_new(&nowhere, err));
    et_status status = et_space_read(space, search, nowhere, err);
    et_config_free(nowhere);
    return status;
}

et_status et_roster_open(et_roster *roster, const json_t *search, uint64_t seed, et_error *err) {
    roster->scheduler = et_scheduler_of(et_scheduler_section(search), seed);
    ET_TRY(read_space(&roster->space, search, err));
    et_sampler_open(&roster->sampler, &roster->space, et_get(search, "search_alg"), seed);
    return ET_OK;
}

void et_roster_close(et_roster *roster) {
    et_sampler_close(&roster->sampler);
    et_scheduler_free(&roster->scheduler);
    et_space_free(&roster->space);
    et_pool_free(&roster->pool);
    free(roster->records);
    free(roster->observations);
}

et_bracket *et_roster_open_bracket(const et_roster *roster) {
    et_bracket *last = roster->bracket_count ? &roster->brackets[roster->bracket_count - 1] : NULL;
    return last && !last->is_sealed ? last : NULL;
}

/* The points that are tried first have a bracket of their own. */
static et_status add_bracket(et_roster *roster, et_error *err) {
    size_t first_points = et_sampler_first_points(&roster->sampler), position = roster->bracket_count;
    et_bracket bracket = roster->count < first_points
                             ? et_plain_bracket(&roster->scheduler, (int64_t)(first_points - roster->count))
                             : et_scheduler_bracket(&roster->scheduler, position - (first_points > 0));
    bracket.first = roster->count;
    et_bracket *brackets;
    ET_ALLOC(brackets, et_pool_grow(&roster->pool, roster->brackets, position, sizeof bracket), err);
    brackets[roster->bracket_count++] = bracket;
    roster->brackets = brackets;
    return ET_OK;
}

static int64_t round_length(const et_bracket *bracket, int round) {
    return ET_MAX(1, et_round_epochs(bracket, round));
}

/* These arrays are most of a long study's memory, so they leave no old copies in the pool. */
static et_status make_room(et_roster *roster, et_error *err) {
    const size_t stride = 256;
    if (roster->count % stride) return ET_OK;
    void *larger;
    ET_ALLOC(larger, reallocarray(roster->records, roster->count + stride, sizeof(et_record)), err);
    roster->records = larger;
    ET_ALLOC(larger, reallocarray(roster->observations, roster->count + stride, sizeof(et_observation)), err);
    roster->observations = larger;
    return ET_OK;
}

et_status et_roster_add(et_roster *roster, const double *point, int64_t turn, et_error *err) {
    ET_TRY(make_room(roster, err));
    if (!et_roster_open_bracket(roster)) ET_TRY(add_bracket(roster, err));
    et_bracket *bracket = &roster->brackets[roster->bracket_count - 1];
    et_record record = {.clock = roster->clock, .bracket = roster->bracket_count - 1};
    ET_NEW(&roster->pool, record.point, roster->space.count + (size_t)bracket->rounds, err);
    memcpy(record.point, point, roster->space.count * sizeof *point);
    record.losses = record.point + roster->space.count;
    for (int round = 0; round < bracket->rounds; round++) record.losses[round] = INFINITY;
    roster->records[roster->count++] = record;
    roster->clock += round_length(bracket, 0);
    bracket->is_sealed = (int64_t)++bracket->count == bracket->capacity;
    return et_sampler_remember(&roster->sampler, point, turn, err);
}

et_status et_roster_tell(et_roster *roster, et_record *record, int64_t epoch, double loss, bool *go_on,
                         et_error *err) {
    const et_bracket *bracket = &roster->brackets[record->bracket];
    for (int round = 0; round < bracket->rounds; round++)
        if (!bracket->most_epochs || epoch <= et_round_epochs(bracket, round))
            record->losses[round] = fmin(record->losses[round], loss);
    return et_scheduler_judge(&roster->scheduler, record, record - roster->records + 1, epoch, loss, go_on,
                              err);
}

/* The loss as it stood after `round`, whatever became of the trial later. False if it is not known yet. */
static bool loss_after(const et_record *record, int round, double *loss) {
    if (record->round > round) {
        *loss = record->losses[round];
        return true;
    }
    *loss = record->state == ET_TRIAL_FAILED ? INFINITY : et_record_loss(record);
    return record->state >= (record->round == round ? ET_TRIAL_PAUSED : ET_TRIAL_PRUNED) && !record->has_job;
}

/* Time is counted in the epochs that new trials were given, so it is the same for any number of jobs. A
 * round's result is due once `lag` times its epochs have gone by since it could begin: by then it is seldom
 * waited for. */
static bool observe_bracket(et_roster *roster, const et_bracket *bracket) {
    size_t end = bracket->first + bracket->count;
    int64_t lag = roster->sampler.lag,
            age = end < roster->count ? roster->clock - roster->records[end].clock : 0;
    int64_t first_due = roster->clock - lag * round_length(bracket, 0);
    bool at_once = et_scheduler_depends_on_order(&roster->scheduler);
    int round = 0;
    while (round + 1 < bracket->rounds && age >= lag * round_length(bracket, round + 1)) round++;
    for (size_t i = bracket->first; i < end; i++) {
        const et_record *record = &roster->records[i];
        double loss;
        bool is_known = loss_after(record, round, &loss),
             is_due = at_once ? is_known : record->clock <= first_due;
        if (is_due && !is_known) return false;
        roster->observations[i] = (et_observation){record->point, is_due ? loss : NAN};
    }
    return true;
}

bool et_roster_observe(et_roster *roster) {
    for (size_t b = 0; b < roster->bracket_count; b++)
        if (!observe_bracket(roster, &roster->brackets[b])) return false;
    return true;
}
