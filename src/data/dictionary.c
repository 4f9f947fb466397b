#include "data/dictionary.h"

#include "base/random.h"

#include <stdlib.h>
#include <string.h>

et_span et_dictionary_text(const et_dictionary *dictionary, uint32_t id) {
    const uint64_t *start = dictionary->starts + id;
    return (et_span){dictionary->text.data + start[0], start[1] - start[0] - 1};
}

/* Up to sixteen bytes, as two words that may overlap. Most cells are so short, and need no call. */
typedef struct {
    uint64_t head, tail;
} short_text;

static inline short_text load_short(const char *text, size_t length) {
    short_text words = {0};
    if (length >= 8) {
        memcpy(&words.head, text, 8);
        memcpy(&words.tail, text + length - 8, 8);
    } else if (length >= 4) {
        uint32_t head, tail;
        memcpy(&head, text, 4);
        memcpy(&tail, text + length - 4, 4);
        words = (short_text){head, tail};
    } else if (length) {
        const unsigned char *bytes = (const unsigned char *)text;
        words.head = (uint64_t)(bytes[0] | bytes[length / 2] << 8 | bytes[length - 1] << 16);
    }
    return words;
}

/* The slot that holds the text, or the empty one where it belongs. */
static inline uint32_t *find_slot(const et_dictionary *dictionary, et_span text) {
    bool is_short = text.length <= sizeof(short_text);
    short_text words = load_short(text.text, text.length);
    uint64_t probe = is_short ? et_random_bits(et_random_bits(words.head, text.length), words.tail)
                              : et_hash(text.text, text.length, 0);
    for (;; probe++) {
        uint32_t *slot = &dictionary->slots[probe & (dictionary->slot_count - 1)];
        if (!*slot) return slot;
        et_span known = et_dictionary_text(dictionary, *slot - 1);
        if (known.length != text.length) continue;
        short_text own = load_short(known.text, text.length);
        if (own.head == words.head && own.tail == words.tail &&
            (is_short || !memcmp(known.text, text.text, text.length)))
            return slot;
    }
}

static bool grow(et_dictionary *dictionary) {
    if (dictionary->slot_count > UINT32_MAX / 2) return false;
    uint32_t slot_count = dictionary->slot_count ? 2 * dictionary->slot_count : 16;
    uint64_t *starts = realloc(dictionary->starts, (slot_count / 2 + 1) * sizeof *starts);
    if (!starts) return false;
    starts[0] = 0;
    dictionary->starts = starts;
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    if (!slots) return false;
    free(dictionary->slots);
    dictionary->slots = slots;
    dictionary->slot_count = slot_count;
    for (uint32_t id = 0; id < dictionary->count; id++)
        *find_slot(dictionary, et_dictionary_text(dictionary, id)) = id + 1;
    return true;
}

int32_t et_dictionary_add(et_dictionary *dictionary, et_span text) {
    if (dictionary->count >= dictionary->slot_count / 2 && !grow(dictionary)) return -1;
    uint32_t *slot = find_slot(dictionary, text);
    if (!*slot) {
        et_text_append(&dictionary->text, text.text, text.length);
        et_text_append(&dictionary->text, "", 1);
        if (dictionary->text.failed) return -1;
        *slot = ++dictionary->count;
        dictionary->starts[dictionary->count] = dictionary->text.length;
    }
    return (int32_t)(*slot - 1);
}

int32_t et_dictionary_find(const et_dictionary *dictionary, et_span text) {
    return dictionary->count ? (int32_t)*find_slot(dictionary, text) - 1 : -1;
}

void et_dictionary_clear(et_dictionary *dictionary) {
    if (dictionary->count) memset(dictionary->slots, 0, dictionary->slot_count * sizeof *dictionary->slots);
    dictionary->text.length = dictionary->count = 0;
}

void et_dictionary_free(et_dictionary *dictionary) {
    free(dictionary->slots);
    free(dictionary->starts);
    et_text_free(&dictionary->text);
    *dictionary = (et_dictionary){0};
}
