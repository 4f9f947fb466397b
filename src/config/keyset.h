/* A keyset is a section's schema with its includes and one variant laid flat: the keys that it takes. */
#ifndef ET_CONFIG_KEYSET_H
#define ET_CONFIG_KEYSET_H

#include "base/text.h"
#include "config/schema.h"

#include <jansson.h>

enum {
    ET_KEYSET_MAX_PARTS = 32 /* a section, its variant and all that they include */
};

typedef struct {
    const et_schema *schema, *variant;
    const et_schema *parts[ET_KEYSET_MAX_PARTS]; /* the variant's first; a key hides those of later parts */
    size_t count, variant_parts;
} et_keyset;

/* Either may be NULL. */
et_keyset et_keyset_of(const et_schema *schema, const et_schema *variant);
const et_key *et_keyset_key(const et_keyset *keyset, const char *name);
/* Whether the name is `type`, a key, another spelling of one, or ignored or refused by name. */
bool et_keyset_knows(const et_keyset *keyset, const char *name);

/* Starts zeroed. */
typedef struct {
    size_t part, key;
} et_key_cursor;

/* The keys in the order in which they are written, the variant's last and without `type`; then NULL. */
const et_key *et_keyset_next(const et_keyset *keyset, et_key_cursor *cursor);

/* Takes any letter case. NULL if there is no such variant. */
const et_schema *et_variant_named(const et_schema *schema, const char *name);
/* Appends the variants' names as a list of words. */
void et_variant_words(et_text *out, const et_schema *schema);

/* Whether the key holds one section, as opposed to a list or map of them. */
bool et_key_is_section(const et_key *key);
bool et_key_takes_null(const et_key *key);
/* Appends the like of "above 0 and at most 1", or nothing for a key without a range. */
void et_key_describe_range(et_text *out, const et_key *key);

#endif
