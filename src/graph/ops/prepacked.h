/* A dense layer whose matrix is rearranged once for many products. With few rows, as in generation,
 * rearranging it for each product would cost more than the product. */
#ifndef ET_GRAPH_OPS_PREPACKED_H
#define ET_GRAPH_OPS_PREPACKED_H

#include "graph/op.h"

enum {
    ET_PANEL_WIDTH = 16, /* a cache line */
    ET_PANEL_GROUP = 4   /* the count of panels is a multiple of this, for the widest vectors */
};

static inline et_shape et_panels_shape(int64_t inputs, int64_t outputs) {
    const int64_t span = (int64_t)ET_PANEL_WIDTH * ET_PANEL_GROUP;
    return ET_SHAPE(ET_F32, (outputs + span - 1) / span * ET_PANEL_GROUP, inputs, ET_PANEL_WIDTH);
}

static inline int64_t et_panel_element(int64_t inputs, int64_t k, int64_t n) {
    return (n / ET_PANEL_WIDTH * inputs + k) * ET_PANEL_WIDTH + n % ET_PANEL_WIDTH;
}

/* (w [K, N], or [N, K] if the attrs, an int, are 1) -> panels [P, K, ET_PANEL_WIDTH], with zeros past N */
extern const et_op et_op_prepack;

typedef struct {
    int64_t width;
    bool relu;
} et_dense_prepacked_attrs;
/* (x [T, K], panels, bias? [N]) -> [T, N] */
extern const et_op et_op_dense_prepacked;

#endif
