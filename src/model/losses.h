/* Losses: their config, and their place in the graph. */
#ifndef ET_MODEL_LOSSES_H
#define ET_MODEL_LOSSES_H

#include "model/builder.h"

/* Each type's `loss` section. */
extern const et_schema et_number_loss_schema, et_binary_loss_schema, et_category_loss_schema,
    et_vector_loss_schema, et_set_loss_schema, et_timeseries_loss_schema, et_sequence_loss_schema,
    et_text_loss_schema, et_image_loss_schema;

/* Sets the loss and its weights in an output that has its feature and config. */
et_status et_loss_describe(et_output *output, et_pool *pool, et_error *err);

/* Gives the shard's weighted loss, and seeds the backward pass. */
et_value et_build_loss(et_builder *builder, const et_output *output, et_decoded decoded);

#endif
