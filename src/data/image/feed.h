/* One image feature of a source: from a row to the picture that a gather reads. That is [height, width,
 * channels] of bytes, or of floats if the feature is `precise`; a mask's bytes are classes. */
#ifndef ET_DATA_IMAGE_FEED_H
#define ET_DATA_IMAGE_FEED_H

#include "data/binding.h"
#include "data/image/augment.h"
#include "data/image/column.h"
#include "data/image/crew.h"

typedef struct {
    const et_binding *bound;
    size_t bytes; /* of a picture */
    et_augmentation augmentation;
    const uint8_t *ready;   /* the pictures that were kept, or an array that needs no change; else NULL */
    const uint32_t *places; /* [rows]: among those kept, or ET_NO_ROW; NULL for an array */
} et_image_feed;

et_status et_image_feed_open(et_image_feed *feed, const et_binding *bound, et_error *err);

/* Looks at the files of the rows in `lists`, and mixes them into `*hash`. If they fit in `*room` bytes it
 * decodes and keeps them, in `pool`, and lowers that. */
et_status et_image_feed_check(et_image_feed *feed, const et_rows *lists, int list_count, size_t *room,
                              uint64_t *hash, et_crew *crew, et_pool *pool, et_error *err);

/* NULL if the row's picture has to be made. */
const void *et_image_feed_find(const et_image_feed *feed, uint32_t row);
/* Augments if there is a `key`. A missing image is black, and a missing mask has no classes. */
et_status et_image_feed_make(const et_image_feed *feed, uint32_t row, const uint64_t *key, void *out,
                             et_bench *bench, et_error *err);

/* False if the cell is missing and has no stand-in. */
bool et_image_feed_cell(et_image_cell *out, const et_image_feed *feed, uint32_t row);

#endif
