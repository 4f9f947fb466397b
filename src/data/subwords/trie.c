#include "data/subwords/trie.h"

enum {
    MOST_BYTES = 14000000 /* so that a node fits into 24 bits */
};

et_status et_trie_init(et_trie *trie, size_t bytes, et_pool *pool, et_error *err) {
    if (bytes > MOST_BYTES) return et_fail(err, ET_INVALID, "the tokens have more than %d bytes", MOST_BYTES);
    trie->size = (uint32_t)(bytes + bytes / 8 + 256);
    ET_NEW(pool, trie->slots, trie->size, err);
    trie->slots[ET_TRIE_ROOT].id = -1;
    return ET_OK;
}

void et_trie_add(et_trie *trie, et_span token, int32_t id) {
    int32_t node = ET_TRIE_ROOT;
    for (size_t i = 0; i < token.length; i++) {
        uint32_t edge = et_trie_edge(node, token.text[i]);
        node = et_trie_slot_of(trie, edge);
        if (!trie->slots[node].edge) trie->slots[node] = (struct et_trie_slot){edge, -1};
    }
    if (token.length) trie->slots[node].id = id;
}

int32_t et_trie_walk(const et_trie *trie, int32_t node, et_span text) {
    for (size_t i = 0; i < text.length && node != ET_NO_NODE; i++)
        node = et_trie_step(trie, node, text.text[i]);
    return node;
}

size_t et_trie_longest(const et_trie *trie, int32_t node, et_span text, int32_t *id) {
    size_t longest = 0;
    for (size_t i = 0; i < text.length && node != ET_NO_NODE; i++) {
        node = et_trie_step(trie, node, text.text[i]);
        if (node != ET_NO_NODE && trie->slots[node].id >= 0) *id = trie->slots[node].id, longest = i + 1;
    }
    return longest;
}

int32_t et_trie_find(const et_trie *trie, et_span token) {
    int32_t node = et_trie_walk(trie, ET_TRIE_ROOT, token);
    return node == ET_NO_NODE ? -1 : trie->slots[node].id;
}
