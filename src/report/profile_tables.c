#include "report/profile_tables.h"

#include "report/display.h"
#include "report/fields.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double step_seconds(const json_t *profile, const char *phase) {
    return et_get_real(et_get(et_get(profile, "step"), phase), "seconds");
}

static et_figure share_of(double part, double whole) {
    return et_figure_share(whole > 0 ? part / whole : 0);
}

static void add_time(et_grid *grid, double seconds) {
    et_grid_right(grid, seconds > 0 ? et_figure_latency(seconds).text : "-");
}

static void add_rate(et_grid *grid, const json_t *row) {
    et_figure rate = {"-"};
    if (et_get_real(row, "flops") > 0)
        snprintf(rate.text, sizeof rate.text, "%.1f", et_get_real(row, "gflops"));
    et_grid_right(grid, rate.text);
}

static void add_memory(et_grid *grid, const json_t *row, const json_t *profile) {
    double most = 0;
    const json_t *ops = et_get(profile, "ops");
    for (size_t i = 0; i < json_array_size(ops); i++)
        most = fmax(most, et_get_real(json_array_get(ops, i), "alive_bytes"));
    et_grid_right(grid, et_figure_bytes(et_get_real(row, "bytes")).text);
    et_grid_right(grid, et_figure_bytes(et_get_real(row, "alive_bytes")).text);
    et_grid_right(grid, share_of(et_get_real(row, "alive_bytes"), most).text);
}

static void add_op(et_grid *grid, const json_t *op, const json_t *profile) {
    char kernel[64];
    snprintf(kernel, sizeof kernel, "%s x%lld", et_field_text(op, "kernel"),
             (long long)et_get_int(op, "threads"));
    et_grid_left(grid, et_field_text(op, "op"));
    et_grid_left(grid, et_field_text(op, "phase"));
    add_rate(grid, op);
    et_grid_right(grid,
                  et_get_real(op, "flops") > 0 ? et_figure_share(et_get_real(op, "peak_share")).text : "-");
    add_memory(grid, op, profile);
    et_grid_left(grid, kernel);
}

static void add_layer(et_grid *grid, const json_t *layer, const json_t *profile) {
    add_time(grid, et_get_real(layer, "forward"));
    add_time(grid, et_get_real(layer, "backward"));
    add_rate(grid, layer);
    add_memory(grid, layer, profile);
}

static void begin_row(et_grid *grid, double total, const char *layer, double seconds) {
    add_time(grid, seconds);
    et_grid_right(grid, share_of(seconds, total).text);
    et_grid_left(grid, layer);
}

static int costlier_first(const void *a, const void *b) {
    double first = et_get_real(*(const void *const *)a, "seconds"),
           second = et_get_real(*(const void *const *)b, "seconds");
    return (first < second) - (first > second);
}

typedef void row_writer(et_grid *grid, const json_t *row, const json_t *profile);

static void add_rows(et_grid *grid, const json_t *profile, const json_t *list, size_t most_rows,
                     row_writer *add_rest) {
    size_t count = json_array_size(list);
    const void **rows = calloc(count + 1, sizeof *rows);
    grid->entries.failed |= !rows;
    if (!rows) return;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        rows[i] = json_array_get(list, i);
        total += et_get_real(rows[i], "seconds");
    }
    qsort(rows, count, sizeof *rows, costlier_first);
    et_grid_end_row(grid);
    for (size_t i = 0; i < ET_MIN(count, most_rows); i++) {
        begin_row(grid, total, et_field_text(rows[i], "layer"), et_get_real(rows[i], "seconds"));
        add_rest(grid, rows[i], profile);
        et_grid_end_row(grid);
    }
    if (count > most_rows) {
        char label[48];
        double seconds = 0;
        for (size_t i = most_rows; i < count; i++) seconds += et_get_real(rows[i], "seconds");
        snprintf(label, sizeof label, "(%zu more)", count - most_rows);
        begin_row(grid, total, label, seconds);
        et_grid_end_row(grid);
    }
    free(rows);
}

void et_op_grid(et_grid *grid, const json_t *profile, size_t most_rows) {
    et_grid_headings(grid, ">time>share<layer<op<phase>GFLOP/s>of peak>writes>alive>of most<kernel");
    add_rows(grid, profile, et_get(profile, "ops"), most_rows, add_op);
}

void et_layer_grid(et_grid *grid, const json_t *profile, size_t most_rows) {
    et_grid_headings(grid, ">time>share<layer>forward>backward>GFLOP/s>writes>alive>of most");
    add_rows(grid, profile, et_get(profile, "layers"), most_rows, add_layer);
}

static void append_step(et_text *out, const json_t *profile) {
    double total = step_seconds(profile, "total");
    const char *phase, *separator = ": ";
    json_t *timing;
    et_text_printf(out, "Step:    %s", et_figure_latency(total).text);
    ET_EACH_FIELD(et_get(profile, "step"), phase, timing) {
        double seconds = et_get_real(timing, "seconds");
        if (strcmp(phase, "total") == 0 || seconds < 0.005 * total) continue;
        et_text_printf(out, "%s%s %s", separator, phase, et_figure_latency(seconds).text);
        separator = ", ";
    }
    et_text_printf(out, " (the mean of %s)\n",
                   et_figure_counted(et_get_int(profile, "sampled_steps"), "step").text);
}

static void append_input(et_text *out, const json_t *profile) {
    double seconds = step_seconds(profile, "input");
    et_text_printf(
        out, "Input:   %s a batch, %s rows/s (the mean of %s batches)\n", et_figure_latency(seconds).text,
        et_figure_count(seconds > 0 ? llround(et_get_real(profile, "rows_per_step") / seconds) : 0).text,
        et_figure_count(et_get_int(profile, "sampled_steps")).text);
}

void et_report_profile(et_text *out, const json_t *profile) {
    enum {
        MOST_LAYERS = 20,
        MOST_OPS = 30
    };
    if (et_text_is(profile, "kind", "input")) {
        append_input(out, profile);
        return;
    }
    et_grid layers = {0}, ops = {0};
    et_layer_grid(&layers, profile, MOST_LAYERS);
    et_grid_write(out, &layers);
    et_text_puts(out, "\n");
    et_op_grid(&ops, profile, MOST_OPS);
    et_grid_write(out, &ops);
    et_text_puts(out, "\n");
    append_step(out, profile);
    et_text_printf(out, "Peak:    %.0f GFLOP/s on a core\n",
                   et_get_real(et_get(profile, "yardstick"), "peak_gflops"));
}
