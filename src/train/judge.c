/* Evaluations during a run, and what follows from them. */
#include "train/trainer.h"

#include "data/fit.h"

#include <math.h>

static et_status score_rows(et_trainer *trainer, et_dataset data, et_split split, bool generates,
                            json_t *metrics, et_error *err) {
    trainer->evaluator.generates = generates;
    et_ledger_enter(trainer->job->ledger, ET_PHASE_EVALUATION);
    return data.rows.count ? et_evaluate(&trainer->evaluator, data, metrics, et_split_name(split), err)
                           : ET_OK;
}

static et_status score_split(et_trainer *trainer, et_split split, bool generates, json_t *metrics,
                             et_error *err) {
    return score_rows(trainer, trainer->job->splits[split], split, generates, metrics, err);
}

/* The steps have already measured the training rows' total loss. */
static bool watches_steps(const et_trainer *trainer, const et_plateau_rule *rule) {
    bool total =
        strcmp(rule->objective.output, ET_COMBINED) == 0 || trainer->job->executor->model->output_count == 1;
    return rule->split == ET_TRAINING && total && strcmp(rule->objective.metric->name, "loss") == 0;
}

static bool watches(const et_trainer *trainer, const et_plateau_rule *rule, et_split split) {
    return rule->most_triggers > 0 && rule->split == split && !watches_steps(trainer, rule);
}

static bool is_scored(const et_trainer *trainer, et_split split) {
    if (split == ET_VALIDATION || watches(trainer, &trainer->rate_cuts, split) ||
        watches(trainer, &trainer->batch_growth, split))
        return true;
    return et_get_bool(trainer->settings,
                       split == ET_TRAINING ? "evaluate_training_set" : "evaluate_test_set");
}

/* During a run, text is generated only for a metric that decides something. */
static bool needs_generation(const et_trainer *trainer, et_split split) {
    const et_plateau_rule *cuts = &trainer->rate_cuts, *growth = &trainer->batch_growth;
    return (split == ET_VALIDATION && trainer->objective.metric->needs_generation) ||
           (watches(trainer, cuts, split) && cuts->objective.metric->needs_generation) ||
           (watches(trainer, growth, split) && growth->objective.metric->needs_generation);
}

/* While there is no score, as without validation rows, the latest model counts as the best. */
static void keep_if_best(et_trainer *trainer, const json_t *validation) {
    et_train_state *state = &trainer->state;
    state->score = et_objective_score(trainer->objective, validation);
    if (!isnan(state->best_score) && !et_improves(trainer->objective, state->score, state->best_score, 0)) {
        state->stale_evaluations++;
        return;
    }
    et_ledger_enter(trainer->job->ledger, ET_PHASE_CHECKPOINTS);
    et_buffer_copy(trainer->best, trainer->job->executor->weights);
    state->best_score = state->score;
    state->best_step = state->step;
    state->best_epoch = state->epoch + (state->row > 0);
    state->stale_evaluations = 0;
}

static double watched_score(const et_trainer *trainer, const et_plateau_rule *rule, const json_t *metrics) {
    if (watches_steps(trainer, rule)) return trainer->state.recent_loss / (double)trainer->state.recent_rows;
    return et_objective_score(rule->objective, et_get(metrics, et_split_name(rule->split)));
}

static void apply_plateau_rules(et_trainer *trainer, const json_t *metrics) {
    et_train_state *state = &trainer->state;
    const et_notices *notices = trainer->job->notices;
    if (et_plateau_observe(&state->rate_cuts, &trainer->rate_cuts,
                           watched_score(trainer, &trainer->rate_cuts, metrics)))
        et_notice(notices, "a plateau at step %lld: the rate is now %g times its schedule",
                  (long long)state->step, pow(trainer->rate_cuts.factor, (double)state->rate_cuts.triggers));
    int64_t grown = et_grown_batch(trainer, state->next_batch_size);
    if (grown > state->next_batch_size &&
        et_plateau_observe(&state->batch_growth, &trainer->batch_growth,
                           watched_score(trainer, &trainer->batch_growth, metrics))) {
        state->next_batch_size = grown;
        et_notice(notices, "a plateau at step %lld: from the next epoch the batch size is %lld",
                  (long long)state->step, (long long)grown);
    }
}

