#include "tune/history.h"

#include "tune/hyperopt.h"

#include <math.h>

static et_status read_space(et_space *space, const json_t *search, et_error *err) {
    et_config *nowhere;
    ET_TRY(et_config_new(&nowhere, err));
    et_status status = et_space_read(space, search, nowhere, err);
    et_config_free(nowhere);
    return status;
}

et_status et_history_open(et_history *history, const json_t *search, uint64_t seed, et_error *err) {
    history->scheduler = et_scheduler_of(et_scheduler_section(search), seed);
    ET_TRY(read_space(&history->space, search, err));
    return et_sampler_open(&history->sampler, &history->space, et_get(search, "search_alg"), seed, err);
}

void et_history_close(et_history *history) {
    et_sampler_close(&history->sampler);
    et_scheduler_free(&history->scheduler);
    et_space_free(&history->space);
    et_pool_free(&history->pool);
}

et_bracket *et_history_open_bracket(const et_history *history) {
    et_bracket *last = history->bracket_count ? &history->brackets[history->bracket_count - 1] : NULL;
    return last && !last->is_sealed ? last : NULL;
}

/* The points that are tried first have a bracket of their own. */
static et_status add_bracket(et_history *history, et_error *err) {
    size_t first_points = et_sampler_first_points(&history->sampler), position = history->bracket_count;
    et_bracket bracket = history->count < first_points
                             ? et_plain_bracket(&history->scheduler, (int64_t)(first_points - history->count))
                             : et_scheduler_bracket(&history->scheduler, position - (first_points > 0));
    bracket.first = history->count;
    et_bracket *brackets;
    ET_ALLOC(brackets, et_pool_grow(&history->pool, history->brackets, position, sizeof bracket), err);
    brackets[history->bracket_count++] = bracket;
    history->brackets = brackets;
    return ET_OK;
}

static int64_t round_length(const et_bracket *bracket, int round) {
    return ET_MAX(1, et_round_epochs(bracket, round));
}

et_status et_history_add(et_history *history, const double *point, int64_t turn, et_error *err) {
    et_pool *pool = &history->pool;
    if (!et_history_open_bracket(history)) ET_TRY(add_bracket(history, err));
    et_bracket *bracket = &history->brackets[history->bracket_count - 1];
    et_record record = {.clock = history->clock, .bracket = history->bracket_count - 1}, *records;
    ET_ALLOC(record.point, et_pool_copy(pool, point, history->space.count, sizeof *point), err);
    ET_NEW(pool, record.losses, bracket->rounds, err);
    for (int round = 0; round < bracket->rounds; round++) record.losses[round] = INFINITY;
    ET_ALLOC(records, et_pool_grow(pool, history->records, history->count, sizeof record), err);
    history->records = records;
    ET_ALLOC(history->observations,
             et_pool_grow(pool, history->observations, history->count, sizeof(et_observation)), err);
    records[history->count++] = record;
    history->clock += round_length(bracket, 0);
    bracket->is_sealed = (int64_t)++bracket->count == bracket->capacity;
    return et_sampler_remember(&history->sampler, point, turn, err);
}

et_status et_history_tell(et_history *history, et_record *record, int64_t epoch, double loss, bool *go_on,
                          et_error *err) {
    const et_bracket *bracket = &history->brackets[record->bracket];
    for (int round = 0; round < bracket->rounds; round++)
        if (!bracket->most_epochs || epoch <= et_round_epochs(bracket, round))
            record->losses[round] = fmin(record->losses[round], loss);
    return et_scheduler_judge(&history->scheduler, record, record - history->records + 1, epoch, loss, go_on,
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
static bool observe_bracket(et_history *history, const et_bracket *bracket) {
    size_t end = bracket->first + bracket->count;
    int64_t lag = history->sampler.lag,
            age = end < history->count ? history->clock - history->records[end].clock : 0;
    int64_t first_due = history->clock - lag * round_length(bracket, 0);
    bool at_once = et_scheduler_depends_on_order(&history->scheduler);
    int round = 0;
    while (round + 1 < bracket->rounds && age >= lag * round_length(bracket, round + 1)) round++;
    for (size_t i = bracket->first; i < end; i++) {
        const et_record *record = &history->records[i];
        double loss;
        bool is_known = loss_after(record, round, &loss),
             is_due = at_once ? is_known : record->clock <= first_due;
        if (is_due && !is_known) return false;
        history->observations[i] = (et_observation){record->point, is_due ? loss : NAN};
    }
    return true;
}

bool et_history_observe(et_history *history) {
    for (size_t b = 0; b < history->bracket_count; b++)
        if (!observe_bracket(history, &history->brackets[b])) return false;
    return true;
}
