/* The backward pass, and where a shard's results lie: gradients and statistics, laid out like the weights,
 * then the marks of row-sparse gradients, then the losses. */
#ifndef ET_MODEL_BACKWARD_H
#define ET_MODEL_BACKWARD_H

#include "model/builder.h"
#include "model/stretches.h"

/* From the builder's seeds to the gradient of each trained weight. */
void et_build_backward_pass(et_builder *builder);

static inline size_t et_loss_offset(const et_model *model, int output) {
    return model->weights.changing_bytes + model->weights.mark_bytes + (size_t)output * sizeof(float);
}

static inline size_t et_gradient_bytes(const et_model *model) {
    return et_loss_offset(model, model->output_count);
}

/* Like et_next_stretch, over all of a shard's results that are added: the losses too. */
bool et_next_result(const et_model *model, et_stretch *stretch);

#endif
