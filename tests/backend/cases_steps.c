/* Convolution, pooling and reduction of packed sequences. Every spare step of an input holds NaN. */
#include "cases.h"
#include "graph/ops/step_convolution.h"
#include "graph/ops/step_pooling.h"

#include <math.h>

enum {
    MOST_ROWS = 6,
    MOST_FLOATS = 1 << 15
};

typedef struct {
    int32_t offsets[MOST_ROWS + 1];
    int64_t rows, capacity;
} packed;

/* After windows of `span` steps over `padding` more. A length of 0 ends the rows. */
static packed pack(const int *lengths, int64_t span, int64_t padding, int64_t stride, int64_t spare) {
    packed p = {0};
    for (; p.rows < MOST_ROWS && lengths[p.rows]; p.rows++)
        p.offsets[p.rows + 1] =
            p.offsets[p.rows] + (int32_t)(ET_MAX(lengths[p.rows] + padding - span, 0) / stride + 1);
    p.capacity = p.offsets[p.rows] + spare;
    return p;
}

static operand offsets_of(const packed *p) {
    return (operand){ET_SHAPE(ET_I32, p->rows + 1), CONSTANT, .given = p->offsets};
}

/* Values that differ by 1/16 or more within a column, or with `levels` only that many, which gives ties. */
static operand steps_in(float *room, const packed *p, int64_t width, uint64_t levels) {
    uint64_t real = (uint64_t)p->offsets[p->rows];
    for (int64_t i = 0; i < p->capacity * width; i++) {
        uint64_t step = (uint64_t)(i / width), key = (uint64_t)(i % width + width);
        uint64_t rank = step < real ? et_random_permuted(key, real, step) : 0;
        room[i] = step < real ? (float)(rank % (levels ? levels : 61)) / 16 - (levels ? 0.0625F : 1.9F) : NAN;
    }
    return (operand){F32(p->capacity, width), .given = room};
}

static float rooms[3][MOST_FLOATS];

/* ---- Convolution ---- */

typedef struct {
    int lengths[MOST_ROWS];
    int64_t channels, filters;
    et_step_window window;
    int64_t after; /* steps of padding */
} convolution;

static const convolution convolutions[] = {
    {{1}, 1, 1, {1, 1, 1, 0}, 0},
    {{3, 1, 7, 2}, 3, 5, {3, 1, 1, 1}, 1},
    {{9, 2, 5}, 2, 4, {4, 1, 1, 0}, 0},      /* valid, with a row shorter than the filter */
    {{6, 11, 1}, 5, 3, {3, 1, 2, 4}, 0},     /* causal and dilated */
    {{8, 13, 2}, 4, 7, {5, 2, 1, 2}, 2},     /* strided */
    {{14, 3}, 1, 9, {2, 3, 2, 0}, 0},        /* some steps are under no window */
    {{170, 1, 110}, 9, 16, {8, 1, 1, 3}, 4}, /* blocks that are read in place */
    {{420}, 2, 17, {7, 3, 1, 0}, 0},         /* the same, strided */
    {{700, 5, 900}, 1, 4, {7, 1, 1, 3}, 3},  /* dw in parts */
    {{5, 2, 9, 4}, 90, 33, {3, 1, 1, 1}, 1}, /* deeper than a block, with taps across blocks */
    {{4, 7}, 7, 270, {2, 1, 1, 0}, 1},       /* wider than a block */
    {{4, 7}, 270, 6, {2, 1, 3, 1}, 2},
};

static void visit_convolution(case_visitor *visitor, const convolution *c, unsigned fused) {
    et_step_window window = c->window;
    int64_t reach = (window.size - 1) * window.dilation;
    packed from = pack(c->lengths, 1, 0, 1, fused),
           to = pack(c->lengths, reach + 1, window.before + c->after, window.stride, 2);
    et_step_convolution_attrs attrs = {
        window, to.capacity, {fused & 2 ? ET_RELU : ET_IDENTITY, {fused == 3 ? 0.3F : 0, 7}}};
    operand x = steps_in(rooms[0], &from, c->channels, 0), dy = steps_in(rooms[1], &to, c->filters, 0);
    operand w = IN(NORMAL, window.size, c->channels, c->filters);
    if (visitor->op == &et_op_convolve_steps) {
        CASE(visitor, &attrs,
             {x, offsets_of(&from), offsets_of(&to), w, only_if(fused & 1, IN(NORMAL, c->filters)),
              draw_for(attrs.after.dropout)},
             fused > 1);
    } else if (visitor->op == &et_op_convolve_steps_weight_grad) {
        CASE(visitor, &attrs, .in = {x, offsets_of(&from), offsets_of(&to), dy});
    } else if (visitor->op == &et_op_unfold_steps) {
        CASE(visitor, &attrs, .in = {x, offsets_of(&from), offsets_of(&to)});
    } else if (visitor->op == &et_op_fold_steps) {
        attrs.capacity = from.capacity;
        CASE(visitor, &attrs,
             .in = {steps_in(rooms[2], &to, window.size * c->channels, 0), offsets_of(&to),
                    offsets_of(&from)});
    } else if (window.stride == 1) {
        attrs.capacity = from.capacity;
        attrs.window.before = reach - window.before;
        CASE(visitor, &attrs, .in = {dy, offsets_of(&to), offsets_of(&from), w, only_if(fused & 2, x)});
    }
}

