#include "report/trials.h"

#include "base/json.h"
#include "config/scalar.h"
#include "data/csv_writer.h"
#include "report/display.h"
#include "report/scores.h"

#include <stdio.h>
#include <string.h>

/* Adds to `keys` every key of any item, or of the item's map `inner`, in order of appearance. Takes `keys`
 * and returns it, or NULL when memory runs out. */
static json_t *gather_keys(json_t *keys, const json_t *items, const char *inner) {
    const char *key;
    json_t *item, *unused;
    size_t i;
    json_array_foreach(items, i, item) {
        ET_EACH_FIELD(inner ? et_get(item, inner) : item, key, unused) {
            if (json_object_set_new(keys, key, json_null()) == 0) continue;
            json_decref(keys);
            return NULL;
        }
    }
    return keys;
}

static bool ends_another(const json_t *names, const char *name, const char *end) {
    const char *other;
    json_t *unused;
    ET_EACH_FIELD(names, other, unused) {
        if (other == name || strlen(other) < strlen(end)) continue;
        const char *tail = other + strlen(other) - strlen(end);
        if (strcmp(tail, end) == 0 && (tail == other || tail[-1] == '.')) return true;
    }
    return false;
}

static const char *telling_end(const json_t *names, const char *name) {
    for (const char *end = name + strlen(name); end > name; end--) {
        bool is_vague = strcmp(end, "type") == 0 || end[strspn(end, "0123456789")] == '\0';
        if (end[-1] == '.' && !is_vague && !ends_another(names, name, end)) return end;
    }
    return name;
}

json_t *et_parameter_labels(const json_t *trials) {
    json_t *labels = gather_keys(json_object(), trials, "params"), *unused;
    const char *name;
    json_object_foreach(labels, name, unused) {
        if (json_object_set_new(labels, name, json_string(telling_end(labels, name))) == 0) continue;
        json_decref(labels);
        return NULL;
    }
    return labels;
}

static void append_to_label(et_value_label *label, const char *text) {
    size_t length = strlen(label->text);
    snprintf(label->text + length, sizeof label->text - length, "%s", text);
}

static void spell(et_value_label *label, const json_t *value);

static void spell_items(et_value_label *label, const json_t *value) {
    const char *key, *separator = "";
    json_t *item;
    size_t i;
    json_array_foreach(value, i, item) {
        append_to_label(label, i ? "," : "");
        spell(label, item);
    }
    ET_EACH_FIELD(value, key, item) {
        append_to_label(label, separator);
        append_to_label(label, key);
        append_to_label(label, ":");
        spell(label, item);
        separator = ",";
    }
}

static void spell(et_value_label *label, const json_t *value) {
    if (json_is_array(value) || json_is_object(value)) {
        append_to_label(label, json_is_array(value) ? "[" : "{");
        spell_items(label, value);
        append_to_label(label, json_is_array(value) ? "]" : "}");
    } else if (json_is_real(value)) {
        et_figure rounded;
        double number = json_real_value(value);
        snprintf(rounded.text, sizeof rounded.text, "%.*g", fabs(number) < 100 ? 3 : 6, number);
        append_to_label(label, rounded.text);
    } else {
        append_to_label(label, json_is_string(value) ? json_string_value(value) : et_numeral_of(value).text);
    }
}

et_value_label et_label_of(const json_t *value) {
    et_value_label label = {{0}};
    if (!value) return (et_value_label){"-"};
    spell(&label, value);
    if (strlen(label.text) < sizeof label.text - 1) return label;
    size_t end = sizeof label.text - sizeof "...";
    while (end && (label.text[end] & 0xc0) == 0x80) end--; /* not inside a character */
    memcpy(label.text + end, "...", sizeof "...");
    return label;
}

static et_figure figure_whole(double count) {
    return et_figure_count(llround(count));
}

static et_figure figure_microseconds(double microseconds) {
    return et_figure_latency(microseconds * 1e-6);
}

typedef struct {
    const char *key, *heading;
    et_figure (*show)(double value);
    bool is_cost; /* shown only where a trial has it */
} column;

static const column columns[] = {
    {"score", NULL, et_figure_score, false},
    {"epochs", "epochs", figure_whole, false},
    {"seconds", "time", et_figure_duration, false},
    {"parameters", "weights", et_figure_amount, true},
    {"flops", "FLOP/epoch", et_figure_amount, true},
    {"expected_epoch_seconds", "expected", et_figure_latency, true},
    {"epoch_seconds", "per epoch", et_figure_latency, true},
    {"lost_share", "lost", et_figure_share, true},
    {"prediction_us", "per row", figure_microseconds, true},
    {"planned_bytes", "planned", et_figure_bytes, true},
    {"peak_bytes", "peak", et_figure_bytes, true},
};

