/* Scores over a vocabulary (data/sequence.h), for T steps and V tokens. */
#ifndef ET_GRAPH_OPS_VOCABULARY_H
#define ET_GRAPH_OPS_VOCABULARY_H

#include "data/sequence.h"
#include "graph/op.h"

/* (x [T, E], table [V, E], bias? [V]) -> [T, V]: a dense layer whose matrix is an embedding's table. */
extern const et_op et_op_dense_transposed;

/* Etude's own vocabularies start with reserved ids. In a pretrained one, any token may be a target or be
 * generated. */
typedef struct {
    float smoothing; /* the share of a target that is spread over all tokens */
    bool pretrained;
} et_token_loss_attrs;
/* (scores [T, V], targets [T], weights [T]) -> dscores, losses [T, 1]: the seed of the backward pass, and
 * each step's weighted cross-entropy. The scores of a step without a weight or a target are not read. */
extern const et_op et_op_token_loss;

typedef struct {
    int64_t count;
    bool may_end, pretrained;
} et_best_tokens_attrs;
/* (scores [T, V]) -> ids [T, count], log-probabilities [T, count] of the likeliest tokens that can be
 * generated, best first and the lower id among equals. If there are too few, ET_END_TOKEN at minus infinity
 * fills the rest. */
extern const et_op et_op_best_tokens;

enum {
    ET_MARK_LOSS,
    ET_MARK_RIGHT,
    ET_MARK_TARGETS,
    ET_MARKS
};
/* (scores [T, V], targets [T], offsets) -> [B, ET_MARKS], sums over each row's targets. A target is right if
 * et_op_best_tokens, whose attrs these are with a count of 1, ranks it first. */
extern const et_op et_op_mark_tokens;

static inline bool et_is_target(int32_t token, bool pretrained) {
    return pretrained || (token != ET_START_TOKEN && token != ET_PADDING_TOKEN);
}

static inline bool et_is_marked(int32_t token, et_best_tokens_attrs wanted) {
    return et_is_target(token, wanted.pretrained) && (wanted.may_end || token != ET_END_TOKEN);
}

/* Puts a token in its place among the `count` best so far, if it has one. */
static inline void et_rank_token(int32_t token, float score, int32_t *ids, float *scores, int64_t count) {
    for (int64_t at = count; at > 0 && score > scores[at - 1]; at--) {
        if (at < count) {
            ids[at] = ids[at - 1];
            scores[at] = scores[at - 1];
        }
        ids[at - 1] = token;
        scores[at - 1] = score;
    }
}

#endif
