/* The parts of a transformer, over `builder->steps`, or without those over one step of each row. A sublayer's
 * weights are LAYER.in, LAYER.out and LAYER.norm, where LAYER is the builder's present layer. */
#ifndef ET_MODEL_TRANSFORMER_LAYERS_H
#define ET_MODEL_TRANSFORMER_LAYERS_H

#include "graph/ops/attention.h"
#include "model/layers.h"

typedef struct {
    int64_t heads, inner_width;
    et_activation activation; /* of the feed-forward sublayer */
    double dropout;           /* of each sublayer's result */
    double inner_dropout;     /* of the attention's weights and the feed-forward activations */
    bool norm_first;          /* before each sublayer; otherwise after its residual sum */
    float epsilon;            /* of the norms; 0 stands for PyTorch's default */
    bool lean;                /* as in T5: the norms are RMS norms, and no layer has a bias */
    bool gated;               /* LAYER.gated and a gated GELU replace LAYER.in and the activation */
} et_transformer;

typedef struct {
    int64_t heads;
    double dropout;
    float scale;   /* of the scores; 0 stands for the usual one */
    et_value bias; /* by distance, or none */
} et_attention;

/* Attention alone: among the queries, keys and values in `x`, or of its queries to a memory with a packing.
 */
et_value et_build_attention(et_builder *builder, et_value x, et_sequence memory, et_attention how,
                            bool causal);
/* LAYER.norm.weight, for a result that is also multiplied by `gain`. */
et_value et_build_rms_norm(et_builder *builder, et_value x, float epsilon, float gain);

/* A sublayer's start: the norm if it comes first, and a linear map to `width`. */
et_value et_build_sublayer_in(et_builder *builder, et_value x, const et_transformer *t, int64_t width);
/* Its end: a linear map of `y`, dropout, the sum with the sublayer's input `x`, and the norm if it comes
 * last. */
et_value et_build_sublayer_out(et_builder *builder, et_value x, et_value y, const et_transformer *t);

/* Whole sublayers. */
et_value et_build_self_attention(et_builder *builder, et_value x, const et_transformer *t);
/* [rows, width]: the same for each row's first step alone, with LAYER.query and LAYER.memory in place of
 * LAYER.in. It clears `builder->steps`. */
et_value et_build_attention_from_first_steps(et_builder *builder, et_value x, const et_transformer *t);
et_value et_build_feed_forward(et_builder *builder, et_value x, const et_transformer *t);
/* LAYER.memory: keys and values [steps, 2 * width] from an encoder's states. */
et_value et_build_memory(et_builder *builder, et_value states, int64_t width, bool has_bias);

/* LAYER.norm, which a stack whose norms come first needs at its end. Otherwise nothing. */
et_value et_build_closing_norm(et_builder *builder, et_value x, const et_transformer *t);

/* An encoder's blocks, LAYER.blocks.N.attention and LAYER.blocks.N.feed_forward, and the closing norm. */
et_value et_build_transformer_blocks(et_builder *builder, et_value x, const et_transformer *t, int64_t count);

/* [rows, width]: what those blocks make of each row's last step. In the last block the other steps only give
 * keys and values, by its LAYER.memory. It clears `builder->steps`. */
et_value et_build_last_steps(et_builder *builder, et_value x, const et_transformer *t, int64_t count);

#endif
