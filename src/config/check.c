/* Walks a config beside its schema: checks what is there and, when resolving, adds what is not. */
#include "config/check.h"

#include "config/scalar.h"
#include "config/words.h"

#include <string.h>

typedef enum {
    CHECKING,
    RESOLVING,
    SPARSE /* checking, and no key is required */
} walk_mode;

typedef struct {
    et_config *config;
    const et_schema *root;
    et_text ignored; /* the names for this walk's notice */
} walker;

static et_status check_section(walker *w, json_t *section, const et_schema *schema, walk_mode mode,
                               et_error *err);

static et_status check_item(walker *w, et_slot slot, const et_key *key, walk_mode mode, et_error *err) {
    if (key->type == ET_KEY_ANY) return ET_OK;
    if (key->type != ET_KEY_SECTION) return et_check_scalar(w->config, slot, key, err);
    json_t *section = et_slot_get(slot);
    bool names_type = slot.key && key->schema->variants && json_is_string(section);
    if (names_type && !et_text_is(slot.parent, slot.key, "auto"))
        ET_TRY(et_slot_open(w->config, slot, (et_origin){0}, &section, err));
    if (!json_is_object(section)) return et_refuse_type(w->config, slot, "a section of keys", err);
    return check_section(w, section, key->schema, key->flags & ET_KEY_SPARSE ? SPARSE : mode, err);
}

/* `none` means null, unless it is a value that the key takes. */
static bool spells_null(const json_t *value, const et_key *key) {
    const char *text = json_string_value(value);
    et_word word;
    return text && key->type != ET_KEY_TEXT && et_words_find("none null", text, &word) &&
           !et_words_find(key->choices, text, &word);
}

static et_status check_value(walker *w, et_slot slot, const et_key *key, walk_mode mode, et_error *err) {
    json_t *value = et_slot_get(slot), *item;
    if (et_key_takes_null(key) && json_is_null(value)) return ET_OK;
    if (et_key_takes_null(key) && spells_null(value, key)) return et_slot_replace(slot, json_null(), err);
    if (key->flags & ET_KEY_AUTO && et_text_is(slot.parent, slot.key, "auto")) return ET_OK;
    if (key->flags & ET_KEY_OR_BOOL && json_is_boolean(value)) return ET_OK;
    bool list = key->flags & ET_KEY_LIST, map = key->flags & ET_KEY_MAP;
    if (key->flags & ET_KEY_ONE_OR_LIST) list = json_is_array(value);
    if (!list && !map) return check_item(w, slot, key, mode, err);
    if (!(list && json_is_array(value)) && !(map && json_is_object(value)))
        return et_refuse_type(w->config, slot, !map ? "a list" : list ? "a list or a map" : "a map", err);
    for (size_t i = 0; i < json_array_size(value); i++)
        ET_TRY(check_item(w, et_at_index(value, i), key, mode, err));
    const char *name;
    json_object_foreach(value, name, item) {
        ET_TRY(check_item(w, et_at_key(value, name), key, mode, err));
    }
    return ET_OK;
}

static et_status refuse_variant(walker *w, et_slot type, const et_schema *schema, et_error *err) {
    et_text names = {0};
    et_variant_words(&names, schema);
    et_status status;
    if (names.failed) {
        status = et_fail_memory(err);
    } else if (et_slot_get(type)) {
        status = et_check_choice(w->config, type, names.data, schema->unsupported_variants, err);
    } else {
        et_text cause = {0};
        et_text_puts(&cause, "is required; the choices are ");
        et_words_list(&cause, names.data, "");
        status = et_refuse_with(w->config, type, &cause, err);
    }
    et_text_free(&names);
    return status;
}

