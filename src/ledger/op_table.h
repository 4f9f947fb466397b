/* What each op cost in the steps that were timed, and optionally when it ran. Recording allocates nothing. */
#ifndef ET_LEDGER_OP_TABLE_H
#define ET_LEDGER_OP_TABLE_H

#include "base/error.h"
#include "ledger/ledger.h"
#include "ledger/samples.h"

#include <stdbool.h>
#include <stddef.h>

/* One call of an op. */
typedef struct {
    const char *op, *kernel; /* static */
    et_phase phase;
    int threads;
    double flops, moved_bytes;
    size_t bytes;       /* its results and workspace */
    size_t alive_bytes; /* in the arena meanwhile */
} et_op_facts;

/* All calls of one op for one layer in one phase. */
typedef struct {
    char layer[128];
    et_op_facts facts; /* the bytes are the most of any call, and the rest is of the costliest */
    int64_t calls;
    double flops;
    double open_seconds, open_work; /* in the step under way */
    et_samples samples;
} et_op_row;

typedef struct {
    double start, end;
    const et_op_row *row; /* NULL for a phase */
    et_phase phase;
    size_t alive_bytes;
} et_interval;

typedef struct et_op_table {
    et_op_row *rows; /* in the order of their first calls */
    int count, latest;
    et_interval *spans;
    size_t span_count, span_capacity;
    et_samples phases[ET_PHASE_COUNT]; /* only those of a step */
    et_samples steps;
    double before[ET_PHASE_COUNT]; /* the ledger, when the step under way began */
    int64_t open_calls;
} et_op_table;

/* It keeps the first `spans` spans. */
et_status et_op_table_open(et_op_table *table, size_t spans, et_error *err);
void et_op_table_close(et_op_table *table); /* accepts a zeroed table */

/* These enclose a step, during which `ledger->ops` is the table. The second returns after how many steps the
 * next should be timed for that to cost a fraction of a per cent, which follows from shapes alone. */
void et_op_table_begin(et_op_table *table, et_ledger *ledger);
int64_t et_op_table_end(et_op_table *table, et_ledger *ledger);

/* The times are et_now's. `layer` is copied. */
void et_op_table_add(et_op_table *table, const char *layer, const et_op_facts *facts, double start,
                     double end);
void et_op_table_add_phase(et_op_table *table, et_phase phase, double start, double end);

#endif
