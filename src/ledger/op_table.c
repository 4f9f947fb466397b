#include "ledger/op_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ROWS = 4096 /* only the pages of those in use become resident */
};

et_status et_op_table_open(et_op_table *table, size_t spans, et_error *err) {
    *table = (et_op_table){.rows = malloc(MOST_ROWS * sizeof *table->rows),
                           .spans = spans ? malloc(spans * sizeof *table->spans) : NULL,
                           .span_capacity = spans};
    return table->rows && (table->spans || !spans) ? ET_OK : et_fail_memory(err);
}

void et_op_table_close(et_op_table *table) {
    free(table->rows);
    free(table->spans);
    *table = (et_op_table){0};
}

/* In seconds on a nominal core. */
static double work_of(const et_op_facts *facts) {
    return 1e-7 + facts->flops / 50e9 + facts->moved_bytes / 20e9;
}

/* The search starts at the latest row, since steps repeat their order. */
static et_op_row *find_row(et_op_table *table, const char *layer, const et_op_facts *facts) {
    for (int i = 0, at = table->latest; i < table->count; i++, at = at + 1 < table->count ? at + 1 : 0) {
        et_op_row *row = &table->rows[at];
        if (row->facts.op == facts->op && row->facts.phase == facts->phase &&
            strncmp(row->layer, layer, sizeof row->layer - 1) == 0)
            return row;
    }
    if (table->count == MOST_ROWS) return NULL;
    et_op_row *row = &table->rows[table->count++];
    *row = (et_op_row){.facts = *facts};
    snprintf(row->layer, sizeof row->layer, "%s", layer);
    return row;
}

static void add_span(et_op_table *table, et_interval span) {
    if (table->span_count < table->span_capacity) table->spans[table->span_count++] = span;
}

void et_op_table_add(et_op_table *table, const char *layer, const et_op_facts *facts, double start,
                     double end) {
    et_op_row *row = find_row(table, layer, facts);
    table->open_calls++;
    if (!row) return;
    table->latest = (int)(row - table->rows);
    size_t bytes = ET_MAX(row->facts.bytes, facts->bytes);
    size_t alive_bytes = ET_MAX(row->facts.alive_bytes, facts->alive_bytes);
    if (work_of(facts) > work_of(&row->facts)) row->facts = *facts;
    row->facts.bytes = bytes;
    row->facts.alive_bytes = alive_bytes;
    row->calls++;
    row->flops += facts->flops;
    row->open_seconds += end - start;
    row->open_work += work_of(facts);
    add_span(table, (et_interval){start, end, row, facts->phase, facts->alive_bytes});
}

void et_op_table_add_phase(et_op_table *table, et_phase phase, double start, double end) {
    if (!table->spans) return;
    et_interval *last = table->span_count ? &table->spans[table->span_count - 1] : NULL;
    if (last && !last->row && last->phase == phase && last->end == start)
        last->end = end;
    else
        add_span(table, (et_interval){start, end, NULL, phase, 0});
}

void et_op_table_begin(et_op_table *table, et_ledger *ledger) {
    memcpy(table->before, ledger->seconds, sizeof table->before);
    table->open_calls = 0;
    ledger->ops = table;
}

static double close_rows(et_op_table *table) {
    double work = 0;
    for (et_op_row *row = table->rows; row < table->rows + table->count; row++) {
        if (row->open_work == 0) continue;
        et_samples_add(&row->samples, row->open_seconds, row->open_work);
        work += row->open_work;
        row->open_seconds = row->open_work = 0;
    }
    return work;
}

int64_t et_op_table_end(et_op_table *table, et_ledger *ledger) {
    const double work_per_timed_call = 200e-6;
    ledger->ops = NULL;
    double work = close_rows(table), total = 0;
    if (work == 0) work = work_per_timed_call; /* a step without ops */
    for (et_phase phase = 0; phase < ET_PHASE_COUNT; phase++) {
        if (!et_phase_is_of_step(phase)) continue;
        double seconds = ledger->seconds[phase] - table->before[phase];
        et_samples_add(&table->phases[phase], seconds, work);
        total += seconds;
    }
    et_samples_add(&table->steps, total, work);
    /* An odd stride does not keep meeting an epoch's last batch. */
    return (int64_t)((double)table->open_calls * work_per_timed_call / work) | 1;
}
