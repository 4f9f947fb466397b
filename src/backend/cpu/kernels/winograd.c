/* A worker takes a block of tiles through all three stages (spread, multiply, collect) while it is in the
 * cache. The block lies in planes, each a matrix [tiles, channels] for one point. */
#include "backend/cpu/kernels/winograd.h"

#include "backend/cpu/kernels/winograd_transforms.h"

enum {
    BLOCK_TILES = 36,
    WEIGHT_FLOATS = 10 << 18, /* spread at once, for the third-level cache */
    GRADIENT_TILES = 64,
    CELL_SIDE = 128,
    PACKED_CHANNELS = 32, /* of a panel of weights, spread together */
    PACKED_TAP = PACKED_CHANNELS * TILE_WIDTH
};

/* Has `call` compiled for each side, as a constant. */
#define WITH_SIDE(value, call)                                                                               \
    do {                                                                                                     \
        if ((value) == 2) {                                                                                  \
            const int side = 2;                                                                              \
            call;                                                                                            \
        } else {                                                                                             \
            const int side = 4;                                                                              \
            call;                                                                                            \
        }                                                                                                    \
    } while (0)

/* ---- Tiles ---- */

typedef struct {
    int side;
    int64_t points, down, across, count;
} tiling;

static tiling tiling_with(const sweep *s, int side) {
    int64_t down = (s->down.outputs + side - 1) / side, across = (s->across.outputs + side - 1) / side;
    return (tiling){side, (int64_t)(side + 2) * (side + 2), down, across, s->batch * down * across};
}

static int64_t products_per_image(tiling t) {
    return t.points * t.down * t.across;
}

static tiling tiling_of(const sweep *s) {
    tiling small = tiling_with(s, 2), large = tiling_with(s, 4);
    return products_per_image(small) <= products_per_image(large) ? small : large;
}

static bool is_plain(const sweep_axis *axis) {
    return axis->taps == TAPS && axis->stride == 1 && axis->dilation == 1 && axis->place_step == 1;
}

bool suits_winograd(const sweep *s) {
    const int64_t least_channels = 8; /* below it, the transforms cost more than they save */
    return is_plain(&s->down) && is_plain(&s->across) && s->channels >= least_channels &&
           products_per_image(tiling_of(s)) < s->down.outputs * s->across.outputs * TAPS * TAPS;
}

/* Images as tiles see them. */
typedef struct {
    const float *data;
    int64_t height, width, channels;
    int64_t top, left; /* of the first tile */
} images;

static images inputs_of(const sweep *s) {
    return (images){s->x, s->down.inputs, s->across.inputs, s->channels, s->down.origin, s->across.origin};
}

static images outputs_of(const sweep *s) {
    return (images){s->y, s->down.outputs, s->across.outputs, s->filters, 0, 0};
}

/* Where the `span` by `span` pixels of a tile start, in floats. Those outside the image get a negative place.
 */
INLINE void locate(const images *in, const tiling *t, int64_t tile, const int span, int64_t *places) {
    const int64_t outside = INT64_MIN / 2, band = tile / t->across, image = band / t->down;
    int64_t top = in->top + band % t->down * t->side, left = in->left + tile % t->across * t->side;
    int64_t rows[MOST_POINTS], columns[MOST_POINTS];
    for (int i = 0; i < span; i++) {
        int64_t row = top + i, column = left + i;
        rows[i] =
            row >= 0 && row < in->height ? (image * in->height + row) * in->width * in->channels : outside;
        columns[i] = column >= 0 && column < in->width ? column * in->channels : outside;
    }
    for (int i = 0; i < span; i++)
        for (int j = 0; j < span; j++) *places++ = rows[i] + columns[j];
}

/* About the part of `whole` that the tiles `lead` after these touch first. */
static stream coming(stream whole, const tiling *t, et_range tiles, int64_t lead) {
    return piece_of(whole, tiles.begin + lead + t->across, tiles.end + lead + t->across, t->count);
}

