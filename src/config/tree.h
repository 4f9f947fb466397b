/* Inside the config layer: places in the tree, and edits that keep track of where values were written. */
#ifndef ET_CONFIG_TREE_H
#define ET_CONFIG_TREE_H

#include "base/pool.h"
#include "config/config.h"

enum {
    ET_CONFIG_MAX_DEPTH = 32
};

/* A zeroed origin is that of a value set by code. */
typedef struct {
    const char *source;   /* a file's name, or "--set PATH=VALUE" */
    int order;            /* counts sources from 1 */
    int line;             /* 0 in a source without lines */
    const char *spelling; /* as written, for a scalar that was not read as text */
    const json_t *value;  /* what was written there, which code may since have replaced */
} et_origin;

struct et_config {
    json_t *root;
    const char *name; /* of a config that was made from JSON */
    int sources;
    et_origin *origins;
    size_t origin_count;
    json_t *index;   /* a container's address -> its slot -> a position in `origins` */
    json_t *held;    /* everything that `index` and `origins` point at, so that no address is reused */
    json_t *ignored; /* the names of the ignored keys that a notice has told of */
    et_pool pool;
};

/* A key of a map, or with a NULL key, an index into a list. It need not hold a value. */
typedef struct {
    json_t *parent;
    const char *key;
    size_t index;
} et_slot;

static inline et_slot et_at_key(json_t *map, const char *key) {
    return (et_slot){map, key, 0};
}
static inline et_slot et_at_index(json_t *list, size_t index) {
    return (et_slot){list, NULL, index};
}
static inline json_t *et_slot_get(et_slot slot) {
    return slot.key ? json_object_get(slot.parent, slot.key) : json_array_get(slot.parent, slot.index);
}

et_origin et_slot_origin(const et_config *config, et_slot slot);
/* Both take over `value`, which is NULL if making it ran out of memory. An index at a list's end appends.
 * Replacing leaves the slot's source and line as they were. */
et_status et_slot_put(et_config *config, et_slot slot, json_t *value, et_origin origin, et_error *err);
et_status et_slot_replace(et_slot slot, json_t *value, et_error *err);
/* Makes the slot hold a map and lends it. A name, as in `encoder: dense`, becomes the map's `type`. */
et_status et_slot_open(et_config *config, et_slot slot, et_origin origin, json_t **map, et_error *err);

/* These carry origins along. `other` lends its own, so it must outlive `config`. */
et_status et_slot_import(et_config *config, et_slot to, const et_config *other, et_slot from, et_error *err);
et_status et_slot_copy(et_config *config, et_slot to, et_slot from, et_error *err);
/* Maps are merged key by key unless their `type` differs; anything else in `from` replaces what `to` has. */
et_status et_slot_merge(et_config *config, et_slot to, et_slot from, et_error *err);
/* Renames a key, if it is there. Where `to` has another value already, the later source wins, and two values
 * from one source are refused. */
et_status et_slot_move(et_config *config, et_slot to, et_slot from, et_error *err);

/* Sets "SOURCE:LINE: PATH: MESSAGE", with the path counted from `top`. */
void et_slot_blame(const et_config *config, const json_t *top, et_slot slot, et_error *err,
                   const char *format, ...) ET_PRINTF(5, 6);
#define et_slot_fail(config, slot, err, ...)                                                                 \
    (et_slot_blame(config, (config)->root, slot, err, __VA_ARGS__), ET_INVALID)

/* Reads one YAML document into `slot`. `origin.line` is 1 for a source with lines, else 0. */
et_status et_yaml_read(et_config *config, et_slot slot, const char *yaml, size_t size, et_origin origin,
                       et_error *err);

/* The text of a scalar as it was written, or NULL for anything else. It may lie in `buffer`. */
typedef struct et_numeral et_numeral;
const char *et_slot_text(const et_config *config, et_slot slot, et_numeral *buffer);

#endif
