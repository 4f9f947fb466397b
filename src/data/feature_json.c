/* Fitted features as JSON. A model's file may be damaged, so reading checks all that a gather relies on. */
#include "data/fit.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    FORMAT_VERSION = 1
};

/* The word at `index` among the space-separated `words`. */
static json_t *word_to_json(const char *words, unsigned index) {
    for (; index; index--) words = strchr(words, ' ') + 1;
    return json_stringn(words, strcspn(words, " "));
}

static json_t *reals_to_json(et_reals reals) {
    json_t *list = json_array();
    for (int i = 0; list && i < reals.count; i++) {
        if (json_array_append_new(list, json_real(reals.items[i])) == 0) continue;
        json_decref(list);
        list = NULL;
    }
    return list;
}

static json_t *texts_to_json(const char *const *texts, int count) {
    json_t *list = json_array();
    for (int i = 0; list && i < count; i++) {
        if (json_array_append_new(list, json_string(texts[i])) == 0) continue;
        json_decref(list);
        list = NULL;
    }
    return list;
}

static bool put(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0;
}

static bool has_labels(const et_feature *feature) {
    return feature->type == ET_BINARY || feature->type == ET_CATEGORY;
}

static bool put_feature(json_t *out, const et_feature *feature) {
    if (!put(out, "name", json_string(feature->name)) || !put(out, "column", json_integer(feature->place)) ||
        !put(out, "type", word_to_json(ET_FEATURE_TYPES, feature->type)) ||
        !put(out, "missing", word_to_json(ET_GAP_RULES, feature->missing)))
        return false;
    if (has_labels(feature))
        return put(out, "labels", texts_to_json(feature->labels, feature->classes)) &&
               put(out, "fill_id", json_integer(feature->fill_id)) &&
               put(out, "has_unknown", json_boolean(feature->has_unknown)) &&
               put(out, "lowercase", json_boolean(feature->lowercase));
    if (!put(out, "fill", reals_to_json(feature->fill)) ||
        !put(out, "center", reals_to_json(feature->center)) ||
        !put(out, "spread", reals_to_json(feature->spread)))
        return false;
    if (feature->type == ET_VECTOR) return true;
    double outliers[] = {feature->lowest, feature->highest, feature->outlier_fill};
    return put(out, "scaling", word_to_json(ET_SCALINGS, feature->scaling)) &&
           put(out, "knots", reals_to_json(feature->knots)) &&
           put(out, "scores", reals_to_json(feature->scores)) &&
           put(out, "edges", reals_to_json(feature->edges)) &&
           put(out, "outlier", word_to_json(ET_GAP_RULES, feature->outlier)) &&
           (feature->outlier == ET_GAP_KEEP ||
            put(out, "outlier_bounds_and_fill", reals_to_json((et_reals){outliers, 3})));
}

static bool put_features(json_t *out, const char *key, const et_feature *features, int count) {
    json_t *list = json_array();
    if (!put(out, key, list)) return false;
    for (int i = 0; i < count; i++) {
        json_t *item = json_object();
        if (json_array_append_new(list, item) != 0 || !put_feature(item, &features[i])) return false;
    }
    return true;
}

et_status et_features_to_json(const et_features *features, json_t **out, et_error *err) {
    *out = json_object();
    if (*out && put(*out, "version", json_integer(FORMAT_VERSION)) &&
        put(*out, "columns", texts_to_json(features->columns, features->column_count)) &&
        put_features(*out, "inputs", features->inputs, features->input_count) &&
        put_features(*out, "outputs", features->outputs, features->output_count))
        return ET_OK;
    json_decref(*out);
    *out = NULL;
    return et_fail_memory(err);
}

static et_status refuse(const char *key, et_error *err) {
    return et_fail(err, ET_INVALID, "'%s' is missing or not valid", key);
}

static et_status read_text(const json_t *value, const char *key, et_pool *pool, const char **out,
                           et_error *err) {
    if (!json_is_string(value)) return refuse(key, err);
    ET_ALLOC(*out, et_pool_printf(pool, "%s", json_string_value(value)), err);
    return ET_OK;
}

static et_status read_texts(const json_t *object, const char *key, et_pool *pool, const char *const **out,
                            int *count, et_error *err) {
    const json_t *list = et_get(object, key);
    const char **texts;
    *count = (int)json_array_size(list);
    if (*count <= 0) return refuse(key, err);
    ET_NEW(pool, texts, *count, err);
    for (int i = 0; i < *count; i++)
        ET_TRY(read_text(json_array_get(list, (size_t)i), key, pool, &texts[i], err));
    *out = texts;
    return ET_OK;
}

typedef enum {
    ANY,
    POSITIVE,
    RISING
} constraint;

/* `count` is how many there must be, or -1. */
static et_status read_reals(const json_t *object, const char *key, int count, constraint rule, et_pool *pool,
                            et_reals *out, et_error *err) {
    const json_t *list = et_get(object, key);
    double *items;
    out->count = (int)json_array_size(list);
    if (!json_is_array(list) || (count >= 0 && out->count != count)) return refuse(key, err);
    ET_NEW(pool, items, out->count, err);
    for (int i = 0; i < out->count; i++) {
        const json_t *item = json_array_get(list, (size_t)i);
        items[i] = json_number_value(item);
        if (!json_is_number(item) || fabs(items[i]) > 1e50 || (rule == POSITIVE && items[i] <= 0) ||
            (rule == RISING && i && items[i] <= items[i - 1]))
            return refuse(key, err);
    }
    out->items = items;
    return ET_OK;
}

static et_status read_word(const json_t *object, const char *key, const char *words, int *out,
                           et_error *err) {
    *out = et_get_choice(object, key, words);
    return *out < 0 ? refuse(key, err) : ET_OK;
}

