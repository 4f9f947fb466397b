/* What fitting learns about an image feature. */
#ifndef ET_DATA_IMAGE_SPEC_H
#define ET_DATA_IMAGE_SPEC_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int height, width, channels; /* as the model sees it; a mask has one channel, of class ids */

    /* The rest matters only to the data layer. */
    bool crops;           /* or pads, about the centre, instead of resizing */
    double crop_fraction; /* not 0: it is scaled to cover the size over this, and its centre is cut out */
    bool in_memory, standardizes;
    bool precise;           /* 8 bits would lose something, so pixels are held as floats */
    double least, greatest; /* the values of an array of floats that stand for black and white */

    /* A mask's pixel is a number, or ET_MASK_COLOUR | 0xRRGGBB. */
    const uint32_t *marks; /* the pixel of each class, and then those that are ignored */
    int ignored;
    bool by_colour; /* a palette stands for its colours, not for its indices */
} et_image_spec;

enum {
    ET_MASK_COLOUR = 1 << 24,
    ET_MOST_MASK_CLASSES = 255
};

#endif
