/* A token for each feature of a table, for the combiners that attend over features. */
#ifndef ET_GRAPH_OPS_FEATURE_TOKENS_H
#define ET_GRAPH_OPS_FEATURE_TOKENS_H

#include "graph/ops.h"

/* (x [B, K], w [K, H], bias [C, H]) -> [B, C * H]: each feature's columns of x, times its rows of w, plus its
 * bias. The attrs are et_columns, whose sizes add up to K. A feature of size 0 is a constant token. */
extern const et_op et_op_feature_tokens;
/* (dy, w) -> dx */
extern const et_op et_op_feature_tokens_input_grad;
/* (x, dy) -> dw */
extern const et_op et_op_feature_tokens_weight_grad;

#endif
