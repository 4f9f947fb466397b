#include "config/tree.h"

#include "config/scalar.h"
#include "config/words.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    char text[24];
} label;

static label address_of(const json_t *value) {
    label out;
    snprintf(out.text, sizeof out.text, "%p", (const void *)value);
    return out;
}

/* A map in a list is known by its address, so that it keeps its origin when the list is rearranged. */
static const char *slot_name(et_slot slot, label *buffer) {
    if (slot.key) return slot.key;
    if (json_is_object(et_slot_get(slot)))
        *buffer = address_of(et_slot_get(slot));
    else
        snprintf(buffer->text, sizeof buffer->text, "%zu", slot.index);
    return buffer->text;
}

et_origin et_slot_origin(const et_config *config, et_slot slot) {
    label buffer;
    const json_t *slots = json_object_get(config->index, address_of(slot.parent).text);
    const json_t *position = json_object_get(slots, slot_name(slot, &buffer));
    if (!position) return (et_origin){0};
    et_origin origin = config->origins[json_integer_value(position)];
    if (origin.value != et_slot_get(slot)) origin.spelling = NULL;
    return origin;
}

const char *et_slot_text(const et_config *config, et_slot slot, et_numeral *buffer) {
    const json_t *value = et_slot_get(slot);
    if (!value || json_is_object(value) || json_is_array(value)) return NULL;
    if (json_is_string(value)) return json_string_value(value);
    const char *spelling = et_slot_origin(config, slot).spelling;
    if (spelling) return spelling;
    *buffer = et_numeral_of(value);
    return buffer->text;
}

et_status et_slot_replace(et_slot slot, json_t *value, et_error *err) {
    int failed = 0;
    if (slot.key)
        failed = json_object_set_new(slot.parent, slot.key, value);
    else if (slot.index < json_array_size(slot.parent))
        failed = json_array_set_new(slot.parent, slot.index, value);
    else
        failed = json_array_append_new(slot.parent, value);
    return failed ? et_fail_memory(err) : ET_OK;
}

et_status et_slot_put(et_config *config, et_slot slot, json_t *value, et_origin origin, et_error *err) {
    ET_TRY(et_slot_replace(slot, value, err));
    label buffer, parent = address_of(slot.parent);
    if (!json_object_get(config->index, parent.text) &&
        (json_array_append(config->held, slot.parent) ||
         json_object_set_new(config->index, parent.text, json_object())))
        return et_fail_memory(err);
    et_origin *origins = et_pool_grow(&config->pool, config->origins, config->origin_count, sizeof origin);
    if (!origins || json_array_append(config->held, value)) return et_fail_memory(err);
    config->origins = origins;
    origin.value = value;
    origins[config->origin_count] = origin;
    et_slot entry = et_at_key(json_object_get(config->index, parent.text), slot_name(slot, &buffer));
    return et_slot_replace(entry, json_integer((json_int_t)config->origin_count++), err);
}

et_status et_slot_open(et_config *config, et_slot slot, et_origin origin, json_t **map, et_error *err) {
    json_t *old = *map = et_slot_get(slot);
    if (json_is_object(old)) return ET_OK;
    ET_ALLOC(*map, json_object(), err);
    if (json_is_string(old) && strcmp(json_string_value(old), "auto") != 0) {
        origin = et_slot_origin(config, slot);
        et_status status = et_slot_put(config, et_at_key(*map, "type"), json_incref(old), origin, err);
        if (status != ET_OK) {
            json_decref(*map);
            return status;
        }
    }
    return et_slot_put(config, slot, *map, origin, err);
}

et_status et_slot_import(et_config *config, et_slot to, const et_config *other, et_slot from, et_error *err) {
    json_t *source = et_slot_get(from), *copy, *item;
    if (json_is_object(source))
        copy = json_object();
    else
        copy = json_is_array(source) ? json_array() : json_copy(source);
    ET_TRY(et_slot_put(config, to, copy, et_slot_origin(other, from), err));
    const char *key;
    json_object_foreach(source, key, item) {
        ET_TRY(et_slot_import(config, et_at_key(copy, key), other, et_at_key(source, key), err));
    }
    for (size_t i = 0; i < json_array_size(source); i++)
        ET_TRY(et_slot_import(config, et_at_index(copy, i), other, et_at_index(source, i), err));
    return ET_OK;
}

et_status et_slot_copy(et_config *config, et_slot to, et_slot from, et_error *err) {
    return et_slot_import(config, to, config, from, err);
}

static et_status share(et_config *config, et_slot to, et_slot from, et_error *err) {
    return et_slot_put(config, to, json_incref(et_slot_get(from)), et_slot_origin(config, from), err);
}

/* Whether both sections, or names that stand for one, choose a type, and not the same. */
static bool types_differ(const json_t *a, const json_t *b) {
    const char *first = json_is_string(a) ? json_string_value(a) : et_get_text(a, "type");
    const char *second = et_get_text(b, "type");
    return first && second && !et_same_word(first, second);
}

et_status et_slot_merge(et_config *config, et_slot to, et_slot from, et_error *err) {
    json_t *source = et_slot_get(from), *target = et_slot_get(to), *item;
    if (!json_is_object(source) || types_differ(target, source)) return share(config, to, from, err);
    ET_TRY(et_slot_open(config, to, et_slot_origin(config, from), &target, err));
    const char *key;
    json_object_foreach(source, key, item) {
        ET_TRY(et_slot_merge(config, et_at_key(target, key), et_at_key(source, key), err));
    }
    return ET_OK;
}

static et_status move_keys(et_config *config, json_t *target, json_t *source, et_error *err) {
    for (void *first; (first = json_object_iter(source)) != NULL;) {
        const char *key = json_object_iter_key(first);
        ET_TRY(et_slot_move(config, et_at_key(target, key), et_at_key(source, key), err));
    }
    return ET_OK;
}

et_status et_slot_move(et_config *config, et_slot to, et_slot from, et_error *err) {
    json_t *source = et_slot_get(from), *target = et_slot_get(to);
    if (!source) return ET_OK;
    et_origin mine = et_slot_origin(config, from), other = et_slot_origin(config, to);
    if (json_is_object(source) && json_is_object(target)) {
        ET_TRY(move_keys(config, target, source, err));
    } else if (!target || mine.order > other.order || (mine.order == other.order && json_is_null(target))) {
        ET_TRY(share(config, to, from, err));
    } else if (mine.order == other.order && !json_is_null(source) && !json_equal(source, target)) {
        if (!other.line) return et_slot_fail(config, from, err, "repeats `%s`; keep one of them", to.key);
        return et_slot_fail(config, from, err, "repeats `%s` of line %d; keep one of them", to.key,
                            other.line);
    }
    json_object_del(from.parent, from.key);
    return ET_OK;
}
