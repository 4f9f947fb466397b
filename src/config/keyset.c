#include "config/keyset.h"

#include "config/config.h"
#include "config/scalar.h"
#include "config/words.h"

#include <math.h>
#include <string.h>

static void add_part(et_keyset *keyset, const et_schema *part) {
    if (!part || keyset->count == ET_KEYSET_MAX_PARTS) return;
    for (size_t i = 0; i < keyset->count; i++)
        if (keyset->parts[i] == part) return;
    keyset->parts[keyset->count++] = part;
    for (const et_schema *const *include = part->includes; include && *include; include++)
        add_part(keyset, *include);
}

et_keyset et_keyset_of(const et_schema *schema, const et_schema *variant) {
    et_keyset keyset = {.schema = schema, .variant = variant};
    add_part(&keyset, variant);
    keyset.variant_parts = keyset.count;
    add_part(&keyset, schema);
    return keyset;
}

static bool is_selector(const et_keyset *keyset, const char *name) {
    return keyset->schema && keyset->schema->variants && strcmp(name, "type") == 0;
}

const et_key *et_keyset_key(const et_keyset *keyset, const char *name) {
    if (is_selector(keyset, name)) return NULL;
    for (size_t i = 0; i < keyset->count; i++)
        for (const et_key *key = keyset->parts[i]->keys; key && key->name; key++)
            if (strcmp(key->name, name) == 0) return key;
    return NULL;
}

bool et_keyset_knows(const et_keyset *keyset, const char *name) {
    if (is_selector(keyset, name) || et_keyset_key(keyset, name)) return true;
    for (size_t i = 0; i < keyset->count; i++) {
        const et_schema *part = keyset->parts[i];
        et_word word;
        if (et_words_find(part->aliases, name, &word) || et_words_have(part->ignored, name) ||
            et_words_find(part->unsupported, name, &word))
            return true;
    }
    return false;
}

const et_key *et_keyset_next(const et_keyset *keyset, et_key_cursor *cursor) {
    for (; cursor->part < keyset->count; cursor->part++, cursor->key = 0) {
        size_t part = keyset->variant_parts + cursor->part;
        const et_key *keys = keyset->parts[part < keyset->count ? part : part - keyset->count]->keys;
        while (keys && keys[cursor->key].name) {
            const et_key *key = &keys[cursor->key++];
            if (et_keyset_key(keyset, key->name) == key) return key;
        }
    }
    return NULL;
}

const et_schema *et_variant_named(const et_schema *schema, const char *name) {
    et_word alias;
    if (name && et_words_find(schema->variant_aliases, name, &alias)) name = alias.value;
    for (const et_schema *const *variant = schema->variants; name && variant && *variant; variant++)
        if (et_same_word((*variant)->name, name)) return *variant;
    return NULL;
}

const et_schema *et_variant_of(const et_schema *schema, const json_t *section) {
    const json_t *type = json_is_object(section) ? et_get(section, "type") : section;
    return et_variant_named(schema,
                            !type || json_is_null(type) ? schema->default_variant : json_string_value(type));
}

void et_variant_words(et_text *out, const et_schema *schema) {
    for (const et_schema *const *variant = schema->variants; *variant; variant++)
        et_text_printf(out, "%s ", (*variant)->name);
}

bool et_key_is_section(const et_key *key) {
    return key->type == ET_KEY_SECTION && !(key->flags & (ET_KEY_LIST | ET_KEY_MAP));
}

bool et_key_takes_null(const et_key *key) {
    if (key->flags & ET_KEY_NULLABLE) return true;
    return !key->fallback && !(key->flags & ET_KEY_REQUIRED) && !et_key_is_section(key);
}

void et_key_describe_range(et_text *out, const et_key *key) {
    if (key->min == 0 && key->max == 0) return;
    if (isfinite(key->min))
        et_text_printf(out, "%s %s%s", key->flags & ET_KEY_ABOVE_MIN ? "above" : "at least",
                       et_numeral_of_number(key->min).text, isfinite(key->max) ? " and " : "");
    if (isfinite(key->max))
        et_text_printf(out, "%s %s", key->flags & ET_KEY_BELOW_MAX ? "below" : "at most",
                       et_numeral_of_number(key->max).text);
}
