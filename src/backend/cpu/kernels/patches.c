#include "backend/cpu/kernels/patches.h"

enum {
    PIXELS = 96, /* gathered together */
    TERMS = 256, /* of each, at most */
    CELL_COLUMNS = 256,
    NEAR_FLOATS = 1 << 16, /* weights up to this size stay in a core's own cache */
    PATCH_FLOATS = PIXELS * (TERMS + 2 * LINE)
};

/* ---- Gathering ---- */

/* Outputs that lie side by side in one row of one image. */
typedef struct {
    int64_t image, row, column, count;
} segment;

INLINE segment segment_at(const sweep *s, int64_t pixel, int64_t end) {
    int64_t row = pixel / s->across.outputs, column = pixel % s->across.outputs;
    return (segment){row / s->down.outputs, row % s->down.outputs, column,
                     ET_MIN(s->across.outputs - column, end - pixel)};
}

/* These two write whole vectors, since a masked store is slow. */
INLINE void copy_roughly(float *to, const float *from, int64_t count) {
    FOR_VECTORS(i, lanes, 0, count, { v_store(to + i, v_load(from + i, lanes), LANES); });
}

INLINE void clear_roughly(float *to, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) v_store(to + i, v_splat(0), LANES);
}

/* `count` floats from `start` on, of a row that has `length` and zeros around them. */
INLINE void copy_clipped(float *to, const float *row, int64_t length, int64_t start, int64_t count) {
    int64_t first = ET_MAX(start, 0), end = ET_MIN(start + count, length);
    clear_roughly(to, count);
    if (first < end) copy_roughly(to + (first - start), row + first, end - first);
}

/* Without dilation, the taps across are one run of memory. */
static void gather_segment(const sweep *s, segment at, et_range terms, float *patches, int64_t pitch) {
    const int64_t row_terms = s->across.taps * s->channels, step = s->across.stride * s->channels;
    const int64_t run = s->across.dilation == 1 ? row_terms : s->channels;
    for (int64_t k = terms.begin, count; k < terms.end; k += count, patches += count) {
        int64_t row = s->down.origin + at.row * s->down.stride + k / row_terms * s->down.dilation;
        int64_t column = s->across.origin + at.column * s->across.stride + k % row_terms / run * s->across.dilation;
        int64_t start = column * s->channels + k % run;
        int64_t length = row >= 0 && row < s->down.inputs ? s->across.inputs * s->channels : 0;
        const float *x = s->x + (at.image * s->down.inputs + row) * length;
        count = ET_MIN(run - k % run, terms.end - k);
        int64_t i = 0;
        for (; i < at.count && start < 0; i++, start += step)
            copy_clipped(patches + i * pitch, x, length, start, count);
        if (count < LANES) /* the same as the next loop, with its mask made once */
            for (; i < at.count && start + count <= length; i++, start += step)
                v_store(patches + i * pitch, v_load(x + start, count), LANES);
        for (; i < at.count && start + count <= length; i++, start += step)
            copy_roughly(patches + i * pitch, x + start, count);
        for (; i < at.count; i++, start += step) copy_clipped(patches + i * pitch, x, length, start, count);
    }
}

/* Gives the distance between patches. It leaves room for the surplus of a rough copy. */
static int64_t gather(const sweep *s, et_range pixels, et_range terms, float *patches) {
    int64_t pitch = pitch_for(size_of(terms) + LANES - 1);
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
        segment at = segment_at(s, pixel, pixels.end);
        gather_segment(s, at, terms, patches + (pixel - pixels.begin) * pitch, pitch);
        pixel += at.count;
    }
    return pitch;
}

/* About what the block after `pixels` adds to the input that was read. */
static stream coming_input(const sweep *s, et_range pixels) {
    int64_t lead = PIXELS + 2 * s->across.outputs;
    return piece_of(sweep_input(s), pixels.begin + lead, pixels.end + lead, sweep_pixels(s));
}

/* ---- The sweep ---- */

INLINE int64_t terms_at_once(const sweep *s) {
    return even_block(ET_MAX(sweep_depth(s), 1), TERMS, LINE);
}

/* The panels lie in the order of their use: by block of terms, and then by filters. */
void pack_patch_weights(const sweep *s, et_worker worker, float *packed) {
    const int64_t depth = sweep_depth(s), block = terms_at_once(s), width = round_up(s->filters, TILE_WIDTH);
    const int64_t panels = width / TILE_WIDTH;
    et_range share = et_worker_share(worker, (depth + block - 1) / block * panels, 1);
    for (int64_t i = share.begin; i < share.end; i++) {
        et_range terms = block_at(i / panels * block, block, depth);
        int64_t first = i % panels * TILE_WIDTH;
        pack_weights(s, terms, first, packed + terms.begin * width + first * size_of(terms));
    }
}