static et_status evaluate_into(et_trainer *trainer, json_t *metrics, et_error *err) {
    et_train_state *state = &trainer->state;
    bool overflowed = false; /* finite weights can still be too large for rows that no step has seen */
    for (et_split split = 0; split < ET_SPLIT_COUNT; split++) {
        if (is_scored(trainer, split))
            ET_TRY(score_split(trainer, split, needs_generation(trainer, split), metrics, err));
        if (split == ET_VALIDATION) overflowed = trainer->evaluator.overflowed;
    }
    const json_t *validation = et_get(metrics, et_split_name(ET_VALIDATION));
    if (validation && overflowed) {
        trainer->result->ending = ET_DIVERGED;
        return ET_OK;
    }
    keep_if_best(trainer, validation);
    apply_plateau_rules(trainer, metrics);
    state->evaluated_step = state->step;
    state->recent_loss = 0;
    state->recent_rows = 0;
    return et_trainer_emit(trainer, (et_event){.kind = ET_EVENT_EVALUATION, .metrics = metrics}, err);
}

et_status et_trainer_evaluate(et_trainer *trainer, et_error *err) {
    json_t *metrics;
    ET_ALLOC(metrics, json_object(), err);
    et_executor *executor = trainer->job->executor;
    et_buffer *latest = executor->weights;
    if (trainer->stepper.average) executor->weights = trainer->stepper.average;
    et_status status = evaluate_into(trainer, metrics, err);
    executor->weights = latest;
    json_decref(metrics);
    return status;
}

/* The training rows' closing score only shows how far the model overfits, so a costly one takes a sample. */
static et_status score_training(et_trainer *trainer, et_error *err) {
    const double most_flops = 2e11, fewest_rows = 500;
    const et_training *job = trainer->job;
    et_dataset data = job->splits[ET_TRAINING];
    et_rows all = data.rows;
    double affordable = fmax(fewest_rows, most_flops / job->executor->model->flops_per_row);
    if (all.count > affordable && !is_scored(trainer, ET_TRAINING)) {
        data.rows.count = (uint32_t)affordable;
        ET_NEW(&trainer->pool, data.rows.items, data.rows.count, err);
        for (uint32_t i = 0; i < data.rows.count; i++)
            data.rows.items[i] = et_row_at(all, et_sampled_place(i, data.rows.count, all.count));
        et_notice(job->notices, "the training scores are those of a sample, %u of the %u rows",
                  data.rows.count, all.count);
    }
    return score_rows(trainer, data, ET_TRAINING, false, trainer->result->metrics, err);
}

et_status et_trainer_deliver(et_trainer *trainer, et_error *err) {
    const et_training *job = trainer->job;
    et_ending ending = trainer->result->ending;
    et_ledger_enter(job->ledger, ET_PHASE_CHECKPOINTS);
    et_buffer_copy(job->executor->weights, trainer->best);
    trainer->result->has_model = true;
    if (job->splits[ET_VALIDATION].rows.count && isnan(trainer->state.best_score))
        et_notice(job->notices, "%s is undefined on the validation rows, so the last model is kept",
                  trainer->objective.metric->name);
    /* A run that was told to stop does not go through all the training rows again. */
    if (ending != ET_INTERRUPTED && ending != ET_OUT_OF_TIME) ET_TRY(score_training(trainer, err));
    et_split shown = job->splits[ET_TEST].rows.count ? ET_TEST : ET_VALIDATION;
    if (job->mistakes && job->splits[shown].rows.count) job->mistakes->split = et_split_name(shown);
    for (et_split split = ET_VALIDATION; split < ET_SPLIT_COUNT; split++) {
        trainer->evaluator.mistakes = split == shown ? job->mistakes : NULL;
        ET_TRY(score_split(trainer, split, true, trainer->result->metrics, err));
    }
    return ET_OK;
}
