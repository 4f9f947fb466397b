#include "backend/cpu/product.h"

/* The forward product, from which the gradients follow by transposing. */
static et_product forward(const et_shape *w, int64_t rows) {
    int64_t members = w->rank == 3 ? w->dims[0] : 1, k = w->dims[w->rank - 2], n = et_width(w);
    return (et_product){rows / members,     n, k, members, {members * k, 1, k}, {n, 1, k * n},
                        {members * n, 1, n}};
}

et_product et_dense_product(const et_call *call) {
    return forward(&call->in[1].shape, et_height(&call->in[0].shape));
}

et_product et_input_grad_product(const et_call *call) {
    et_product p = forward(&call->in[1].shape, et_height(&call->in[0].shape));
    return (et_product){p.m, p.k, p.n, p.members, p.c, et_transposed(p.b), p.a};
}

et_product et_weight_grad_product(const et_call *call) {
    et_product p = forward(&call->out[0].shape, et_height(&call->in[0].shape));
    return (et_product){p.k, p.n, p.m, p.members, et_transposed(p.a), p.c, p.b};
}
