/* Convolution along packed sequences, as products with the matrix of windows. That matrix is never formed
 * whole. Inside a row its rows overlap in the input itself, where the tiles read them; only a block that
 * meets the end of a row is copied. */
#include "graph/ops/step_convolution.h"
#include "backend/cpu/kernels/multiply.h"
#include "backend/cpu/kernels/steps.h"
#include "backend/cpu/kernels/tiles.h"

enum {
    BLOCK_SIDE = 8 * TILE_ROWS, /* of the windows in a block of the result, or of dw's rows */
    VIEW_FLOATS = BLOCK_SIDE * BLOCK_DEPTH,
    LONG_ROW = 6 * TILE_ROWS, /* windows, from which a tile that its end leaves part empty costs little */
    MOST_PARTS = 32,          /* of dw's sum over steps */
    PART_STEPS = 512,         /* at least */
    PARTS_FLOATS = 1 << 17    /* at most, for all parts' results */
};

/* The matrix [windows, size * channels] of a call's first input, to be read downwards. */
typedef struct {
    et_step_window window;
    const float *x;
    const int32_t *from, *to;
    int64_t channels, row;
} windows;

static windows windows_of(const et_call *call) {
    return (windows){((const et_step_convolution_attrs *)call->attrs)->window,
                     call->in[0].data,
                     call->in[1].data,
                     call->in[2].data,
                     et_width(&call->in[0].shape),
                     0};
}

INLINE int64_t depth_of(const windows *of) {
    return of->window.size * of->channels;
}

/* Moves on to the window's row, and gives the step under its first tap, which may lie before that row. */
INLINE int64_t seek(windows *of, int64_t window) {
    while (of->to[of->row + 1] <= window) of->row++;
    return of->from[of->row] + (window - of->to[of->row]) * of->window.stride - of->window.before;
}

static void copy_windows(windows of, et_range rows, et_range columns, float *out) {
    const int64_t first_tap = columns.begin / of.channels, dilation = of.window.dilation;
    for (int64_t window = rows.begin; window < rows.end; window++) {
        int64_t start = seek(&of, window), begin = of.from[of.row], end = of.from[of.row + 1];
        /* Each turn takes a run of taps that are all inside the row and adjacent, or all outside it. */
        for (int64_t tap = first_tap, column = columns.begin; column < columns.end;) {
            int64_t step = start + tap * dilation, element = (step - tap) * of.channels + column;
            tap += dilation > 1 ? 1 : step < begin ? begin - step : step < end ? end - step : of.window.size;
            int64_t count = ET_MIN(tap * of.channels, columns.end) - column;
            if (step >= begin && step < end)
                memcpy(out, of.x + element, (size_t)count * sizeof *out);
            else
                clear_floats(out, count);
            out += count;
            column += count;
        }
    }
}

typedef struct {
    const float *data;
    int64_t stride;
} view;

/* A block of the matrix: in the input if it lies there evenly, and otherwise in `room`. */
static view view_windows(windows *of, et_range rows, et_range columns, float *room) {
    int64_t start = seek(of, rows.begin);
    int64_t stop = start + (rows.end - rows.begin - 1) * of->window.stride + of->window.size;
    if (of->window.dilation == 1 && rows.end <= of->to[of->row + 1] && start >= of->from[of->row] &&
        stop <= of->from[of->row + 1])
        return (view){of->x + start * of->channels + columns.begin, of->window.stride * of->channels};
    copy_windows(*of, rows, columns, room);
    return (view){room, columns.end - columns.begin};
}

INLINE et_range block_from(int64_t begin, int64_t size, int64_t end) {
    return (et_range){begin, ET_MIN(begin + size, end)};
}

/* The next block of at most `size` windows. In a long row it ends where the windows begin or cease to lie
 * inside it, so that few are copied. */
static et_range next_block(windows *of, int64_t first, int64_t size, int64_t end) {
    const int64_t start = seek(of, first), stride = of->window.stride;
    const int64_t before = of->from[of->row] - start, room = of->from[of->row + 1] - start - of->window.size;
    const int64_t inside = ET_MIN(room / stride + 1, of->to[of->row + 1] - first);
    if (of->window.dilation > 1 || of->to[of->row + 1] - of->to[of->row] < LONG_ROW)
        return block_from(first, size, end);
    return block_from(first, before > 0 || room < 0 ? TILE_ROWS : ET_MIN(inside, size), end);
}

