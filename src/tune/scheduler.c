#include "tune/scheduler.h"

#include "base/random.h"

#include <math.h>
#include <string.h>

#define FACTOR(preset)                                                                                       \
    {                                                                                                        \
        "reduction_factor", ET_KEY_REAL,                                                                     \
            .fallback = (preset), .min = 2, .max = 1000,                                                     \
            .help = "One trial in this many goes on from a rung, for this many times the epochs."            \
    }
#define GRACE                                                                                                \
    {                                                                                                        \
        "grace_period", ET_KEY_INT, .fallback = "1", .min = 1, .max = ET_MOST_EPOCHS,                        \
                                    .help = "No trial is stopped before this epoch."                         \
    }

static const et_schema horizon = {
    .name = "scheduler",
    .keys =
        (const et_key[]){{"max_t", ET_KEY_INT, ET_KEY_AUTO, "auto", .min = 1, .max = ET_MOST_EPOCHS,
                          .help = "The epochs of a trial that is never stopped; `auto` is `trainer.epochs`."},
                         {"time_attr", ET_KEY_CHOICE, .fallback = "training_iteration",
                          .choices = "training_iteration", .unsupported = "time_total_s",
                          .help = "Schedulers count epochs."},
                         {0}},
    .unsupported = "stop_last_trials=true",
};

static const et_schema fifo = {.name = "fifo", .help = "Every trial trains to its end."};
static const et_schema hyperband = {
    .name = "hyperband",
    .help = "Brackets of successive halving, in KerasTuner's sizes.",
    .keys = (const et_key[]){FACTOR("3"), {0}},
    .includes = ET_SCHEMAS(&horizon),
};
static const et_schema asha = {
    .name = "asha",
    .help =
        "Stops a trial at a rung unless it is among the best seen there so far. Depends on finishing order.",
    .keys = (const et_key[]){FACTOR("4"),
                             GRACE,
                             {"brackets", ET_KEY_INT, .fallback = "1", .min = 1, .max = 20,
                              .help = "Each further bracket skips one more of the first rungs."},
                             {0}},
    .includes = ET_SCHEMAS(&horizon),
};
static const et_schema median = {
    .name = "median_stopping_rule",
    .help =
        "Stops a trial whose best score is worse than the median of the others' running means. Depends on "
        "finishing order.",
    .keys = (const et_key[]){GRACE,
                             {"min_samples_required", ET_KEY_INT, .fallback = "3", .min = 1, .max = INFINITY,
                              .help = "The other trials that must have reached the epoch."},
                             {0}},
    .includes = ET_SCHEMAS(&horizon),
};

const et_schema et_scheduler_schema = {
    .name = "scheduler",
    .variants = ET_SCHEMAS(&fifo, &hyperband, &asha, &median),
    .default_variant = "hyperband",
    .variant_aliases = "none=fifo async_hyperband=asha asynchyperband=asha median=median_stopping_rule",
    .unsupported_variants = "hb_bohb pbt pbt_replay pb2 resource_changing",
};

et_scheduler et_scheduler_of(const json_t *section, uint64_t seed) {
    return (et_scheduler){
        .kind = (et_scheduler_kind)et_get_choice(section, "type", "fifo hyperband asha median_stopping_rule"),
        .section = section,
        .most_epochs = et_get_int(section, "max_t"),
        .grace = et_get_int(section, "grace_period"),
        .factor = et_get_real(section, "reduction_factor"),
        .key = et_random_key(seed, "scheduler")};
}

void et_scheduler_free(et_scheduler *scheduler) {
    et_pool_free(&scheduler->pool);
}

et_bracket et_plain_bracket(const et_scheduler *scheduler, int64_t capacity) {
    return (et_bracket){.most_epochs = scheduler->most_epochs, .rounds = 1, .capacity = capacity};
}

et_bracket et_scheduler_bracket(const et_scheduler *scheduler, size_t position) {
    return scheduler->kind == ET_SCHEDULER_HYPERBAND
               ? et_hyperband_bracket(scheduler->most_epochs, scheduler->factor, position)
               : et_plain_bracket(scheduler, ET_MOST_TRIALS);
}

