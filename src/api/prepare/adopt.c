#include "api/prepare/adopt.h"

#include "api/prepare/configure.h"
#include "base/json.h"
#include "config/words.h"

#include <string.h>

typedef struct {
    const et_config *written;
    const char *owner, *remedy;
    bool fine_tuning; /* then the keys that touch no weight are taken over, not compared */
} comparison;

static et_status refuse(const comparison *sides, const json_t *section, const char *key, const json_t *old,
                        et_error *err) {
    et_text now = {0}, before = {0};
    et_json_write(&now, et_get(section, key), JSON_REAL_PRECISION(15));
    et_json_write(&before, old ? old : json_null(), JSON_REAL_PRECISION(15));
    et_status status =
        now.failed || before.failed
            ? et_fail_memory(err)
            : et_config_fail(sides->written, section, key, err, "it is %.200s now, but %.200s in %s; %s",
                             now.data, before.data, sides->owner, sides->remedy);
    et_text_free(&now);
    et_text_free(&before);
    return status;
}

static et_status compare_key(const comparison *sides, const json_t *section, json_t *saved, const char *key,
                             et_error *err);

static et_status compare_maps(const comparison *sides, const json_t *section, json_t *saved, et_error *err) {
    const char *key;
    json_t *value;
    if (et_get(section, "type"))
        ET_TRY(compare_key(sides, section, saved, "type", err)); /* it explains the rest */
    json_object_foreach((json_t *)section, key, value) {
        ET_TRY(compare_key(sides, section, saved, key, err));
    }
    return ET_OK;
}

static et_status compare_features(const comparison *sides, const json_t *list, const json_t *saved,
                                  et_error *err) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *feature = json_array_get(list, i);
        json_t *old = et_feature_named(saved, et_get_text(feature, "name"));
        if (old)
            ET_TRY(compare_maps(sides, feature, old, err));
        else if (!json_is_false(et_get(feature, "active")))
            return et_config_fail(sides->written, feature, NULL, err, "%s has no such feature; %s",
                                  sides->owner, sides->remedy);
    }
    return ET_OK;
}

/* Each item has had its defaults added, which are not a difference. */
static et_status compare_items(const comparison *sides, const json_t *list, const json_t *saved,
                               et_error *err) {
    for (size_t i = 0; i < json_array_size(list); i++)
        ET_TRY(compare_maps(sides, json_array_get(list, i), json_array_get(saved, i), err));
    return ET_OK;
}

static bool touches_no_weight(const char *key) {
    static const char *const keys[] = {"loss",
                                       "threshold",
                                       "top_k",
                                       "clip",
                                       "dropout",
                                       "fc_dropout",
                                       "conv_dropout",
                                       "recurrent_dropout",
                                       "hidden_dropout_prob",
                                       "attention_probs_dropout_prob",
                                       "classifier_dropout",
                                       "dropout_rate",
                                       "trainable",
                                       "augmentation",
                                       "beam_width",
                                       "beam_length_penalty"};
    for (size_t i = 0; i < ET_COUNT(keys); i++)
        if (strcmp(key, keys[i]) == 0) return true;
    return false;
}

/* A section of the same type changes key by key. */
static et_status take_over(json_t *saved, const char *key, const json_t *now, et_error *err) {
    json_t *old = json_object_get(saved, key), *value;
    const json_t *type = et_get(now, "type");
    if (!json_is_object(now) || (type && !json_equal(type, et_get(old, "type"))))
        return et_json_set(saved, key, json_deep_copy(now), err);
    const char *name;
    json_object_foreach((json_t *)now, name, value) {
        ET_TRY(et_json_set(old, name, json_deep_copy(value), err));
    }
    return ET_OK;
}

/* Whether the key is left out, left to `auto`, or null where a run then fills it in. */
static bool is_left_open(const json_t *section, const char *key) {
    static const char filled_in[] =
        "worker_scale pretrained_model_name_or_path model_type clean_up_tokenization_spaces height width";
    const json_t *value = et_get(section, key);
    return json_is_null(value) ? et_words_have(filled_in, key) : !et_is_chosen(section, key);
}

