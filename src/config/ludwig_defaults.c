/* `defaults.TYPE` */
#include "config/ludwig.h"

#include "config/keyset.h"
#include "config/tree.h"

static et_status fill(et_config *config, json_t *target, json_t *source, et_error *err) {
    const char *key;
    json_t *value;
    json_object_foreach(source, key, value) {
        json_t *own = json_object_get(target, key);
        if (!own)
            ET_TRY(et_slot_copy(config, et_at_key(target, key), et_at_key(source, key), err));
        else if (json_is_object(own))
            ET_TRY(fill(config, own, value, err));
    }
    return ET_OK;
}

static bool is_block(const json_t *value, const et_schema *schema) {
    return json_is_object(value) || (json_is_string(value) && et_variant_of(schema, value));
}

static et_status apply_block(et_config *config, et_slot to, et_slot from, const et_schema *schema,
                             et_error *err) {
    json_t *own = et_slot_get(to), *given = et_slot_get(from);
    if (!is_block(given, schema)) return ET_OK;
    if (!own || json_is_null(own)) return et_slot_copy(config, to, from, err);
    if (!is_block(own, schema)) return ET_OK;
    if (json_is_null(et_get(own, "type"))) json_object_del(own, "type");
    bool names_type = json_is_string(own) || et_get(own, "type");
    if (names_type && et_variant_of(schema, own) != et_variant_of(schema, given)) return ET_OK;
    ET_TRY(et_slot_open(config, to, (et_origin){0}, &own, err));
    ET_TRY(et_slot_open(config, from, (et_origin){0}, &given, err));
    return fill(config, own, given, err);
}

static et_status apply_to_feature(et_config *config, json_t *feature, const et_schema *schema,
                                  const char *const blocks[static 2], et_error *err) {
    const et_schema *type = json_is_object(feature) ? et_variant_of(schema, feature) : NULL;
    if (!type) return ET_OK;
    et_keyset keyset = et_keyset_of(schema, type);
    json_t *defaults = json_object_get(et_get(config->root, "defaults"), type->name);
    for (size_t i = 0; i < 2; i++) {
        const et_key *key = et_keyset_key(&keyset, blocks[i]);
        if (key)
            ET_TRY(apply_block(config, et_at_key(feature, key->name), et_at_key(defaults, key->name),
                               key->schema, err));
    }
    return ET_OK;
}

et_status et_ludwig_apply_defaults(et_config *config, const et_schema *schema, et_error *err) {
    static const struct {
        const char *list, *blocks[2];
    } sides[] = {{"input_features", {"preprocessing", "encoder"}}, {"output_features", {"decoder", "loss"}}};
    et_keyset top = et_keyset_of(schema, NULL);
    for (size_t side = 0; side < ET_COUNT(sides); side++) {
        const et_key *list = et_keyset_key(&top, sides[side].list);
        const json_t *features = et_get(config->root, sides[side].list);
        for (size_t i = 0; list && i < json_array_size(features); i++)
            ET_TRY(
                apply_to_feature(config, json_array_get(features, i), list->schema, sides[side].blocks, err));
    }
    return ET_OK;
}
