/* Recurrent layers, attention and position codes. Spare steps hold NaN. */
#include "cases.h"
#include "graph/ops/attention.h"
#include "graph/ops/position.h"
#include "graph/ops/recurrent.h"

enum {
    MOST_ROWS = 16,
    MOST_FLOATS = 1 << 16
};

/* Without rows, there are no offsets and `spare` rows of one step. */
typedef struct {
    int rows, spare;
    int32_t offsets[MOST_ROWS + 1];
} lengths;

static const lengths few = {3, 1, {0, 2, 5, 6}}, single_steps = {.spare = 3}, one_row = {1, 0, {0, 5}};
static const lengths many = {14, 3, {0, 1, 4, 6, 10, 11, 14, 16, 17, 22, 24, 27, 28, 30, 33}};
static const lengths sentences = {4, 2, {0, 7, 15, 32, 45}}, long_rows = {2, 1, {0, 101, 150}};

static int64_t rows_of(const lengths *of) {
    return of->rows ? of->rows : of->spare;
}

static operand offsets_of(const lengths *of) {
    return only_if(of->rows, (operand){ET_SHAPE(ET_I32, of->rows + 1), CONSTANT, .given = of->offsets});
}

/* Values within +-spread. They last until four more have been made. */
static operand steps(const lengths *of, int64_t width, double spread) {
    static float buffers[4][MOST_FLOATS];
    static unsigned turn;
    float *values = buffers[turn++ % ET_COUNT(buffers)];
    int64_t used = of->offsets[of->rows], capacity = used + of->spare;
    for (int64_t i = 0; i < capacity * width; i++)
        values[i] =
            of->rows && i >= used * width
                ? NAN
                : (float)(spread * (2 * et_random_uniform((uint64_t)width + turn % 4, (uint64_t)i) - 1));
    return (operand){F32(capacity, width), NORMAL, .given = values};
}

/* ---- Recurrent layers ---- */

static void visit_recurrence(case_visitor *visitor, et_recur_attrs attrs, const lengths *of, int64_t width,
                             bool starts) {
    static float weights[1 << 17];
    int64_t gates = et_gate_count(attrs.cell) * width;
    for (int64_t i = 0; i < width * gates; i++) /* small enough that rounding errors do not grow */
        weights[i] = (float)((2 * et_random_uniform(1, (uint64_t)i) - 1) / sqrt((double)width));
    operand w = {F32(width, gates), NORMAL, .given = weights}, offsets = offsets_of(of);
    operand hidden = only_if(starts, IN(NORMAL, rows_of(of), width));
    operand cell = only_if(attrs.cell == ET_CELL_LSTM, hidden);
    if (visitor->op == &et_op_recur)
        CASE(visitor, &attrs,
             {steps(of, gates, 2), w, offsets, hidden, cell, only_if(starts, IN(NORMAL, gates))},
             attrs.forward_only);
    else if (visitor->op == &et_op_recur_grad)
        CASE(visitor, &attrs,
             .in = {steps(of, width, 1), w, offsets, hidden, cell, steps(of, width, 1),
                    only_if(attrs.cell != ET_CELL_RNN, steps(of, gates + width, 0.9))});
    else
        CASE(visitor, &attrs, .in = {steps(of, width, 1), offsets, hidden});
}

static void recurrences(case_visitor *visitor) {
    for (et_cell_kind cell = ET_CELL_RNN; cell <= ET_CELL_GRU; cell++) {
        for (int form = 0; form < 4; form++)
            visit_recurrence(visitor, (et_recur_attrs){cell, .reversed = form & 1}, &few, 2 + form, form & 2);
        visit_recurrence(visitor, (et_recur_attrs){.cell = cell}, &single_steps, 9, true);
        visit_recurrence(visitor, (et_recur_attrs){cell, .forward_only = true}, &one_row, 16, true);
        visit_recurrence(visitor, (et_recur_attrs){cell, .reversed = cell & 1}, &many, 21,
                         cell == ET_CELL_GRU);
    }
    /* Weights so large that threads split the units. */
    visit_recurrence(visitor, (et_recur_attrs){.cell = ET_CELL_LSTM}, &few, 131, true);
    visit_recurrence(visitor, (et_recur_attrs){ET_CELL_GRU, .reversed = true}, &few, 150, false);
}

/* ---- Attention ---- */