static void convolving(case_visitor *visitor) {
    for (unsigned i = 0; i < ET_COUNT(convolutions); i++) {
        visit_convolution(visitor, &convolutions[i], (i + 1) % 4);
        if (i < 6) visit_convolution(visitor, &convolutions[i], (i + 3) % 4);
    }
}

/* ---- Pooling ---- */

static const int uneven[MOST_ROWS] = {7, 1, 19, 2, 4};
static const int64_t widths[] = {1, 5, 16, 37};

static operand pooled(float *room, et_step_pooling_attrs attrs, operand x, packed *from, packed *to) {
    et_tensor in[] = {{x.shape, .data = rooms[0]},
                      {offsets_of(from).shape, .data = from->offsets},
                      {offsets_of(to).shape, .data = attrs.size ? to->offsets : NULL}};
    et_call call = {&attrs, in, 3, .out = {{F32(attrs.capacity, et_width(&x.shape)), room}}};
    et_op_pool_steps.reference(&call);
    return (operand){call.out[0].shape, .given = room};
}

static void visit_pooling(case_visitor *visitor, et_step_pooling_attrs attrs, int64_t width, bool gated) {
    packed from = pack(uneven, 1, 0, 1, 3);
    packed to =
        attrs.size ? pack(uneven, attrs.size, 2 * attrs.before, attrs.stride, 2) : pack(uneven, 99, 0, 1, 0);
    operand windows = only_if(attrs.size, offsets_of(&to));
    attrs.capacity = to.capacity;
    if (visitor->op == &et_op_pool_steps) {
        CASE(visitor, &attrs, .in = {steps_in(rooms[0], &from, width, 0), offsets_of(&from), windows});
        return;
    }
    operand x = steps_in(rooms[0], &from, width, 4), y = pooled(rooms[1], attrs, x, &from, &to);
    bool is_max = attrs.kind == ET_STEPS_MAX;
    attrs.capacity = from.capacity;
    attrs.gate_scale = 1.25F;
    CASE(visitor, &attrs,
         .in = {steps_in(rooms[2], &to, width, 0), offsets_of(&from), windows, only_if(is_max, x),
                only_if(is_max, y), only_if(gated, x)});
}

static void pooling(case_visitor *visitor) {
    static const int64_t windows[][3] = {{0},       {2, 2, 0}, {3, 3, 1}, {3, 1, 1},
                                         {5, 2, 0}, {2, 4, 0}, {1, 2, 0}};
    for (size_t w = 0; w < ET_COUNT(windows); w++)
        for (int kind = 0; kind < (w ? ET_STEPS_LAST : ET_STEPS_FIRST + 1); kind++)
            for (size_t i = 0; i < ET_COUNT(widths); i++)
                visit_pooling(visitor,
                              (et_step_pooling_attrs){(et_step_pooling)kind, windows[w][0], windows[w][1],
                                                      .before = windows[w][2]},
                              widths[i], (w + i) % 2);
}

static void padding(case_visitor *visitor) {
    packed p = pack(uneven, 1, 0, 1, 3);
    for (size_t i = 0; i < ET_COUNT(widths); i++) {
        et_step_padding_attrs attrs = {19 + (int64_t)i / 2, p.capacity, .pads_left = i % 2};
        operand x = visitor->op == &et_op_pad_steps ? steps_in(rooms[0], &p, widths[i], 0)
                                                    : IN(NORMAL, p.rows, attrs.longest * widths[i]);
        CASE(visitor, &attrs, .in = {x, offsets_of(&p)});
    }
}

static void weighing(case_visitor *visitor) {
    packed p = pack(uneven, 1, 0, 1, 3);
    for (size_t i = 0; i < ET_COUNT(widths); i++) {
        operand x = steps_in(rooms[0], &p, widths[i], 0), scores = steps_in(rooms[1], &p, 1, 0);
        if (visitor->op == &et_op_weigh_steps_grad) {
            CASE(visitor, .in = {IN(NORMAL, p.rows, widths[i]), offsets_of(&p), x, scores});
        } else {
            CASE(visitor, .in = {x, offsets_of(&p), scores});
            CASE(visitor, NULL, {x, offsets_of(&p), LIKE(EXTREME, scores.shape)}, true);
        }
    }
}

const op_cases steps_cases[] = {
    {&et_op_convolve_steps, convolving, LONG_SUM},
    {&et_op_convolve_steps_input_grad, convolving, LONG_SUM},
    {&et_op_convolve_steps_weight_grad, convolving, LONG_SUM},
    {&et_op_unfold_steps, convolving, EXACT},
    {&et_op_fold_steps, convolving, PER_ELEMENT},
    {&et_op_pool_steps, pooling, PER_ELEMENT},
    {&et_op_pool_steps_grad, pooling, PER_ELEMENT},
    {&et_op_pad_steps, padding, EXACT},
    {&et_op_unpad_steps, padding, EXACT},
    {&et_op_weigh_steps, weighing, PER_ELEMENT},
    {&et_op_weigh_steps_grad, weighing, LONG_SUM},
    {.op = NULL},
};
