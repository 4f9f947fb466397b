/* Binary and category features: their labels. */
#include "data/dictionary.h"
#include "data/fit.h"
#include "data/labels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TRUE_LABEL                                                                                           \
    {                                                                                                        \
        "fallback_true_label", ET_KEY_TEXT, ET_KEY_NULLABLE,                                                 \
            .help =                                                                                          \
                "The positive class. By default it is the word for true or else the value that sorts last."  \
    }

const et_schema et_binary_input_preprocessing = {
    .name = "binary input preprocessing",
    .help = "How a column becomes a binary input.",
    .keys = (const et_key[]){ET_STRATEGY_KEY("fill_with_false", "fill_with_false fill_with_true"),
                             TRUE_LABEL,
                             {0}},
    .ignored = "fill_value computed_fill_value",
};

const et_schema et_binary_output_preprocessing = {
    .name = "binary output preprocessing",
    .help = "How a column becomes a binary target.",
    .keys = (const et_key[]){ET_STRATEGY_KEY("drop_row", "fill_with_false fill_with_true"), TRUE_LABEL, {0}},
    .ignored = "fill_value computed_fill_value",
};

static const et_schema category_keys = {
    .keys =
        (const et_key[]){
            {"fill_value", ET_KEY_TEXT, 0, "'" ET_UNKNOWN_LABEL "'",
             .help =
                 "The value for `fill_with_const`. The default makes missing cells a class of their own."},
            {"most_common", ET_KEY_INT, 0, "10000", 1, INFINITY,
             .help = "Rarer values than this many become `<UNK>`."},
            {"lowercase", ET_KEY_BOOL, 0, "false", .help = "Ignore letter case."},
            {0},
        },
    .idle = ET_IDLE(ET_IDLE_FILL_VALUE),
};

const et_schema et_category_input_preprocessing = {
    .name = "category input preprocessing",
    .help = "How a column becomes a category input.",
    .keys = (const et_key[]){ET_STRATEGY_KEY("fill_with_const", "fill_with_const"), {0}},
    .includes = (const et_schema *const[]){&category_keys, NULL},
    .ignored = "computed_fill_value cache_encoder_embeddings",
};

const et_schema et_category_output_preprocessing = {
    .name = "category output preprocessing",
    .help = "How a column becomes a category target.",
    .keys = (const et_key[]){ET_STRATEGY_KEY("drop_row", "fill_with_const"), {0}},
    .includes = (const et_schema *const[]){&category_keys, NULL},
    .ignored = "computed_fill_value cache_encoder_embeddings",
};

typedef struct {
    const char *text;
    uint32_t count, first_row;
} word;

/* The training rows' values, commonest first. The array has room for one more. */
typedef struct {
    word *words;
    uint32_t count, missing;
} census;

static int by_frequency(const void *left, const void *right) {
    const word *a = left, *b = right;
    return a->count != b->count ? (a->count > b->count ? -1 : 1) : strcmp(a->text, b->text);
}

static et_status take_census(const et_fitting *fitting, census *out, et_error *err) {
    et_levels levels;
    ET_TRY(et_view_levels(&levels, fitting->scratch, fitting->table, fitting->column, err));
    *out = (census){0};
    ET_NEW(&fitting->scratch->pool, out->words, levels.count + 1, err);
    for (uint32_t i = 0; i < fitting->rows.count; i++) {
        word *seen = &out->words[levels.codes[fitting->rows.items[i]]];
        if (!seen->count++) seen->first_row = fitting->rows.items[i];
    }
    for (uint32_t level = 0; level < levels.count; level++) {
        word seen = out->words[level];
        seen.text = et_level_text(&levels, level);
        if (levels.missing[level])
            out->missing += seen.count;
        else if (seen.count)
            out->words[out->count++] = seen;
    }
    qsort(out->words, out->count, sizeof *out->words, by_frequency);
    return ET_OK;
}

typedef et_span key_function(const char *text, et_text *scratch);

static et_span lower_case_key(const char *text, et_text *scratch) {
    return et_exact_key(text, true, scratch);
}

static et_span truth_key(const char *text, et_text *scratch) {
    return et_exact_key(et_parse_truth(text) ? "true" : "false", false, scratch);
}

