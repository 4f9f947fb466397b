#include "api/adopt.h"

#include "api/configure.h"
#include "base/json.h"

#include <string.h>

typedef struct {
    const et_config *written;
    const char *owner, *remedy;
} comparison;

static et_status refuse(const comparison *sides, const json_t *section, const char *key, const json_t *old,
                        et_error *err) {
    et_text now = {0}, before = {0};
    et_json_write(&now, et_get(section, key), JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    et_json_write(&before, old ? old : json_null(), JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    et_status status =
        now.failed || before.failed
            ? et_fail_memory(err)
            : et_config_fail(sides->written, section, key, err, "it is %.200s now, but %.200s in %s; %s",
                             now.data, before.data, sides->owner, sides->remedy);
    et_text_free(&now);
    et_text_free(&before);
    return status;
}

static et_status compare_key(const comparison *sides, const json_t *section, const json_t *saved,
                             const char *key, et_error *err);

static et_status compare_maps(const comparison *sides, const json_t *section, const json_t *saved,
                              et_error *err) {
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
        const json_t *feature = json_array_get(list, i),
                     *old = et_feature_named(saved, et_get_text(feature, "name"));
        if (old)
            ET_TRY(compare_maps(sides, feature, old, err));
        else if (!json_is_false(et_get(feature, "active")))
            return et_config_fail(sides->written, feature, NULL, err, "%s has no such feature; %s",
                                  sides->owner, sides->remedy);
    }
    return ET_OK;
}

/* What is left out, or left to `auto`, agrees with anything. */
static et_status compare_key(const comparison *sides, const json_t *section, const json_t *saved,
                             const char *key, et_error *err) {
    const json_t *now = et_get(section, key), *old = et_get(saved, key);
    if (!now || json_equal(now, old) || et_text_is(section, key, "auto") || (json_is_null(now) && !old))
        return ET_OK;
    if (strcmp(key, "input_features") == 0 || strcmp(key, "output_features") == 0)
        return compare_features(sides, now, old, err);
    if (json_is_object(now) && json_is_object(old)) return compare_maps(sides, now, old, err);
    return refuse(sides, section, key, old, err);
}

/* The keys of `trainer` that a resume may change, and whether the results then differ from an unbroken run's.
 */
static const struct {
    const char *key;
    bool changes_bits;
} changeable[] = {{"epochs", false},       {"train_steps", false},
                  {"early_stop", false},   {"seconds_per_checkpoint", false},
                  {"learning_rate", true}, {"schedule_epochs", true},
                  {"batch_size", true},    {"eval_batch_size", true},
                  {"shards", true},        {"threads", true}};

static et_status take_changes(json_t *saved, json_t *written, const et_notices *notices, et_error *err) {
    for (size_t i = 0; i < ET_COUNT(changeable); i++) {
        const char *key = changeable[i].key;
        bool cleared = strcmp(key, "train_steps") == 0 && json_is_null(et_get(written, key));
        if ((et_is_chosen(written, key) || cleared) &&
            !json_equal(et_get(written, key), et_get(saved, key))) {
            if (changeable[i].changes_bits)
                et_notice(notices,
                          "trainer.%s changes from %g to %g, so from here the results differ from an "
                          "unbroken run's",
                          key, et_get_real(saved, key), et_get_real(written, key));
            ET_TRY(et_json_set(saved, key, json_copy(json_object_get(written, key)), err));
        }
        json_object_del(written, key);
    }
    return ET_OK;
}

et_status et_adopt_run(et_config *saved, const et_config *written, const et_notices *notices, et_error *err) {
    json_t *old = et_config_root(saved), *now = et_config_root(written);
    comparison sides = {written, "the run being resumed", "leave it as it was, or start another run"};
    ET_TRY(take_changes(json_object_get(old, "trainer"), json_object_get(now, "trainer"), notices, err));
    return compare_maps(&sides, now, old, err);
}

et_status et_adopt_model(et_config *written, const json_t *saved, et_error *err) {
    static const char *const sections[] = {"input_features", "output_features", "combiner"};
    json_t *root = et_config_root(written);
    comparison sides = {written, "the initial model", "a model keeps its features and layers"};
    for (size_t i = 0; i < ET_COUNT(sections); i++) {
        ET_TRY(compare_key(&sides, root, saved, sections[i], err));
        ET_TRY(et_json_set(root, sections[i], json_deep_copy(et_get(saved, sections[i])), err));
    }
    return ET_OK;
}
