/* The resizing that pretrained networks expect. It follows Pillow's arithmetic, so that they see the same
 * pixels.
 */
#ifndef ET_DATA_IMAGE_BICUBIC_H
#define ET_DATA_IMAGE_BICUBIC_H

#include "data/image/picture.h"

/* `out` is [height, width, channels]: the centre of the picture, scaled by the spec's `crop_fraction`. */
et_status et_resize_and_crop(const et_picture *picture, const et_image_spec *spec, float *out,
                             et_bench *bench, et_error *err);

#endif
