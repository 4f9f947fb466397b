#include "model/pretrained/adopt.h"

#include "base/json.h"
#include "config/words.h"
#include "data/hub/hub.h"
#include "model/encoders.h"
#include "model/pretrained/resnet.h"

enum {
    USUAL_TOKENS = 256 /* the default of max_sequence_length */
};

et_status et_suggest(json_t *section, const char *key, json_t *value, et_error *err) {
    if (!et_get(section, key) || et_text_is(section, key, "auto"))
        return et_json_set(section, key, value, err);
    json_decref(value);
    return ET_OK;
}

et_status et_suggest_preprocessing(json_t *feature, const char *key, json_t *value, et_error *err) {
    if (!json_is_object(et_get(feature, "preprocessing")))
        json_object_set_new(feature, "preprocessing", json_object()); /* a failure shows in the next step */
    return et_suggest(json_object_get(feature, "preprocessing"), key, value, err);
}

static bool same_value(const json_t *a, const json_t *b) {
    return json_is_number(a) && json_is_number(b) ? json_number_value(a) == json_number_value(b)
                                                  : json_equal(a, b);
}

static et_status refuse_value(const et_adoption *adoption, const char *key, const char *theirs,
                              const json_t *value, et_error *err) {
    et_text text = {0};
    et_json_write(&text, value, JSON_REAL_PRECISION(15));
    et_status status = text.failed
                           ? et_fail_memory(err)
                           : et_config_fail(adoption->config, adoption->encoder, key, err,
                                            "%s has the %s %.100s%s", adoption->name, theirs, text.data,
                                            key ? "; leave the key out" : ", which Etude lacks");
    et_text_free(&text);
    return status;
}

static bool uses_weights(const json_t *encoder) {
    return !json_is_false(et_get(encoder, "use_pretrained"));
}

et_status et_adopt_value(const et_adoption *adoption, const char *key, json_t *value, et_error *err) {
    if (!value || !et_is_chosen(adoption->encoder, key))
        return et_json_set(adoption->encoder, key, value, err);
    bool agrees = !uses_weights(adoption->encoder) || same_value(et_get(adoption->encoder, key), value);
    et_status status = agrees ? ET_OK : refuse_value(adoption, key, key, value, err);
    json_decref(value);
    return status;
}

et_status et_refuse_keys(const et_adoption *adoption, const et_schema *foreign, et_error *err) {
    for (const et_key *key = foreign->keys; key->name; key++)
        if (et_is_chosen(adoption->encoder, key->name))
            return et_config_fail(adoption->config, adoption->encoder, key->name, err,
                                  "%s is a %s model, which has no such key", adoption->name,
                                  et_get_text(adoption->encoder, "model_type"));
    return ET_OK;
}

et_status et_adopt_tokenizer(const et_adoption *adoption, json_t *feature, int64_t positions, et_error *err) {
    ET_TRY(et_suggest_preprocessing(feature, "tokenizer", json_string("hf_tokenizer"), err));
    json_t *section = json_object_get(feature, "preprocessing");
    if (!et_text_is(section, "tokenizer", "hf_tokenizer"))
        return et_config_fail(adoption->config, section, "tokenizer", err,
                              "%s knows only the tokens of its own tokenizer; leave the key out",
                              adoption->name);
    if (!et_is_chosen(section, ET_BASE_KEY))
        ET_TRY(et_json_set(section, ET_BASE_KEY, json_string(adoption->name), err));
    if (positions >= USUAL_TOKENS) return ET_OK;
    return et_suggest(section, "max_sequence_length", json_integer(positions), err);
}

json_t *et_setting_fallback(const et_setting *setting) {
    json_t *value;
    et_error ignored;
    return et_json_parse(&value, setting->fallback, strlen(setting->fallback), &ignored) == ET_OK ? value
                                                                                                  : NULL;
}

static et_status require_fallback(const et_adoption *adoption, const et_setting *setting, const json_t *given,
                                  et_error *err) {
    json_t *supported;
    ET_ALLOC(supported, et_setting_fallback(setting), err);
    bool agrees = same_value(given, supported);
    json_decref(supported);
    return agrees ? ET_OK : refuse_value(adoption, NULL, setting->theirs, given, err);
}