typedef struct et_ranking {
    double *losses; /* rising */
    size_t count;
} ranking;

static et_status ranking_at(et_scheduler *scheduler, size_t position, ranking **out, et_error *err) {
    for (; scheduler->ranking_count <= position; scheduler->ranking_count++)
        ET_ALLOC(
            scheduler->rankings,
            et_pool_grow(&scheduler->pool, scheduler->rankings, scheduler->ranking_count, sizeof(ranking)),
            err);
    *out = &scheduler->rankings[position];
    return ET_OK;
}

static et_status insert(et_scheduler *scheduler, ranking *seen, double loss, et_error *err) {
    double *losses;
    ET_ALLOC(losses, et_pool_grow(&scheduler->pool, seen->losses, seen->count, sizeof loss), err);
    size_t place = seen->count++;
    for (; place > 0 && losses[place - 1] > loss; place--) losses[place] = losses[place - 1];
    losses[place] = loss;
    seen->losses = losses;
    return ET_OK;
}

static double quantile(const ranking *seen, double share) {
    double place = share * (double)(seen->count - 1);
    size_t below = (size_t)place, above = ET_MIN(below + 1, seen->count - 1);
    return seen->losses[below] + (place - (double)below) * (seen->losses[above] - seen->losses[below]);
}

/* A bracket is drawn in proportion to e to the power of its count of rungs. */
static int asha_bracket(const et_scheduler *scheduler, int64_t trial) {
    double brackets = et_get_real(scheduler->section, "brackets");
    return (int)-log1p(et_random_uniform(scheduler->key, (uint64_t)trial) * expm1(-brackets));
}

/* The last rung from the bracket's first on that lies in (after, epoch], or -1. */
static int rung_reached(const et_scheduler *scheduler, int bracket, int64_t after, int64_t epoch) {
    int rung = -1;
    while ((double)scheduler->grace * pow(scheduler->factor, rung + 1) <= (double)epoch) rung++;
    return rung >= bracket && (double)scheduler->grace * pow(scheduler->factor, rung) > (double)after ? rung
                                                                                                      : -1;
}

static et_status judge_rung(et_scheduler *scheduler, const et_record *record, int64_t trial, int64_t epoch,
                            double loss, bool *go_on, et_error *err) {
    int bracket = asha_bracket(scheduler, trial),
        rung = rung_reached(scheduler, bracket, record->epochs, epoch);
    if (rung < 0) return ET_OK;
    ranking *seen;
    ET_TRY(ranking_at(scheduler, (size_t)(rung * et_get_int(scheduler->section, "brackets") + bracket), &seen,
                      err));
    *go_on = !seen->count || loss <= quantile(seen, 1 / scheduler->factor);
    return insert(scheduler, seen, loss, err);
}

static et_status judge_mean(et_scheduler *scheduler, et_record *record, int64_t epoch, double loss,
                            bool *go_on, et_error *err) {
    ranking *seen;
    ET_TRY(ranking_at(scheduler, (size_t)(epoch - scheduler->grace), &seen, err));
    *go_on = (int64_t)seen->count < et_get_int(scheduler->section, "min_samples_required") ||
             et_record_loss(record) <= quantile(seen, 0.5);
    record->loss_sum += loss;
    return insert(scheduler, seen, record->loss_sum / (double)++record->loss_count, err);
}

et_status et_scheduler_judge(et_scheduler *scheduler, et_record *record, int64_t trial, int64_t epoch,
                             double loss, bool *go_on, et_error *err) {
    *go_on = true;
    if (!et_scheduler_depends_on_order(scheduler) || epoch < scheduler->grace ||
        epoch >= scheduler->most_epochs)
        return ET_OK;
    return scheduler->kind == ET_SCHEDULER_ASHA
               ? judge_rung(scheduler, record, trial, epoch, loss, go_on, err)
               : judge_mean(scheduler, record, epoch, loss, go_on, err);
}
