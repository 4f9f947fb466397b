/* Byte-pair encoding: from single characters, merge the pair of neighbours with the lowest rank, leftmost
 * first.
 */
#include "base/random.h"
#include "data/subwords/rules.h"

typedef struct et_merge {
    int32_t left, right, result;
    uint32_t rank; /* from 1; 0 in an empty slot */
} merge;

/* The slot that holds the pair, or the empty one where it belongs. */
static merge *slot_of(const et_subword_rules *rules, int32_t left, int32_t right) {
    for (uint64_t probe = et_random_bits((uint64_t)left, (uint64_t)right);; probe++) {
        merge *slot = &rules->merges[probe & (rules->merge_slots - 1)];
        if (!slot->rank || (slot->left == left && slot->right == right)) return slot;
    }
}

typedef struct {
    int32_t id;             /* -1 once merged into the symbol before */
    int32_t previous, next; /* -1 at the word's ends */
} symbol;

typedef struct {
    const et_subword_rules *rules;
    symbol *symbols;
    uint64_t *heap; /* a rank above the place of the pair's first symbol; stale once either has changed */
    size_t pending;
} merger;

/* NULL if the symbol does not merge with the next. */
static const merge *merge_at(const merger *work, int32_t place) {
    const symbol *left = &work->symbols[place];
    if (left->id < 0 || left->next < 0) return NULL;
    const merge *found = slot_of(work->rules, left->id, work->symbols[left->next].id);
    return found->rank ? found : NULL;
}

static void offer(merger *work, int32_t place) {
    const merge *found = place < 0 ? NULL : merge_at(work, place);
    if (!found) return;
    uint64_t entry = (uint64_t)found->rank << 32 | (uint32_t)place;
    size_t at = work->pending++;
    for (; at && work->heap[(at - 1) / 2] > entry; at = (at - 1) / 2)
        work->heap[at] = work->heap[(at - 1) / 2];
    work->heap[at] = entry;
}

static uint64_t take_lowest(merger *work) {
    uint64_t *heap = work->heap, lowest = heap[0], last = heap[--work->pending];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < work->pending; at = child) {
        child += child + 1 < work->pending && heap[child + 1] < heap[child];
        if (heap[child] >= last) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return lowest;
}

static void merge_all(merger *work, int32_t count) {
    for (int32_t place = 0; place < count; place++) offer(work, place);
    while (work->pending) {
        uint64_t entry = take_lowest(work);
        int32_t place = (int32_t)(entry & INT32_MAX);
        const merge *found = merge_at(work, place);
        if (!found || found->rank != entry >> 32) continue;
        symbol *left = &work->symbols[place], *right = &work->symbols[left->next];
        *left = (symbol){found->result, left->previous, right->next};
        right->id = -1;
        if (left->next >= 0) work->symbols[left->next].previous = place;
        offer(work, left->previous);
        offer(work, place);
    }
}

/* Without a token for the unknown, such characters are left out. */
static int32_t list_characters(const et_subword_rules *rules, et_span word, symbol *symbols) {
    int32_t count = 0;
    bool after_unknown = false;
    for (size_t start = 0, end = 0; start < word.length && count < INT32_MAX; start = end) {
        et_take_character(word, &end);
        int32_t id = et_trie_find(&rules->vocabulary, (et_span){word.text + start, end - start});
        bool is_left_out = id < 0 && (rules->unknown < 0 || (after_unknown && rules->fuses_unknown));
        after_unknown = id < 0;
        if (is_left_out) continue;
        symbols[count] = (symbol){id < 0 ? rules->unknown : id, count - 1, count + 1};
        count++;
    }
    if (count) symbols[count - 1].next = -1;
    return count;
}

static void encode_pairs(et_splitter *splitter, et_span word) {
    merger work = {.rules = splitter->rules};
    int32_t whole = et_trie_find(&work.rules->vocabulary, word);
    if (whole >= 0 && (work.rules->prefers_whole_words || splitter->is_whole[whole])) {
        et_splitter_emit(splitter, whole);
        return;
    }
    /* Each merge takes one entry from the heap, and adds at most two. */
    work.heap = et_splitter_scratch(splitter, word.length, 2 * sizeof *work.heap + sizeof *work.symbols);
    if (!work.heap) return;
    work.symbols = (symbol *)(work.heap + 2 * word.length);
    int32_t count = list_characters(work.rules, word, work.symbols);
    merge_all(&work, count);
    if (count && work.symbols->id == whole && work.symbols->next < 0) splitter->is_whole[whole] = true;
    for (int32_t place = count ? 0 : -1; place >= 0; place = work.symbols[place].next)
        et_splitter_emit(splitter, work.symbols[place].id);
}

/* A merge is written as "LEFT RIGHT", or as a list of the two. */
static bool add_merge(et_subword_rules *rules, const json_t *item, uint32_t rank) {
    const char *first = json_string_value(json_is_array(item) ? json_array_get(item, 0) : item);
    const char *space = first && !json_is_array(item) ? strchr(first, ' ') : NULL;
    const char *second = space ? space + 1 : json_string_value(json_array_get(item, 1));
    if (!first || !second) return false;
    const et_trie *trie = &rules->vocabulary;
    int32_t left = et_trie_walk(trie, ET_TRIE_ROOT,
                                space ? (et_span){first, (size_t)(space - first)} : et_span_of(first));
    int32_t both = et_trie_walk(trie, left, et_span_of(second));
    if (both == ET_NO_NODE) return false;
    merge made = {trie->slots[left].id, et_trie_find(trie, et_span_of(second)), trie->slots[both].id, rank};
    if (made.left < 0 || made.right < 0 || made.result < 0) return false;
    *slot_of(rules, made.left, made.right) = made;
    return true;
}

et_status et_read_merges(et_subword_reader *reader, const json_t *model, et_error *err) {
    static const char *const lacking[] = {"dropout", "continuing_subword_prefix", "end_of_word_suffix"};
    et_subword_rules *rules = reader->rules;
    const json_t *list = et_get(model, "merges");
    for (size_t i = 0; i < ET_COUNT(lacking); i++)
        if (json_string_length(et_get(model, lacking[i])) || et_get_real(model, lacking[i]) != 0)
            return et_fail(err, ET_INVALID, "BPE with %s is not supported", lacking[i]);
    if (!json_is_array(list)) return et_refuse_key("merges", err);
    for (rules->merge_slots = 1; rules->merge_slots <= 2 * json_array_size(list);) rules->merge_slots *= 2;
    ET_NEW(reader->pool, rules->merges, rules->merge_slots, err);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!add_merge(rules, json_array_get(list, i), (uint32_t)i + 1))
            return et_fail(err, ET_INVALID, "merge %zu does not make a token from two others", i + 1);
    rules->fuses_unknown = et_get_bool(model, "fuse_unk");
    rules->prefers_whole_words = et_get_bool(model, "ignore_merges");
    rules->encode = encode_pairs;
    return ET_OK;
}