static et_status adopt_setting(const et_adoption *adoption, const et_setting *setting, et_error *err) {
    const json_t *given = et_get(adoption->described, setting->theirs);
    bool absent = !given || json_is_null(given);
    if (!setting->ours) return absent ? ET_OK : require_fallback(adoption, setting, given, err);
    if (setting->adjustable && et_is_chosen(adoption->encoder, setting->ours)) {
        bool too_many = uses_weights(adoption->encoder) && json_is_integer(given) &&
                        et_get_int(adoption->encoder, setting->ours) > json_integer_value(given);
        return too_many ? refuse_value(adoption, setting->ours, setting->theirs, given, err) : ET_OK;
    }
    return et_adopt_value(adoption, setting->ours,
                          absent ? et_setting_fallback(setting) : json_deep_copy(given), err);
}

static et_status refuse_architecture(const et_adoption *adoption, const char *found, et_error *err) {
    const char *type = et_get_text(adoption->encoder, "type");
    const et_architecture *known = et_architecture_named(found);
    const char *words = known ? known->encoders : "";
    et_word other;
    if (et_words_next(&words, &other))
        return et_config_fail(adoption->config, adoption->encoder, "type", err,
                              "%s is a %s model, which needs the encoder %s, not %s", adoption->name, found,
                              other.name, type);
    et_text list = {0};
    et_list_architectures(&list, type);
    et_status status = list.failed
                           ? et_fail_memory(err)
                           : et_config_fail(adoption->config, adoption->encoder, ET_BASE_KEY, err,
                                            "%s has the architecture '%.100s', which Etude lacks; the "
                                            "encoder %s takes %s",
                                            adoption->name, found, type, list.data);
    et_text_free(&list);
    return status;
}

static et_status adopt_architecture(const et_adoption *adoption, et_error *err) {
    const char *found = et_get_text(adoption->described, "model_type");
    if (!found && et_get_text(adoption->described, "architecture")) found = et_timm_resnet.model_type;
    if (!found) return et_fail(err, ET_INVALID, "%s: its config.json names no model_type", adoption->name);
    const et_architecture *architecture = et_architecture_named(found);
    if (!architecture || !et_words_have(architecture->encoders, et_get_text(adoption->encoder, "type")))
        return refuse_architecture(adoption, found, err);
    ET_TRY(et_adopt_value(adoption, "model_type", json_string(found), err));
    for (const et_setting *setting = architecture->settings; setting && setting->theirs; setting++)
        ET_TRY(adopt_setting(adoption, setting, err));
    return architecture->adopt(adoption, err);
}

/* Ludwig's default for a text encoder of this type, or NULL. */
static const char *default_name(const json_t *encoder) {
    for (const et_schema *const *variant = et_text_encoder_schema.variants; *variant; variant++) {
        if (!et_text_is(encoder, "type", (*variant)->name)) continue;
        for (const et_key *key = (*variant)->keys; key && key->name; key++)
            if (strcmp(key->name, ET_BASE_KEY) == 0) return key->fallback;
    }
    return NULL;
}

/* Leaves `adoption->name` NULL if the encoder has no checkpoint. */
static et_status name_checkpoint(et_adoption *adoption, et_error *err) {
    json_t *encoder = adoption->encoder;
    if (et_text_is(adoption->input, "type", "image")) {
        ET_TRY(et_name_resnet(encoder, err));
        if (!uses_weights(encoder)) return ET_OK;
    } else if (default_name(encoder) && !et_is_chosen(encoder, ET_BASE_KEY)) {
        ET_TRY(et_json_set(encoder, ET_BASE_KEY, json_string(default_name(encoder)), err));
    }
    adoption->name = et_get_text(encoder, ET_BASE_KEY);
    return ET_OK;
}

static et_status adopt_input(et_config *config, json_t *input, const et_notices *notices, et_error *err) {
    et_adoption adoption = {config, input, json_object_get(input, "encoder"), .notices = notices};
    if (!adoption.encoder || json_is_false(et_get(input, "active"))) return ET_OK;
    ET_TRY(name_checkpoint(&adoption, err));
    if (!adoption.name) return ET_OK;
    et_path path;
    json_t *described;
    ET_TRY(et_hub_require(&path, adoption.name, "config.json", notices, err));
    ET_TRY(et_json_load(&described, path.text, err));
    adoption.described = described;
    et_status status = adopt_architecture(&adoption, err);
    json_decref(described);
    if (status != ET_OK || !uses_weights(adoption.encoder)) return status;
    if (!et_get(adoption.encoder, "trainable"))
        et_notice(notices, "%s stays frozen; set the encoder's trainable to true to fine-tune it",
                  adoption.name);
    return ET_OK;
}

et_status et_adopt_checkpoints(et_config *config, const et_notices *notices, et_error *err) {
    const json_t *inputs = et_get(et_config_root(config), "input_features");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        ET_TRY(adopt_input(config, json_array_get(inputs, i), notices, err));
    return ET_OK;
}