/* ---- Transforms of a block ---- */

/* For each point, a matrix with rows `pitch` apart. */
typedef struct {
    float *data;
    int64_t pitch, plane;
} planes;

/* An odd number of cache lines, so that the same place in each plane has a set of the cache to itself. */
static int64_t plane_for(int64_t floats) {
    return (round_up(floats, LINE) / LINE | 1) * LINE;
}

/* A `span` of side + 2 means the tiles' inputs, and one of `side` the gradients of their outputs. `zeros`
 * stand in for a pixel outside the image. */
INLINE void spread_tiles(images in, tiling t, et_range tiles, et_range channels, const float *zeros,
                         planes to, const int side, const int span) {
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++, to.data += to.pitch) {
        int64_t places[MOST_POINTS * MOST_POINTS];
        const float *pixels[MOST_POINTS * MOST_POINTS];
        locate(&in, &t, tile, span, places);
        for (int i = 0; i < span * span; i++)
            pixels[i] = places[i] < 0 ? zeros : in.data + places[i] + channels.begin;
        FOR_VECTORS(c, lanes, 0, size_of(channels), {
            TRANSFORM_SQUARE((span > side ? spread_inputs : spread_outputs), side, span, side + 2,
                             v_load(pixels[at] + c, lanes), v_store(to.data + at * to.plane + c, v, LANES));
        });
    }
}

static void spread_x(const sweep *s, tiling t, et_range tiles, et_range channels, const float *zeros,
                     planes to) {
    WITH_SIDE(t.side, spread_tiles(inputs_of(s), t, tiles, channels, zeros, to, side, side + 2));
}

static void spread_dy(const sweep *s, tiling t, et_range tiles, et_range filters, const float *zeros,
                      planes to) {
    WITH_SIDE(t.side, spread_tiles(outputs_of(s), t, tiles, filters, zeros, to, side, side));
}

INLINE void collect_y(const sweep *s, tiling t, et_range tiles, et_range filters, planes from,
                      const int side) {
    const images out = outputs_of(s);
    const float *bias = s->after.bias, *gate = s->after.gate;
    const vf least = v_splat(s->after.relu ? 0 : -INFINITY), gate_scale = v_splat(s->after.gate_scale);
    float *y = s->y;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++, from.data += from.pitch) {
        int64_t places[MOST_SIDE * MOST_SIDE];
        locate(&out, &t, tile, side, places);
        FOR_VECTORS(j, lanes, filters.begin, filters.end, {
            vf shift = bias ? v_load(bias + j, lanes) : v_splat(0);
            TRANSFORM_SQUARE(collect_outputs, side, side + 2, side,
                             v_load(from.data + at * from.plane + j - filters.begin, LANES), {
                                 if (places[at] < 0) continue;
                                 if (gate)
                                     v = v_where(v_load(gate + places[at] + j, lanes) > 0, v * gate_scale);
                                 v_store(y + places[at] + j, v_max(least, v + shift), lanes);
                             });
        });
    }
}

/* ---- The sweep ---- */

/* Spread weights are four times the size of plain ones, so a wide layer takes its filters in slices. */
static int64_t filters_at_once(const sweep *s, const tiling *t) {
    int64_t panels = WEIGHT_FLOATS / (t->points * s->channels * TILE_WIDTH);
    return even_block(s->filters, ET_MAX(panels, 1) * TILE_WIDTH, TILE_WIDTH);
}