/* ---- The result, and the input's gradient ---- */

typedef void packer(const et_call *call, et_range depths, et_range columns, float *packed);

static void pack_weights(const et_call *call, et_range depths, et_range columns, float *packed) {
    int64_t filters = et_width(&call->in[3].shape);
    pack_b_rows((const float *)call->in[3].data + depths.begin * filters + columns.begin, filters,
                depths.end - depths.begin, columns.end - columns.begin, packed);
}

/* The taps in reverse, each transposed. */
static void pack_mirrored_weights(const et_call *call, et_range depths, et_range columns, float *packed) {
    int64_t filters = et_width(&call->in[3].shape), channels = et_width(&call->out[0].shape);
    const float *last_tap =
        (const float *)call->in[3].data + et_elements(&call->in[3].shape) - channels * filters;
    for (int64_t k = depths.begin, count; k < depths.end; k += count) {
        const float *tap = last_tap - k / filters * channels * filters + k % filters;
        count = ET_MIN(filters - k % filters, depths.end - k);
        for (int64_t c = columns.begin; c < columns.end; c += TILE_WIDTH)
            pack_b_columns(tap + c * filters, filters, count, ET_MIN(TILE_WIDTH, columns.end - c),
                           packed_at(packed, depths.end - depths.begin, k - depths.begin, c - columns.begin));
    }
}

/* `after` is NULL unless these are the last depths. */
static void multiply_windows(const et_call *call, et_range rows, et_range depths, et_range columns,
                             const epilogue *after, float *scratch) {
    windows of = windows_of(call);
    float *y = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape);
    const et_product whole = {.n = width, .c.row = width};
    strip s = {.b = scratch + VIEW_FLOATS,
               .a_column = 1,
               .c_row = width,
               .depth = depths.end - depths.begin,
               .width = columns.end - columns.begin,
               .accumulate = depths.begin > 0};
    int64_t side = s.width > 4 * TILE_WIDTH ? TILE_ROWS : BLOCK_SIDE; /* a block stays in the first cache */
    for (et_range block = {.end = rows.begin}; block.end < rows.end;) {
        block = next_block(&of, block.end, side, rows.end);
        view a = view_windows(&of, block, depths, scratch);
        s.a_row = a.stride;
        s.a = a.data;
        s.c = y + block.begin * width + columns.begin;
        multiply_downwards(&s, block.end - block.begin);
        if (after) finish_block(after, &whole, y, 0, block, columns);
    }
}

static void convolve(const et_call *call, packer *pack, epilogue after, et_worker worker, float *scratch) {
    windows of = windows_of(call);
    int64_t depth = depth_of(&of), width = et_width(&call->out[0].shape);
    int64_t block_depth = even_block(depth, BLOCK_DEPTH, 8),
            block_width = even_block(width, BLOCK_WIDTH, TILE_WIDTH);
    et_range rows = et_worker_share(worker, et_packed_steps(&call->in[2]), TILE_ROWS);
    for (int64_t column = 0; column < width && rows.begin < rows.end; column += block_width) {
        for (int64_t k = 0; k < depth; k += block_depth) {
            et_range depths = block_from(k, block_depth, depth),
                     columns = block_from(column, block_width, width);
            pack(call, depths, columns, scratch + VIEW_FLOATS);
            multiply_windows(call, rows, depths, columns, depths.end == depth ? &after : NULL, scratch);
        }
    }
    clear_spare_steps(&call->out[0], &call->in[2], worker);
}

KERNEL(forward) {
    et_activate_attrs fused = ((const et_step_convolution_attrs *)call->attrs)->after;
    epilogue after = {.bias = call->in[4].data,
                      .relu = fused.kind == ET_RELU,
                      .mask = et_mask_of(fused.dropout, call->in[5].data, &call->out[0].shape)};
    convolve(call, pack_weights, after, worker, scratch);
}