static const char *remark_on(const json_t *trial) {
    return et_field_text(trial, et_text_is(trial, "status", "failed") ? "reason" : "waiting_for");
}

typedef struct {
    bool shown[ET_COUNT(columns)], has_remarks;
    json_t *labels;
} layout;

static void add_headings(et_grid *grid, const layout *table, const char *metric) {
    const char *name;
    json_t *label;
    et_grid_headings(grid, ">trial<status");
    for (size_t c = 0; c < ET_COUNT(columns); c++)
        if (table->shown[c])
            et_grid_right(grid, columns[c].heading ? columns[c].heading : et_short_metric(metric));
    json_object_foreach(table->labels, name, label) et_grid_right(grid, json_string_value(label));
    if (table->has_remarks) et_grid_left(grid, "why");
    et_grid_end_row(grid);
}

static void add_trial(et_grid *grid, const layout *table, const json_t *trial) {
    const char *name;
    json_t *label;
    et_grid_right(grid, et_label_of(et_get(trial, "id")).text);
    et_grid_left(grid, et_field_text(trial, "status"));
    for (size_t c = 0; c < ET_COUNT(columns); c++) {
        double value = et_field_number(trial, columns[c].key);
        if (table->shown[c]) et_grid_right(grid, isnan(value) ? "-" : columns[c].show(value).text);
    }
    json_object_foreach(table->labels, name, label) {
        et_grid_right(grid, et_label_of(et_get(et_get(trial, "params"), name)).text);
    }
    if (table->has_remarks) et_grid_left(grid, remark_on(trial));
    et_grid_end_row(grid);
}

void et_trials_grid(et_grid *grid, const json_t *trials, size_t most, const char *metric, unsigned details) {
    size_t count = ET_MIN(most, json_array_size(trials));
    layout table = {.labels = et_parameter_labels(details & ET_WITH_PARAMETERS ? trials : NULL)};
    grid->entries.failed |= !table.labels;
    for (size_t i = 0; i < count; i++) {
        const json_t *trial = json_array_get(trials, i);
        table.has_remarks |= *remark_on(trial) != '\0';
        for (size_t c = 0; c < ET_COUNT(columns); c++)
            table.shown[c] |= !columns[c].is_cost ||
                              ((details & ET_WITH_COSTS) && json_is_number(et_get(trial, columns[c].key)));
    }
    add_headings(grid, &table, metric);
    for (size_t i = 0; i < count; i++) add_trial(grid, &table, json_array_get(trials, i));
    json_decref(table.labels);
}

static void write_and_free(et_csv_writer *csv, et_text *cell) {
    csv->text->failed |= cell->failed;
    et_csv_text(csv, cell->failed ? "" : cell->data);
    et_text_free(cell);
}

/* Lists and maps are written as JSON, and null as an empty cell. */
static void write_value(et_csv_writer *csv, const json_t *value) {
    et_text cell = {0};
    if (json_is_array(value) || json_is_object(value))
        et_json_write(&cell, value, JSON_COMPACT);
    else if (json_is_string(value))
        et_text_puts(&cell, json_string_value(value));
    else
        et_text_puts(&cell, value && !json_is_null(value) ? et_numeral_of(value).text : "");
    write_and_free(csv, &cell);
}

static et_status write_rows(et_csv_writer *csv, const json_t *trials, json_t *fields, json_t *params,
                            et_error *err) {
    const char *key;
    json_t *trial, *unused;
    size_t i;
    json_object_foreach(fields, key, unused) et_csv_text(csv, key);
    json_object_foreach(params, key, unused) {
        et_text heading = {0};
        et_text_printf(&heading, "params.%s", key);
        write_and_free(csv, &heading);
    }
    ET_TRY(et_csv_end_row(csv, err));
    json_array_foreach(trials, i, trial) {
        json_object_foreach(fields, key, unused) write_value(csv, et_get(trial, key));
        json_object_foreach(params, key, unused) write_value(csv, et_get(et_get(trial, "params"), key));
        ET_TRY(et_csv_end_row(csv, err));
    }
    return et_csv_flush(csv, err);
}

et_status et_trials_csv(et_text *out, const json_t *trials, et_error *err) {
    json_t *fields = json_pack("{sn sn sn sn sn}", "id", "status", "score", "epochs", "seconds");
    json_t *params = gather_keys(json_object(), trials, "params");
    fields = gather_keys(fields, trials, NULL);
    json_object_del(fields, "params");
    et_status status = fields && params
                           ? write_rows(&(et_csv_writer){.text = out}, trials, fields, params, err)
                           : et_fail_memory(err);
    json_decref(fields);
    json_decref(params);
    return status;
}
