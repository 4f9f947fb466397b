#include "train/speed.h"

#include "base/machine.h"
#include "data/images.h"
#include "graph/ops.h"
#include "train/trainer.h"

#include <math.h>
#include <stdlib.h>

/* ---- The machine ---- */

enum {
    SLOT_IN = 1,
    SLOT_OUT,
    ROWS = 128,
    WIDTH = 256,
    STREAMED_FLOATS = 1 << 18, /* beyond a core's own caches, with their sums */
    SMALL_OPS = 64
};

static et_value operand(et_graph *graph, et_shape shape) {
    return et_graph_input(graph, shape, (et_place){SLOT_IN, 0});
}

static et_value multiply(et_graph *graph) {
    return ET_APPLY(graph, &et_op_dense, NULL, operand(graph, ET_SHAPE(ET_F32, ROWS, WIDTH)),
                    operand(graph, ET_SHAPE(ET_F32, WIDTH, WIDTH)));
}

static et_value stream(et_graph *graph) {
    et_value values = operand(graph, ET_SHAPE(ET_F32, STREAMED_FLOATS));
    return ET_APPLY(graph, &et_op_activate, &(et_activate_attrs){.kind = ET_RELU}, values);
}

static et_value idle(et_graph *graph) {
    et_value sum = operand(graph, ET_SHAPE(ET_F32, 1));
    for (int i = 0; i < SMALL_OPS; i++) sum = ET_APPLY(graph, &et_op_add, NULL, sum, sum);
    return sum;
}

/* The best of several runs: other work on the machine only ever adds time. */
static et_status time_graph(double *seconds, et_device *device, et_value (*build)(et_graph *),
                            et_buffer *const slots[ET_MAX_SLOTS], et_error *err) {
    const int runs = 20;
    et_graph *graph;
    et_plan *plan;
    ET_TRY(et_graph_new(&graph, err));
    et_graph_output(graph, build(graph), (et_place){SLOT_OUT, 0});
    ET_TRY(et_plan_new(&plan, device, graph, err));
    et_status status = ET_OK;
    *seconds = INFINITY;
    for (int i = 0; i < runs && status == ET_OK; i++) {
        double start = et_now();
        status = et_plan_run(plan, slots, NULL, err);
        *seconds = fmax(fmin(*seconds, et_now() - start), 1e-9);
    }
    et_plan_free(plan);
    return status;
}

/* A product would skip zeros. */
static void fill_operand(void *user, char *host) {
    (void)user;
    for (int i = 0; i < WIDTH * WIDTH; i++) ((float *)host)[i] = 1;
}

static et_status measure(et_speeds *out, et_device *device, et_buffer **slots, et_error *err) {
    double product, pass, small_ops;
    ET_TRY(et_buffer_new(&slots[SLOT_IN], device, STREAMED_FLOATS * sizeof(float), err));
    ET_TRY(et_buffer_new(&slots[SLOT_OUT], device, STREAMED_FLOATS * sizeof(float), err));
    et_buffer_fill(slots[SLOT_IN], fill_operand, NULL);
    ET_TRY(time_graph(&product, device, multiply, slots, err));
    ET_TRY(time_graph(&pass, device, stream, slots, err));
    ET_TRY(time_graph(&small_ops, device, idle, slots, err));
    *out = (et_speeds){2.0 * ROWS * WIDTH * WIDTH / product, 2.0 * STREAMED_FLOATS * sizeof(float) / pass,
                       small_ops / SMALL_OPS};
    return ET_OK;
}

et_status et_calibrate(et_speeds *out, et_device *device, et_error *err) {
    et_buffer *slots[ET_MAX_SLOTS] = {0};
    et_status status = measure(out, device, slots, err);
    et_buffer_free(slots[SLOT_IN]);
    et_buffer_free(slots[SLOT_OUT]);
    return status;
}

/* ---- A run's own steps ---- */

enum {
    MOST_STEPS = 1024
};

typedef struct {
    et_trainer trainer;
    double duration, gradients[MOST_STEPS], updates[MOST_STEPS];
    size_t count;
} rehearsal;

static et_status take_step(et_trainer *trainer, size_t step, et_ledger *ledger, et_error *err) {
    const et_source *source = trainer->job->splits[ET_TRAINING].source;
    size_t rows = trainer->stepper.batch_size, per_epoch = (size_t)trainer->rows / rows;
    et_pipeline_rows(trainer->order, (int64_t)(step / per_epoch), step % per_epoch * rows, rows,
                     trainer->batch);
    ET_TRY(et_stage_images(source, &(et_staging){trainer->batch, rows, .augments = true, .key = step}, err));
    et_ledger_start(ledger); /* a run reads images ahead, while it computes */
    et_step_input input = {source, trainer->batch, rows, .index = (int64_t)step};
    et_step_outcome outcome;
    return et_stepper_step(&trainer->stepper, &input, ledger, &outcome, err);
}

/* A median needs three, unless they are long enough to even out noise themselves. */
static bool wants_more(const rehearsal *run, double seconds) {
    return run->count < MOST_STEPS && seconds < run->duration * (run->count < 3 ? 4 : 1);
}

/* The first step, which touches the memory, is not counted. */
static et_status rehearse(void *user, et_error *err) {
    rehearsal *run = user;
    et_ledger ledger;
    ET_TRY(take_step(&run->trainer, 0, &ledger, err));
    for (double total = 0; wants_more(run, total);) {
        if (*run->trainer.job->cancelled) return et_fail(err, ET_CANCELLED, "interrupted");
        ET_TRY(take_step(&run->trainer, run->count + 1, &ledger, err));
        et_ledger_enter(&ledger, ET_PHASE_PREPARATION);
        run->updates[run->count] = ledger.seconds[ET_PHASE_UPDATE];
        run->gradients[run->count++] = et_ledger_total(&ledger) - ledger.seconds[ET_PHASE_UPDATE];
        total += et_ledger_total(&ledger);
    }
    return ET_OK;
}

static int shorter_first(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median_of(double *values, size_t count) {
    qsort(values, count, sizeof *values, shorter_first);
    return values[count / 2];
}

et_status et_time_steps(et_step_time *out, const et_training *job, double duration, et_error *err) {
    et_trained unused = {0};
    rehearsal run = {
        {.job = job, .settings = et_get(et_config_root(job->config), "trainer"), .result = &unused},
        .duration = duration};
    et_status status = et_trainer_allocate(&run.trainer, err);
    run.trainer.stepper.batch_size = (size_t)run.trainer.first_step_rows;
    if (status == ET_OK)
        status = et_stepper_prepare(&run.trainer.stepper, run.trainer.stepper.batch_size, err);
    if (status == ET_OK) status = et_device_hold(job->executor->device, rehearse, &run, err);
    et_trainer_close(&run.trainer);
    *out = (et_step_time){median_of(run.gradients, run.count), median_of(run.updates, run.count)};
    return status;
}