KERNEL(input_grad) {
    et_activate_attrs fused = ((const et_step_convolution_attrs *)call->attrs)->after;
    epilogue after = {.gate = call->in[4].data, .gate_scale = 1 / (1 - fused.dropout.rate)};
    convolve(call, pack_mirrored_weights, after, worker, scratch);
}

static size_t product_scratch(const et_call *call) {
    int64_t width = round_up(et_width(&call->out[0].shape), TILE_WIDTH);
    return (size_t)(VIEW_FLOATS + BLOCK_DEPTH * ET_MIN(width, BLOCK_WIDTH));
}

/* ---- The weights' gradient ---- */

/* A small dw is summed in parts, so that each thread reads only its own steps. */
static int64_t parts_of(const et_call *call) {
    int64_t parts =
        ET_MIN(et_height(&call->in[3].shape) / PART_STEPS, PARTS_FLOATS / et_elements(&call->out[0].shape));
    return ET_MAX(1, ET_MIN(parts, MOST_PARTS));
}

static int64_t part_floats(const et_call *call) {
    return round_up(et_elements(&call->out[0].shape) + et_elements(&call->out[1].shape), LINE);
}

typedef struct {
    float *dw, *dbias;
} gradients;

/* The first part's are the outputs. */
static gradients gradients_of(const et_call *call, int64_t part) {
    if (part == 0) return (gradients){call->out[0].data, call->out[1].data};
    float *dw = call->workspace + (part - 1) * part_floats(call);
    return (gradients){dw, dw + et_elements(&call->out[0].shape)};
}

static void add_rows(float *sums, const float *x, int64_t stride, int64_t rows, int64_t width) {
    FOR_VECTORS(c, lanes, 0, width, {
        vf even = {0}, odd = {0};
        for (int64_t row = 0; row < rows; row += 2) {
            even += v_load(x + row * stride + c, lanes);
            if (row + 1 < rows) odd += v_load(x + (row + 1) * stride + c, lanes);
        }
        v_add_to(sums + c, even + odd, lanes);
    });
}

/* The `count` steps from `first` on, as far as there are any. A long signal lies in no cache. */
INLINE lookahead look_at_steps(const et_tensor *values, int64_t first, int64_t count, int64_t tiles) {
    int64_t width = et_width(&values->shape),
            floats = ET_MIN(count, et_height(&values->shape) - first) * width;
    return floats > 0 ? look_at((const float *)values->data + first * width, 0, 1, floats, tiles)
                      : (lookahead){0};
}

/* Adds the steps' share to some rows and columns of dw, and with its first row to dbias. */
static void add_steps(const et_call *call, windows *of, et_range steps, et_range rows, et_range columns,
                      gradients sums, float *scratch) {
    int64_t filters = et_width(&call->in[3].shape);
    const float *dy = (const float *)call->in[3].data + steps.begin * filters + columns.begin;
    float *packed_b = scratch + VIEW_FLOATS;
    strip s = {.b = packed_b,
               .a_row = 1,
               .c_row = filters,
               .depth = steps.end - steps.begin,
               .width = columns.end - columns.begin,
               .accumulate = true};
    pack_b_rows(dy, filters, s.depth, s.width, packed_b);
    if (rows.begin == 0) add_rows(sums.dbias + columns.begin, dy, filters, s.depth, s.width);
    int64_t tiles = ((rows.end - rows.begin) / TILE_ROWS + 1) * ET_MAX(s.width / TILE_WIDTH, 1);
    int64_t span = s.depth * of->window.stride;
    s.next_a = look_at_steps(&call->in[0], seek(of, steps.begin) + of->window.before + span, span, tiles);
    s.next_b = look_at_steps(&call->in[3], steps.end, s.depth, tiles);
    for (int64_t first = rows.begin; first < rows.end; first += BLOCK_SIDE) {
        et_range block = block_from(first, BLOCK_SIDE, rows.end);
        view a = view_windows(of, steps, block, scratch);
        s.a_column = a.stride;
        s.a = a.data;
        s.c = sums.dw + first * filters + columns.begin;
        multiply_downwards(&s, block.end - first);
    }
}

