#include "report/comparison_tables.h"

#include "base/json.h"
#include "report/display.h"
#include "report/fields.h"
#include "report/grid.h"

#include <stdio.h>

enum {
    MOST_ROWS = 20,
    MOST_SUMS = 5,
    WIDEST_VALUE = 60
};

static bool is_time(const json_t *change) {
    return et_text_is(change, "unit", "seconds");
}

static void add_amount(et_grid *grid, const json_t *change, const char *side) {
    double amount = et_get_real(change, side);
    et_grid_right(grid,
                  amount == 0 ? "-" : (is_time(change) ? et_figure_latency : et_figure_bytes)(amount).text);
}

static void add_change(et_grid *grid, const json_t *change) {
    et_figure percent = {"new"};
    if (et_get_real(change, "before") > 0)
        snprintf(percent.text, sizeof percent.text, "%+.0f%%", 100 * et_get_real(change, "change"));
    et_grid_right(grid, et_get_real(change, "after") > 0 ? percent.text : "gone");
    add_amount(grid, change, "before");
    add_amount(grid, change, "after");
    if (et_get(change, "op")) {
        et_grid_left(grid, et_field_text(change, "layer"));
        et_grid_left(grid, et_field_text(change, "op"));
    }
    et_grid_left(grid, et_field_text(change, et_get(change, "op") ? "phase" : "name"));
    et_grid_left(grid, et_get_bool(change, "fails") ? "fails" : "");
}

static void add_value(et_grid *grid, const json_t *value) {
    et_text text = {0};
    if (json_is_string(value))
        et_text_puts(&text, json_string_value(value));
    else
        et_json_write(&text, value, JSON_REAL_PRECISION(9));
    if (!text.failed && et_display_width(text.data) > WIDEST_VALUE) {
        text.length = et_display_fit(text.data, WIDEST_VALUE);
        et_text_puts(&text, "...");
    }
    grid->entries.failed |= text.failed;
    if (!text.failed) et_grid_left(grid, json_is_null(value) ? "-" : text.data);
    et_text_free(&text);
}

static void add_difference(et_grid *grid, const json_t *difference) {
    et_grid_left(grid, et_field_text(difference, "key"));
    add_value(grid, et_get(difference, "before"));
    add_value(grid, et_get(difference, "after"));
}

static void append_table(et_text *out, const json_t *rows, const char *headings,
                         void (*add_row)(et_grid *grid, const json_t *row)) {
    size_t count = json_array_size(rows);
    if (count == 0) return;
    et_grid grid = {0};
    et_grid_headings(&grid, headings);
    et_grid_end_row(&grid);
    for (size_t i = 0; i < ET_MIN(count, (size_t)MOST_ROWS); i++) {
        add_row(&grid, json_array_get(rows, i));
        et_grid_end_row(&grid);
    }
    et_grid_write(out, &grid);
    if (count > MOST_ROWS) et_text_printf(out, "(%zu more, which --json lists)\n", count - MOST_ROWS);
    et_text_puts(out, "\n");
}

static double growth_of(const json_t *change) {
    double before = et_get_real(change, "before");
    return before > 0 ? before * et_get_real(change, "change") : et_get_real(change, "after");
}

/* Takes the largest out of `sums`, a map from an op to its growth. */
static void append_largest_sum(et_text *out, json_t *sums, bool of_time) {
    const char *op, *largest = json_object_iter_key(json_object_iter(sums));
    json_t *sum;
    json_object_foreach(sums, op, sum) {
        if (fabs(json_real_value(sum)) > fabs(et_get_real(sums, largest))) largest = op;
    }
    double growth = et_get_real(sums, largest);
    et_display_append(out, largest);
    et_text_printf(out, " %c%s", growth < 0 ? '-' : '+',
                   (of_time ? et_figure_latency : et_figure_bytes)(fabs(growth)).text);
    json_object_del(sums, largest);
}

/* One cause often touches the same op in many layers. */
static void append_sums(et_text *out, const json_t *changes, bool of_time) {
    json_t *sums = json_object(), *change;
    size_t i;
    json_array_foreach(changes, i, change) {
        const char *op = et_field_text(change, "op");
        out->failed |=
            json_object_set_new(sums, op, et_json_number(et_get_real(sums, op) + growth_of(change))) != 0;
    }
    if (json_object_size(sums) < json_array_size(changes)) {
        for (int count = 0; count < MOST_SUMS && json_object_size(sums); count++) {
            et_text_puts(out, count ? ", " : of_time ? "Time by op: " : "Memory by op: ");
            append_largest_sum(out, sums, of_time);
        }
        et_text_puts(out, "\n\n");
    }
    json_decref(sums);
}

static void append_ops(et_text *out, const json_t *ops, bool of_time) {
    json_t *changes = json_array(), *change;
    size_t i;
    json_array_foreach(ops, i, change) {
        if (is_time(change) == of_time) out->failed |= json_array_append(changes, change) != 0;
    }
    append_table(out, changes, ">change>before>after<layer<op<phase<", add_change);
    append_sums(out, changes, of_time);
    json_decref(changes);
}

static void append_machine(et_text *out, const json_t *machine) {
    double slowdown = et_get_real(machine, "slowdown");
    if (fabs(slowdown - 1) >= 0.02)
        et_text_printf(
            out,
            "The second machine took %.2f times as long for the same work; the changes leave that out.\n",
            slowdown);
    if (et_get_real(machine, "lost_share") > 0.1)
        et_text_printf(out,
                       "Other work took %s of a run's time, so only large changes in time can be told.\n",
                       et_figure_share(et_get_real(machine, "lost_share")).text);
    if (!et_get_bool(machine, "same_processor"))
        et_text_puts(out, "The processors differ, so a change in all ops alike cannot be told from them.\n");
    else if (et_get_real(machine, "margin") > 0.1)
        et_text_printf(
            out, "One side shared its cores with other work, which widens the margins for time by %s.\n",
            et_figure_share(et_get_real(machine, "margin")).text);
    if (et_get_real(machine, "distance") > 1)
        et_text_printf(
            out,
            "One side's cores passed data %.1f times as slowly, which widens the margins of ops that "
            "wait for memory.\n",
            et_get_real(machine, "distance"));
}

void et_report_comparison(et_text *out, const json_t *comparison) {
    const json_t *ops = et_get(comparison, "ops"), *phases = et_get(comparison, "phases"),
                 *memory = et_get(comparison, "memory");
    size_t changes = json_array_size(ops) + json_array_size(phases) + json_array_size(memory);
    append_ops(out, ops, true);
    append_table(out, phases, ">change>before>after<phase, per step<", add_change);
    append_ops(out, ops, false);
    append_table(out, memory, ">change>before>after<memory<", add_change);
    append_table(out, et_get(comparison, "config"), "<config<before<after", add_difference);
    append_table(out, et_get(comparison, "environment"), "<environment<before<after", add_difference);
    append_machine(out, et_get(comparison, "machine"));
    if (changes)
        et_text_printf(out, "%s in time or memory beyond noise.\n",
                       et_figure_counted((int64_t)changes, "change").text);
    else
        et_text_puts(out, "No change in time or memory beyond noise.\n");
}

void et_name_change(et_text *out, const json_t *change) {
    if (et_get(change, "op"))
        et_text_printf(out, "the %s of %s in %s (%s)", is_time(change) ? "time" : "memory",
                       et_field_text(change, "op"), et_field_text(change, "layer"),
                       et_field_text(change, "phase"));
    else
        et_text_printf(out, "the %s %s", et_field_text(change, "name"), is_time(change) ? "time" : "memory");
}
