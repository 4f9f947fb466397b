/* Activations and dropout that no product absorbed. */
#include "backend/cpu/kernels/curves.h"

KERNEL(activate) {
    const et_activate_attrs attrs = *(const et_activate_attrs *)call->attrs;
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    et_mask mask = et_mask_of(attrs.dropout, call->in[1].data, &call->out[0].shape);
    et_range share = et_worker_share(worker, et_elements(&call->out[0].shape), LINE);
    FOR_VECTORS(i, lanes, share.begin, share.end, {
        vf v = activation(attrs.kind, v_load(x + i, lanes)).value;
        v_store(y + i, mask.threshold ? v_drop(&mask, i, v) : v, lanes);
    });
}

KERNEL(activate_grad) {
    const et_activate_attrs attrs = *(const et_activate_attrs *)call->attrs;
    const float *dy = call->in[0].data, *saved = call->in[1].data;
    float *dx = call->out[0].data;
    et_mask mask = et_mask_of(attrs.dropout, call->in[2].data, &call->out[0].shape);
    bool redraw = mask.threshold && attrs.kind != ET_RELU;
    et_range share = et_worker_share(worker, et_elements(&call->out[0].shape), LINE);
    FOR_VECTORS(i, lanes, share.begin, share.end, {
        vf v = v_load(dy + i, lanes);
        if (saved) v *= activation(attrs.kind, v_load(saved + i, lanes)).slope;
        v_store(dx + i, redraw ? v_drop(&mask, i, v) : v * mask.scale, lanes);
    });
}

KERNELS(activate) = {
    {.op = &et_op_activate, .run = activate, .is_flat = true},
    {.op = &et_op_activate_grad, .run = activate_grad, .is_flat = true},
    {.op = NULL},
};