static et_status select_variant(walker *w, json_t *section, const et_schema *schema, walk_mode mode,
                                const et_schema **variant, et_error *err) {
    et_slot type = et_at_key(section, "type");
    if (json_is_null(et_slot_get(type))) json_object_del(section, "type");
    *variant = et_variant_of(schema, section);
    if (!*variant) return refuse_variant(w, type, schema, err);
    if (!et_slot_get(type) && mode != RESOLVING) return ET_OK;
    if (et_text_is(section, "type", (*variant)->name)) return ET_OK;
    return et_slot_replace(type, json_string((*variant)->name), err);
}

static et_status apply_aliases(walker *w, json_t *section, const et_keyset *keyset, et_error *err) {
    for (size_t i = 0; i < keyset->count; i++) {
        et_word alias;
        for (const char *aliases = keyset->parts[i]->aliases; et_words_next(&aliases, &alias);)
            if (et_get(section, alias.name) && !et_keyset_key(keyset, alias.name))
                ET_TRY(et_slot_move(w->config, et_at_key(section, alias.value),
                                    et_at_key(section, alias.name), err));
    }
    return ET_OK;
}

/* Puts a value that a schema spells in YAML. Most are plain scalars, which need no parser. */
static et_status put_yaml(walker *w, et_slot slot, const char *yaml, bool is_text, et_error *err) {
    if (*yaml && strchr("[{'\"", *yaml))
        return et_yaml_read(w->config, slot, yaml, strlen(yaml), (et_origin){0}, err);
    bool as_written = is_text && strcmp(yaml, "null") != 0;
    return et_slot_replace(slot, as_written ? json_string(yaml) : et_scalar_read(yaml), err);
}

static et_status equals_yaml(walker *w, const json_t *value, const char *yaml, bool *equal, et_error *err) {
    et_slot slot = {0};
    ET_ALLOC(slot.parent, json_array(), err);
    et_status status = put_yaml(w, slot, yaml, false, err);
    const json_t *other = et_slot_get(slot);
    if (json_is_number(value) && json_is_number(other))
        *equal = json_number_value(value) == json_number_value(other);
    else
        *equal = json_equal(value, other);
    json_decref(slot.parent);
    return status;
}

static et_status note_ignored(walker *w, const char *name, et_error *err) {
    if (et_get(w->config->ignored, name)) return ET_OK;
    et_text_printf(&w->ignored, "%s%s", w->ignored.length ? ", " : "", name);
    return et_slot_replace(et_at_key(w->config->ignored, name), json_true(), err);
}

/* Passes a key that the section does not take only if it can be dropped. */
static et_status check_stranger(walker *w, et_slot slot, const et_keyset *keyset, et_error *err) {
    et_word word, refused = {"", ""};
    for (size_t i = 0; i < keyset->count; i++) {
        if (et_words_have(keyset->parts[i]->ignored, slot.key)) return note_ignored(w, slot.key, err);
        for (const char *words = keyset->parts[i]->unsupported; et_words_next(&words, &word);) {
            if (strcmp(word.name, slot.key) != 0) continue;
            bool harmless = false;
            if (*word.value) ET_TRY(equals_yaml(w, et_slot_get(slot), word.value, &harmless, err));
            if (harmless) return ET_OK;
            if (!*refused.name) refused = word;
        }
    }
    if (!*refused.name) return et_refuse_unknown(w->config, slot, keyset, w->root, err);
    return et_slot_fail(w->config, slot, err, "this key of Ludwig's is not supported; remove it%s%s",
                        *refused.value ? " or set it to " : "", refused.value);
}

/* Null then says no more than leaving the key out: it is an empty section, or a default that means `auto`. */
static bool null_is_blank(const et_key *key) {
    return et_key_takes_null(key) ? key->flags & ET_KEY_AUTO && !key->fallback : key->type == ET_KEY_SECTION;
}