/* `parts` is the memory's width in results, or 0 for none. */
static void visit_attention(case_visitor *visitor, et_attend_attrs attrs, int64_t head_width,
                            const lengths *queries, const lengths *keys, int64_t parts, double spread) {
    int64_t width = attrs.heads * head_width;
    op_case one = {visitor->op, &attrs,
                   .in = {steps(queries, parts ? width : 3 * width, spread), offsets_of(queries)},
                   .no_numeric_gradient = spread > 1};
    if (parts) {
        one.in[2] = steps(keys, parts * width, 1);
        one.in[3] = offsets_of(keys);
    }
    one.in[4] = draw_for(attrs.dropout);
    if (visitor->op == &et_op_attend_grad) {
        if (spread > 1) return; /* the sums that it is given would not suit the scores */
        one.in[5] = steps(queries, width, 1);
        one.in[6] = IN(POSITIVE, one.in[0].shape.dims[0], attrs.heads);
        one.in[7] = steps(queries, width, 0.5);
    }
    visitor->visit(&one, visitor);
}

static void visit_biased(case_visitor *visitor, et_attend_attrs attrs, const lengths *rows, int64_t reach) {
    int64_t width = attrs.heads * 5;
    operand x = steps(rows, 3 * width, 0.5), bias = IN(NORMAL, attrs.heads, 2 * reach + 1);
    op_case one = {visitor->op, &attrs, .in = {x, offsets_of(rows), [4] = draw_for(attrs.dropout), bias}};
    if (visitor->op == &et_op_attend_grad) {
        one.in[5] = one.in[7] = steps(rows, width, 0.5);
        one.in[6] = IN(POSITIVE, x.shape.dims[0], attrs.heads);
        one.in[8] = bias;
    }
    visitor->visit(&one, visitor);
}

static void attentions(case_visitor *visitor) {
    static const lengths with_empty_row = {3, 2, {0, 2, 2, 5}}, short_queries = {2, 0, {0, 3, 21}};
    for (int form = 0; form < 4; form++) {
        et_attend_attrs attrs = {2, .causal = form & 1, .dropout = {form & 2 ? 0.3F : 0, 7}};
        visit_attention(visitor, attrs, 3, &few, NULL, 0, 1);
        visit_attention(visitor, attrs, 8 + 3 * form, &sentences, NULL, 0, 1);
        visit_biased(visitor, attrs, form % 3 ? &sentences : &long_rows, form & 1 ? 70 : 4);
        attrs.causal = false;
        visit_attention(visitor, attrs, 1 + form, form & 2 ? &with_empty_row : &single_steps, &few,
                        1 + form % 2, 1);
    }
    visit_attention(visitor, (et_attend_attrs){.heads = 3}, 2, &single_steps, NULL, 0, 1);
    visit_attention(visitor, (et_attend_attrs){1, .causal = true, .dropout = {0.1F, 3}}, 9, &long_rows, NULL,
                    0, 1);
    visit_attention(visitor, (et_attend_attrs){1, .scale = 0.25F}, 70, &short_queries, &long_rows, 2, 1);
    /* Scores whose exponentials overflow. */
    visit_attention(visitor, (et_attend_attrs){1, .scale = 1, .causal = true}, 4, &long_rows, NULL, 0, 8);
}

/* ---- Positions ---- */

static void positions(case_visitor *visitor) {
    static const int64_t widths[] = {1, 6, 16, 35};
    for (const int64_t *width = widths; width < widths + ET_COUNT(widths); width++) {
        et_shape table = F32(4, *width); /* shorter than some rows */
        if (visitor->op == &et_op_waves) {
            CASE(visitor, &(int64_t){1000 / *width}, .in = {IN(CONSTANT, 2, *width)});
        } else if (visitor->op == &et_op_add_positions_grad) {
            CASE(visitor, &table, .in = {steps(&many, *width, 1), offsets_of(&many)});
        } else {
            CASE(visitor, .in = {steps(&many, *width, 1), LIKE(NORMAL, table), offsets_of(&many)});
        }
    }
}

const op_cases recurrent_cases[] = {
    {&et_op_recur, recurrences, LONG_SUM},
    {&et_op_recur_grad, recurrences, LONG_SUM},
    {&et_op_earlier_states, recurrences, EXACT},
    {&et_op_attend, attentions, LONG_SUM},
    {&et_op_attend_grad, attentions, LONG_SUM},
    {&et_op_add_positions, positions, EXACT},
    {&et_op_add_positions_grad, positions, LONG_SUM},
    {&et_op_waves, positions, PER_ELEMENT},
    {.op = NULL},
};