static void sum_part(const et_call *call, et_range steps, et_range rows, gradients sums, float *scratch) {
    int64_t filters = et_width(&call->in[3].shape),
            block_width = even_block(filters, BLOCK_WIDTH, TILE_WIDTH);
    clear_floats(sums.dw + rows.begin * filters, (rows.end - rows.begin) * filters);
    if (rows.begin == 0) clear_floats(sums.dbias, filters);
    windows of = windows_of(call);
    for (et_range block = {.end = steps.begin}; block.end < steps.end;) {
        block = filters > TILE_WIDTH ? block_from(block.end, BLOCK_DEPTH, steps.end)
                                     : next_block(&of, block.end, BLOCK_DEPTH / 2, steps.end);
        for (int64_t column = 0; column < filters; column += block_width)
            add_steps(call, &of, block, rows, block_from(column, block_width, filters), sums, scratch);
    }
}

static void add_floats(float *to, const float *from, et_range range) {
    FOR_VECTORS(i, lanes, range.begin, range.end, { v_add_to(to + i, v_load(from + i, lanes), lanes); });
}

/* The work is the rows of each part's dw in turn. */
KERNEL(weight_grad) {
    int64_t parts = parts_of(call), depth = et_height(&call->out[0].shape),
            padded = round_up(depth, TILE_ROWS);
    et_range share = et_worker_share(worker, parts * padded, TILE_ROWS);
    for (int64_t part = share.begin / padded; part * padded < share.end; part++) {
        et_range rows = {ET_MAX(share.begin - part * padded, 0), ET_MIN(share.end - part * padded, depth)};
        et_worker of_parts = {.index = (int)part, .count = (int)parts};
        if (rows.begin < rows.end)
            sum_part(call, et_worker_share(of_parts, et_packed_steps(&call->in[2]), 1), rows,
                     gradients_of(call, part), scratch);
    }
    if (parts > 1) et_team_wait(worker);
    for (int64_t part = 1; part < parts; part++) {
        gradients total = gradients_of(call, 0), own = gradients_of(call, part);
        add_floats(total.dw, own.dw, et_worker_share(worker, et_elements(&call->out[0].shape), LINE));
        add_floats(total.dbias, own.dbias, et_worker_share(worker, et_elements(&call->out[1].shape), LINE));
    }
}

static size_t weight_grad_workspace(const et_call *call) {
    return (size_t)((parts_of(call) - 1) * part_floats(call));
}

/* ---- Unfolding ---- */

KERNEL(unfold) {
    windows of = windows_of(call);
    et_range rows = et_worker_share(worker, et_packed_steps(&call->in[2]), 1);
    copy_windows(of, rows, (et_range){0, depth_of(&of)},
                 (float *)call->out[0].data + rows.begin * depth_of(&of));
    clear_spare_steps(&call->out[0], &call->in[2], worker);
}

KERNEL(fold) {
    const et_step_window w = ((const et_step_convolution_attrs *)call->attrs)->window;
    const int32_t *from = call->in[1].data, *to = call->in[2].data;
    int64_t channels = et_width(&call->out[0].shape);
    et_range rows = share_of_rows(&call->in[2], worker);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *taps = (const float *)call->in[0].data + from[row] * w.size * channels;
        float *x = (float *)call->out[0].data + to[row] * channels;
        int64_t length = to[row + 1] - to[row];
        clear_floats(x, length * channels);
        for (int64_t window = 0; window < from[row + 1] - from[row]; window++) {
            for (int64_t tap = 0; tap < w.size; tap++, taps += channels) {
                int64_t step = window * w.stride + tap * w.dilation - w.before;
                if (step >= 0 && step < length)
                    add_floats(x + step * channels, taps, (et_range){0, channels});
            }
        }
    }
    clear_spare_steps(&call->out[0], &call->in[2], worker);
}

KERNELS(step_convolution) = {
    {.op = &et_op_convolve_steps, .run = forward, .scratch_floats = product_scratch},
    {.op = &et_op_convolve_steps_input_grad, .run = input_grad, .scratch_floats = product_scratch},
    {.op = &et_op_convolve_steps_weight_grad,
     .run = weight_grad,
     .scratch_floats = product_scratch,
     .workspace_floats = weight_grad_workspace},
    {.op = &et_op_unfold_steps, .run = unfold},
    {.op = &et_op_fold_steps, .run = fold},
    {.op = NULL},
};
