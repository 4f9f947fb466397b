/* Frozen encoders' outputs for a prepared run. */
#ifndef ET_API_PREPARE_FROZEN_H
#define ET_API_PREPARE_FROZEN_H

#include "api/prepare/prepare.h"

/* Makes the model ready for the rows of all splits. It does nothing if the model borrows no weights. */
et_status et_prepare_frozen(et_preparation *prepared, const json_t *options, const et_notices *notices,
                            et_error *err);
/* The size of those outputs, known before they are computed. They are mapped, like the prepared data. */
size_t et_frozen_output_bytes(const et_preparation *prepared);

#endif
