/* Gathers of images and masks. Reading a file can fail, so rows are staged first. The gathers then allocate
 * nothing, cannot fail and may run on any number of threads. */
#ifndef ET_DATA_IMAGES_H
#define ET_DATA_IMAGES_H

#include "base/team.h"
#include "data/binding.h"
#include "data/source.h"

/* A source's images and masks. */
typedef struct et_images et_images;

/* `bindings` are lent, and have their cells and stand-ins. `*out` is NULL if none is of an image. */
et_status et_images_new(et_images **out, const et_binding *bindings, int count, et_error *err);
void et_images_free(et_images *images); /* accepts NULL */
et_images *et_source_images(const et_source *source);

/* Has the source augment as the resolved config says, in the stagings that ask for it. */
et_status et_augment_images(const et_source *source, const et_config *config, et_error *err);
/* Finds absent and truncated files among the rows in `lists` now, and mixes the files into `*hash`. A feature
 * whose decoded images fit in `*room` bytes keeps them, and lowers that. */
et_status et_check_images(const et_source *source, const et_rows *lists, int list_count, size_t *room,
                          uint64_t *hash, et_error *err);
/* The memory that staging so many rows takes. */
size_t et_staging_bytes(const et_source *source, size_t rows);

typedef struct {
    const uint32_t *rows;
    size_t count;
    et_rows upcoming; /* the next call's rows, if known: they are read meanwhile */
    bool augments;
    uint64_t key, upcoming_key; /* of the augmentation's draws, with a row's place among `rows` */
    et_range own, upcoming_own; /* if it is `partial`, only these places are staged */
    bool partial;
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

/* The path, as its cell has it, of the image that the row's masks belong to; NULL if that is an array. */
const char *et_image_path(const et_source *source, uint32_t row);
/* Writes `classes`, [height, width], as a PNG file of that image's own size, in the training masks' numbers
 * or colours. The row need not be staged. */
et_status et_write_mask(const et_source *source, const et_feature *feature, uint32_t row,
                        const int32_t *classes, const char *path, et_error *err);

#endif
