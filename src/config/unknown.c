/* Tells the user what an unknown key may have been meant as, or where it belongs. */
#include "config/check.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_PLACES = 3,
    DEEPEST_PLACE = 4,
    LONGEST_PLACE = 200
};

/* The paths of the sections that take a key. */
typedef struct {
    const char *wanted;
    char paths[MOST_PLACES][LONGEST_PLACE];
    size_t count;
} places;

static void add_place(places *found, const char *path) {
    for (size_t i = 0; i < found->count; i++)
        if (strcmp(found->paths[i], path) == 0) return;
    if (found->count < MOST_PLACES) snprintf(found->paths[found->count++], LONGEST_PLACE, "%s", path);
}

static void search_section(places *found, const et_schema *schema, const char *path, int depth);

/* Looks in the sections that lie exactly `depth` levels below the keyset. */
static void search_keyset(places *found, const et_keyset *keyset, const char *path, int depth) {
    if (!depth) {
        if (et_keyset_key(keyset, found->wanted)) add_place(found, path);
        return;
    }
    et_key_cursor cursor = {0};
    for (const et_key *key; (key = et_keyset_next(keyset, &cursor)) != NULL;) {
        if (key->type != ET_KEY_SECTION) continue;
        char inner[LONGEST_PLACE];
        snprintf(inner, sizeof inner, "%.120s%s%.60s%s", path, *path ? "." : "", key->name,
                 et_key_is_section(key) ? "" : ".*");
        search_section(found, key->schema, inner, depth - 1);
    }
}

static void search_section(places *found, const et_schema *schema, const char *path, int depth) {
    const et_schema *const *variant = schema->variants;
    do {
        et_keyset keyset = et_keyset_of(schema, variant ? *variant : NULL);
        search_keyset(found, &keyset, path, depth);
    } while (variant && *++variant);
}

/* The likeliest place is just below this section; after that, the shallowest anywhere. */
static bool name_other_sections(et_text *cause, const char *name, const et_keyset *keyset,
                                const et_schema *root) {
    places found = {.wanted = name};
    search_keyset(&found, keyset, "", 1);
    for (int depth = 0; depth <= DEEPEST_PLACE && !found.count; depth++)
        search_section(&found, root, "", depth);
    for (size_t i = 0; i < found.count; i++) {
        et_text_puts(cause, i ? " or " : "; it belongs ");
        if (*found.paths[i])
            et_text_printf(cause, "under `%s`", found.paths[i]);
        else
            et_text_puts(cause, "at the top level");
    }
    return found.count;
}

static bool name_other_variants(et_text *cause, et_slot slot, const et_keyset *keyset) {
    size_t count = 0;
    for (const et_schema *const *variant = keyset->schema->variants; variant && *variant; variant++) {
        et_keyset other = et_keyset_of(keyset->schema, *variant);
        if (!et_keyset_key(&other, slot.key)) continue;
        if (!count++)
            et_text_printf(cause, "the %stype `%s` does not use this key; it belongs to the type ",
                           et_get(slot.parent, "type") ? "" : "default ", keyset->variant->name);
        et_text_printf(cause, "%s`%s`", count > 1 ? " or " : "", (*variant)->name);
    }
    return count;
}

static bool name_nearest(et_text *cause, const char *name, const et_keyset *keyset) {
    et_nearest nearest = {.wanted = name};
    if (keyset->variant) et_nearest_offer(&nearest, "type", strlen("type"));
    et_key_cursor cursor = {0};
    for (const et_key *key; (key = et_keyset_next(keyset, &cursor)) != NULL;)
        et_nearest_offer(&nearest, key->name, strlen(key->name));
    if (nearest.best) et_text_printf(cause, "; did you mean `%.*s`?", nearest.best_length, nearest.best);
    return nearest.best;
}

static void name_all(et_text *cause, const et_keyset *keyset) {
    size_t count = keyset->variant != NULL;
    et_text_puts(cause, count ? "; the keys here are type" : "");
    et_key_cursor cursor = {0};
    for (const et_key *key; (key = et_keyset_next(keyset, &cursor)) != NULL;)
        et_text_printf(cause, "%s%s", count++ ? ", " : "; the keys here are ", key->name);
}

et_status et_refuse_unknown(const et_config *config, et_slot slot, const et_keyset *keyset,
                            const et_schema *root, et_error *err) {
    et_text cause = {0};
    if (!name_other_variants(&cause, slot, keyset)) {
        et_text_puts(&cause, "unknown key");
        bool is_elsewhere = name_other_sections(&cause, slot.key, keyset, root);
        if (!name_nearest(&cause, slot.key, keyset) && !is_elsewhere) name_all(&cause, keyset);
    }
    return et_refuse_with(config, slot, &cause, err);
}
