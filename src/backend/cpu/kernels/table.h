/* Every kernel, by its op. */
#ifndef ET_KERNELS_TABLE_H
#define ET_KERNELS_TABLE_H

#include "backend/cpu/kernels/activate.h"
#include "backend/cpu/kernels/dense.h"
#include "backend/cpu/kernels/embed.h"
#include "backend/cpu/kernels/layout.h"
#include "backend/cpu/kernels/members.h"
#include "backend/cpu/kernels/norm.h"
#include "backend/cpu/kernels/outputs.h"
#include "backend/cpu/kernels/piecewise.h"
#include "backend/cpu/kernels/update.h"

const et_kernel_entry KERNEL_TABLE[] = {
    {&et_op_dense, dense, dense_scratch, et_dense_product, dense_finish},
    {&et_op_dense_input_grad, input_grad, input_grad_scratch, et_input_grad_product, input_grad_finish},
    {&et_op_dense_weight_grad, weight_grad, weight_grad_scratch, et_weight_grad_product, NULL},
    {.op = &et_op_activate, .run = activate},
    {.op = &et_op_activate_grad, .run = activate_grad},
    {.op = &et_op_add, .run = add},
    {.op = &et_op_sum_rows, .run = sum_rows},
    {.op = &et_op_concat, .run = concat},
    {.op = &et_op_slice, .run = slice},
    {.op = &et_op_narrow, .run = narrow},
    {.op = &et_op_batch_norm, .run = batch_norm},
    {.op = &et_op_batch_norm_frozen, .run = batch_norm_frozen},
    {.op = &et_op_batch_norm_grad, .run = batch_norm_grad},
    {.op = &et_op_layer_norm, .run = layer_norm},
    {.op = &et_op_layer_norm_grad, .run = layer_norm_grad},
    {.op = &et_op_one_hot, .run = one_hot},
    {.op = &et_op_embed, .run = embed},
    {.op = &et_op_embed_grad, .run = embed_grad},
    {.op = &et_op_embed_sum, .run = embed_sum},
    {.op = &et_op_embed_sum_grad, .run = embed_sum_grad},
    {.op = &et_op_piecewise, .run = piecewise, .scratch_floats = piecewise_scratch},
    {.op = &et_op_piecewise_grad, .run = piecewise_grad, .scratch_floats = piecewise_scratch},
    {.op = &et_op_member_scale, .run = member_scale},
    {.op = &et_op_member_scale_grad, .run = member_scale_grad, .scratch_floats = member_scale_grad_scratch},
    {.op = &et_op_predict, .run = predict, .scratch_floats = scores_scratch},
    {.op = &et_op_loss, .run = loss, .scratch_floats = scores_scratch},
    {.op = &et_op_sgd, .run = sgd},
    {.op = &et_op_adam, .run = adam},
    {.op = &et_op_rmsprop, .run = rmsprop},
    {.op = &et_op_adagrad, .run = adagrad},
    {.op = &et_op_penalise, .run = penalise},
    {.op = &et_op_sum_squares, .run = sum_squares},
    {.op = &et_op_clip, .run = clip},
    {.op = &et_op_blend, .run = blend},
    {.op = NULL},
};

#endif