/* Each plane is a row of panels [channels, TILE_WIDTH]. */
INLINE void spread_w(const sweep *s, et_range filters, planes to, et_worker worker, float *packed,
                     const int side) {
    const int64_t panels = (size_of(filters) + TILE_WIDTH - 1) / TILE_WIDTH, channels = s->channels;
    et_range share = et_worker_share(worker, (channels + PACKED_CHANNELS - 1) / PACKED_CHANNELS * panels, 1);
    for (int64_t i = share.begin; i < share.end; i++) {
        et_range some = block_at(i / panels * PACKED_CHANNELS, PACKED_CHANNELS, channels);
        int64_t first = i % panels * TILE_WIDTH;
        for (int64_t tap = 0; tap < (int64_t)TAPS * TAPS; tap++)
            pack_weights(s, (et_range){tap * channels + some.begin, tap * channels + some.end},
                         filters.begin + first, packed + tap * PACKED_TAP);
        float *panel = to.data + first * channels + some.begin * TILE_WIDTH;
        for (int64_t k = 0; k < size_of(some) * TILE_WIDTH; k += LANES)
            TRANSFORM_SQUARE(spread_weights, side, TAPS, side + 2,
                             v_load(packed + at * PACKED_TAP + k, LANES),
                             v_store(panel + at * to.plane + k, v, LANES));
    }
}

static int64_t block_plane(const sweep *s, const tiling *t) {
    int64_t pitch = ET_MAX(pitch_for(s->channels), round_up(filters_at_once(s, t), LANES) + LINE);
    return plane_for(ET_MIN(BLOCK_TILES, t->count) * pitch);
}

/* A point's products replace the inputs of the point before it, which are spent and still in the cache. */
static void sweep_block(const sweep *s, tiling t, et_range tiles, et_range filters, planes weights,
                        float *scratch) {
    const int64_t plane = block_plane(s, &t), zero_floats = round_up(s->channels, LINE);
    planes sums = {scratch + zero_floats, pitch_for(size_of(filters)), plane};
    planes inputs = {sums.data + plane, pitch_for(s->channels), plane};
    memset(scratch, 0, (size_t)zero_floats * sizeof(float));
    spread_x(s, t, tiles, (et_range){0, s->channels}, scratch, inputs);

    stream all_weights = {weights.data, t.points * weights.plane}, y = coming(sweep_result(s), &t, tiles, 0);
    stream x = coming(sweep_input(s), &t, tiles, size_of(tiles) + t.across / 2);
    panel_product p = {.rows = size_of(tiles),
                       .depth = s->channels,
                       .width = size_of(filters),
                       .a_row = inputs.pitch,
                       .a_column = 1,
                       .b_row = TILE_WIDTH,
                       .b_panel = s->channels * TILE_WIDTH,
                       .c_row = sums.pitch};
    for (int64_t point = 0; point < t.points; point++) {
        int64_t next_panel = point * weights.plane + p.b_panel;
        p.a = inputs.data + point * plane;
        p.b = weights.data + point * weights.plane;
        p.c = sums.data + point * plane;
        p.ahead[0] = piece_of(all_weights, next_panel, next_panel + weights.plane, all_weights.floats);
        p.ahead[1] = piece_of(point % 2 ? y : x, point / 2, point / 2 + 1, t.points / 2);
        multiply_panels(&p);
    }
    WITH_SIDE(t.side, collect_y(s, t, tiles, filters, sums, side));
}

void sweep_by_winograd(const sweep *s, float *workspace, et_worker worker, float *scratch) {
    const tiling t = tiling_of(s);
    const int64_t slice = filters_at_once(s, &t);
    const planes weights = {workspace, TILE_WIDTH, plane_for(s->channels * slice)};
    const et_range share = et_worker_share(worker, t.count, 1);
    const int64_t block = even_block(ET_MAX(size_of(share), 1), BLOCK_TILES, TILE_ROWS);
    for (int64_t first = 0; first < s->filters; first += slice) {
        et_range filters = block_at(first, slice, s->filters);
        if (first > 0) et_team_wait(worker);
        WITH_SIDE(t.side, spread_w(s, filters, weights, worker, scratch, side));
        et_team_wait(worker);
        for (int64_t tile = share.begin; tile < share.end; tile += block)
            sweep_block(s, t, block_at(tile, block, share.end), filters, weights, scratch);
    }
}

size_t winograd_workspace(const sweep *s) {
    tiling t = tiling_of(s);
    return (size_t)(t.points * plane_for(s->channels * filters_at_once(s, &t)));
}

