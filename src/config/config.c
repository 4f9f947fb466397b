/* A config's life, its files, and reading its values. */
#include "config/config.h"

#include "base/file.h"
#include "config/tree.h"
#include "config/words.h"

#include <stdlib.h>
#include <string.h>

et_status et_config_new(et_config **out, et_error *err) {
    ET_ALLOC(*out, calloc(1, sizeof **out), err);
    et_config *config = *out;
    config->root = json_object();
    config->index = json_object();
    config->held = json_array();
    config->ignored = json_object();
    if (config->root && config->index && config->held && config->ignored) return ET_OK;
    et_config_free(config);
    *out = NULL;
    return et_fail_memory(err);
}

static et_status copy_tree(et_config *config, json_t *tree, const char *origin, et_error *err) {
    ET_ALLOC(config->name, et_pool_printf(&config->pool, "%s", origin), err);
    const char *key;
    json_t *value;
    json_object_foreach(tree, key, value) {
        ET_TRY(et_slot_copy(config, et_at_key(config->root, key), et_at_key(tree, key), err));
    }
    return ET_OK;
}

et_status et_config_from_json(et_config **out, const json_t *tree, const char *origin, et_error *err) {
    *out = NULL;
    if (!json_is_object(tree))
        return et_fail(err, ET_INVALID, "%s: the config must be a map of keys", origin);
    ET_TRY(et_config_new(out, err));
    et_status status = copy_tree(*out, (json_t *)tree, origin, err);
    if (status != ET_OK) {
        et_config_free(*out);
        *out = NULL;
    }
    return status;
}

void et_config_free(et_config *config) {
    if (!config) return;
    json_decref(config->root);
    json_decref(config->index);
    json_decref(config->held);
    json_decref(config->ignored);
    et_pool_free(&config->pool);
    free(config);
}

json_t *et_config_root(const et_config *config) {
    return config->root;
}

static et_status merge_document(et_config *config, et_slot slot, et_error *err) {
    json_t *document = et_slot_get(slot), *value;
    if (json_is_null(document)) return ET_OK;
    et_origin origin = et_slot_origin(config, slot);
    if (!json_is_object(document))
        return et_fail(err, ET_INVALID, "%s:%d: a config is made of `key: value` lines, but this is %s",
                       origin.source, origin.line, json_is_array(document) ? "a list" : "plain text");
    const char *key;
    json_object_foreach(document, key, value) {
        ET_TRY(et_slot_merge(config, et_at_key(config->root, key), et_at_key(document, key), err));
    }
    return ET_OK;
}

et_status et_config_read_text(et_config *config, const char *yaml, size_t size, const char *origin,
                              et_error *err) {
    et_origin start = {.order = ++config->sources, .line = 1};
    ET_ALLOC(start.source, et_pool_printf(&config->pool, "%s", origin), err);
    et_slot slot = {0};
    ET_ALLOC(slot.parent, json_array(), err);
    et_status status = et_yaml_read(config, slot, yaml, size, start, err);
    if (status == ET_OK) status = merge_document(config, slot, err);
    json_decref(slot.parent);
    return status;
}

et_status et_config_read_file(et_config *config, const char *path, et_error *err) {
    et_blob file;
    ET_TRY(et_blob_open(&file, path, err));
    et_status status = et_config_read_text(config, file.data, file.size, path, err);
    et_blob_close(&file);
    return status;
}

bool et_text_is(const json_t *section, const char *key, const char *expected) {
    const char *text = et_get_text(section, key);
    return text && strcmp(text, expected) == 0;
}

bool et_is_chosen(const json_t *section, const char *key) {
    const json_t *value = et_get(section, key);
    return value && !json_is_null(value) && !et_text_is(section, key, "auto");
}

int et_get_choice(const json_t *section, const char *key, const char *choices) {
    const char *text = et_get_text(section, key);
    return text ? et_words_index(choices, text) : -1;
}
