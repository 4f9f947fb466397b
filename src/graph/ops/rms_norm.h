/* A layer norm that neither centres nor shifts. */
#ifndef ET_GRAPH_OPS_RMS_NORM_H
#define ET_GRAPH_OPS_RMS_NORM_H

#include "graph/op.h"

typedef struct {
    float epsilon, gain;
} et_rms_norm_attrs;

/* (x [..., N], scale [N]) -> gain * scale * x / sqrt(the row's mean square + epsilon) */
extern const et_op et_op_rms_norm;
/* (dy, x, scale) -> dx, dscale */
extern const et_op et_op_rms_norm_grad;

#endif