/* Joins the words that share a key, under their commonest spelling. */
static et_status merge_words(census *values, key_function *key_of, et_error *err) {
    et_dictionary keys = {0};
    et_text scratch = {0};
    int32_t id = 0;
    for (uint32_t i = 0; i < values->count && id >= 0; i++) {
        uint32_t known = keys.count;
        id = et_dictionary_add(&keys, key_of(values->words[i].text, &scratch));
        if (keys.count > known)
            values->words[id] = values->words[i];
        else if (id >= 0)
            values->words[id].count += values->words[i].count;
    }
    bool failed = id < 0 || scratch.failed;
    values->count = keys.count;
    et_dictionary_free(&keys);
    et_text_free(&scratch);
    qsort(values->words, values->count, sizeof *values->words, by_frequency);
    return failed ? et_fail_memory(err) : ET_OK;
}

static et_status copy_label(const et_fitting *fitting, const char *text, const char **out, et_error *err) {
    char *copy;
    ET_ALLOC(copy, et_pool_printf(fitting->pool, "%s", text), err);
    if (fitting->feature->lowercase) et_lower_case(copy);
    *out = copy;
    return ET_OK;
}

static et_status refuse_one_class(const et_fitting *fitting, const char *label, et_error *err) {
    return et_fail(err, ET_INVALID,
                   "%s: the target '%s' has only one class, '%.60s', in the training rows; it needs two",
                   fitting->table->path, fitting->column->name, label);
}

/* -1 and 0 both mean false, but a column of just those two has two classes. */
static bool holds_truth_values(census values) {
    for (uint32_t i = 0; i < values.count; i++)
        if (et_parse_truth(values.words[i].text) < 0) return false;
    return values.count != 2 || et_is_letter(*values.words[0].text) || et_is_letter(*values.words[1].text) ||
           et_parse_truth(values.words[0].text) != et_parse_truth(values.words[1].text);
}

/* Fills `labels` with the negative and the positive class, as far as the training rows show them. */
static void order_classes(census values, bool truth_values, const char *labels[2]) {
    labels[0] = truth_values ? "False" : "";
    labels[1] = "True";
    for (uint32_t i = 0; i < values.count; i++) {
        const char *text = values.words[i].text;
        labels[truth_values ? et_parse_truth(text)
                            : values.count == 1 || strcmp(text, values.words[!i].text) > 0] = text;
    }
}

static et_status is_same_class(const char *a, const char *b, bool truth_values, bool *same, et_error *err) {
    word pair[] = {{.text = a}, {.text = b}};
    census both = {pair, 2, 0};
    ET_TRY(merge_words(&both, et_loose_key, err));
    *same = both.count == 1 || (truth_values && et_parse_truth(a) == et_parse_truth(b));
    return ET_OK;
}

static et_status choose_positive(const et_fitting *fitting, bool truth_values, const char *labels[2],
                                 et_error *err) {
    const char *chosen = et_get_text(fitting->section, "fallback_true_label"), *negative = labels[0];
    bool same = !chosen;
    if (chosen) ET_TRY(is_same_class(chosen, labels[1], truth_values, &same, err));
    if (same) return ET_OK;
    ET_TRY(is_same_class(chosen, negative, truth_values, &same, err));
    if (!same && *negative)
        return et_config_fail(
            fitting->config, fitting->section, "fallback_true_label", err,
            "'%.60s' is neither of the values of column '%s', which are '%.60s' and '%.60s'", chosen,
            fitting->column->name, labels[0], labels[1]);
    labels[0] = labels[1];
    labels[1] = same ? negative : chosen;
    return ET_OK;
}

et_status et_fit_binary(const et_fitting *fitting, et_error *err) {
    et_feature *feature = fitting->feature;
    census values;
    ET_TRY(take_census(fitting, &values, err));
    ET_TRY(merge_words(&values, et_loose_key, err));
    bool truth_values = holds_truth_values(values);
    if (truth_values) ET_TRY(merge_words(&values, truth_key, err));
    if (values.count > 2)
        return et_cell_fail(
            fitting->table, fitting->column, values.words[2].first_row, err,
            "'%.60s' is a third value beside '%.60s' and '%.60s'; correct it, or give the feature "
            "the type category",
            values.words[2].text, values.words[0].text, values.words[1].text);
    const char **labels;
    ET_NEW(fitting->pool, labels, 2, err);
    order_classes(values, truth_values, labels);
    ET_TRY(choose_positive(fitting, truth_values, labels, err));
    bool mostly_true = values.count && labels[1] == values.words[0].text;
    feature->fill_id =
        et_text_is(fitting->section, "missing_value_strategy", "fill_with_true") ||
        (et_text_is(fitting->section, "missing_value_strategy", "fill_with_mode") && mostly_true);
    bool fills_other_class =
        feature->missing == ET_GAP_FILL && values.missing && feature->fill_id != mostly_true;
    if (feature->is_output && values.count < 2 && !(fills_other_class && *labels[0]))
        return refuse_one_class(fitting, labels[mostly_true], err);
    for (int i = 0; i < 2; i++) ET_TRY(copy_label(fitting, labels[i], &labels[i], err));
    feature->labels = labels;
    feature->classes = 2;
    if (feature->is_output && !truth_values)
        et_notice(
            fitting->notices,
            "the positive class of '%s' is '%.60s'; its preprocessing.fallback_true_label can choose '%.60s'",
            feature->name, labels[1], labels[0]);
    return ET_OK;
}

