/* Older spellings. Those that only rename a key inside its section can also be a schema's `aliases`. */
#include "config/ludwig.h"

#include "config/keyset.h"
#include "config/tree.h"
#include "config/words.h"

#include <stdio.h>
#include <string.h>

#define SCHEDULER "learning_rate_scheduler."

/* What changed in one kind of section. */
typedef struct {
    const char *moves; /* "old=new", where the new key may lie in a section below: "old=section.new" */
    const char *key;
    const char *values; /* "old=new" for the values of `key` */
} changes;

static const changes top_changes = {.moves = "training=trainer"};
static const changes trainer_changes = {
    .moves = "decay=" SCHEDULER "decay "
             "decay_steps=" SCHEDULER "decay_steps "
             "decay_rate=" SCHEDULER "decay_rate "
             "staircase=" SCHEDULER "staircase "
             "learning_rate_warmup_epochs=" SCHEDULER "warmup_evaluations "
             "reduce_learning_rate_on_plateau=" SCHEDULER "reduce_on_plateau "
             "reduce_learning_rate_on_plateau_patience=" SCHEDULER "reduce_on_plateau_patience "
             "reduce_learning_rate_on_plateau_rate=" SCHEDULER "reduce_on_plateau_rate "
             "reduce_learning_rate_eval_metric=" SCHEDULER "reduce_eval_metric "
             "reduce_learning_rate_eval_split=" SCHEDULER "reduce_eval_split "
             "increase_batch_size_on_plateau_max=max_batch_size"};
static const changes optimizer_changes = {.moves = "epsilon=eps",
                                          .key = "type",
                                          .values =
                                              "gd=sgd gradient_descent=sgd stochastic_gradient_descent=sgd"};
static const changes split_changes = {.moves =
                                          "split_probabilities=split.probabilities stratify=split.column"};
static const changes defaults_changes = {.moves = "numerical=number"};
static const changes feature_changes = {.key = "type", .values = "numerical=number"};
static const changes filling_changes = {.key = "missing_value_strategy",
                                        .values = "backfill=bfill pad=ffill"};
static const changes stack_changes = {.moves = "fc_size=output_size bias=use_bias"};
static const changes decoder_changes = {.moves = "fc_size=fc_output_size bias=use_bias"};

static const char feature_types[] =
    "numerical number binary category set bag sequence text timeseries vector date image audio h3";
/* Beside `decoder: NAME`, these described the decoder's own dense layers too. */
static const char stack_options[] =
    "output_size use_bias norm norm_params activation dropout weights_initializer bias_initializer";

/* Finds the slot at a dotted path below `section`, making the sections on the way. `out->parent` is NULL
 * where something other than a section is in the way. The path is cut into its parts. */
static et_status reach(et_config *config, json_t *section, char *path, et_origin origin, et_slot *out,
                       et_error *err) {
    *out = (et_slot){0};
    for (char *dot; (dot = strchr(path, '.')) != NULL; path = dot + 1) {
        *dot = '\0';
        const json_t *inner = et_get(section, path);
        if (json_is_array(inner) || json_is_number(inner) || json_is_boolean(inner)) return ET_OK;
        ET_TRY(et_slot_open(config, et_at_key(section, path), origin, &section, err));
    }
    *out = et_at_key(section, path);
    return ET_OK;
}

static et_status move_below(et_config *config, json_t *section, char *path, et_slot from, et_error *err) {
    if (!et_slot_get(from)) return ET_OK;
    et_slot to;
    ET_TRY(reach(config, section, path, et_slot_origin(config, from), &to, err));
    return to.parent ? et_slot_move(config, to, from, err) : ET_OK;
}

static et_status rename_value(json_t *section, const char *key, const char *values, et_error *err) {
    const char *text = et_get_text(section, key);
    et_word value;
    if (!text || !et_words_find(values, text, &value)) return ET_OK;
    return et_slot_replace(et_at_key(section, key), json_string(value.value), err);
}

/* `section` may be anything, or absent. */
static et_status apply(et_config *config, json_t *section, const changes *table, et_error *err) {
    et_word move;
    for (const char *moves = table->moves; et_words_next(&moves, &move);)
        ET_TRY(move_below(config, section, move.value, et_at_key(section, move.name), err));
    return table->key ? rename_value(section, table->key, table->values, err) : ET_OK;
}

