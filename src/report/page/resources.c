/* Where the time and the memory went. */
#include "report/page/run.h"

#include "ledger/ledger.h"
#include "report/page/chart.h"
#include "report/profile_tables.h"

#include <stdio.h>
#include <string.h>

static const double MIB = 0x1p20, LEAST_SHARE = 0.0005;

enum {
    MOST_ROWS = 100,
    MOST_SLICES = 120 /* of the run, in the chart of phases */
};

static void add_part(et_text *page, const char *name, double share, et_figure amount, int colour) {
    char value[2 * sizeof(et_figure) + 8];
    snprintf(value, sizeof value, "%s · %s", amount.text, et_figure_share(share).text);
    if (share >= LEAST_SHARE) et_html_bar(page, name, share, value, colour);
}

/* Enough to mention. */
static bool lost_time(const json_t *profile) {
    return et_get_real(profile, "lost_seconds") > 0.01 * et_get_real(et_get(profile, "seconds"), "total");
}

/* A phase's colour is its place in `seconds`. */
static void add_split(et_text *page, const json_t *profile) {
    const json_t *seconds = et_get(profile, "seconds");
    double total = et_get_real(seconds, "total"), lost = et_get_real(profile, "lost_seconds");
    const char *phase, *name;
    json_t *time, *part;
    int colour = 0;
    et_card_open(page, ET_HALF_WIDTH, "Time by phase");
    ET_EACH_FIELD(seconds, phase, time) {
        if (strcmp(phase, "total") == 0) continue;
        add_part(page, phase, json_number_value(time) / total, et_figure_latency(json_number_value(time)),
                 colour);
        ET_EACH_FIELD(strcmp(phase, "callbacks") == 0 ? et_get(profile, "callbacks") : NULL, name, part) {
            char label[128];
            snprintf(label, sizeof label, "↳ %.*s", (int)et_display_fit(name, 30), name);
            add_part(page, label, json_number_value(part) / total, et_figure_latency(json_number_value(part)),
                     colour);
        }
        colour++;
    }
    char note[128];
    snprintf(note, sizeof note, "Within these, %s was lost to other work on the processor.",
             et_figure_duration(lost).text);
    et_card_close(page, lost_time(profile) ? note : NULL);
}

/* Of the points from `first` to `end`, the time in the first `count` phases. */
static double time_in(const json_t *profile, size_t first, size_t end, size_t count) {
    const char *phase;
    json_t *unused;
    double sum = 0;
    ET_EACH_FIELD(et_get(profile, "seconds"), phase, unused) {
        if (!count--) break;
        for (size_t i = first; i < end; i++)
            sum += et_get_real(et_get(json_array_get(et_get(profile, "timeline"), i), "seconds"), phase);
    }
    return sum;
}

static void add_stacked_phases(et_chart *chart, const json_t *profile, size_t count) {
    const json_t *timeline = et_get(profile, "timeline");
    size_t points = json_array_size(timeline), slices = ET_MIN(points, (size_t)MOST_SLICES);
    double start = 0;
    for (size_t slice = 0; slice < slices; slice++) {
        size_t first = slice * points / slices, end = (slice + 1) * points / slices;
        double percent = 100 * time_in(profile, first, end, count) / time_in(profile, first, end, SIZE_MAX);
        et_chart_point(chart, start, percent);
        start = et_field_number(json_array_get(timeline, end - 1), "time");
        et_chart_point(chart, start, percent);
    }
}

static void draw_phases(et_text *page, const json_t *profile) {
    const json_t *seconds = et_get(profile, "seconds");
    const char *phases[ET_COLOURS], *phase;
    json_t *unused;
    size_t count = 0;
    ET_EACH_FIELD(seconds, phase, unused) {
        if (count < ET_COLOURS && strcmp(phase, "total") != 0) phases[count++] = phase;
    }
    et_chart chart = {
        .title = "Phases over the run, in per cent", .x_name = "seconds", .y = {.flags = ET_SCALE_FROM_ZERO}};
    for (; count; count--) {
        if (et_get_real(seconds, phases[count - 1]) < LEAST_SHARE * et_get_real(seconds, "total")) continue;
        et_chart_series(&chart, phases[count - 1], ET_AREA, (int)count - 1);
        add_stacked_phases(&chart, profile, count);
    }
    et_chart_draw(page, &chart);
}

