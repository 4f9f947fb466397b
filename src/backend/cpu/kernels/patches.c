#include "backend/cpu/kernels/patches.h"

enum {
    PIXELS = 96, /* gathered together */
    TERMS = 256, /* of each, at most */
    CELL_COLUMNS = 256,
    NEAR_FLOATS = 1 << 16, /* weights up to this size stay in a core's own cache */
    PATCH_FLOATS = PIXELS * (TERMS + 2 * LINE)
};

/* ---- Gathering ---- */

/* Outputs that lie side by side in one row of one image. `left` counts them and those that follow. */
typedef struct {
    int64_t image, row, column, count, left;
} segment;

INLINE segment first_segment(const sweep *s, et_range pixels) {
    int64_t row = pixels.begin / s->across.outputs, column = pixels.begin % s->across.outputs;
    return (segment){row / s->down.outputs, row % s->down.outputs, column,
                     ET_MIN(s->across.outputs - column, size_of(pixels)), size_of(pixels)};
}

INLINE segment next_segment(const sweep *s, segment at) {
    bool new_image = at.row + 1 == s->down.outputs;
    int64_t left = at.left - at.count;
    return (segment){at.image + new_image, new_image ? 0 : at.row + 1, 0, ET_MIN(s->across.outputs, left),
                     left};
}

/* These two may write up to a whole vector, since a masked store is slow. */
INLINE void copy_roughly(float *to, const float *from, int64_t count) {
    FOR_VECTORS(i, lanes, 0, count, { v_store(to + i, v_load(from + i, lanes), LANES); });
}

INLINE void clear_roughly(float *to, int64_t count) {
    if (count <= LANES)
        v_store(to, v_splat(0), LANES);
    else
        memset(to, 0, (size_t)count * sizeof(float));
}

/* `count` floats from `start` on, of a row that has `length` and zeros around them. */
INLINE void copy_clipped(float *to, const float *row, int64_t length, int64_t start, int64_t count) {
    int64_t first = ET_MAX(start, 0), end = ET_MIN(start + count, length);
    clear_roughly(to, count);
    if (first < end) copy_roughly(to + (first - start), row + first, end - first);
}

/* Terms that are neighbours in memory: `count` floats, from `start` on in the input row `row`, for the first
 * output. */
typedef struct {
    int64_t row, start, count;
} run;

INLINE void gather_run(const sweep *s, segment at, run r, float *to, int64_t pitch) {
    const int64_t step = s->across.stride * s->channels;
    for (; at.left > 0; at = next_segment(s, at)) {
        const int64_t row = r.row + at.row * s->down.stride;
        const int64_t length = row >= 0 && row < s->down.inputs ? s->across.inputs * s->channels : 0;
        const float *x = s->x + (at.image * s->down.inputs + row) * length;
        int64_t start = r.start + at.column * step, end = start + at.count * step;
        for (; start < ET_MIN(end, 0); start += step, to += pitch)
            copy_clipped(to, x, length, start, r.count);
        for (; start < ET_MIN(end, length - r.count + 1); start += step, to += pitch)
            copy_roughly(to, x + start, r.count);
        for (; start < end; start += step, to += pitch) copy_clipped(to, x, length, start, r.count);
    }
}

/* Gives the distance between patches, which leaves room for the surplus of a rough copy. Without dilation,
 * the taps across are one run. */
