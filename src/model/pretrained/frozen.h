/* Computing frozen encoders' outputs, or finding them in the prepared cache. */
#ifndef ET_MODEL_PRETRAINED_FROZEN_H
#define ET_MODEL_PRETRAINED_FROZEN_H

#include "model/model.h"

typedef struct {
    const et_source *source;
    const et_table *table;
    const et_rows *lists; /* the rows that will be asked for */
    int list_count;
    uint64_t image_files; /* a hash of them */
} et_frozen_rows;

bool et_stores_outputs(const et_model *model);
/* The memory that the borrowed weights take for a while: to encode before training, and to save after it. */
size_t et_borrowing_bytes(const et_model *model);

/* Makes a model that borrows ready for these rows of a source. Call it once for each source. The device must
 * give a row the same bits whatever its neighbours. */
et_status et_store_outputs(et_model *model, et_frozen_rows rows, et_device *device, const et_notices *notices,
                           et_error *err);

#endif
