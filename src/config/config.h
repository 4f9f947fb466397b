/* A config: a JSON tree that remembers where each of its keys was written. */
#ifndef ET_CONFIG_CONFIG_H
#define ET_CONFIG_CONFIG_H

#include "base/error.h"
#include "base/notice.h"
#include "base/text.h"
#include "config/schema.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct et_config et_config;

et_status et_config_new(et_config **out, et_error *err);
/* Starts from a copy of the map `tree`, such as a config stored with a model. `origin` names it in messages.
 */
et_status et_config_from_json(et_config **out, const json_t *tree, const char *origin, et_error *err);
void et_config_free(et_config *config); /* accepts NULL */
/* Always a map. Components add their choices to it directly. */
json_t *et_config_root(const et_config *config);

/* Each merges into the config; what comes later wins. `origin` names the source in messages. */
et_status et_config_read_file(et_config *config, const char *path, et_error *err);
et_status et_config_read_text(et_config *config, const char *yaml, size_t size, const char *origin,
                              et_error *err);
/* `assignment` is PATH=VALUE with a YAML value. A part of the path is a key, an index into a list, or the
 * `name` of an item in a list; a first part that names a feature addresses that feature. */
et_status et_config_set(et_config *config, const char *assignment, et_error *err);

/* Refuses unknown, repeated, mistyped and out-of-range keys, and brings values into their schema's form.
 * Adds no defaults, so that callers can still see what the user chose. */
et_status et_config_check(et_config *config, const et_schema *schema, const et_notices *notices,
                          et_error *err);
/* Checks, then adds every default and puts the keys in the schema's order. Pointers into the tree that were
 * taken before are no longer valid. */
et_status et_config_resolve(et_config *config, const et_schema *schema, const et_notices *notices,
                            et_error *err);

/* Sets "FILE:LINE: FULL.PATH.KEY: MESSAGE" for a key of any map in the tree (NULL: the map itself). */
void et_config_blame(const et_config *config, const json_t *section, const char *key, et_error *err,
                     const char *format, ...) ET_PRINTF(5, 6);
#define et_config_fail(config, section, key, err, ...)                                                       \
    (et_config_blame(config, section, key, err, __VA_ARGS__), ET_INVALID)

/* Appends YAML that reads back to exactly `value`. */
void et_yaml_write(et_text *out, const json_t *value);

/* Reading a resolved section, where every key is present and of its declared type. */
static inline const json_t *et_get(const json_t *section, const char *key) {
    return json_object_get(section, key);
}
static inline bool et_get_bool(const json_t *section, const char *key) {
    return json_is_true(et_get(section, key));
}
static inline int64_t et_get_int(const json_t *section, const char *key) {
    return json_integer_value(et_get(section, key));
}
static inline double et_get_real(const json_t *section, const char *key) {
    return json_number_value(et_get(section, key));
}
/* NULL for null. */
static inline const char *et_get_text(const json_t *section, const char *key) {
    return json_string_value(et_get(section, key));
}
bool et_text_is(const json_t *section, const char *key, const char *expected);
/* Whether the key holds a value other than null and `auto`. */
bool et_is_chosen(const json_t *section, const char *key);
/* The position of the key's value among the space-separated `choices`, or -1. */
int et_get_choice(const json_t *section, const char *key, const char *choices);

/* The variant that a section, or a name in its place, selects; the default one if it selects none. */
const et_schema *et_variant_of(const et_schema *schema, const json_t *section);

#endif
