/* The dense ops: each a product and what was fused into it. */
#include "backend/cpu/kernels/multiply.h"
#include "backend/cpu/kernels/skipping.h"

static matrices matrices_of(const et_call *call) {
    return (matrices){call->in[0].data, call->in[1].data, call->out[0].data};
}

static void finish_product(const et_call *call, et_product p, epilogue after, et_worker worker) {
    for (int64_t member = 0; member < p.members; member++)
        finish_block(&after, &p, call->out[0].data, member, et_worker_share(worker, p.m, 1),
                     (et_range){0, p.n});
}

static epilogue dense_epilogue(const et_call *call) {
    const et_activate_attrs *attrs = call->attrs;
    return (epilogue){.bias = call->in[2].data,
                      .relu = attrs->kind == ET_RELU,
                      .mask = et_mask_of(attrs->dropout, call->in[3].data, &call->out[0].shape)};
}

KERNEL(dense) {
    multiply(matrices_of(call), et_dense_product(call), dense_epilogue(call), worker, scratch);
}

KERNEL(dense_finish) {
    finish_product(call, et_dense_product(call), dense_epilogue(call), worker);
}

static size_t dense_scratch(const et_call *call) {
    return multiply_scratch(et_dense_product(call));
}

static epilogue input_grad_epilogue(const et_call *call) {
    const et_input_grad_attrs *attrs = call->attrs;
    return (epilogue){.gate = call->in[2].data, .gate_scale = attrs->gate_scale};
}

KERNEL(input_grad) {
    multiply(matrices_of(call), et_input_grad_product(call), input_grad_epilogue(call), worker, scratch);
}

KERNEL(input_grad_finish) {
    finish_product(call, et_input_grad_product(call), input_grad_epilogue(call), worker);
}

static size_t input_grad_scratch(const et_call *call) {
    return multiply_scratch(et_input_grad_product(call));
}

KERNEL(weight_grad) {
    multiply(matrices_of(call), et_weight_grad_product(call), (epilogue){0}, worker, scratch);
}

static size_t weight_grad_scratch(const et_call *call) {
    return multiply_scratch(et_weight_grad_product(call));
}

static double dense_saving(const et_call *call) {
    return skipping_saves(et_dense_product(call), call->in[0].zeros, call->in[1].zeros);
}

static double input_grad_saving(const et_call *call) {
    return skipping_saves(et_input_grad_product(call), call->in[0].zeros, call->in[1].zeros);
}

static double weight_grad_saving(const et_call *call) {
    return skipping_saves(et_weight_grad_product(call), call->in[0].zeros, call->in[1].zeros);
}

KERNELS(dense) = {
    {&et_op_dense, dense, dense_scratch, et_dense_product, .finish = dense_finish, .saving = dense_saving},
    {&et_op_dense_input_grad, input_grad, input_grad_scratch, et_input_grad_product,
     .finish = input_grad_finish, .saving = input_grad_saving},
    {&et_op_dense_weight_grad, weight_grad, weight_grad_scratch, et_weight_grad_product,
     .saving = weight_grad_saving},
    {.op = NULL},
};
