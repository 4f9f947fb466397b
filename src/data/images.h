/* Gathers of images and masks. Reading a file can fail, so rows are staged first. The gathers then allocate
 * nothing, cannot fail and may run on any number of threads. */
#ifndef ET_DATA_IMAGES_H
#define ET_DATA_IMAGES_H

#include "data/source.h"

typedef struct {
    const uint32_t *rows;
    size_t count;
    et_rows upcoming; /* the next call's rows, if known: they are read meanwhile */
    bool augments;
    uint64_t key, upcoming_key; /* of the augmentation's draws, with a row's place among `rows` */
} et_staging;

/* Makes the rows' images ready, in place of those staged before. It does nothing for a source without images.
 */
et_status et_stage_images(const et_source *source, const et_staging *staging, et_error *err);

/* `first` and `count` are places among the staged rows. */

/* [count, height, width, channels], normalised. */
void et_gather_pixels(const et_source *source, const et_feature *feature, size_t first, size_t count,
                      float *out);
/* [count, height, width]: class ids, and -1 for a pixel that is ignored or has no target. */
void et_gather_mask(const et_source *source, const et_feature *feature, size_t first, size_t count,
                    int32_t *out);
/* The pixels of all staged rows that have a class. */
size_t et_count_mask_targets(const et_source *source, const et_feature *feature);

#endif