size_t winograd_scratch(const sweep *s) {
    tiling t = tiling_of(s);
    int64_t block = round_up(s->channels, LINE) + (t.points + 1) * block_plane(s, &t);
    return (size_t)ET_MAX(block, (int64_t)TAPS * TAPS * PACKED_TAP);
}

/* ---- The gradient of the weights ---- */

gradient_layout winograd_gradient_layout(const sweep *s) {
    tiling t = tiling_of(s);
    int64_t rows = even_block(s->channels, CELL_SIDE, LINE),
            columns = even_block(s->filters, CELL_SIDE, TILE_WIDTH);
    int64_t plane =
        plane_for(GRADIENT_TILES * (rows + LINE + columns + LINE)) + plane_for(rows * (columns + LINE));
    return (gradient_layout){t.count,
                             s->channels,
                             rows,
                             columns,
                             .least_places = (int64_t)4 * GRADIENT_TILES,
                             .scratch_floats = (size_t)(CELL_SIDE + t.points * plane)};
}

INLINE void collect_dw(const sweep *s, const gradient_job *job, planes sums, const int side) {
    const int64_t tap_floats = s->channels * s->filters;
    for (int64_t channel = job->rows.begin; channel < job->rows.end; channel++, sums.data += sums.pitch) {
        float *dw = job->dw + channel * s->filters + job->columns.begin;
        FOR_VECTORS(j, lanes, 0, size_of(job->columns), {
            TRANSFORM_SQUARE(collect_weights, side, side + 2, TAPS,
                             v_load(sums.data + at * sums.plane + j, LANES),
                             v_store(dw + at * tap_floats + j, v, lanes));
        });
    }
}

/* A plane holds x and then dy. The sums stay spread until the last block has been added. */
void gradient_by_winograd(const sweep *s, const gradient_job *job, float *scratch) {
    const tiling t = tiling_of(s);
    const int64_t channels = size_of(job->rows), filters = size_of(job->columns);
    const int64_t plane = plane_for(GRADIENT_TILES * (pitch_for(channels) + pitch_for(filters)));
    const planes x = {scratch + CELL_SIDE, pitch_for(channels), plane};
    const planes dy = {x.data + GRADIENT_TILES * x.pitch, pitch_for(filters), plane};
    const planes sums = {x.data + t.points * plane, dy.pitch, plane_for(channels * dy.pitch)};
    const bool whole = channels == s->channels && filters == s->filters;
    const int64_t block = even_block(size_of(job->places), GRADIENT_TILES, 1);
    panel_product p = {.rows = channels,
                       .width = filters,
                       .a_row = 1,
                       .a_column = x.pitch,
                       .b_row = dy.pitch,
                       .b_panel = TILE_WIDTH,
                       .c_row = sums.pitch};
    memset(scratch, 0, CELL_SIDE * sizeof(float));
    for (int64_t first = job->places.begin; first < job->places.end; first += block) {
        et_range tiles = block_at(first, block, job->places.end);
        spread_x(s, t, tiles, job->rows, scratch, x);
        spread_dy(s, t, tiles, job->columns, scratch, dy);
        stream next_x = coming(sweep_input(s), &t, tiles, block + t.across / 2);
        stream next_dy = coming(sweep_result(s), &t, tiles, block);
        p.depth = size_of(tiles);
        for (int64_t point = 0; point < t.points; point++) {
            bool last = point + 1 == t.points;
            p.a = x.data + point * plane;
            p.b = dy.data + point * plane;
            p.c = sums.data + point * sums.plane;
            p.ahead[0] = (stream){p.a + plane, last ? 0 : plane};
            p.ahead[1] = whole
                             ? piece_of(point % 2 ? next_dy : next_x, point / 2, point / 2 + 1, t.points / 2)
                             : (stream){p.c + sums.plane, last ? 0 : sums.plane};
            multiply_panels(&p);
        }
        p.accumulate = true;
    }
    WITH_SIDE(t.side, collect_dw(s, job, sums, side));
}
