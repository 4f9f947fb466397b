#include "tune/default_space.h"

#include "base/json.h"
#include "base/pool.h"
#include "config/config.h"
#include "config/words.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    FEWEST_PARAMETERS = 3,
    MOST_INPUTS = 64 /* of one type whose encoders are searched */
};

typedef enum {
    LOG_RANGE, /* from the first to the second multiple of the value */
    MULTIPLES,
    OFFSETS
} spread;

typedef struct {
    const char *keys; /* each that a section has */
    spread spread;
    double around[6];   /* ends at a 0 */
    const char *needs;  /* a key that must not be 0 */
    const char *unless; /* a key that must be null or empty */
} key_rule;

static const key_rule trainer_rules[] = {
    {"learning_rate", LOG_RANGE, .around = {0.25, 4}},
    {"batch_size", MULTIPLES, {0.5, 2}, .unless = "effective_batch_size"},
    {0},
};
static const key_rule optimizer_rules[] = {{"weight_decay", LOG_RANGE, .around = {0.1, 10}}, {0}};
static const key_rule combiner_rules[] = {
    {"num_fc_layers", OFFSETS, {-1, 1}, "num_fc_layers", "fc_layers"},
    {"output_size", MULTIPLES, {0.5, 0.75, 1.5, 2}, "num_fc_layers", "fc_layers"},
    {"num_layers num_steps", OFFSETS, .around = {-1, 1}},
    {"hidden_size size", MULTIPLES, .around = {0.5, 2}},
    {"dropout", OFFSETS, {-0.1, -0.05, 0.05, 0.1, 0.2}, .needs = "num_fc_layers"},
    {0},
};
static const key_rule number_rules[] = {
    {"num_bins", MULTIPLES, .around = {0.25, 0.5, 2}},
    {"output_size", MULTIPLES, .around = {0.5, 1.5}},
    {0},
};
static const key_rule network_rules[] = {
    {"embedding_size num_filters state_size", MULTIPLES, .around = {0.5, 2}},
    {"dropout fc_dropout", OFFSETS, .around = {-0.2, -0.1, 0.1, 0.2}},
    {"out_channels", MULTIPLES, {0.5, 1.5}, .unless = "conv_layers"},
    {0},
};

typedef struct {
    json_t *parameters, *first, *pinned;
    const json_t *written; /* NULL: every key is open */
} draft;

static json_t *values_around(const key_rule *rule, const json_t *value) {
    json_t *values = json_pack("[O]", value);
    double centre = json_number_value(value), last = centre;
    for (const double *around = rule->around; *around != 0; around++) {
        double exact = rule->spread == MULTIPLES ? centre * *around : centre + *around;
        double near = json_is_integer(value) ? round(exact) : round(exact * 1000) / 1000 + 0.0;
        if (near == centre || near == last || (json_is_integer(value) ? near < 1 : near < 0 || near > 0.7))
            continue;
        last = near;
        json_t *item = json_is_integer(value) ? json_integer((json_int_t)near) : json_real(near);
        if (json_array_insert_new(values, json_array_size(values) - (near < centre), item) != 0) {
            json_decref(values);
            return NULL;
        }
    }
    return values;
}

static json_t *parameter_for(const key_rule *rule, const json_t *value) {
    if (rule->spread != LOG_RANGE)
        return json_pack("{ss so}", "space", "choice", "categories", values_around(rule, value));
    return json_pack("{ss sf sf}", "space", "loguniform", "lower", json_number_value(value) * rule->around[0],
                     "upper", json_number_value(value) * rule->around[1]);
}

static bool applies(const key_rule *rule, const json_t *section, const char *key) {
    const json_t *value = et_get(section, key), *needed = rule->needs ? et_get(section, rule->needs) : NULL;
    const json_t *rival = rule->unless ? et_get(section, rule->unless) : NULL;
    if (json_array_size(rival) || json_number_value(rival) > 0 || (needed && json_number_value(needed) == 0))
        return false;
    return json_is_number(value) && (json_number_value(value) > 0 || rule->spread == OFFSETS);
}

static json_t *paths_to(const json_t *sections, const char *key) {
    json_t *paths = json_array();
    for (size_t i = 0; i < json_array_size(sections); i++) {
        if (!json_array_append_new(
                paths, json_sprintf("%s.%s", json_string_value(json_array_get(sections, i)), key)))
            continue;
        json_decref(paths);
        return NULL;
    }
    return paths;
}

/* `targets`, unless NULL, lists the paths of the sections that the parameters set in place of `path`. */
static et_status add_section(draft *d, const key_rule *rules, const char *path, const json_t *section,
                             const json_t *written, const json_t *targets, et_error *err) {
    for (const key_rule *rule = rules; rule->keys; rule++) {
        et_word key;
        for (const char *keys = rule->keys; et_words_next(&keys, &key);) {
            if (!applies(rule, section, key.name) || et_is_chosen(written, key.name)) continue;
            char name[256];
            snprintf(name, sizeof name, "%s.%s", path, key.name);
            json_t *value = json_object_get(section, key.name), *parameter = parameter_for(rule, value);
            ET_TRY(et_json_set(d->parameters, name, parameter, err));
            ET_TRY(et_json_set(d->first, name, json_incref(value), err));
            if (targets) ET_TRY(et_json_set(parameter, "keys", paths_to(targets, key.name), err));
        }
    }
    return ET_OK;
}