static void scatter(const sweep *s, et_range pixels, const float *sums, int64_t pitch, epilogue after) {
    const int64_t filters = s->filters, step = s->across.place_step * filters;
    float *y = s->y;
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
        segment at = segment_at(s, pixel, pixels.end);
        int64_t row = at.image * s->down.places + s->down.first_place + at.row * s->down.place_step;
        int64_t place = (row * s->across.places + s->across.first_place) * filters + at.column * step;
        for (int64_t i = 0; i < at.count; i++, place += step, sums += pitch)
            FOR_VECTORS(j, lanes, 0, filters,
                        { store_result(&after, y, place + j, j, v_load(sums + j, LANES), lanes); });
        pixel += at.count;
    }
}

/* The sums are made in y itself if its rows are the right shape. */
static void sweep_block(const sweep *s, et_range pixels, const float *packed, float *scratch) {
    const int64_t depth = sweep_depth(s), block = terms_at_once(s), width = round_up(s->filters, TILE_WIDTH);
    const bool writes_all = s->down.place_step * s->across.place_step == 1;
    const bool in_place = writes_all && depth <= block && s->filters % LANES == 0;
    stream input = coming_input(s, pixels), weights = {packed, depth * width};
    stream result = piece_of(sweep_result(s), pixels.end, pixels.end + size_of(pixels), sweep_pixels(s));
    panel_product p = {.a = scratch,
                       .c = in_place ? s->y + pixels.begin * s->filters : scratch + PATCH_FLOATS,
                       .rows = size_of(pixels),
                       .width = s->filters,
                       .a_column = 1,
                       .b_row = TILE_WIDTH,
                       .c_row = in_place ? s->filters : pitch_for(s->filters),
                       .bias = in_place ? s->after.bias : NULL};
    if (!depth) clear_roughly(p.c, p.rows * p.c_row);
    for (int64_t k = 0; k < depth; k += block) {
        et_range terms = block_at(k, block, depth);
        p.a_row = gather(s, pixels, terms, scratch);
        p.b = packed + k * width;
        p.depth = size_of(terms);
        p.b_panel = p.depth * TILE_WIDTH;
        p.accumulate = k > 0;
        p.ahead[0] = piece_of(input, k, terms.end, depth);
        p.ahead[1] = writes_all && weights.floats <= NEAR_FLOATS
                         ? piece_of(result, k, terms.end, depth)
                         : piece_of(weights, k * width + p.b_panel, terms.end * width + p.b_panel, weights.floats);
        multiply_panels(&p);
    }
    epilogue rest = s->after;
    if (in_place) rest.bias = NULL;
    if (!in_place || rest.relu || rest.gate) scatter(s, pixels, p.c, p.c_row, rest);
}

void sweep_by_patches(const sweep *s, const float *packed, et_worker worker, float *scratch) {
    et_range share = et_worker_share(worker, sweep_pixels(s), TILE_ROWS);
    if (!size_of(share)) return;
    int64_t block = even_block(size_of(share), PIXELS, TILE_ROWS);
    for (int64_t pixel = share.begin; pixel < share.end; pixel += block)
        sweep_block(s, block_at(pixel, block, share.end), packed, scratch);
}

size_t patches_scratch(const sweep *s) {
    return (size_t)(PATCH_FLOATS + PIXELS * pitch_for(s->filters));
}

/* ---- The gradient of the weights ---- */

gradient_layout patches_gradient_layout(const sweep *s) {
    gradient_layout layout = {.places = sweep_pixels(s),
                              .rows = sweep_depth(s),
                              .cell_rows = terms_at_once(s),
                              .cell_columns = even_block(s->filters, CELL_COLUMNS, TILE_WIDTH),
                              .least_places = (int64_t)4 * PIXELS};
    layout.scratch_floats = (size_t)(PATCH_FLOATS + (PIXELS + layout.cell_rows) * (layout.cell_columns + LINE));
    return layout;
}

void gradient_by_patches(const sweep *s, const gradient_job *job, float *scratch) {
    const int64_t width = size_of(job->columns), pitch = pitch_for(width);
    float *dy = scratch + PATCH_FLOATS;
    panel_product p = {.a = scratch,
                       .b = dy,
                       .c = dy + PIXELS * pitch,
                       .rows = size_of(job->rows),
                       .width = width,
                       .a_row = 1,
                       .b_row = pitch,
                       .b_panel = TILE_WIDTH,
                       .c_row = pitch};
    for (int64_t first = job->places.begin; first < job->places.end; first += PIXELS) {
        et_range pixels = block_at(first, PIXELS, job->places.end);
        p.a_column = gather(s, pixels, job->rows, scratch);
        p.depth = size_of(pixels);
        if (pitch == s->filters && width == s->filters) p.b = s->y + first * pitch;
        for (int64_t i = 0; p.b == dy && i < p.depth; i++)
            copy_roughly(dy + i * pitch, s->y + (first + i) * s->filters + job->columns.begin, width);
        p.ahead[0] = coming_input(s, pixels);
        p.ahead[1] = piece_of(sweep_result(s), pixels.end, pixels.end + PIXELS, sweep_pixels(s));
        multiply_panels(&p);
        p.accumulate = true;
    }
    for (int64_t row = 0; row < p.rows; row++)
        copy_floats(job->dw + (job->rows.begin + row) * s->filters + job->columns.begin, p.c + row * pitch, width);
}
