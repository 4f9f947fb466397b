/* Winograd's minimal filtering with three taps (Lavin and Gray, "Fast Algorithms for Convolutional Neural
 * Networks"). `side` outputs, 2 or 4, follow from side + 2 products:
 *
 *     y = A' ((G w) * (B' x))        dw = G' ((A dy) * (B' x))
 *
 * Each product is the value of a polynomial at one point: 0, +-1 and infinity for a side of 2, and 0, +-NEAR,
 * +-FAR and infinity for 4. These lose fewer bits than the customary 1 and 2. Every lane is transformed
 * alike.
 */
#ifndef ET_KERNELS_WINOGRAD_TRANSFORMS_H
#define ET_KERNELS_WINOGRAD_TRANSFORMS_H

#include "backend/cpu/kernels/vector.h"

enum {
    TAPS = 3,
    MOST_SIDE = 4,
    MOST_POINTS = MOST_SIDE + TAPS - 1
};

#define NEAR 0.625F
#define FAR 1.5F
#define NEAR_2 (NEAR * NEAR)
#define FAR_2 (FAR * FAR)

/* The reciprocal of the product of a point's distances from the others. */
#define ZERO_SCALE (1 / (NEAR_2 * FAR_2))
#define NEAR_SCALE (1 / (2 * NEAR_2 * (NEAR_2 - FAR_2)))
#define FAR_SCALE (1 / (2 * FAR_2 * (FAR_2 - NEAR_2)))

INLINE vf plus(vf base, float factor, vf v) {
    return v_fma(v_splat(factor), v, base);
}

/* The values at +point and -point of a polynomial whose even and odd terms are `even` and point * `odd`. */
INLINE void at_pair(vf *out, vf even, float point, vf odd) {
    out[0] = plus(even, point, odd);
    out[1] = plus(even, -point, odd);
}

/* B': side + 2 inputs to as many points. */
INLINE void spread_inputs(const vf *x, vf *out, const int side) {
    if (side == 2) {
        out[0] = x[0] - x[2];
        out[1] = x[2] + x[1];
        out[2] = x[2] - x[1];
        out[3] = x[3] - x[1];
        return;
    }
    out[0] = plus(plus(x[4], -(NEAR_2 + FAR_2), x[2]), NEAR_2 * FAR_2, x[0]);
    at_pair(out + 1, plus(x[4], -FAR_2, x[2]), NEAR, plus(x[3], -FAR_2, x[1]));
    at_pair(out + 3, plus(x[4], -NEAR_2, x[2]), FAR, plus(x[3], -NEAR_2, x[1]));
    out[5] = plus(plus(x[5], -(NEAR_2 + FAR_2), x[3]), NEAR_2 * FAR_2, x[1]);
}

/* G: three taps to the points. */
INLINE void spread_weights(const vf *w, vf *out, const int side) {
    if (side == 2) {
        out[0] = w[0];
        at_pair(out + 1, 0.5F * (w[0] + w[2]), 0.5F, w[1]);
    } else {
        out[0] = ZERO_SCALE * w[0];
        at_pair(out + 1, NEAR_SCALE * plus(w[0], NEAR_2, w[2]), NEAR_SCALE * NEAR, w[1]);
        at_pair(out + 3, FAR_SCALE * plus(w[0], FAR_2, w[2]), FAR_SCALE * FAR, w[1]);
    }
    out[side + 1] = w[2];
}

/* A: `side` gradients of outputs to the points. */
INLINE void spread_outputs(const vf *y, vf *out, const int side) {
    out[0] = y[0];
    if (side == 2) {
        at_pair(out + 1, y[0], 1, y[1]);
    } else {
        at_pair(out + 1, plus(y[0], NEAR_2, y[2]), NEAR, plus(y[1], NEAR_2, y[3]));
        at_pair(out + 3, plus(y[0], FAR_2, y[2]), FAR, plus(y[1], FAR_2, y[3]));
    }
    out[side + 1] = y[side - 1];
}

/* A': the points to `side` outputs. */
INLINE void collect_outputs(const vf *m, vf *y, const int side) {
    vf near_even = m[1] + m[2], near_odd = m[1] - m[2];
    if (side == 2) {
        y[0] = m[0] + near_even;
        y[1] = m[3] + near_odd;
        return;
    }
    vf far_even = m[3] + m[4], far_odd = m[3] - m[4];
    y[0] = m[0] + near_even + far_even;
    y[1] = plus(NEAR * near_odd, FAR, far_odd);
    y[2] = plus(NEAR_2 * near_even, FAR_2, far_even);
    y[3] = plus(plus(m[5], NEAR_2 * NEAR, near_odd), FAR_2 * FAR, far_odd);
}

/* G': the points to the gradients of three taps. */
INLINE void collect_weights(const vf *m, vf *w, const int side) {
    vf near_even = m[1] + m[2], near_odd = m[1] - m[2];
    if (side == 2) {
        w[0] = plus(m[0], 0.5F, near_even);
        w[1] = 0.5F * near_odd;
        w[2] = plus(m[3], 0.5F, near_even);
        return;
    }
    vf far_even = m[3] + m[4], far_odd = m[3] - m[4];
    w[0] = plus(plus(ZERO_SCALE * m[0], NEAR_SCALE, near_even), FAR_SCALE, far_even);
    w[1] = plus(NEAR_SCALE * NEAR * near_odd, FAR_SCALE * FAR, far_odd);
    w[2] = plus(plus(m[5], NEAR_SCALE * NEAR_2, near_even), FAR_SCALE * FAR_2, far_even);
}

/* Applies `transform` down and then across a square of `from` by `from` vectors, which makes it `to` by `to`.
 * `read` gives vector `at` of the first, in the order of rows, and `write` disposes of `v`, vector `at` of
 * the second. */
#define TRANSFORM_SQUARE(transform, side, from, to, read, write)                                             \
    do {                                                                                                     \
        vf halfway[MOST_POINTS][MOST_POINTS], before[MOST_POINTS], after[MOST_POINTS];                       \
        for (int64_t across = 0; across < (from); across++) {                                                \
            for (int64_t down = 0, at = across; down < (from); down++, at += (from)) before[down] = (read);  \
            transform(before, after, side);                                                                  \
            for (int64_t down = 0; down < (to); down++) halfway[down][across] = after[down];                 \
        }                                                                                                    \
        for (int64_t down = 0; down < (to); down++) {                                                        \
            transform(halfway[down], after, side);                                                           \
            for (int64_t across = 0, at = down * (to); across < (to); across++, at++) {                      \
                vf v = after[across];                                                                        \
                write;                                                                                       \
            }                                                                                                \
        }                                                                                                    \
    } while (0)

#endif