static et_status check_keys(walker *w, json_t *section, const et_keyset *keyset, walk_mode mode,
                            et_error *err) {
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe(section, next, name, value) {
        if (keyset->variant && strcmp(name, "type") == 0) continue;
        const et_key *key = et_keyset_key(keyset, name);
        bool is_blank = key && json_is_null(value) && null_is_blank(key);
        if (!key) ET_TRY(check_stranger(w, et_at_key(section, name), keyset, err));
        if (!key || is_blank)
            json_object_del(section, name);
        else
            ET_TRY(check_value(w, et_at_key(section, name), key, mode, err));
    }
    return ET_OK;
}

static et_status add_default(walker *w, et_slot slot, const et_key *key, et_error *err) {
    if (key->fallback)
        ET_TRY(put_yaml(w, slot, key->fallback, key->type == ET_KEY_TEXT, err));
    else
        ET_TRY(et_slot_replace(slot, et_key_takes_null(key) ? json_null() : json_object(), err));
    return check_value(w, slot, key, RESOLVING, err);
}

static et_status check_absent(walker *w, json_t *section, const et_keyset *keyset, walk_mode mode,
                              et_error *err) {
    /* Until a config is resolved, its top level may still be completed, as by inferring features. */
    if (mode == SPARSE || (mode == CHECKING && section == w->config->root)) return ET_OK;
    et_key_cursor cursor = {0};
    for (const et_key *key; (key = et_keyset_next(keyset, &cursor)) != NULL;) {
        et_slot slot = et_at_key(section, key->name);
        if (et_slot_get(slot) || key->flags & ET_KEY_OPTIONAL) continue;
        if (key->flags & ET_KEY_REQUIRED) return et_slot_fail(w->config, slot, err, "is required");
        if (mode == RESOLVING) ET_TRY(add_default(w, slot, key, err));
    }
    return ET_OK;
}

static et_status move_to_end(json_t *section, const char *name, et_error *err) {
    json_t *value = json_incref(json_object_get(section, name));
    if (!value) return ET_OK;
    json_object_del(section, name);
    return et_slot_replace(et_at_key(section, name), value, err);
}

/* In place, since origins go by a map's address. A variant's `name` and `type` come first. */
static et_status order_keys(json_t *section, const et_keyset *keyset, et_error *err) {
    if (keyset->variant) {
        ET_TRY(move_to_end(section, "name", err));
        ET_TRY(move_to_end(section, "type", err));
    }
    et_key_cursor cursor = {0};
    for (const et_key *key; (key = et_keyset_next(keyset, &cursor)) != NULL;)
        if (!keyset->variant || strcmp(key->name, "name") != 0) ET_TRY(move_to_end(section, key->name, err));
    return ET_OK;
}

static et_status check_section(walker *w, json_t *section, const et_schema *schema, walk_mode mode,
                               et_error *err) {
    const et_schema *variant = NULL;
    if (schema->variants) ET_TRY(select_variant(w, section, schema, mode, &variant, err));
    et_keyset keyset = et_keyset_of(schema, variant);
    ET_TRY(apply_aliases(w, section, &keyset, err));
    ET_TRY(check_keys(w, section, &keyset, mode, err));
    ET_TRY(check_absent(w, section, &keyset, mode, err));
    return mode == RESOLVING ? order_keys(section, &keyset, err) : ET_OK;
}

static et_status walk(et_config *config, const et_schema *schema, walk_mode mode, const et_notices *notices,
                      et_error *err) {
    walker w = {.config = config, .root = schema};
    et_status status = check_section(&w, config->root, schema, mode, err);
    if (status == ET_OK && w.ignored.failed) status = et_fail_memory(err);
    if (status == ET_OK && w.ignored.length)
        et_notice(notices, "ignoring config keys that change no result in Etude: %s", w.ignored.data);
    et_text_free(&w.ignored);
    return status;
}

et_status et_config_check(et_config *config, const et_schema *schema, const et_notices *notices,
                          et_error *err) {
    return walk(config, schema, CHECKING, notices, err);
}

et_status et_config_resolve(et_config *config, const et_schema *schema, const et_notices *notices,
                            et_error *err) {
    return walk(config, schema, RESOLVING, notices, err);
}
