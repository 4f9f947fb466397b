#include "train/work.h"

/* An op without arithmetic, such as a lookup, reads no more than it writes. */
et_load et_step_load(const et_step_facts *step) {
    bool only_moves = step->cost.flops == 0 && step->written_bytes > 0;
    double bytes = only_moves ? ET_MIN(step->cost.bytes, 2 * (double)step->written_bytes) : step->cost.bytes;
    return (et_load){step->cost.flops * (1 - step->saving) / step->threads, bytes / step->threads, 1};
}

/* Adds so many runs of the plan, and gives the FLOPs of one. */
static double add_runs(et_load *load, const et_plan *plan, double runs) {
    double flops = 0;
    for (int n = 0, steps = et_plan_describe(plan).steps; n < steps; n++) {
        et_step_facts step = et_plan_step(plan, n);
        et_load one = et_step_load(&step);
        *load = (et_load){load->flops + runs * one.flops, load->bytes + runs * one.bytes, load->ops + runs};
        flops += step.cost.flops;
    }
    return flops;
}

static double rows_scored_each_epoch(const et_trainer *trainer, int64_t steps_per_epoch) {
    const et_dataset *splits = trainer->job->splits;
    double rows = splits[ET_VALIDATION].rows.count;
    if (et_get_bool(trainer->settings, "evaluate_test_set")) rows += splits[ET_TEST].rows.count;
    if (et_get_bool(trainer->settings, "evaluate_training_set")) rows += splits[ET_TRAINING].rows.count;
    return rows * (double)steps_per_epoch / trainer->schedule.steps_per_evaluation;
}

et_status et_count_work(et_forecast *out, et_run_plans *plans, const et_trainer *trainer, et_error *err) {
    const et_stepper *stepper = &trainer->stepper;
    et_executor *executor = trainer->job->executor;
    out->step_rows = et_step_rows(trainer, trainer->state.batch_size);
    out->shard_rows = (int64_t)et_shard_rows(trainer, (size_t)out->step_rows);
    out->steps_per_epoch = (trainer->rows - 1) / out->step_rows + 1;
    int64_t shards = (out->step_rows - 1) / out->shard_rows + 1,
            own = (shards - 1) / et_comm_size(trainer->job->comm) + 1,
            waves = (own - 1) / (int64_t)stepper->lane_count + 1;
    ET_TRY(et_executor_plan(stepper->lanes ? &stepper->lanes->executor : executor, ET_TRAINING_STEP,
                            &(et_shard){.count = (size_t)out->shard_rows}, &plans->step, err));
    plans->update = stepper->update;
    plans->turns = waves;
    double per_row = add_runs(&out->gradient, plans->step, (double)waves) / (double)out->shard_rows;
    out->flops_per_step = per_row * (double)out->step_rows + add_runs(&out->update, stepper->update, 1);
    add_runs(&out->update, stepper->merge, (double)own - 1);

    const et_plan *scoring;
    size_t rows;
    ET_TRY(et_evaluator_plan(&trainer->evaluator, &scoring, &rows, err));
    double batches = rows_scored_each_epoch(trainer, out->steps_per_epoch) / (double)rows;
    out->flops_per_epoch = out->flops_per_step * (double)trainer->rows / (double)out->step_rows +
                           batches * add_runs(&out->evaluation, scoring, batches);
    return ET_OK;
}