static et_status gather_betas(et_config *config, json_t *optimizer, et_slot pair, et_error *err) {
    const char *const names[] = {"beta_1", "beta_2"};
    et_slot betas = et_at_key(optimizer, "betas"), last = {0};
    if (json_array_size(et_slot_get(betas)) == ET_COUNT(names))
        ET_TRY(et_slot_copy(config, pair, betas, err));
    else
        ET_TRY(et_slot_replace(pair, json_pack("[ff]", 0.9, 0.999), err));
    for (size_t i = 0; i < ET_COUNT(names); i++) {
        if (!et_get(optimizer, names[i])) continue;
        if (last.key) json_object_del(optimizer, last.key);
        last = et_at_key(optimizer, names[i]);
        ET_TRY(et_slot_copy(config, et_at_index(et_slot_get(pair), i), last, err));
    }
    ET_TRY(et_slot_replace(last, json_incref(et_slot_get(pair)), err));
    return et_slot_move(config, betas, last, err);
}

static et_status upgrade_optimizer(et_config *config, json_t *trainer, et_error *err) {
    ET_TRY(rename_value(trainer, "optimizer", optimizer_changes.values, err));
    json_t *optimizer = json_object_get(trainer, "optimizer");
    ET_TRY(apply(config, optimizer, &optimizer_changes, err));
    if (!et_get(optimizer, "beta_1") && !et_get(optimizer, "beta_2")) return ET_OK;
    et_slot pair = {0};
    ET_ALLOC(pair.parent, json_array(), err);
    et_status status = gather_betas(config, optimizer, pair, err);
    json_decref(pair.parent);
    return status;
}

static et_status upgrade_trainer(et_config *config, json_t *trainer, et_error *err) {
    const json_t *decay = et_get(trainer, "decay"), *batch = et_get(trainer, "eval_batch_size");
    if (json_is_boolean(decay))
        ET_TRY(et_slot_replace(et_at_key(trainer, "decay"),
                               json_is_true(decay) ? json_string("exponential") : json_null(), err));
    if (json_is_integer(batch) && json_integer_value(batch) == 0) json_object_del(trainer, "eval_batch_size");
    json_object_del(trainer, "type");
    ET_TRY(apply(config, trainer, &trainer_changes, err));
    return upgrade_optimizer(config, trainer, err);
}

/* Sets the type of split that the key `cause` asked for, with that key's origin. */
static et_status choose_split(et_config *config, json_t *preprocessing, const char *cause, const char *type,
                              et_error *err) {
    et_slot slot = et_at_key(preprocessing, cause);
    char path[] = "split.type";
    ET_TRY(et_slot_replace(slot, json_string(type), err));
    return move_below(config, preprocessing, path, slot, err);
}

static et_status upgrade_split(et_config *config, json_t *preprocessing, et_error *err) {
    if (json_is_null(et_get(preprocessing, "stratify"))) json_object_del(preprocessing, "stratify");
    bool stratified = et_get(preprocessing, "stratify") != NULL;
    ET_TRY(apply(config, preprocessing, &split_changes, err));
    if (stratified) ET_TRY(choose_split(config, preprocessing, "stratify", "stratify", err));
    const json_t *split = et_get(preprocessing, "split");
    if (json_is_string(split) || et_get(split, "type")) json_object_del(preprocessing, "force_split");
    if (!et_get(preprocessing, "force_split")) return ET_OK;
    return choose_split(config, preprocessing, "force_split", "random", err);
}

static et_status upgrade_preprocessing(et_config *config, json_t *preprocessing, et_error *err) {
    et_word type;
    for (const char *types = feature_types; et_words_next(&types, &type);) {
        char path[sizeof type.name + 32];
        snprintf(path, sizeof path, "defaults.%s.preprocessing", type.name);
        ET_TRY(move_below(config, config->root, path, et_at_key(preprocessing, type.name), err));
    }
    return upgrade_split(config, preprocessing, err);
}

