/* Brings a picture to a feature's size and channels. */
#ifndef ET_DATA_IMAGE_RESIZE_H
#define ET_DATA_IMAGE_RESIZE_H

#include "data/image/picture.h"

/* `out` is [height, width, channels]. It is bilinear, and averages all the pixels that a smaller one covers.
 */
et_status et_resize(const et_picture *picture, const et_image_spec *spec, float *out, et_bench *bench,
                    et_error *err);

/* Which of `from` pixels along an axis stands at `place` among `to`, or -1 in the padding. */
static inline int et_nearest_pixel(int place, int from, int to, bool crops) {
    int pixel = crops ? place + (from - to) / 2 : (int)((2 * (int64_t)place + 1) * from / (2 * (int64_t)to));
    return pixel >= 0 && pixel < from ? pixel : -1;
}

#endif
