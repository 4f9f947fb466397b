#include "data/image/picture.h"

#include <math.h>
#include <stdlib.h>

et_picture et_picture_of(const void *samples, et_sample sample, int height, int width, int channels) {
    ptrdiff_t pixel = (ptrdiff_t)sample * channels;
    return (et_picture){samples,  sample,        height, width,
                        channels, pixel * width, pixel,  .channel_step = sample};
}

static inline float sample_at(const char *at, et_sample sample) {
    if (sample == ET_FLOATS) return *(const float *)at;
    return sample == ET_WORDS ? (float)*(const uint16_t *)at : (float)*(const uint8_t *)at;
}

static void convert_pixel(const float *in, int have, float *out, int wanted) {
    bool keeps_alpha = wanted % 2 == 0;
    float alpha = have % 2 ? ET_WHITE : in[have - 1], cover = keeps_alpha ? 1 : alpha / ET_WHITE,
          colour[4] = {0};
    for (int c = 0; c < 3; c++) colour[c] = in[have < 3 ? 0 : c] * cover + ET_WHITE * (1 - cover);
    if (wanted < 3 && have >= 3) colour[0] = 0.299F * colour[0] + 0.587F * colour[1] + 0.114F * colour[2];
    for (int c = 0; c < wanted - keeps_alpha; c++) out[c] = colour[c];
    if (keeps_alpha) out[wanted - 1] = alpha;
}

void et_picture_row(const et_picture *picture, int y, const et_image_spec *spec, float *out) {
    const char *at = picture->start + y * picture->row_step;
    et_sample sample = picture->sample;
    int have = picture->channels, wanted = spec->channels;
    if (sample == ET_BYTES && have == wanted && picture->pixel_step == have) {
        const uint8_t *bytes = (const uint8_t *)at;
#pragma omp simd
        for (int i = 0; i < picture->width * have; i++) out[i] = bytes[i];
        return;
    }
    float black = sample == ET_FLOATS ? (float)spec->least : 0;
    float gain = sample == ET_FLOATS  ? (float)(ET_WHITE / (spec->greatest - spec->least))
                 : sample == ET_WORDS ? (float)ET_WHITE / UINT16_MAX
                                      : 1;
    for (int x = 0; x < picture->width; x++, at += picture->pixel_step, out += wanted) {
        float pixel[4] = {0}, *into = have == wanted ? out : pixel;
        for (int c = 0; c < have; c++)
            into[c] = (sample_at(at + c * picture->channel_step, sample) - black) * gain;
        if (have != wanted) convert_pixel(pixel, have, out, wanted);
    }
}

static uint32_t whole_sample(const char *at, et_sample sample) {
    float value = sample_at(at, sample);
    if (sample != ET_FLOATS) return (uint32_t)value;
    return value < 0                                       ? ET_NEGATIVE_MARK
           : value <= UINT16_MAX && value == floorf(value) ? (uint32_t)value
                                                           : ET_BAD_MARK;
}

void et_picture_marks(const et_picture *picture, int y, bool by_colour, uint32_t *out) {
    const char *at = picture->start + y * picture->row_step;
    et_sample sample = picture->sample;
    for (int x = 0; x < picture->width; x++, at += picture->pixel_step) {
        if (picture->channels < 3) {
            out[x] = whole_sample(at, sample);
            if (by_colour && picture->palette) out[x] = picture->palette[out[x]];
            continue;
        }
        uint32_t parts[3];
        for (int c = 0; c < 3; c++)
            parts[c] = whole_sample(at + c * picture->channel_step, sample) >> (sample == ET_WORDS ? 8 : 0);
        bool fits = (parts[0] | parts[1] | parts[2]) <= UINT8_MAX;
        out[x] = fits ? et_mark_of_colour(parts[0], parts[1], parts[2]) : ET_BAD_MARK;
    }
}

void *et_room_for(et_room *room, size_t bytes) {
    if (room->data && bytes <= room->size) return room->data;
    free(room->data);
    room->size = bytes;
    return room->data = malloc(ET_MAX(bytes, 1));
}

void et_bench_free(et_bench *bench) {
    et_room *rooms[] = {&bench->file, &bench->decoded, &bench->lines,
                        &bench->taps, &bench->canvas,  &bench->spare};
    for (size_t i = 0; i < ET_COUNT(rooms); i++) free(rooms[i]->data);
    *bench = (et_bench){0};
}
