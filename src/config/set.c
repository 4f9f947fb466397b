/* --set PATH=VALUE */
#include "config/scalar.h"
#include "config/tree.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    et_config *config;
    et_origin origin;
    const char *rest; /* the part of the path that is still to follow */
} walker;

#define DIGITS "0123456789"
#define refuse(w, err, format, ...)                                                                          \
    et_fail(err, ET_INVALID, "%.300s: " format, (w)->origin.source, __VA_ARGS__)

static const char *item_name(const walker *w, json_t *list, size_t index, et_numeral *buffer) {
    return et_slot_text(w->config, et_at_key(json_array_get(list, index), "name"), buffer);
}

/* A name may hold dots, so the longest one that starts the path wins. Raises `*length` on a better match. */
static void match_name(const walker *w, json_t *list, et_slot *out, size_t *length) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        et_numeral buffer;
        const char *name = item_name(w, list, i, &buffer);
        size_t size = name ? strlen(name) : 0;
        if (size <= *length || strncmp(w->rest, name, size) != 0) continue;
        if (w->rest[size] && w->rest[size] != '.') continue;
        *out = et_at_index(list, i);
        *length = size;
    }
}

static et_status refuse_item(const walker *w, json_t *list, const char *part, et_error *err) {
    et_nearest nearest = {.wanted = part};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = et_get_text(json_array_get(list, i), "name");
        if (name) et_nearest_offer(&nearest, name, strlen(name));
    }
    if (nearest.best)
        return refuse(w, err, "no item of the list is named `%s`; did you mean `%.*s`?", part,
                      nearest.best_length, nearest.best);
    return refuse(w, err,
                  "`%.100s` is neither the name nor the index (from 0) of one of the list's %zu items", part,
                  json_array_size(list));
}

/* Takes the next part of the path as a slot of `container`. */
static et_status step(walker *w, json_t *container, et_slot *out, et_error *err) {
    size_t length = 0, part_length = strcspn(w->rest, ".");
    const char *part;
    ET_ALLOC(part, et_pool_printf(&w->config->pool, "%.*s", (int)part_length, w->rest), err);
    *out = et_at_key(container, part);
    match_name(w, container, out, &length);
    if (container == w->config->root && w->rest[part_length] && !et_slot_get(*out)) {
        const char *key;
        json_t *features;
        json_object_foreach(container, key, features) {
            match_name(w, features, out, &length);
        }
    }
    w->rest += length ? length : part_length;
    if (length) return ET_OK;
    if (!part_length) return refuse(w, err, "%s", "the path has an empty part");
    if (json_is_object(container)) return ET_OK;
    *out = et_at_index(container, strtoul(part, NULL, 10));
    /* The index after the last adds an item. */
    if (strspn(part, DIGITS) == part_length && out->index <= json_array_size(container)) return ET_OK;
    return refuse_item(w, container, part, err);
}

/* Whether the slot is empty, and the path goes on through a numbered item of it. */
static bool starts_list(const walker *w, et_slot slot) {
    size_t digits = strspn(w->rest + 1, DIGITS);
    return digits && w->rest[1 + digits] == '.' && (!et_slot_get(slot) || json_is_null(et_slot_get(slot)));
}

static et_status assign(walker *w, et_slot value, et_error *err) {
    json_t *container = w->config->root;
    for (int depth = 0; depth < ET_CONFIG_MAX_DEPTH; depth++, w->rest++) {
        et_slot slot;
        ET_TRY(step(w, container, &slot, err));
        if (!*w->rest) return et_slot_merge(w->config, slot, value, err);
        if (starts_list(w, slot)) ET_TRY(et_slot_put(w->config, slot, json_array(), w->origin, err));
        container = et_slot_get(slot);
        if (!json_is_array(container)) ET_TRY(et_slot_open(w->config, slot, w->origin, &container, err));
    }
    return refuse(w, err, "the path has more than %d parts", ET_CONFIG_MAX_DEPTH);
}

static et_status check_encoding(const walker *w, const char *assignment, et_error *err) {
    json_error_t problem;
    json_t *text = json_pack_ex(&problem, 0, "s", assignment);
    if (text) {
        json_decref(text);
        return ET_OK;
    }
    if (json_error_code(&problem) != json_error_invalid_utf8) return et_fail_memory(err);
    return refuse(w, err, "%s", "this is not UTF-8 text");
}

static et_status read_value(const walker *w, et_slot slot, const char *yaml, et_error *err) {
    /* One of YAML's own signs, alone, can only be meant as text: a delimiter, say. */
    if (strlen(yaml) == 1 && strchr(",|>#-?:*&!%@`'\" \t", *yaml))
        return et_slot_put(w->config, slot, json_string(yaml), w->origin, err);
    return et_yaml_read(w->config, slot, yaml, strlen(yaml), w->origin, err);
}

et_status et_config_set(et_config *config, const char *assignment, et_error *err) {
    walker w = {.config = config, .origin.order = ++config->sources};
    ET_ALLOC(w.origin.source, et_pool_printf(&config->pool, "--set %s", assignment), err);
    ET_TRY(check_encoding(&w, assignment, err));
    const char *equals = strchr(assignment, '=');
    if (!equals) return refuse(&w, err, "%s", "expected PATH=VALUE, as in trainer.epochs=10");
    ET_ALLOC(w.rest, et_pool_printf(&config->pool, "%.*s", (int)(equals - assignment), assignment), err);
    et_slot value = {0};
    ET_ALLOC(value.parent, json_array(), err);
    et_status status = read_value(&w, value, equals + 1, err);
    if (status == ET_OK) status = assign(&w, value, err);
    json_decref(value.parent);
    return status;
}
