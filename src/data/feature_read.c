/* Fitted features from JSON. A model's file may be damaged, so this checks all that a gather relies on. */
#include "data/date.h"
#include "data/feature_json.h"
#include "data/fit.h"
#include "data/image_feature.h"
#include "data/sequence.h"
#include "data/spacing.h"
#include "data/subword_feature.h"

#include <float.h>
#include <math.h>
#include <string.h>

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

static et_status read_flag(const json_t *object, const char *key, bool *out, et_error *err) {
    *out = et_get_bool(object, key);
    return json_is_boolean(et_get(object, key)) ? ET_OK : refuse(key, err);
}

static et_status read_labels(et_feature *feature, const json_t *item, et_pool *pool, et_error *err) {
    ET_TRY(read_texts(item, "labels", pool, &feature->labels, &feature->classes, err));
    bool binary = feature->type == ET_BINARY;
    if (binary ? feature->classes != 2 : feature->is_output && feature->classes < 2)
        return refuse("labels", err);
    ET_TRY(read_flag(item, "lowercase", &feature->lowercase, err));
    ET_TRY(read_flag(item, "has_unknown", &feature->has_unknown, err));
    if (binary ? feature->has_unknown : !feature->is_output && !feature->has_unknown)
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

static et_status read_whole(const json_t *value, const char *key, int least, int most, int *out,
                            et_error *err) {
    json_int_t number = json_integer_value(value);
    *out = (int)number;
    return json_is_integer(value) && number >= least && number <= most ? ET_OK : refuse(key, err);
}

static et_status read_tokenizer(et_feature *feature, const json_t *item, et_error *err) {
    int tokenizer;
    ET_TRY(read_word(item, "tokenizer", ET_TOKENIZERS, &tokenizer, err));
    feature->tokenizer = (et_tokenizer)tokenizer;
    return ET_OK;
}

static et_status read_tokens(et_feature *feature, const json_t *item, et_pool *pool, et_error *err) {
    ET_TRY(read_texts(item, "labels", pool, &feature->labels, &feature->classes, err));
    ET_TRY(read_tokenizer(feature, item, err));
    ET_TRY(read_flag(item, "lowercase", &feature->lowercase, err));
    return read_text(et_get(item, "fill"), "fill", pool, &feature->fill_text, err);
}

/* A series of version 1 may have no more than its `length`. */
static et_status read_lengths(et_feature *feature, const json_t *item, int least, et_error *err) {
    ET_TRY(read_whole(et_get(item, "length"), "length", least, ET_LONGEST_SERIES, &feature->longest, err));
    feature->mean_length = feature->shortest = feature->longest;
    if (feature->flattens) return ET_OK;
    ET_TRY(read_whole(et_get(item, "shortest"), "shortest", 1, feature->longest, &feature->shortest, err));
    feature->mean_length = et_get_real(item, "mean_length");
    return feature->mean_length >= 1 && feature->mean_length <= feature->longest ? ET_OK
                                                                                 : refuse("mean_length", err);
}

static et_status read_vocabulary(et_feature *feature, const json_t *item, et_pool *pool, et_error *err) {
    ET_TRY(read_tokens(feature, item, pool, err));
    feature->special = ET_OWN_SPECIAL_IDS;
    if (feature->classes < ET_FIRST_TOKEN + feature->is_output) return refuse("labels", err);
    ET_TRY(read_lengths(feature, item, 3, err));
    if (feature->shortest != 2) return refuse("shortest", err);
    if (!et_get(item, "spacing")) return ET_OK;
    ET_TRY(read_text(et_get(item, "spacing"), "spacing", pool, &feature->spacing, err));
    return strspn(feature->spacing, ET_SPACING_MARKS) == (size_t)feature->classes ? ET_OK
                                                                                  : refuse("spacing", err);
}

typedef struct {
    const et_subwords **items;
    int count;
} tokenizer_list;

static et_status read_tokenizers(tokenizer_list *out, const json_t *list, et_pool *pool, et_error *err) {
    out->count = (int)json_array_size(list);
    if (out->count) ET_NEW(pool, out->items, out->count, err);
    for (int i = 0; i < out->count; i++) {
        const json_t *text = json_array_get(list, (size_t)i);
        if (!json_is_string(text)) return refuse("tokenizers", err);
        et_status status = et_subwords_parse(
            &out->items[i], (et_span){json_string_value(text), json_string_length(text)}, pool, err);
        if (status == ET_INVALID) et_error_prefix(err, "tokenizers.%d", i);
        ET_TRY(status);
    }
    return ET_OK;
}

static et_status read_subwords(et_feature *feature, const json_t *item, tokenizer_list tokenizers,
                               et_pool *pool, et_error *err) {
    int place;
    ET_TRY(read_whole(et_get(item, "subwords"), "subwords", 0, tokenizers.count - 1, &place, err));
    ET_TRY(et_adopt_subwords(feature, tokenizers.items[place], err));
    ET_TRY(read_text(et_get(item, "prefix"), "prefix", pool, &feature->prefix, err));
    feature->cleans_up = json_is_true(et_get(item, "cleans_up"));
    ET_TRY(read_flag(item, "lowercase", &feature->lowercase, err));
    ET_TRY(read_text(et_get(item, "fill"), "fill", pool, &feature->fill_text, err));
    int shortest = feature->shortest;
    ET_TRY(read_lengths(feature, item, shortest + 1, err));
    return feature->shortest == shortest ? ET_OK : refuse("shortest", err);
}

static et_status read_items(et_feature *feature, const json_t *item, et_pool *pool, et_error *err) {
    ET_TRY(read_tokens(feature, item, pool, err));
    feature->has_unknown = !feature->is_output;
    feature->width = feature->is_output ? feature->classes : 1;
    return read_whole(et_get(item, "most_items"), "most_items", 1, feature->classes, &feature->most_items,
                      err);
}

static et_status read_date(et_feature *feature, const json_t *item, et_pool *pool, et_error *err) {
    et_date_rules *rules = &feature->dates;
    bool day_first = false, has_order = !json_is_null(et_get(item, "day_first"));
    if (fabs(feature->fill.items[0]) > ET_FURTHEST_SECONDS) return refuse("fill", err);
    if (!json_is_null(et_get(item, "format")))
        ET_TRY(read_text(et_get(item, "format"), "format", pool, &rules->format, err));
    if (has_order) ET_TRY(read_flag(item, "day_first", &day_first, err));
    rules->day_first = has_order ? day_first : -1;
    feature->width = ET_DATE_VALUES;
    ET_TRY(read_flag(item, "order_is_set", &rules->order_is_set, err));
    return read_reals(item, "span", 2, RISING, pool, &feature->edges, err);
}

static et_status read_series(et_feature *feature, const json_t *item, et_error *err) {
    feature->channels = feature->width;
    feature->flattens = !et_get(item, "channels");
    ET_TRY(read_lengths(feature, item, 1, err));
    if ((int64_t)feature->longest * feature->channels > ET_MOST_SERIES_VALUES) return refuse("length", err);
    feature->width = feature->longest * feature->channels;
    ET_TRY(read_flag(item, "slides", &feature->slides, err));
    ET_TRY(read_flag(item, "pads_left", &feature->pads_left, err));
    if (feature->slides && feature->channels != ET_MAX(feature->group_size, 1))
        return refuse("channels", err);
    feature->padding = et_get_real(item, "padding");
    if (!json_is_number(et_get(item, "padding")) || fabs(feature->padding) > FLT_MAX)
        return refuse("padding", err);
    return read_tokenizer(feature, item, err);
}

static et_status read_columns(et_feature *feature, const json_t *item, et_features *features, et_error *err) {
    int last = features->column_count - 1, *places;
    ET_TRY(read_whole(et_get(item, "column"), "column", 0, last, &feature->place, err));
    feature->column = features->columns[feature->place];
    const json_t *group = et_get(item, "group");
    if (!group) return ET_OK;
    feature->group_size = (int)json_array_size(group);
    if (!feature->group_size || (feature->type != ET_VECTOR && feature->type != ET_TIMESERIES))
        return refuse("group", err);
    ET_NEW(&features->pool, places, feature->group_size, err);
    feature->group = places;
    for (int i = 0; i < feature->group_size; i++)
        ET_TRY(read_whole(json_array_get(group, (size_t)i), "group", 0, last, &places[i], err));
    return ET_OK;
}

static et_status read_values(et_feature *feature, const json_t *item, et_pool *pool, et_error *err) {
    et_feature_type type = feature->type;
    ET_TRY(read_reals(item, "fill", type == ET_NUMBER || type == ET_DATE ? 1 : -1, ANY, pool, &feature->fill,
                      err));
    if (type == ET_VECTOR) feature->width = feature->fill.count;
    if (type == ET_TIMESERIES && et_get(item, "channels"))
        ET_TRY(read_whole(et_get(item, "channels"), "channels", 1, ET_LONGEST_SERIES, &feature->width, err));
    if (!feature->width) return refuse("fill", err);
    if (et_get(item, "shape")) ET_TRY(read_text(et_get(item, "shape"), "shape", pool, &feature->shape, err));
    ET_TRY(read_reals(item, "center", feature->width, ANY, pool, &feature->center, err));
    ET_TRY(read_reals(item, "spread", feature->width, POSITIVE, pool, &feature->spread, err));
    if (type == ET_DATE) return read_date(feature, item, pool, err);
    if (type == ET_TIMESERIES) return read_series(feature, item, err);
    return type == ET_NUMBER ? read_number(feature, item, pool, err) : ET_OK;
}

static et_status read_feature(et_feature *feature, const json_t *item, et_features *features,
                              tokenizer_list tokenizers, et_error *err) {
    et_pool *pool = &features->pool;
    int type, missing;
    ET_TRY(read_text(et_get(item, "name"), "name", pool, &feature->name, err));
    ET_TRY(read_word(item, "type", ET_FEATURE_TYPES, &type, err));
    ET_TRY(read_word(item, "missing", ET_GAP_RULES, &missing, err));
    if (feature->is_output && (type == ET_DATE || type == ET_BAG)) return refuse("type", err);
    bool can_learn = (type == ET_NUMBER || type == ET_DATE) && !feature->is_output;
    if (missing == ET_GAP_KEEP || (missing == ET_GAP_LEARN && !can_learn)) return refuse("missing", err);
    feature->type = (et_feature_type)type;
    feature->missing = (et_gap_rule)missing;
    feature->width = 1;
    feature->lowest = -DBL_MAX;
    feature->highest = DBL_MAX;
    ET_TRY(read_columns(feature, item, features, err));
    if (type == ET_IMAGE) return et_image_from_json(feature, item, pool, err);
    if (et_has_classes(feature)) return read_labels(feature, item, pool, err);
    if (type == ET_TEXT && et_get(item, "subwords"))
        return read_subwords(feature, item, tokenizers, pool, err);
    if (et_has_tokens(feature)) return read_vocabulary(feature, item, pool, err);
    return et_has_items(feature) ? read_items(feature, item, pool, err)
                                 : read_values(feature, item, pool, err);
}

static et_status read_list(et_feature *out, const json_t *json, const char *key, et_features *features,
                           tokenizer_list tokenizers, et_error *err) {
    const json_t *list = et_get(json, key);
    if (!json_array_size(list)) return refuse(key, err);
    for (size_t i = 0; i < json_array_size(list); i++) {
        et_status status = read_feature(&out[i], json_array_get(list, i), features, tokenizers, err);
        if (status == ET_INVALID) et_error_prefix(err, "%s.%zu", key, i);
        ET_TRY(status);
    }
    return ET_OK;
}

et_status et_features_from_json(et_features **out, const json_t *json, et_error *err) {
    *out = NULL;
    if (et_get_int(json, "version") != ET_FEATURES_VERSION)
        return et_fail(err, ET_INVALID,
                       "the features are damaged, or come from a newer Etude: their version is not %d",
                       ET_FEATURES_VERSION);
    et_features *features;
    ET_TRY(et_features_new(&features, json_array_size(et_get(json, "inputs")),
                           json_array_size(et_get(json, "outputs")), err));
    et_status status =
        read_texts(json, "columns", &features->pool, &features->columns, &features->column_count, err);
    tokenizer_list tokenizers = {0};
    if (status == ET_OK)
        status = read_tokenizers(&tokenizers, et_get(json, "tokenizers"), &features->pool, err);
    if (status == ET_OK) status = read_list(features->inputs, json, "inputs", features, tokenizers, err);
    if (status == ET_OK) status = read_list(features->outputs, json, "outputs", features, tokenizers, err);
    if (status == ET_INVALID) et_error_prefix(err, "the features are damaged");
    if (status == ET_OK)
        *out = features;
    else
        et_features_free(features);
    return status;
}