/* Counts the missing cells as their fill value, and gives its text in `out`: NULL if they stay unknown. */
static et_status count_fill(const et_fitting *fitting, census *values, const char **out, et_error *err) {
    const et_feature *feature = fitting->feature;
    *out = NULL;
    if (feature->missing != ET_GAP_FILL) return ET_OK;
    if (et_text_is(fitting->section, "missing_value_strategy", "fill_with_mode")) {
        if (!values->count) return ET_OK;
        *out = values->words[0].text;
    } else {
        *out = et_get_text(fitting->section, "fill_value");
        if (!feature->is_output && !strcmp(*out, ET_UNKNOWN_LABEL)) *out = "";
    }
    ET_TRY(copy_label(fitting, *out, out, err));
    uint32_t place = 0;
    while (place < values->count && strcmp(values->words[place].text, *out) != 0) place++;
    if (place == values->count && values->missing) values->words[values->count++] = (word){.text = *out};
    values->words[place].count += values->missing;
    qsort(values->words, values->count, sizeof *values->words, by_frequency);
    return ET_OK;
}

static et_status lower_words(const et_fitting *fitting, census *values, et_error *err) {
    ET_TRY(merge_words(values, lower_case_key, err));
    for (uint32_t i = 0; i < values->count; i++) {
        char *copy;
        ET_ALLOC(copy, et_pool_printf(&fitting->scratch->pool, "%s", values->words[i].text), err);
        et_lower_case(copy);
        values->words[i].text = copy;
    }
    return ET_OK;
}

/* Look-alikes stay apart, since a and A may be two grades, but more often one is a slip. */
static et_status report_look_alikes(const et_fitting *fitting, census values, et_error *err) {
    et_dictionary keys = {0};
    et_text scratch = {0};
    int32_t id = 0;
    for (uint32_t i = 0; i < values.count && id >= 0; i++) {
        id = et_dictionary_add(&keys, et_loose_key(values.words[i].text, &scratch));
        if (id < 0 || scratch.failed || (uint32_t)id == i) continue;
        et_error remark;
        et_cell_blame(fitting->table, fitting->column, values.words[i].first_row, &remark,
                      "'%.60s' looks like '%.60s' but counts as another class%s", values.words[i].text,
                      values.words[id].text,
                      fitting->feature->lowercase ? "" : "; preprocessing.lowercase ignores letter case");
        et_notice(fitting->notices, "%s", remark.message);
        break;
    }
    bool failed = id < 0 || scratch.failed;
    et_dictionary_free(&keys);
    et_text_free(&scratch);
    return failed ? et_fail_memory(err) : ET_OK;
}

et_status et_fit_category(const et_fitting *fitting, et_error *err) {
    et_feature *feature = fitting->feature;
    feature->lowercase = et_get_bool(fitting->section, "lowercase");
    census values;
    const char *fill, **labels;
    ET_TRY(take_census(fitting, &values, err));
    if (feature->lowercase) ET_TRY(lower_words(fitting, &values, err));
    ET_TRY(report_look_alikes(fitting, values, err));
    ET_TRY(count_fill(fitting, &values, &fill, err));
    if (feature->is_output && values.count < 2) return refuse_one_class(fitting, values.words[0].text, err);
    uint32_t kept = (uint32_t)ET_MIN((int64_t)values.count, et_get_int(fitting->section, "most_common"));
    feature->has_unknown = !feature->is_output || kept < values.count;
    ET_NEW(fitting->pool, labels, kept + 1, err);
    if (feature->has_unknown) labels[feature->classes++] = ET_UNKNOWN_LABEL;
    for (uint32_t i = 0; i < kept; i++) {
        if (fill && !strcmp(values.words[i].text, fill)) feature->fill_id = feature->classes;
        ET_TRY(copy_label(fitting, values.words[i].text, &labels[feature->classes++], err));
    }
    /* A target filled with a class that training never saw is as wrong as any other unseen class. */
    if (fill && !feature->has_unknown && strcmp(labels[feature->fill_id], fill) != 0) feature->fill_id = -1;
    feature->labels = labels;
    return ET_OK;
}
