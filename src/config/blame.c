/* Messages that name a key's source, line and path. */
#include "config/scalar.h"
#include "config/tree.h"

#include <stdarg.h>
#include <stdio.h>

/* The slots that lead from the top of a tree to one of its values. */
typedef struct {
    et_slot steps[ET_CONFIG_MAX_DEPTH + 2];
    size_t count;
} trail;

static bool find(trail *path, json_t *from, const json_t *wanted);

static bool find_through(trail *path, et_slot step, const json_t *wanted) {
    path->steps[path->count++] = step;
    if (find(path, et_slot_get(step), wanted)) return true;
    path->count--;
    return false;
}

static bool find(trail *path, json_t *from, const json_t *wanted) {
    if (from == wanted) return true;
    if (path->count > ET_CONFIG_MAX_DEPTH) return false;
    const char *key;
    json_t *item;
    json_object_foreach(from, key, item) {
        if (find_through(path, et_at_key(from, key), wanted)) return true;
    }
    for (size_t i = 0; i < json_array_size(from); i++)
        if (find_through(path, et_at_index(from, i), wanted)) return true;
    return false;
}

static void prefix_path(const et_config *config, const trail *path, et_error *err) {
    for (size_t i = path->count; i-- > 0;) {
        et_slot step = path->steps[i];
        const char *name = step.key, *joint = i + 1 == path->count ? ": " : ".";
        et_numeral buffer;
        et_slot own_name = et_at_key(et_slot_get(step), "name");
        if (!name && !json_is_null(et_slot_get(own_name))) name = et_slot_text(config, own_name, &buffer);
        if (name && (step.key || *name))
            et_error_set(err, "%.120s%s%s", name, joint, err->message);
        else
            et_error_set(err, "%zu%s%s", step.index, joint, err->message);
    }
}

/* A key that the user did not write borrows the line of the nearest section that has one. */
static void prefix_origin(const et_config *config, const trail *path, et_error *err) {
    for (size_t i = path->count; i-- > 0;) {
        et_origin origin = et_slot_origin(config, path->steps[i]);
        if (origin.line) {
            et_error_prefix(err, "%s:%d", origin.source, origin.line);
            return;
        }
        if (origin.source && i + 1 == path->count) {
            et_error_prefix(err, "%.300s", origin.source);
            return;
        }
    }
    if (config->name) et_error_prefix(err, "%s", config->name);
}

static void blame(const et_config *config, const json_t *top, const json_t *container, const et_slot *last,
                  et_error *err, const char *format, va_list arguments) {
    et_error cause; /* an argument may be the old message */
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    *err = cause;
    trail path = {0};
    find(&path, (json_t *)top, container);
    if (last) path.steps[path.count++] = *last;
    prefix_path(config, &path, err);
    prefix_origin(config, &path, err);
}

void et_slot_blame(const et_config *config, const json_t *top, et_slot slot, et_error *err,
                   const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    blame(config, top, slot.parent, &slot, err, format, arguments);
    va_end(arguments);
}

void et_config_blame(const et_config *config, const json_t *section, const char *key, et_error *err,
                     const char *format, ...) {
    et_slot slot = et_at_key((json_t *)section, key);
    va_list arguments;
    va_start(arguments, format);
    blame(config, config->root, section, key ? &slot : NULL, err, format, arguments);
    va_end(arguments);
}
