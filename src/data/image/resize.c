#include "data/image/resize.h"

#include <math.h>
#include <string.h>

enum {
    LANES = 4
};

/* Along one axis, each new pixel is a weighted sum of `count` neighbouring old ones. */
typedef struct {
    int count;
    int *first;     /* [pixels] */
    float *weights; /* [pixels, count] */
} taps;

static int tap_count(int from, int to, bool crops) {
    return crops || from == to ? 1 : (int)fmin(ceil(2 * fmax((double)from / to, 1)), from);
}

/* A triangle as wide as two pixels of the coarser side. */
static void weigh(taps *axis, int from, int to, bool crops) {
    double scale = (double)from / to, reach = fmax(scale, 1);
    for (int place = 0; place < to; place++) {
        float *weights = axis->weights + (size_t)place * (size_t)axis->count, total = 0;
        if (axis->count == 1) {
            int pixel = et_nearest_pixel(place, from, to, crops);
            axis->first[place] = ET_MAX(pixel, 0);
            *weights = pixel >= 0;
            continue;
        }
        double centre = (place + 0.5) * scale - 0.5;
        int first = axis->first[place] = (int)fmin(fmax(floor(centre - reach) + 1, 0), from - axis->count);
        for (int k = 0; k < axis->count; k++)
            total += weights[k] = (float)fmax(1 - fabs(first + k - centre) / reach, 0);
        for (int k = 0; k < axis->count; k++) weights[k] /= total;
    }
}

/* Takes four channels at a time, so it reads up to three values past the line. */
static inline __attribute__((always_inline)) void mix_across(const taps *axis, const float *line, int width,
                                                             ptrdiff_t channels, float *out) {
    typedef float quad __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float))));
    const float *weights = axis->weights;
    for (int x = 0; x < width; x++, weights += axis->count) {
        const float *in = line + axis->first[x] * channels;
        for (ptrdiff_t c = 0; c < channels; c += LANES) {
            quad sums = {0};
            for (int k = 0; k < axis->count; k++) sums += weights[k] * *(const quad *)(in + k * channels + c);
            for (int i = 0; i < ET_MIN(channels - c, LANES); i++) *out++ = sums[i];
        }
    }
}

/* Rows are mixed first: that runs on whole vectors, and leaves fewer rows for the rest. */
et_status et_resize(const et_picture *picture, const et_image_spec *spec, float *out, et_bench *bench,
                    et_error *err) {
    size_t height = (size_t)spec->height, width = (size_t)spec->width, channels = (size_t)spec->channels;
    if (picture->height == spec->height && picture->width == spec->width) {
        for (size_t y = 0; y < height; y++) et_picture_row(picture, (int)y, spec, out + y * width * channels);
        return ET_OK;
    }
    taps down = {.count = tap_count(picture->height, spec->height, spec->crops)},
         across = {.count = tap_count(picture->width, spec->width, spec->crops)};
    size_t length = (size_t)picture->width * channels,
           weight_count = height * (size_t)down.count + width * (size_t)across.count;
    float *line;
    ET_ALLOC(line, et_room_for(&bench->lines, (2 * length + LANES) * sizeof *line), err);
    ET_ALLOC(down.first,
             et_room_for(&bench->taps, (height + width) * sizeof(int) + weight_count * sizeof(float)), err);
    across.first = down.first + height;
    down.weights = (float *)(across.first + width);
    across.weights = down.weights + height * (size_t)down.count;
    weigh(&down, picture->height, spec->height, spec->crops);
    weigh(&across, picture->width, spec->width, spec->crops);

    float *sums = line + length;
    for (size_t y = 0; y < height; y++, out += width * channels) {
        memset(sums, 0, (length + LANES) * sizeof *sums);
        for (int k = 0; k < down.count; k++) {
            float weight = *down.weights++;
            if (weight == 0) continue;
            et_picture_row(picture, down.first[y] + k, spec, line);
#pragma omp simd
            for (size_t i = 0; i < length; i++) sums[i] += weight * line[i];
        }
        if (channels == 3)
            mix_across(&across, sums, spec->width, 3, out);
        else
            mix_across(&across, sums, spec->width, spec->channels, out);
    }
    return ET_OK;
}