/* What is left open agrees with anything. */
static et_status compare_key(const comparison *sides, const json_t *section, json_t *saved, const char *key,
                             et_error *err) {
    const json_t *now = et_get(section, key);
    json_t *old = json_object_get(saved, key);
    if (is_left_open(section, key) || json_equal(now, old) || (json_is_null(now) && !old)) return ET_OK;
    if (sides->fine_tuning && touches_no_weight(key)) return take_over(saved, key, now, err);
    if (strcmp(key, "input_features") == 0 || strcmp(key, "output_features") == 0)
        return compare_features(sides, now, old, err);
    if (json_is_object(now) && json_is_object(old)) return compare_maps(sides, now, old, err);
    if (et_get(json_array_get(now, 0), "type") && json_array_size(now) == json_array_size(old))
        return compare_items(sides, now, old, err);
    return refuse(sides, section, key, old, err);
}

/* The keys of `trainer` that a resume may change, and whether the results then differ from an unbroken run's.
 */
static const struct {
    const char *key;
    bool changes_bits;
} changeable[] = {{"epochs", false},
                  {"train_steps", false},
                  {"early_stop", false},
                  {"seconds_per_checkpoint", false},
                  {"learning_rate", true},
                  {"schedule_epochs", true},
                  {"batch_size", true},
                  {"eval_batch_size", true},
                  {"shards", true},
                  {"threads", true},
                  {"enable_gradient_checkpointing", false}};

void et_forget_changeable_keys(json_t *trainer) {
    for (size_t i = 0; i < ET_COUNT(changeable); i++) json_object_del(trainer, changeable[i].key);
}

static et_status take_changes(json_t *saved, json_t *written, const et_notices *notices, et_error *err) {
    /* A new length in epochs replaces the old one in steps, which would otherwise win. */
    if (et_is_chosen(written, "epochs") && !et_get(written, "train_steps"))
        ET_TRY(et_json_set(saved, "train_steps", json_null(), err));
    for (size_t i = 0; i < ET_COUNT(changeable); i++) {
        const char *key = changeable[i].key;
        bool cleared = strcmp(key, "train_steps") == 0 && json_is_null(et_get(written, key));
        if ((et_is_chosen(written, key) || cleared) &&
            !json_equal(et_get(written, key), et_get(saved, key))) {
            bool is_exact = strcmp(key, "threads") == 0 && !et_get_bool(saved, "use_mixed_precision");
            if (changeable[i].changes_bits && !is_exact)
                et_notice(notices,
                          "trainer.%s changes from %g to %g, so from here the results differ from an "
                          "unbroken run's",
                          key, et_get_real(saved, key), et_get_real(written, key));
            ET_TRY(et_json_set(saved, key, json_copy(json_object_get(written, key)), err));
        }
    }
    et_forget_changeable_keys(written);
    return ET_OK;
}

et_status et_adopt_run(et_config *saved, const et_config *written, const et_notices *notices, et_error *err) {
    json_t *old = et_config_root(saved), *now = et_config_root(written);
    comparison sides = {written, "the run being resumed", "leave it as it was, or start another run", false};
    ET_TRY(take_changes(json_object_get(old, "trainer"), json_object_get(now, "trainer"), notices, err));
    return compare_maps(&sides, now, old, err);
}

/* The same split keeps the rows that the model has seen out of the new run's scores. */
static et_status inherit_split(json_t *root, json_t *saved, et_error *err) {
    if (!et_get(root, "seed"))
        ET_TRY(et_json_set(root, "seed", json_incref(json_object_get(saved, "seed")), err));
    if (!et_get(root, "preprocessing")) ET_TRY(et_json_set(root, "preprocessing", json_object(), err));
    json_t *own = json_object_get(root, "preprocessing"), *value;
    const char *key;
    json_object_foreach(json_object_get(saved, "preprocessing"), key, value) {
        if (!et_get(own, key) && strcmp(key, "folds") != 0 && strcmp(key, "fold") != 0)
            ET_TRY(et_json_set(own, key, json_incref(value), err));
    }
    return ET_OK;
}

static et_status adopt_sections(et_config *written, json_t *saved, et_error *err) {
    static const char *const sections[] = {"input_features", "output_features", "combiner"};
    json_t *root = et_config_root(written);
    comparison sides = {written, "the initial model", "a model keeps its features and layers", true};
    for (size_t i = 0; i < ET_COUNT(sections); i++) {
        ET_TRY(compare_key(&sides, root, saved, sections[i], err));
        ET_TRY(et_json_set(root, sections[i], json_incref(json_object_get(saved, sections[i])), err));
    }
    return inherit_split(root, saved, err);
}

et_status et_adopt_model(et_config *written, const json_t *saved, et_error *err) {
    json_t *copy;
    ET_ALLOC(copy, json_deep_copy(saved), err);
    et_status status = adopt_sections(written, copy, err);
    json_decref(copy);
    return status;
}
