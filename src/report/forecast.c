#include "report/forecast.h"

#include "config/config.h"
#include "report/display.h"
#include "report/grid.h"

static et_figure bytes_at(const json_t *map, const char *key) {
    return et_figure_bytes(et_get_real(map, key));
}

static et_figure count_at(const json_t *map, const char *key) {
    return et_figure_count(et_get_int(map, key));
}

static void add_shape(et_grid *grid, const json_t *dims) {
    et_text text = {0};
    for (size_t i = 0; i < json_array_size(dims); i++)
        et_text_printf(&text, "%s%lld", i ? " x " : "",
                       (long long)json_integer_value(json_array_get(dims, i)));
    et_grid_left(grid, text.length && !text.failed ? text.data : "");
    grid->entries.failed |= text.failed;
    et_text_free(&text);
}

static void write_layers(et_text *out, const json_t *plan) {
    const json_t *layers = et_get(plan, "layers");
    et_grid grid = {0};
    et_grid_headings(&grid, "<layer<shape>parameters>FLOPs>activations>time");
    et_grid_end_row(&grid);
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        et_grid_left(&grid, et_get_text(layer, "name"));
        add_shape(&grid, et_get(layer, "shape"));
        et_grid_right(&grid, et_get_int(layer, "parameters") ? count_at(layer, "parameters").text : "");
        et_grid_right(
            &grid, et_get_real(layer, "flops") > 0 ? et_figure_amount(et_get_real(layer, "flops")).text : "");
        et_grid_right(&grid, et_get_int(layer, "bytes") ? bytes_at(layer, "bytes").text : "");
        et_grid_right(&grid, et_figure_share(et_get_real(layer, "share")).text);
        et_grid_end_row(&grid);
    }
    et_text_printf(out, "For a shard of %s, forward and backward:\n",
                   et_figure_counted(et_get_int(plan, "shard_rows"), "row").text);
    et_grid_write(out, &grid);
}

static void add_total(et_grid *grid, const char *name, double bytes) {
    et_grid_left(grid, name);
    et_grid_left(grid, "");
    et_grid_left(grid, "");
    et_grid_right(grid, et_figure_bytes(bytes).text);
    et_grid_end_row(grid);
}

static void write_peak(et_text *out, const json_t *peak) {
    const size_t most_listed = 8;
    const json_t *alive = et_get(peak, "alive"), *at = et_get(peak, "at");
    double rest = et_get_real(peak, "alive_bytes") - et_get_real(peak, "scratch_bytes");
    et_grid grid = {0};
    et_grid_headings(&grid, "<layer<made by<shape>bytes");
    et_grid_end_row(&grid);
    for (size_t i = 0; i < ET_MIN(json_array_size(alive), most_listed); i++) {
        const json_t *value = json_array_get(alive, i);
        et_grid_left(&grid, et_get_text(value, "layer"));
        et_grid_left(&grid, et_get_text(value, "op"));
        add_shape(&grid, et_get(value, "shape"));
        et_grid_right(&grid, bytes_at(value, "bytes").text);
        et_grid_end_row(&grid);
        rest -= et_get_real(value, "bytes");
    }
    if (rest > 0) add_total(&grid, "all others", rest);
    add_total(&grid, "scratch", et_get_real(peak, "scratch_bytes"));
    et_text_printf(out, "\nAlive at the peak, during %s, in %s of ", et_get_text(peak, "during"),
                   et_get_text(at, "op"));
    et_display_append(out, et_get_text(at, "layer"));
    et_text_puts(out, ":\n");
    et_grid_write(out, &grid);
}

static void write_parts(et_text *out, const json_t *memory) {
    const char *name;
    json_t *bytes;
    et_grid grid = {0};
    et_grid_headings(&grid, "<memory>bytes");
    et_grid_end_row(&grid);
    json_object_foreach((json_t *)et_get(memory, "parts"), name, bytes) {
        et_grid_left(&grid, name);
        et_grid_right(&grid, et_figure_bytes(json_number_value(bytes)).text);
        et_grid_end_row(&grid);
    }
    et_text_puts(out, "\n");
    et_grid_write(out, &grid);
}

static void write_batches(et_text *out, const json_t *plan) {
    int64_t largest = et_get_int(et_get(plan, "memory"), "largest_batch");
    et_text_printf(out, "Batch:   %s, ", et_figure_counted(et_get_int(plan, "step_rows"), "row").text);
    if (et_get_int(plan, "shard_rows") < et_get_int(plan, "step_rows"))
        et_text_printf(out, "in shards of %s, ", count_at(plan, "shard_rows").text);
    if (et_get_bool(plan, "enable_gradient_checkpointing")) et_text_puts(out, "with recomputation, ");
    if (largest)
        et_text_printf(out, "and up to %s would fit\n", et_figure_count(largest).text);
    else
        et_text_puts(out, "and none fits\n");
}

void et_report_forecast(et_text *out, const json_t *plan) {
    const json_t *memory = et_get(plan, "memory"), *seconds = et_get(plan, "seconds");
    write_layers(out, plan);
    write_peak(out, et_get(plan, "peak"));
    write_parts(out, memory);
    et_text_printf(out, "\nModel:   %s parameters, %sFLOP a step\n", count_at(plan, "parameters").text,
                   et_figure_amount(et_get_real(et_get(plan, "flops"), "step")).text);
    et_text_printf(out, "Memory:  %s at peak, of %s allowed\n", bytes_at(memory, "planned_bytes").text,
                   bytes_at(memory, "limit_bytes").text);
    write_batches(out, plan);
    et_text_printf(out, "Time:    %s a step, %s an epoch, %s for %s\n",
                   et_figure_latency(et_get_real(seconds, "step")).text,
                   et_figure_duration(et_get_real(seconds, "epoch")).text,
                   et_figure_duration(et_get_real(seconds, "total")).text,
                   et_figure_counted(et_get_int(plan, "steps"), "step").text);
}
