/* Fitted features to JSON. */
#include "data/feature_json.h"
#include "data/image_feature.h"
#include "data/sequence.h"

#include <string.h>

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

static json_t *group_to_json(const et_feature *feature) {
    json_t *list = json_array();
    for (int i = 0; list && i < feature->group_size; i++) {
        if (json_array_append_new(list, json_integer(feature->group[i])) == 0) continue;
        json_decref(list);
        list = NULL;
    }
    return list;
}

static bool put_tokens(json_t *out, const et_feature *feature) {
    return put(out, "labels", texts_to_json(feature->labels, feature->classes)) &&
           put(out, "tokenizer", word_to_json(ET_TOKENIZERS, feature->tokenizer)) &&
           put(out, "lowercase", json_boolean(feature->lowercase)) &&
           put(out, "fill", json_string(feature->fill_text));
}

static bool put_lengths(json_t *out, const et_feature *feature) {
    return put(out, "length", json_integer(feature->longest)) &&
           put(out, "shortest", json_integer(feature->shortest)) &&
           put(out, "mean_length", json_real(feature->mean_length));
}

/* Features often have the same tokenizer, so each file's text is kept once, in `tokenizers`. */
static bool put_subwords(json_t *out, const et_feature *feature, json_t *tokenizers) {
    et_span source = feature->subwords->source;
    size_t place = 0;
    for (const json_t *each; (each = json_array_get(tokenizers, place)); place++)
        if (et_same_span((et_span){json_string_value(each), json_string_length(each)}, source)) break;
    return (place < json_array_size(tokenizers) ||
            json_array_append_new(tokenizers, json_stringn_nocheck(source.text, source.length)) == 0) &&
           put(out, "subwords", json_integer((json_int_t)place)) &&
           put(out, "prefix", json_string(feature->prefix)) &&
           (!feature->cleans_up || put(out, "cleans_up", json_true())) &&
           put(out, "lowercase", json_boolean(feature->lowercase)) &&
           put(out, "fill", json_string(feature->fill_text)) && put_lengths(out, feature);
}

static bool put_date(json_t *out, const et_feature *feature) {
    et_date_rules rules = feature->dates;
    return put(out, "span", reals_to_json(feature->edges)) &&
           put(out, "format", rules.format ? json_string(rules.format) : json_null()) &&
           put(out, "day_first", rules.day_first < 0 ? json_null() : json_boolean(rules.day_first)) &&
           put(out, "order_is_set", json_boolean(rules.order_is_set));
}

static bool put_series(json_t *out, const et_feature *feature) {
    return put_lengths(out, feature) &&
           (feature->flattens || put(out, "channels", json_integer(feature->channels))) &&
           put(out, "slides", json_boolean(feature->slides)) &&
           put(out, "tokenizer", word_to_json(ET_TOKENIZERS, feature->tokenizer)) &&
           put(out, "pads_left", json_boolean(feature->pads_left)) &&
           put(out, "padding", json_real(feature->padding));
}

static bool put_feature(json_t *out, const et_feature *feature, json_t *tokenizers) {
    if (!put(out, "name", json_string(feature->name)) || !put(out, "column", json_integer(feature->place)) ||
        !put(out, "type", word_to_json(ET_FEATURE_TYPES, feature->type)) ||
        !put(out, "missing", word_to_json(ET_GAP_RULES, feature->missing)))
        return false;
    if (feature->group && !put(out, "group", group_to_json(feature))) return false;
    if (feature->type == ET_IMAGE) return et_image_to_json(out, feature);
    if (feature->subwords) return put_subwords(out, feature, tokenizers);
    if (et_has_items(feature))
        return put_tokens(out, feature) && put(out, "most_items", json_integer(feature->most_items));
    if (et_has_tokens(feature))
        return put_tokens(out, feature) && put_lengths(out, feature) &&
               (!feature->spacing || put(out, "spacing", json_string(feature->spacing)));
    if (et_has_classes(feature))
        return put(out, "labels", texts_to_json(feature->labels, feature->classes)) &&
               put(out, "fill_id", json_integer(feature->fill_id)) &&
               put(out, "has_unknown", json_boolean(feature->has_unknown)) &&
               put(out, "lowercase", json_boolean(feature->lowercase));
    if (!put(out, "fill", reals_to_json(feature->fill)) ||
        !put(out, "center", reals_to_json(feature->center)) ||
        !put(out, "spread", reals_to_json(feature->spread)))
        return false;
    if (feature->type == ET_VECTOR) return !feature->shape || put(out, "shape", json_string(feature->shape));
    if (feature->type == ET_DATE) return put_date(out, feature);
    if (feature->type == ET_TIMESERIES) return put_series(out, feature);
    double outliers[] = {feature->lowest, feature->highest, feature->outlier_fill};
    return put(out, "scaling", word_to_json(ET_SCALINGS, feature->scaling)) &&
           put(out, "knots", reals_to_json(feature->knots)) &&
           put(out, "scores", reals_to_json(feature->scores)) &&
           put(out, "edges", reals_to_json(feature->edges)) &&
           put(out, "outlier", word_to_json(ET_GAP_RULES, feature->outlier)) &&
           (feature->outlier == ET_GAP_KEEP ||
            put(out, "outlier_bounds_and_fill", reals_to_json((et_reals){outliers, 3})));
}

static bool put_features(json_t *out, const char *key, const et_feature *features, int count,
                         json_t *tokenizers) {
    json_t *list = json_array();
    if (!put(out, key, list)) return false;
    for (int i = 0; i < count; i++) {
        json_t *item = json_object();
        if (json_array_append_new(list, item) != 0 || !put_feature(item, &features[i], tokenizers))
            return false;
    }
    return true;
}

et_status et_features_to_json(const et_features *features, json_t **out, et_error *err) {
    json_t *tokenizers = json_array();
    *out = json_object();
    bool is_whole = *out && tokenizers && put(*out, "version", json_integer(ET_FEATURES_VERSION)) &&
                    put(*out, "columns", texts_to_json(features->columns, features->column_count)) &&
                    put_features(*out, "inputs", features->inputs, features->input_count, tokenizers) &&
                    put_features(*out, "outputs", features->outputs, features->output_count, tokenizers) &&
                    (!json_array_size(tokenizers) || put(*out, "tokenizers", json_incref(tokenizers)));
    json_decref(tokenizers);
    if (is_whole) return ET_OK;
    json_decref(*out);
    *out = NULL;
    return et_fail_memory(err);
}
