/* Masks: the classes that their pixels stand for, and back. */
#ifndef ET_DATA_IMAGE_MASK_H
#define ET_DATA_IMAGE_MASK_H

#include "data/fit.h"
#include "data/image/column.h"

/* Sets the feature's classes, labels and marks. */
et_status et_fit_mask_classes(const et_fitting *fitting, et_error *err);
/* From the marks. */
et_status et_label_mask_classes(et_feature *feature, et_pool *pool, et_error *err);

/* [height, width] class ids, with ET_NO_CLASS for what is ignored or padding. */
et_status et_read_mask(uint8_t *out, const et_feature *feature, et_image_cell cell, et_bench *bench,
                       et_error *err);
/* The reverse, at another size. */
et_status et_write_classes(const et_feature *feature, const int32_t *classes, int height, int width,
                           const char *path, et_error *err);

#endif