/* Naming one key of an encoder would otherwise give the input Ludwig's encoder and preprocessing. */
static et_status pin_input(draft *d, const json_t *input, json_t *targets, et_error *err) {
    et_word key;
    et_text path = {0};
    bool failed = false;
    for (const char *keys = "preprocessing augmentation encoder"; et_words_next(&keys, &key);) {
        path.length = 0;
        et_text_printf(&path, "input_features.%s.%s", et_get_text(input, "name"), key.name);
        json_t *value = json_object_get(input, key.name);
        failed |=
            path.failed || (value && json_object_set_new(d->pinned, path.data, json_deep_copy(value)) != 0);
    }
    failed = failed || json_array_append_new(targets, json_string(path.data)) != 0;
    et_text_free(&path);
    return failed ? et_fail_memory(err) : ET_OK;
}

static bool has_own_encoder(const draft *d, const json_t *input) {
    const json_t *inputs = et_get(d->written, "input_features");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        if (et_text_is(json_array_get(inputs, i), "name", et_get_text(input, "name")))
            return et_get(json_array_get(inputs, i), "encoder") != NULL;
    return et_get(et_get(et_get(d->written, "defaults"), et_get_text(input, "type")), "encoder") != NULL;
}

/* The encoder that all inputs of a type have, if it is open to a search. A pretrained one has its shape. */
static const json_t *common_encoder(const draft *d, const json_t *inputs, const char *type) {
    const json_t *common = NULL;
    for (size_t i = 0, count = 0; i < json_array_size(inputs); i++) {
        const json_t *input = json_array_get(inputs, i), *encoder = et_get(input, "encoder");
        if (!et_text_is(input, "type", type) || json_is_false(et_get(input, "active"))) continue;
        if (++count > MOST_INPUTS || (common && !json_equal(common, encoder)) || has_own_encoder(d, input) ||
            et_get_text(input, "tied") || strchr(et_get_text(input, "name"), '=') ||
            et_get_bool(encoder, "use_pretrained") || et_is_chosen(encoder, "pretrained_model_name_or_path"))
            return NULL;
        common = encoder;
    }
    return common;
}

static et_status add_encoders(draft *d, const json_t *inputs, const char *type, et_error *err) {
    const json_t *encoder = common_encoder(d, inputs, type);
    if (!encoder || et_text_is(encoder, "type", "passthrough")) return ET_OK;
    json_t *targets;
    ET_ALLOC(targets, json_array(), err);
    et_status status = ET_OK;
    for (size_t i = 0; status == ET_OK && i < json_array_size(inputs); i++) {
        const json_t *input = json_array_get(inputs, i);
        if (et_text_is(input, "type", type) && !json_is_false(et_get(input, "active")))
            status = pin_input(d, input, targets, err);
    }
    char path[128];
    snprintf(path, sizeof path, "%s.encoder", type);
    if (status == ET_OK)
        status = add_section(d, strcmp(type, "number") ? network_rules : number_rules, path, encoder, NULL,
                             targets, err);
    json_decref(targets);
    return status;
}

static et_status add_all(draft *d, const json_t *resolved, et_error *err) {
    const json_t *trainer = et_get(resolved, "trainer"), *own = et_get(d->written, "trainer");
    ET_TRY(add_section(d, trainer_rules, "trainer", trainer, own, NULL, err));
    ET_TRY(add_section(d, optimizer_rules, "trainer.optimizer", et_get(trainer, "optimizer"),
                       et_get(own, "optimizer"), NULL, err));
    if (et_is_chosen(trainer, "initial_model")) return ET_OK; /* which keeps its layers */
    ET_TRY(add_section(d, combiner_rules, "combiner", et_get(resolved, "combiner"),
                       et_get(d->written, "combiner"), NULL, err));
    et_word type;
    for (const char *types = "number sequence text timeseries image"; et_words_next(&types, &type);)
        ET_TRY(add_encoders(d, et_get(resolved, "input_features"), type.name, err));
    return ET_OK;
}

et_status et_default_space(json_t *search, const json_t *written, const json_t *resolved, et_error *err) {
    json_t *sampler = json_object_get(search, "search_alg");
    ET_TRY(et_json_set(sampler, "points_to_evaluate", json_pack("[{}]"), err));
    ET_TRY(et_json_set(search, "pinned", json_object(), err));
    draft d = {json_object_get(search, "parameters"),
               json_array_get(et_get(sampler, "points_to_evaluate"), 0), json_object_get(search, "pinned"),
               written};
    ET_TRY(add_all(&d, resolved, err));
    d.written = NULL;
    return json_object_size(d.parameters) < FEWEST_PARAMETERS ? add_all(&d, resolved, err) : ET_OK;
}