/* Stretches without a step, such as the preparation, have no throughput. */
static void draw_throughput(et_text *page, const json_t *timeline, et_card_width width) {
    et_chart chart = {.width = width,
                      .title = "Throughput, in rows a second",
                      .x_name = "seconds",
                      .x = {.flags = ET_SCALE_FROM_ZERO},
                      .y = {.flags = ET_SCALE_FROM_ZERO}};
    json_t *point;
    size_t i;
    et_chart_series(&chart, NULL, ET_LINE, 0);
    json_array_foreach(timeline, i, point) {
        double rate = et_get_real(point, "rows_per_second");
        if (rate > 0) et_chart_point(&chart, et_field_number(point, "time"), rate);
    }
    et_chart_draw(page, &chart);
}

static void draw_lost_time(et_text *page, const json_t *timeline) {
    et_chart chart = {.title = "Time lost to other work, in seconds so far",
                      .x_name = "seconds",
                      .x = {.flags = ET_SCALE_FROM_ZERO},
                      .y = {.flags = ET_SCALE_FROM_ZERO}};
    json_t *point;
    size_t i;
    double lost = 0;
    et_chart_series(&chart, NULL, ET_LINE, 1);
    json_array_foreach(timeline, i, point) {
        lost += et_get_real(point, "lost_seconds");
        et_chart_point(&chart, et_field_number(point, "time"), lost);
    }
    et_chart_draw(page, &chart);
}

void et_page_time(et_text *page, const json_t *profile) {
    if (json_object_size(et_get(profile, "seconds")) < 2) return;
    et_html_section(page, "Time");
    add_split(page, profile);
    draw_phases(page, profile);
    draw_throughput(page, et_get(profile, "timeline"), lost_time(profile) ? ET_HALF_WIDTH : ET_FULL_WIDTH);
    if (lost_time(profile)) draw_lost_time(page, et_get(profile, "timeline"));
}

static void draw_resident(et_text *page, const json_t *profile) {
    et_chart chart = {.title = "Memory over the run, in MiB",
                      .x_name = "seconds",
                      .x = {.flags = ET_SCALE_FROM_ZERO},
                      .y = {.flags = ET_SCALE_FROM_ZERO}};
    double planned = et_get_real(et_get(profile, "memory"), "planned_bytes") / MIB;
    json_t *point;
    size_t i;
    et_chart_series(&chart, "resident", ET_LINE, 0);
    json_array_foreach(et_get(profile, "timeline"), i, point) {
        et_chart_point(&chart, et_field_number(point, "time"),
                       et_field_number(point, "resident_bytes") / MIB);
    }
    if (chart.x.has_values && planned > 0) {
        et_chart_series(&chart, "planned peak", ET_DASHES, 1);
        et_chart_point(&chart, 0, planned);
        et_chart_point(&chart, chart.x.most, planned);
    }
    et_chart_draw(page, &chart);
}

static void draw_alive(et_text *page, const json_t *ops) {
    static const char *const phases[] = {"update", "backward", "forward"};
    et_chart chart = {.title = "Activations alive during a step, in MiB",
                      .x_name = "op",
                      .x = {.flags = ET_SCALE_WHOLE},
                      .y = {.flags = ET_SCALE_FROM_ZERO}};
    json_t *op;
    size_t i;
    for (size_t p = 0; p < ET_COUNT(phases); p++) {
        et_chart_series(&chart, phases[p], ET_AREA, (int)(ET_PHASE_UPDATE - p));
        json_array_foreach(ops, i, op) {
            double alive = et_text_is(op, "phase", phases[p]) ? et_get_real(op, "alive_bytes") / MIB : 0;
            et_chart_point(&chart, (double)i, alive);
            et_chart_point(&chart, (double)i + 1, alive);
        }
    }
    et_chart_draw(page, &chart);
}

void et_page_memory(et_text *page, const json_t *profile) {
    if (!et_get(profile, "timeline")) return;
    et_html_section(page, "Memory");
    draw_resident(page, profile);
    draw_alive(page, et_get(profile, "ops"));
}

void et_page_ops(et_text *page, const json_t *profile) {
    if (json_array_size(et_get(profile, "ops")) == 0) return;
    et_grid layers = {0}, ops = {0};
    char note[128];
    snprintf(note, sizeof note, "For one step, as the median of %s that were timed.",
             et_figure_count(et_get_int(profile, "sampled_steps")).text);
    et_html_section(page, "Layers and ops");
    et_layer_grid(&layers, profile, MOST_ROWS);
    et_card_open(page, ET_FULL_WIDTH, "Layers");
    et_html_table(page, &layers);
    et_card_close(page, NULL);
    et_op_grid(&ops, profile, MOST_ROWS);
    et_card_open(page, ET_FULL_WIDTH, "Ops");
    et_html_table(page, &ops);
    et_card_close(page, note);
}
