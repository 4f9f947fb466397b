/* What a decoder of tokens builds with. The same layers serve two kinds of graph: one reads whole rows of
 * true tokens, and the other takes one step of a search (search.h) and finds the earlier steps in a cache. */
#ifndef ET_MODEL_DECODING_H
#define ET_MODEL_DECODING_H

#include "model/recurrent_layers.h"
#include "model/transformer_layers.h"

/* A step's own buffers. */
enum {
    ET_SLOT_CACHE = ET_SLOT_FIRST_FREE,
    ET_SLOT_PANELS /* its layers' weights, as graph/ops/prepacked.h arranges them */
};

/* A step's inputs, all int32 with a row for each hypothesis. */
enum {
    ET_STEP_TOKENS,
    ET_STEP_POSITIONS,
    ET_STEP_SLOTS,
    ET_STEP_PARENTS,
    ET_STEP_PASTS,   /* the list of its slots, from the start to its own */
    ET_STEP_SOURCES, /* the list of its row's steps in the memory */
    ET_STEP_INPUTS
};

typedef struct {
    et_value inputs[ET_STEP_INPUTS];
    int64_t slots;
    size_t cache_bytes; /* that the layers so far have taken in ET_SLOT_CACHE */
} et_stepping;

/* Where a decoder is. Whole rows are packed as `builder->steps` says. */
typedef struct {
    et_value tokens;
    et_stepping *step; /* NULL for whole rows */
} et_token_cursor;

/* `table` has a code for each position. */
et_value et_decode_positions(et_builder *builder, et_token_cursor at, et_value x, et_value table);

/* Every state starts as `first` [rows, width]. */
et_value et_decode_recurrent(et_builder *builder, et_token_cursor at, et_value x, et_recurrent layer,
                             et_value first);

/* What a decoder attends to: keys and values, or states with the weights that would make those. */
typedef struct {
    et_sequence steps;
    et_value weights; /* or none */
} et_memory;

/* The same as et_build_memory without a bias, but a search keeps the states as they are. That suits an input
 * that is longer than what is written. */
et_memory et_decode_states(et_builder *builder, et_token_cursor at, et_sequence states, int64_t width);

/* Attention of the queries in `x` to a memory. */
et_value et_decode_memory(et_builder *builder, et_token_cursor at, et_value x, et_memory memory,
                          et_attention how);

/* A transformer's LAYER.attention to the steps so far, LAYER.cross_attention to the memory, and
 * LAYER.feed_forward. Only the first has the bias. */
et_value et_decode_block(et_builder *builder, et_token_cursor at, et_value x, et_memory memory,
                         const et_transformer *t, et_attention how);

#endif