static et_status upgrade_stack(et_config *config, json_t *section, const changes *table, et_error *err) {
    ET_TRY(apply(config, section, table, err));
    const json_t *layers = et_get(section, "fc_layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        ET_TRY(apply(config, json_array_get(layers, i), &stack_changes, err));
    return ET_OK;
}

/* Of a feature, or of a type's defaults. */
static et_status upgrade_blocks(et_config *config, json_t *owner, et_error *err) {
    ET_TRY(apply(config, json_object_get(owner, "preprocessing"), &filling_changes, err));
    ET_TRY(upgrade_stack(config, json_object_get(owner, "encoder"), &stack_changes, err));
    return upgrade_stack(config, json_object_get(owner, "decoder"), &decoder_changes, err);
}

static bool any_variant_knows(const et_schema *schema, const char *name) {
    const et_schema *const *variant = schema->variants;
    do {
        et_keyset keyset = et_keyset_of(schema, variant ? *variant : NULL);
        if (et_keyset_knows(&keyset, name)) return true;
    } while (variant && *++variant);
    return false;
}

/* Moves an option from a feature into its encoder or decoder, if that could be what it was meant for. A key
 * that none takes stays, so that the check can look for the feature's nearest key. */
static et_status move_option(et_config *config, et_slot option, const et_key *block, et_error *err) {
    bool is_decoder = strcmp(block->name, "decoder") == 0;
    et_word renamed;
    const char *moves = is_decoder ? decoder_changes.moves : stack_changes.moves;
    const char *name = et_words_find(moves, option.key, &renamed) ? renamed.value : option.key;
    char path[sizeof renamed.value + 32], twin[sizeof renamed.value + 8];
    snprintf(twin, sizeof twin, "fc_%.90s", name);
    bool has_twin =
        is_decoder && et_words_have(stack_options, name) && any_variant_knows(block->schema, twin);
    if (!has_twin && !any_variant_knows(block->schema, name)) return ET_OK;

    et_slot to;
    snprintf(path, sizeof path, "%.20s.%.90s", block->name, name);
    ET_TRY(reach(config, option.parent, path, et_slot_origin(config, option), &to, err));
    if (!to.parent) return ET_OK;
    et_keyset chosen = et_keyset_of(block->schema, et_variant_of(block->schema, to.parent));
    if (has_twin && !et_keyset_knows(&chosen, name))
        to.key = twin;
    else if (has_twin && !et_get(to.parent, twin))
        ET_TRY(et_slot_copy(config, et_at_key(to.parent, twin), option, err));
    return et_slot_move(config, to, option, err);
}

static et_status upgrade_feature(et_config *config, json_t *feature, const et_schema *schema,
                                 const char *block_name, et_error *err) {
    ET_TRY(apply(config, feature, &feature_changes, err));
    et_keyset keyset = et_keyset_of(schema, et_variant_of(schema, feature));
    const et_key *block = et_keyset_key(&keyset, block_name);
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(feature, next, key, value) {
        if (block && !et_keyset_knows(&keyset, key))
            ET_TRY(move_option(config, et_at_key(feature, key), block, err));
    }
    return upgrade_blocks(config, feature, err);
}

static et_status upgrade_features(et_config *config, const et_keyset *top, const char *list_name,
                                  const char *block_name, et_error *err) {
    const et_key *list = et_keyset_key(top, list_name);
    const json_t *features = et_get(config->root, list_name);
    for (size_t i = 0; list && i < json_array_size(features); i++)
        ET_TRY(upgrade_feature(config, json_array_get(features, i), list->schema, block_name, err));
    return ET_OK;
}

/* Older releases had a `sampler` section, and the search algorithm in the executor's. */
static et_status upgrade_hyperopt(et_config *config, json_t *hyperopt, et_error *err) {
    static const changes sampler_changes = {.moves = "sampler=search_alg"};
    json_t *sampler = json_object_get(hyperopt, "sampler"), *executor = json_object_get(hyperopt, "executor");
    ET_TRY(apply(config, executor, &sampler_changes, err));
    char samples[] = "executor.num_samples", scheduler[] = "executor.scheduler", algorithm[] = "search_alg";
    ET_TRY(move_below(config, hyperopt, algorithm, et_at_key(executor, "search_alg"), err));
    ET_TRY(move_below(config, hyperopt, algorithm, et_at_key(sampler, "search_alg"), err));
    ET_TRY(move_below(config, hyperopt, samples, et_at_key(sampler, "num_samples"), err));
    ET_TRY(move_below(config, hyperopt, scheduler, et_at_key(sampler, "scheduler"), err));
    if (et_text_is(sampler, "type", "ray")) json_object_del(sampler, "type");
    if (json_is_object(sampler) && !json_object_size(sampler)) json_object_del(hyperopt, "sampler");
    return apply(config, hyperopt, &sampler_changes, err);
}

et_status et_ludwig_upgrade(et_config *config, const et_schema *schema, et_error *err) {
    json_t *root = config->root, *block;
    ET_TRY(apply(config, root, &top_changes, err));
    ET_TRY(upgrade_trainer(config, json_object_get(root, "trainer"), err));
    ET_TRY(upgrade_hyperopt(config, json_object_get(root, "hyperopt"), err));
    ET_TRY(upgrade_preprocessing(config, json_object_get(root, "preprocessing"), err));
    ET_TRY(upgrade_stack(config, json_object_get(root, "combiner"), &stack_changes, err));
    json_t *defaults = json_object_get(root, "defaults");
    ET_TRY(apply(config, defaults, &defaults_changes, err));
    const char *type;
    json_object_foreach(defaults, type, block) {
        ET_TRY(upgrade_blocks(config, block, err));
    }
    et_keyset top = et_keyset_of(schema, NULL);
    ET_TRY(upgrade_features(config, &top, "input_features", "encoder", err));
    return upgrade_features(config, &top, "output_features", "decoder", err);
}
