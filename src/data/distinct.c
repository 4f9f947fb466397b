/* Levels are dealt by their hash into groups small enough for the processor's cache, so that working files
 * are read and written in sequence and the time stays linear. */
#include "data/distinct.h"

#include "data/spool.h"

enum {
    LEVELS_PER_GROUP = 1 << 16,
    MOST_GROUPS = 1 << 10
};

typedef struct {
    const char *text;
    uint32_t hash, position;
} entry;

typedef struct {
    uint32_t count;
    uint32_t ends[MOST_GROUPS]; /* of each group among the entries; while dealing, how far it is filled */
    entry *entries;
} grouping;

/* Without entries, it only counts. Returns the bytes of all texts. */
static uint64_t deal(const et_pieces *pieces, grouping *groups) {
    uint64_t bytes = 0;
    uint32_t position = 0;
    for (size_t i = 0; i < pieces->count; i++) {
        et_packed piece = pieces->get(pieces->user, i);
        for (uint32_t level = 0; level < piece.level_count; level++, position++) {
            bool missing;
            et_span text = et_packed_level(&piece, &missing);
            uint64_t hash = et_hash(text.text, text.length, 0);
            uint32_t place = groups->ends[(hash >> 32) * groups->count >> 32]++;
            if (groups->entries) groups->entries[place] = (entry){text.text, (uint32_t)hash, position};
            bytes += text.length + 1;
        }
    }
    return bytes;
}

static size_t slots_for(uint32_t count) {
    size_t slots = 2;
    while (slots < 2 * (size_t)count) slots *= 2;
    return slots;
}

/* Sets the id of each repeated level to the position of the first like it, plus one. Returns their bytes. */
static uint64_t mark_repeats(const entry *entries, uint32_t count, uint32_t *slots, uint32_t *ids) {
    size_t mask = slots_for(count) - 1;
    uint64_t bytes = 0;
    memset(slots, 0, (mask + 1) * sizeof *slots);
    for (uint32_t i = 0; i < count; i++) {
        const entry *next = &entries[i], *first = NULL;
        size_t slot = next->hash & mask;
        for (; slots[slot]; slot = (slot + 1) & mask) {
            first = &entries[slots[slot] - 1];
            if (first->hash == next->hash && !strcmp(first->text, next->text)) break;
        }
        if (first && slots[slot]) {
            ids[next->position] = first->position + 1;
            bytes += strlen(next->text) + 1;
        } else {
            slots[slot] = i + 1;
        }
    }
    return bytes;
}

et_status et_number_levels(const et_pieces *pieces, uint32_t *ids, et_distinct *out, const char *folder,
                           et_error *err) {
    *out = (et_distinct){0};
    if (!pieces->level_count) return ET_OK;
    grouping groups = {.count = ET_MIN(pieces->level_count / LEVELS_PER_GROUP + 1, MOST_GROUPS)};
    out->bytes = deal(pieces, &groups);
    uint32_t largest = 0;
    for (uint32_t i = 0, start = 0; i < groups.count; i++) {
        uint32_t size = groups.ends[i];
        groups.ends[i] = start;
        start += size;
        largest = ET_MAX(largest, size);
    }

    et_scratch entries, slots = {0};
    et_status status = et_scratch_new(&entries, pieces->level_count * sizeof(entry), folder, err);
    if (status == ET_OK) status = et_scratch_new(&slots, slots_for(largest) * sizeof(uint32_t), folder, err);
    if (status == ET_OK) {
        groups.entries = entries.data;
        deal(pieces, &groups);
        for (uint32_t i = 0, start = 0; i < groups.count; start = groups.ends[i++])
            out->bytes -= mark_repeats(groups.entries + start, groups.ends[i] - start, slots.data, ids);
        for (uint32_t i = 0; i < pieces->level_count; i++) ids[i] = ids[i] ? ids[ids[i] - 1] : out->count++;
    }
    et_scratch_free(&entries);
    et_scratch_free(&slots);
    return status;
}
