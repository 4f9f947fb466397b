/* The activations and their slopes, on vectors. */
#ifndef ET_KERNELS_CURVES_H
#define ET_KERNELS_CURVES_H

#include "backend/cpu/kernels/vector.h"

typedef struct {
    vf value, slope;
} curve;

INLINE curve exponential_linear(vf x, float alpha, float scale) {
    vf below = scale * alpha * v_expm1(x);
    return (curve){v_select(x > 0, scale * x, below), v_select(x > 0, v_splat(scale), below + scale * alpha)};
}

INLINE curve logistic(vf x) {
    vf s = v_sigmoid(x);
    return (curve){s, s * (1 - s)};
}

INLINE curve hard_logistic(vf x) {
    return (curve){v_clamp(x * (1.F / 6) + 0.5F, 0, 1), v_where(v_abs(x) < 3, v_splat(1.F / 6))};
}

/* tanh(inner) */
INLINE curve squashed(curve inner) {
    vf t = v_tanh(inner.value);
    return (curve){t, (1 - t * t) * inner.slope};
}

/* x * gate */
INLINE curve gated(vf x, curve gate) {
    return (curve){x * gate.value, v_fma(x, gate.slope, gate.value)};
}

/* Callers use one of the two fields, and the compiler drops the other's arithmetic. */
INLINE curve activation(et_activation kind, vf x) {
    const vf one = v_splat(1), leak = v_splat((float)ET_LEAKY_SLOPE);
    switch (kind) {
    case ET_RELU: return (curve){v_relu(x), v_where(x > 0, one)};
    case ET_RELU6: return (curve){v_clamp(x, 0, 6), v_where((x > 0) & (x < 6), one)};
    case ET_LEAKY_RELU: return (curve){v_max(x * leak, x), v_select(x > 0, one, leak)};
    case ET_ELU: return exponential_linear(x, 1, 1);
    case ET_SELU: return exponential_linear(x, (float)ET_SELU_ALPHA, (float)ET_SELU_SCALE);
    case ET_SIGMOID: return logistic(x);
    case ET_LOG_SIGMOID: return (curve){-v_softplus(-x), v_sigmoid(-x)};
    case ET_TANH: return squashed((curve){x, one});
    case ET_SOFTPLUS: return (curve){v_softplus(x), v_sigmoid(x)};
    case ET_GELU:
        return gated(x, (curve){v_normal_cdf(x), v_exp(-0.5F * x * x) * (float)(M_2_SQRTPI * M_SQRT1_2 / 2)});
    case ET_SILU: return gated(x, logistic(x));
    case ET_MISH: return gated(x, squashed((curve){v_softplus(x), v_sigmoid(x)}));
    case ET_HARD_SIGMOID: return hard_logistic(x);
    case ET_HARD_SWISH: return gated(x, hard_logistic(x));
    default: return (curve){x, one};
    }
}

#endif
