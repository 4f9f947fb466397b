#include "config/idle.h"

#include "base/json.h"
#include "base/pool.h"
#include "config/keyset.h"
#include "config/scalar.h"
#include "config/words.h"

#include <string.h>

typedef struct {
    const et_config *config;
    const et_notices *notices;
    json_t *told; /* the names that have had their notice */
} auditor;

/* A list of layers inherits from the section that holds it, so a condition looks at both. */
typedef struct {
    const json_t *own, *outer;
    const json_t *written; /* what the user gave for `own`, or NULL */
} place;

static const char *text_of(const json_t *value, et_numeral *buffer) {
    if (json_is_string(value)) return json_string_value(value);
    if (json_is_array(value) || json_is_object(value)) return "set";
    *buffer = et_numeral_of(value);
    return buffer->text;
}

typedef struct {
    et_word word; /* the key, and its values as a list of words */
    bool negated;
} condition;

static bool next_condition(const char **conditions, condition *out) {
    if (!et_words_next(conditions, &out->word)) return false;
    char *mark = strchr(out->word.name, '!');
    out->negated = mark != NULL;
    if (mark) *mark = '\0';
    while ((mark = strchr(out->word.value, '|')) != NULL) *mark = ' ';
    return true;
}

static bool holds_in(const condition *wanted, const json_t *section) {
    const json_t *value = et_get(section, wanted->word.name);
    et_numeral buffer;
    return !value || et_words_have(wanted->word.value, text_of(value, &buffer)) != wanted->negated;
}

static bool holds(const condition *wanted, place at) {
    const char *name;
    json_t *list;
    json_object_foreach((json_t *)at.own, name, list) {
        for (size_t i = 0; i < json_array_size(list); i++)
            if (!holds_in(wanted, json_array_get(list, i))) return false;
    }
    return holds_in(wanted, et_get(at.own, wanted->word.name) ? at.own : at.outer);
}

/* Whether the rule applies. `cause` then says why, by the first of its keys that the place has. */
static bool applies(const et_idle *rule, place at, et_error *cause) {
    bool has_cause = !rule->conditions;
    et_error_set(cause, "has no effect here");
    condition each;
    for (const char *conditions = rule->conditions; next_condition(&conditions, &each);) {
        if (!holds(&each, at)) return false;
        const json_t *value = et_get(et_get(at.own, each.word.name) ? at.own : at.outer, each.word.name);
        et_numeral buffer;
        if (!value || has_cause) continue;
        et_error_set(cause, "has no effect while `%s` is %s", each.word.name, text_of(value, &buffer));
        has_cause = true;
    }
    return has_cause;
}

/* Sets `*differs`, and never clears it. */
static et_status compare_with_default(const json_t *value, const et_key *key, bool *differs, et_error *err) {
    const char *fallback = key->fallback ? key->fallback : "null", *text = json_string_value(value);
    if (!value) return ET_OK;
    if (json_is_object(value)) {
        for (const et_key *inner = key->schema->keys; inner->name; inner++)
            ET_TRY(compare_with_default(et_get(value, inner->name), inner, differs, err));
    } else if (text) {
        size_t quotes = *fallback == '\'', length = strlen(fallback) - 2 * quotes;
        *differs |= strlen(text) != length || strncmp(text, fallback + quotes, length) != 0;
    } else {
        json_t *usual;
        ET_ALLOC(usual, et_scalar_read(fallback), err);
        *differs |= json_is_number(usual) && json_is_number(value)
                        ? json_number_value(value) != json_number_value(usual)
                        : value != usual;
        json_decref(usual);
    }
    return ET_OK;
}

static et_status apply_rule(auditor *self, const et_idle *rule, const et_keyset *keyset, place at,
                            et_error *err) {
    et_error cause, note;
    if (!applies(rule, at, &cause)) return ET_OK;
    et_word word;
    for (const char *keys = rule->keys; et_words_next(&keys, &word);) {
        const et_key *key = et_keyset_key(keyset, word.name);
        bool differs = false;
        if (!key || !et_get(at.written, key->name) || et_get(self->told, key->name)) continue;
        ET_TRY(compare_with_default(et_get(at.own, key->name), key, &differs, err));
        if (!differs) continue;
        ET_TRY(et_json_set(self->told, key->name, json_true(), err));
        et_config_blame(self->config, at.own, key->name, &note, "%s", cause.message);
        et_notice(self->notices, "%s", note.message);
    }
    return ET_OK;
}

/* Features go by name, since resolving may have dropped some. */
static const json_t *written_item(const json_t *written, const json_t *item, size_t index) {
    const char *name = et_get_text(item, "name");
    while (name && index < json_array_size(written) &&
           !et_text_is(json_array_get(written, index), "name", name))
        index++;
    return json_array_get(written, index);
}

static et_status audit(auditor *self, const et_schema *schema, place at, et_error *err) {
    if (!json_is_object(at.own) || !at.written) return ET_OK;
    et_keyset keyset = et_keyset_of(schema, schema->variants ? et_variant_of(schema, at.own) : NULL);
    for (size_t i = 0; i < keyset.count; i++)
        for (const et_idle *rule = keyset.parts[i]->idle; rule && rule->keys; rule++)
            ET_TRY(apply_rule(self, rule, &keyset, at, err));
    et_key_cursor cursor = {0};
    for (const et_key *key; (key = et_keyset_next(&keyset, &cursor)) != NULL;) {
        if (key->type != ET_KEY_SECTION) continue;
        const json_t *value = et_get(at.own, key->name), *written = et_get(at.written, key->name);
        /* A lone sparse section holds defaults, which are judged where they land. */
        if (et_key_is_section(key) && !(key->flags & ET_KEY_SPARSE))
            ET_TRY(audit(self, key->schema, (place){value, NULL, written}, err));
        for (size_t i = 0; i < json_array_size(value); i++) {
            const json_t *item = json_array_get(value, i);
            ET_TRY(audit(self, key->schema, (place){item, at.own, written_item(written, item, i)}, err));
        }
    }
    return ET_OK;
}

et_status et_notice_idle_keys(const et_config *config, const json_t *written, const et_schema *schema,
                              const et_notices *notices, et_error *err) {
    if (!notices) return ET_OK;
    auditor self = {config, notices, NULL};
    ET_ALLOC(self.told, json_object(), err);
    et_status status = audit(&self, schema, (place){et_config_root(config), NULL, written}, err);
    json_decref(self.told);
    return status;
}