static et_status read_labels(et_feature *feature, const json_t *item, et_pool *pool, et_error *err) {
    ET_TRY(read_texts(item, "labels", pool, &feature->labels, &feature->classes, err));
    bool binary = feature->type == ET_BINARY;
    if (binary ? feature->classes != 2 : feature->is_output && feature->classes < 2)
        return refuse("labels", err);
    feature->has_unknown = et_get_bool(item, "has_unknown");
    feature->lowercase = et_get_bool(item, "lowercase");
    if (!json_is_boolean(et_get(item, "lowercase"))) return refuse("lowercase", err);
    if (!json_is_boolean(et_get(item, "has_unknown")) ||
        (binary ? feature->has_unknown : !feature->is_output && !feature->has_unknown))
        return refuse("has_unknown", err);
    int64_t id = et_get_int(item, "fill_id"), least = !binary && !feature->has_unknown ? -1 : 0;
    if (!json_is_integer(et_get(item, "fill_id")) || id < least || id >= feature->classes)
        return refuse("fill_id", err);
    feature->fill_id = (int)id;
    return ET_OK;
}

static et_status read_outliers(et_feature *feature, const json_t *item, et_pool *pool, et_error *err) {
    int rule;
    ET_TRY(read_word(item, "outlier", ET_GAP_RULES, &rule, err));
    if (rule == ET_GAP_LEARN) return refuse("outlier", err);
    feature->outlier = (et_gap_rule)rule;
    if (rule == ET_GAP_KEEP) return ET_OK;
    et_reals values;
    ET_TRY(read_reals(item, "outlier_bounds_and_fill", 3, ANY, pool, &values, err));
    feature->lowest = values.items[0];
    feature->highest = values.items[1];
    feature->outlier_fill = values.items[2];
    return ET_OK;
}

static et_status read_number(et_feature *feature, const json_t *item, et_pool *pool, et_error *err) {
    int scaling;
    ET_TRY(read_word(item, "scaling", ET_SCALINGS, &scaling, err));
    feature->scaling = (et_scaling)scaling;
    ET_TRY(read_reals(item, "knots", -1, RISING, pool, &feature->knots, err));
    ET_TRY(read_reals(item, "scores", feature->knots.count, RISING, pool, &feature->scores, err));
    ET_TRY(read_reals(item, "edges", feature->is_output ? 0 : -1, RISING, pool, &feature->edges, err));
    if ((scaling == ET_SCALING_QUANTILE) != (feature->knots.count > 0)) return refuse("knots", err);
    if (feature->edges.count == 1) return refuse("edges", err);
    feature->bins = ET_MAX(feature->edges.count - 1, 0);
    return read_outliers(feature, item, pool, err);
}

static et_status read_feature(et_feature *feature, const json_t *item, et_features *features, et_error *err) {
    et_pool *pool = &features->pool;
    int64_t place = et_get_int(item, "column");
    if (!json_is_integer(et_get(item, "column")) || place < 0 || place >= features->column_count)
        return refuse("column", err);
    feature->place = (int)place;
    feature->column = features->columns[place];
    int type, missing;
    ET_TRY(read_text(et_get(item, "name"), "name", pool, &feature->name, err));
    ET_TRY(read_word(item, "type", ET_FEATURE_TYPES, &type, err));
    ET_TRY(read_word(item, "missing", ET_GAP_RULES, &missing, err));
    if (missing == ET_GAP_KEEP || (missing == ET_GAP_LEARN && (type != ET_NUMBER || feature->is_output)))
        return refuse("missing", err);
    feature->type = (et_feature_type)type;
    feature->missing = (et_gap_rule)missing;
    feature->width = 1;
    feature->lowest = -DBL_MAX;
    feature->highest = DBL_MAX;
    if (has_labels(feature)) return read_labels(feature, item, pool, err);
    ET_TRY(read_reals(item, "fill", type == ET_NUMBER ? 1 : -1, ANY, pool, &feature->fill, err));
    feature->width = feature->fill.count;
    if (!feature->width) return refuse("fill", err);
    ET_TRY(read_reals(item, "center", feature->width, ANY, pool, &feature->center, err));
    ET_TRY(read_reals(item, "spread", feature->width, POSITIVE, pool, &feature->spread, err));
    return type == ET_NUMBER ? read_number(feature, item, pool, err) : ET_OK;
}

static et_status read_list(et_feature *out, const json_t *json, const char *key, et_features *features,
                           et_error *err) {
    const json_t *list = et_get(json, key);
    if (!json_array_size(list)) return refuse(key, err);
    for (size_t i = 0; i < json_array_size(list); i++) {
        et_status status = read_feature(&out[i], json_array_get(list, i), features, err);
        if (status == ET_INVALID) et_error_prefix(err, "%s.%zu", key, i);
        ET_TRY(status);
    }
    return ET_OK;
}

et_status et_features_from_json(et_features **out, const json_t *json, et_error *err) {
    *out = NULL;
    if (et_get_int(json, "version") != FORMAT_VERSION)
        return et_fail(err, ET_INVALID,
                       "the features are damaged, or come from a newer Etude: their version is not %d",
                       FORMAT_VERSION);
    et_features *features;
    ET_TRY(et_features_new(&features, json_array_size(et_get(json, "inputs")),
                           json_array_size(et_get(json, "outputs")), err));
    et_status status =
        read_texts(json, "columns", &features->pool, &features->columns, &features->column_count, err);
    if (status == ET_OK) status = read_list(features->inputs, json, "inputs", features, err);
    if (status == ET_OK) status = read_list(features->outputs, json, "outputs", features, err);
    if (status == ET_INVALID) et_error_prefix(err, "the features are damaged");
    if (status == ET_OK)
        *out = features;
    else
        et_features_free(features);
    return status;
}