static int64_t gather(const sweep *given, et_range pixels, et_range terms, float *patches) {
    const sweep s = *given; /* a copy that the stores cannot alias */
    const int64_t pitch = pitch_for(size_of(terms) + LANES - 1), row_terms = s.across.taps * s.channels;
    const int64_t run_terms = s.across.dilation == 1 ? row_terms : s.channels;
    const segment first = first_segment(&s, pixels);
    for (int64_t k = terms.begin; k < terms.end;) {
        int64_t column = s.across.origin + k % row_terms / run_terms * s.across.dilation;
        run r = {s.down.origin + k / row_terms * s.down.dilation, column * s.channels + k % run_terms,
                 ET_MIN(run_terms - k % run_terms, terms.end - k)};
        /* NOLINTNEXTLINE(bugprone-branch-clone): the first is compiled without loops over vectors */
        if (r.count < LANES)
            gather_run(&s, first, r, patches + (k - terms.begin), pitch);
        else
            gather_run(&s, first, r, patches + (k - terms.begin), pitch);
        k += r.count;
    }
    return pitch;
}

INLINE bool tap_meets_input(const sweep_axis *axis, int64_t tap) {
    int64_t first = axis->origin + tap * axis->dilation;
    return first < axis->inputs && first + (axis->outputs - 1) * axis->stride >= 0;
}

/* On a map smaller than the kernel, some terms are padding for every output. */
static bool meet_input(const sweep *s, et_range terms) {
    for (int64_t tap = terms.begin / s->channels; tap * s->channels < terms.end; tap++)
        if (tap_meets_input(&s->down, tap / s->across.taps) &&
            tap_meets_input(&s->across, tap % s->across.taps))
            return true;
    return false;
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
        if (meet_input(s, terms))
            pack_weights(s, terms, first, packed + terms.begin * width + first * size_of(terms));
    }
}

static void scatter(const sweep *s, et_range pixels, const float *sums, int64_t pitch, epilogue after) {
    const int64_t filters = s->filters, step = s->across.place_step * filters;
    float *y = s->y;
    for (segment at = first_segment(s, pixels); at.left > 0; at = next_segment(s, at)) {
        int64_t row = at.image * s->down.places + s->down.first_place + at.row * s->down.place_step;
        int64_t place = (row * s->across.places + s->across.first_place) * filters + at.column * step;
        for (int64_t i = 0; i < at.count; i++, place += step, sums += pitch)
            FOR_VECTORS(j, lanes, 0, filters,
                        { store_result(&after, y, place + j, j, v_load(sums + j, LANES), lanes); });
    }
}

/* The sums are made in y itself if its rows are the right shape. */
static void sweep_block(const sweep *s, et_range pixels, const float *packed, float *scratch) {
    const int64_t depth = sweep_depth(s), block = terms_at_once(s), width = round_up(s->filters, TILE_WIDTH);
    const bool writes_all = s->down.place_step * s->across.place_step == 1;
    const bool in_place =
        writes_all && depth <= block && s->filters % LANES == 0 && meet_input(s, (et_range){0, depth});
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
    for (int64_t k = 0; k < depth; k += block) {
        et_range terms = block_at(k, block, depth);
        if (!meet_input(s, terms)) continue;
        p.a_row = gather(s, pixels, terms, scratch);
        p.b = packed + k * width;
        p.depth = size_of(terms);
        p.b_panel = p.depth * TILE_WIDTH;
        p.ahead[0] = piece_of(input, k, terms.end, depth);
        p.ahead[1] =
            writes_all && weights.floats <= NEAR_FLOATS
                ? piece_of(result, k, terms.end, depth)
                : piece_of(weights, k * width + p.b_panel, terms.end * width + p.b_panel, weights.floats);
        multiply_panels(&p);
        p.accumulate = true;
    }
    if (!p.accumulate) clear_roughly(p.c, p.rows * p.c_row);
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
    layout.scratch_floats =
        (size_t)(PATCH_FLOATS + (PIXELS + layout.cell_rows) * (layout.cell_columns + LINE));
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
    const bool all_padding = !meet_input(s, job->rows);
    if (all_padding) clear_roughly(p.c, p.rows * pitch);
    for (int64_t first = job->places.begin; !all_padding && first < job->places.end; first += PIXELS) {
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
        copy_floats(job->dw + (job->rows.begin + row) * s->filters + job->columns.begin, p.c + row * pitch,
                    width);
}
