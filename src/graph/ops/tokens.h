/* Looking up packed tokens. */
#ifndef ET_GRAPH_OPS_TOKENS_H
#define ET_GRAPH_OPS_TOKENS_H

#include "graph/op.h"

typedef struct {
    int64_t tokens; /* rows of the table */
    float scale;
} et_token_attrs;

/* (ids [T], table [V, E], offsets?) -> [T, E], each token's vector times the scale */
extern const et_op et_op_embed_tokens;
/* (dy, ids, offsets?) -> dtable */
extern const et_op et_op_embed_tokens_grad;

/* Without offsets, no step is spare. */
int64_t et_token_count(const et_tensor *ids, const et_tensor *offsets);

#endif
