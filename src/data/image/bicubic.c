#include "data/image/bicubic.h"

#include <math.h>
#include <string.h>

/* `kept` pixels from the middle of `scaled`, which stand for the picture's `from`. */
typedef struct {
    int from, kept;
    double scaled;
} axis;

typedef struct {
    int first, count;
} window;

static double cubic(double x) {
    x = fabs(x);
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((x - 5) * x + 8) * x * -0.5 + 2 : 0;
}

static double spread_of(axis along) {
    return fmax(along.from / along.scaled, 1);
}

static size_t most_taps(axis along) {
    return 2 * (size_t)ceil(2 * spread_of(along)) + 1;
}

/* The weights have 22 bits after the point, so sums of bytes are exact in a double. */
static window weigh(axis along, int place, double *weights) {
    double margin = nearbyint((along.scaled - along.kept) / 2), spread = spread_of(along), total = 0;
    double centre = (margin + place + 0.5) * (along.from / along.scaled);
    int first = ET_MAX((int)(centre - 2 * spread + 0.5), 0);
    window taps = {first, ET_MIN((int)(centre + 2 * spread + 0.5), along.from) - first};
    for (int k = 0; k < taps.count; k++) total += weights[k] = cubic((first + k - centre + 0.5) / spread);
    for (int k = 0; k < taps.count; k++) weights[k] = round(weights[k] / total * 0x1p22) * 0x1p-22;
    return taps;
}

static float settle(double sum, const et_image_spec *spec) {
    return spec->precise ? (float)sum : et_within_range((float)(int)(sum + 0.5));
}

/* Every row of the picture, at the kept columns. */
static et_status mix_across(const et_picture *picture, const et_image_spec *spec, axis across, float *out,
                            et_bench *bench, et_error *err) {
    size_t width = (size_t)spec->width, channels = (size_t)spec->channels, most = most_taps(across);
    double *weights;
    float *line;
    ET_ALLOC(weights, et_room_for(&bench->taps, width * (most * sizeof *weights + sizeof(window))), err);
    ET_ALLOC(line, et_room_for(&bench->lines, (size_t)picture->width * channels * sizeof *line), err);
    window *windows = (window *)(weights + width * most);
    for (size_t x = 0; x < width; x++) windows[x] = weigh(across, (int)x, weights + x * most);
    for (int y = 0; y < picture->height; y++) {
        et_picture_row(picture, y, spec, line);
        for (size_t x = 0; x < width; x++) {
            const float *in = line + (size_t)windows[x].first * channels;
            for (size_t c = 0; c < channels; c++) {
                double sum = 0;
                for (size_t k = 0; k < (size_t)windows[x].count; k++)
                    sum += weights[x * most + k] * in[k * channels + c];
                *out++ = settle(sum, spec);
            }
        }
    }
    return ET_OK;
}

static et_status mix_down(const float *rows, const et_image_spec *spec, axis down, float *out,
                          et_bench *bench, et_error *err) {
    size_t length = (size_t)spec->width * (size_t)spec->channels;
    double *sums;
    ET_ALLOC(sums, et_room_for(&bench->taps, (length + most_taps(down)) * sizeof *sums), err);
    double *weights = sums + length;
    for (int y = 0; y < spec->height; y++) {
        window taps = weigh(down, y, weights);
        memset(sums, 0, length * sizeof *sums);
        for (int k = 0; k < taps.count; k++) {
            const float *row = rows + (size_t)(taps.first + k) * length;
#pragma omp simd
            for (size_t i = 0; i < length; i++) sums[i] += weights[k] * row[i];
        }
        for (size_t i = 0; i < length; i++) *out++ = settle(sums[i], spec);
    }
    return ET_OK;
}

et_status et_resize_and_crop(const et_picture *picture, const et_image_spec *spec, float *out,
                             et_bench *bench, et_error *err) {
    axis down = {picture->height, spec->height, floor(spec->height / spec->crop_fraction)};
    axis across = {picture->width, spec->width, floor(spec->width / spec->crop_fraction)};
    if (down.scaled * across.from >= across.scaled * down.from)
        across.scaled = floor(down.scaled * across.from / down.from);
    else
        down.scaled = floor(across.scaled * down.from / across.from);
    float *rows;
    size_t values = (size_t)picture->height * (size_t)spec->width * (size_t)spec->channels;
    ET_ALLOC(rows, et_room_for(&bench->spare, values * sizeof *rows), err);
    ET_TRY(mix_across(picture, spec, across, rows, bench, err));
    return mix_down(rows, spec, down, out, bench, err);
}
