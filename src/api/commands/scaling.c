#include "api/commands/scaling.h"

#include "api/prepare/fit_run.h"
#include "base/json.h"
#include "comm/link.h"
#include "report/display.h"
#include "report/grid.h"
#include "train/reducer.h"
#include "train/settings.h"
#include "train/stepper.h"

#include <math.h>
#include <stdio.h>

const et_schema et_scaling_options = {
    .name = "options",
    .keys = (const et_key[]){{"workers", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = ET_MAX_SHARDS},
                             {"latency", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {"bandwidth", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {0}},
};

et_status et_read_network(et_network *link, const json_t *options, et_error *err) {
    const char *latency = et_get_text(options, "latency"), *bandwidth = et_get_text(options, "bandwidth");
    *link = (et_network){20e-6, 10e9 / 8};
    if ((latency || bandwidth) && !et_is_chosen(options, "workers"))
        return et_fail(err, ET_INVALID, "--latency and --bandwidth need --workers");
    if (latency && !et_parse_seconds(latency, &link->latency))
        return et_fail(err, ET_INVALID, "--latency: '%.40s' is not a time such as 20us", latency);
    if (bandwidth && !et_parse_bandwidth(bandwidth, &link->bandwidth))
        return et_fail(err, ET_INVALID, "--bandwidth: '%.40s' is not a rate such as 10Gbit or 1.2GB",
                       bandwidth);
    return ET_OK;
}

typedef struct {
    et_preparation *prepared;
    const json_t *options;
    const et_speeds *speeds;
    et_network link;
    json_t *trainer;
    et_forecast alone;
} estimator;

/* How a step is cut on so many workers. */
typedef struct {
    int workers;
    size_t step_rows, shard_rows, shards;
    size_t own; /* the most shards that one worker has */
} division;

static size_t share_of(size_t total, size_t parts) {
    return (total + parts - 1) / parts;
}

static division divide(const estimator *work, int workers) {
    size_t rows = (size_t)work->alone.step_rows, shards = (size_t)et_shards_per_step(work->trainer);
    int64_t each = et_get_int(work->trainer, "batch_size_per_worker") * et_accumulation(work->trainer);
    if (each) rows = (size_t)(each * workers);
    if (work->prepared->shards_are_open) shards *= (size_t)workers;
    size_t shard_rows = share_of(rows, shards);
    shards = share_of(rows, shard_rows);
    return (division){workers, rows, shard_rows, shards, share_of(shards, (size_t)workers)};
}

/* The busiest worker's step is that of a run whose batch is its shards. */
static et_status time_computing(double *seconds, const estimator *work, division cut, et_error *err) {
    static const char *const keys[] = {"batch_size", "shards", "gradient_accumulation_steps"};
    json_int_t values[] = {(json_int_t)(cut.own * cut.shard_rows), (json_int_t)cut.own, 1},
               planned[ET_COUNT(keys)];
    for (size_t i = 0; i < ET_COUNT(keys); i++) {
        planned[i] = et_get_int(work->trainer, keys[i]);
        json_integer_set(json_object_get(work->trainer, keys[i]), values[i]);
    }
    et_forecast forecast;
    et_status status = et_forecast_run(&forecast, work->prepared, work->options, NULL, err);
    for (size_t i = 0; i < ET_COUNT(keys); i++)
        json_integer_set(json_object_get(work->trainer, keys[i]), planned[i]);
    *seconds = et_step_seconds(&forecast, work->speeds);
    return status;
}

static double most_subtrees(division cut) {
    int most = 0;
    for (int rank = 0; rank < cut.workers; rank++) {
        int count = 0;
        for (et_shards rest = et_shards_of(rank, cut.workers, cut.shards); rest.count; count++)
            et_take_subtree(&rest);
        most = ET_MAX(most, count);
    }
    return most;
}

/* What a step takes beyond its computing. The link carries all buckets but the last during the backward pass;
 * the processor still pays for each message, and for copying and adding. Two votes follow. */
static double time_exchange(const estimator *work, division cut, double computing) {
    const double seconds_per_message = 1e-6, backward_share = 0.6, passes_over_memory = 3;
    if (cut.workers == 1) return 0;
    size_t bytes = et_gradient_bytes(work->prepared->model);
    double buckets = (double)share_of(bytes, et_bucket_bytes(bytes, cut.workers));
    double slices = (most_subtrees(cut) + 1) * (cut.workers - 1), sent = slices * (double)bytes / cut.workers;
    double on_link = sent / work->link.bandwidth;
    bool overlaps =
        et_get_int(work->trainer, "threads") > 1 || et_core_budget(work->options) == 1 || cut.own == 1;
    double hidden =
        overlaps ? fmin(on_link, backward_share * computing / (double)cut.own) * (1 - 1 / buckets) : 0;
    return on_link - hidden + work->link.latency * (2 + 2 * ceil(log2(cut.workers))) +
           2 * slices * buckets * seconds_per_message +
           passes_over_memory * sent / work->speeds->bytes_per_second;
}

static et_status add_estimate(json_t *list, const estimator *work, int workers, et_error *err) {
    division cut = divide(work, workers);
    double computing;
    ET_TRY(time_computing(&computing, work, cut, err));
    double exchange = time_exchange(work, cut, computing);
    size_t batches = share_of(work->prepared->splits[ET_VALIDATION].rows.count,
                              (size_t)et_get_int(work->trainer, "eval_batch_size"));
    double evaluating =
        batches ? (double)share_of(batches, (size_t)workers) / (double)batches : 1.0 / workers;
    double epoch =
        (double)share_of(work->prepared->epoch_rows.count, cut.step_rows) * (computing + exchange) +
        evaluating * et_load_seconds(work->alone.evaluation, work->speeds);
    double first = workers == 1 ? epoch : et_get_real(et_get(json_array_get(list, 0), "seconds"), "epoch");
    json_t *estimate = json_pack("{si sI s{sf sf sf} sf}", "workers", workers, "shard_rows",
                                 (json_int_t)cut.shard_rows, "seconds", "step", computing + exchange,
                                 "communication", exchange, "epoch", epoch, "speedup", first / epoch);
    return et_json_append(list, estimate, err);
}

/* The fewest that come within a tenth of the best speed. */
static json_int_t useful_workers(const json_t *list) {
    double best = 0;
    size_t i;
    json_t *estimate;
    json_array_foreach(list, i, estimate) best = fmax(best, et_get_real(estimate, "speedup"));
    json_array_foreach(list, i, estimate) {
        if (et_get_real(estimate, "speedup") * 1.1 >= best) return et_get_int(estimate, "workers");
    }
    return 1;
}

static void add_row(et_grid *grid, const json_t *estimate) {
    const json_t *seconds = et_get(estimate, "seconds");
    double speedup = et_get_real(estimate, "speedup");
    et_figure times;
    snprintf(times.text, sizeof times.text, "%.2f", speedup);
    et_grid_right(grid, et_figure_count(et_get_int(estimate, "workers")).text);
    et_grid_right(grid, et_figure_count(et_get_int(estimate, "shard_rows")).text);
    et_grid_right(grid, et_figure_latency(et_get_real(seconds, "step")).text);
    et_grid_right(grid,
                  et_figure_share(et_get_real(seconds, "communication") / et_get_real(seconds, "step")).text);
    et_grid_right(grid, et_figure_duration(et_get_real(seconds, "epoch")).text);
    et_grid_right(grid, times.text);
    et_grid_right(grid, et_figure_share(speedup / et_get_real(estimate, "workers")).text);
    et_grid_end_row(grid);
}

static void report(et_text *text, const json_t *scaling, const estimator *work) {
    const json_t *list = et_get(scaling, "estimates");
    long long useful = et_get_int(scaling, "useful_workers"), most = et_get_int(work->options, "workers");
    et_grid grid = {0};
    et_text_printf(
        text, "\nEstimates for workers with %d of this machine's cores each, %s apart, at %.3g Gbit/s:\n",
        et_core_budget(work->options), et_figure_latency(work->link.latency).text,
        work->link.bandwidth * 8e-9);
    et_grid_headings(&grid, ">workers>rows a shard>step>communication>epoch>speed-up>efficiency");
    et_grid_end_row(&grid);
    for (size_t i = 0; i < json_array_size(list); i++) add_row(&grid, json_array_get(list, i));
    et_grid_write(text, &grid);
    if (useful == most) return;
    bool lacks_shards = !work->prepared->shards_are_open && et_shards_per_step(work->trainer) < most;
    et_text_printf(text, "More workers than %lld would not help, unless %s.\n", useful,
                   lacks_shards ? "trainer.shards is raised" : "the batch is larger or the network faster");
}

et_status et_estimate_scaling(json_t *result, et_text *text, et_preparation *prepared, const json_t *options,
                              const et_speeds *speeds, et_error *err) {
    estimator work = {prepared, options, speeds, .trainer = et_section_of(prepared, "trainer")};
    int most = (int)et_get_int(options, "workers");
    ET_TRY(et_read_network(&work.link, options, err));
    ET_TRY(et_forecast_run(&work.alone, prepared, options, NULL, err));
    json_t *scaling =
        json_pack("{sf sf s[]}", "latency", work.link.latency, "bandwidth", work.link.bandwidth, "estimates");
    ET_TRY(et_json_set(result, "scaling", scaling, err));
    json_t *list = json_object_get(scaling, "estimates");
    for (int workers = 1; workers < 2 * most; workers *= 2)
        ET_TRY(add_estimate(list, &work, ET_MIN(workers, most), err));
    ET_TRY(et_json_set(scaling, "useful_workers", json_integer(useful_workers(list)), err));
    report(text, scaling, &work);
    return ET_OK;
}
