/* Random changes to training images. Each is a function of its key alone. */
#ifndef ET_DATA_IMAGE_AUGMENT_H
#define ET_DATA_IMAGE_AUGMENT_H

#include "config/config.h"
#include "data/image/picture.h"

typedef struct et_change et_change;

typedef struct {
    const et_change *changes;
    size_t count;
    double aspect; /* the image's width over its height */
} et_augmentation;

/* From an image input of a resolved config. */
et_status et_augmentation_read(et_augmentation *out, const et_config *config, const json_t *input,
                               const et_image_spec *spec, et_pool *pool, et_error *err);

/* Both are [height, width, channels]. Returns the one that then holds the image. */
float *et_augment_pixels(const et_augmentation *augmentation, uint64_t key, const et_image_spec *spec,
                         float *pixels, float *spare);
/* Moves [height, width] classes as that key moves the image. What comes from outside it has ET_NO_CLASS. */
void et_augment_mask(const et_augmentation *augmentation, uint64_t key, const et_image_spec *spec,
                     const uint8_t *classes, uint8_t *out);

#endif
