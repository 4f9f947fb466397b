/* Pixels as a file or an array holds them, and the memory in which one thread works on them. */
#ifndef ET_DATA_IMAGE_PICTURE_H
#define ET_DATA_IMAGE_PICTURE_H

#include "base/pool.h"
#include "data/image_spec.h"

#include <stddef.h>

enum {
    ET_WHITE = 255, /* whatever the samples' type, work is done in floats from 0 to this */
    ET_MOST_PIXELS = 1 << 27,
    ET_NO_CLASS = ET_MOST_MASK_CLASSES /* in a mask of class ids */
};

/* Marks that only an array of floats can hold. */
#define ET_NEGATIVE_MARK UINT32_MAX
#define ET_BAD_MARK (UINT32_MAX - 1)

/* Each is its size in bytes. */
typedef enum {
    ET_BYTES = 1,
    ET_WORDS = 2,
    ET_FLOATS = 4
} et_sample;

/* A view: a rotation, or channels that come first, is only another set of steps. */
typedef struct {
    const char *start;
    et_sample sample;
    int height, width, channels;                  /* up to four are grey or red, green and blue, then alpha */
    ptrdiff_t row_step, pixel_step, channel_step; /* in bytes */
    const uint32_t *palette;                      /* [256] marks, if the samples are indices */
    bool lossy;
} et_picture;

/* Of [height, width, channels]. */
et_picture et_picture_of(const void *samples, et_sample sample, int height, int width, int channels);

static inline size_t et_image_values(const et_image_spec *spec) {
    return (size_t)spec->height * (size_t)spec->width * (size_t)spec->channels;
}

static inline float et_within_range(float value) {
    value = value > 0 ? value : 0;
    return value < ET_WHITE ? value : ET_WHITE;
}

/* Row `y` as [width, spec->channels]. Alpha that is not asked for is laid over white. */
void et_picture_row(const et_picture *picture, int y, const et_image_spec *spec, float *out);
/* Row `y` of a mask, as the marks of et_image_spec. */
void et_picture_marks(const et_picture *picture, int y, bool by_colour, uint32_t *out);

static inline uint32_t et_mark_of_colour(uint32_t red, uint32_t green, uint32_t blue) {
    return red == green && green == blue ? red : ET_MASK_COLOUR | red << 16 | green << 8 | blue;
}

/* Memory that grows to the most that was asked of it. */
typedef struct {
    void *data;
    size_t size;
} et_room;

/* Loses what the room held. NULL when memory runs out. */
void *et_room_for(et_room *room, size_t bytes);

/* A zeroed bench is ready for use. */
typedef struct {
    et_room file, decoded, lines, taps, canvas, spare;
    uint32_t palette[256];
} et_bench;

void et_bench_free(et_bench *bench);

#endif
