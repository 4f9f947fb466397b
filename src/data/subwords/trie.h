/* Tokens by their bytes. The edges are one hash table, and a node is the slot of the edge that leads to it.
 */
#ifndef ET_DATA_SUBWORDS_TRIE_H
#define ET_DATA_SUBWORDS_TRIE_H

#include "base/pool.h"
#include "data/cell.h"

enum {
    ET_TRIE_ROOT = 0,
    ET_NO_NODE = -1
};

typedef struct {
    struct et_trie_slot {
        uint32_t edge; /* the parent and a byte; 0 in an empty slot */
        int32_t id;    /* of the token that ends here, or -1 */
    } * slots;
    uint32_t size;
} et_trie;

/* With room for tokens of that many bytes in all. */
et_status et_trie_init(et_trie *trie, size_t bytes, et_pool *pool, et_error *err);
/* `token` holds no NUL. An empty one is never found. */
void et_trie_add(et_trie *trie, et_span token, int32_t id);

/* The slot that holds the edge, or the empty one where it belongs. */
static inline int32_t et_trie_slot_of(const et_trie *trie, uint32_t edge) {
    uint32_t slot = 1 + (uint32_t)((uint64_t)(edge * 0x9e3779b1U) * (trie->size - 1) >> 32);
    while (trie->slots[slot].edge && trie->slots[slot].edge != edge)
        slot = slot + 1 < trie->size ? slot + 1 : 1;
    return (int32_t)slot;
}

static inline uint32_t et_trie_edge(int32_t node, char byte) {
    return (uint32_t)node << 8 | (unsigned char)byte;
}

static inline int32_t et_trie_step(const et_trie *trie, int32_t node, char byte) {
    int32_t child = et_trie_slot_of(trie, et_trie_edge(node, byte));
    return trie->slots[child].edge ? child : ET_NO_NODE;
}

/* These two accept ET_NO_NODE. */
int32_t et_trie_walk(const et_trie *trie, int32_t node, et_span text);
/* The length of the longest start of `text` that completes a token from `node` on, or 0. */
size_t et_trie_longest(const et_trie *trie, int32_t node, et_span text, int32_t *id);
/* The token's id, or -1. */
int32_t et_trie_find(const et_trie *trie, et_span token);

#endif
