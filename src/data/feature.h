/* Features: what was learnt from the training rows about turning each column into a model's numbers. */
#ifndef ET_DATA_FEATURE_H
#define ET_DATA_FEATURE_H

#include "config/config.h"
#include "data/image_spec.h"
#include "data/subwords/subwords.h"
#include "data/tokenizer.h"
#include "data/views.h"

#define ET_FEATURE_TYPES "number binary category vector date set bag timeseries sequence text image"
typedef enum {
    ET_NUMBER,
    ET_BINARY,
    ET_CATEGORY,
    ET_VECTOR,
    ET_DATE,
    ET_SET,
    ET_BAG,
    ET_TIMESERIES,
    ET_SEQUENCE,
    ET_TEXT,
    ET_IMAGE
} et_feature_type;

/* The `preprocessing` section of each kind of feature. */
extern const et_schema et_number_input_preprocessing, et_number_output_preprocessing;
extern const et_schema et_binary_input_preprocessing, et_binary_output_preprocessing;
extern const et_schema et_category_input_preprocessing, et_category_output_preprocessing;
extern const et_schema et_vector_input_preprocessing, et_vector_output_preprocessing;
extern const et_schema et_date_input_preprocessing, et_bag_input_preprocessing;
extern const et_schema et_set_input_preprocessing, et_set_output_preprocessing;
extern const et_schema et_timeseries_input_preprocessing, et_timeseries_output_preprocessing;
extern const et_schema et_sequence_input_preprocessing, et_sequence_output_preprocessing;
extern const et_schema et_text_input_preprocessing, et_text_output_preprocessing;

/* The parts of a date, in a row of each kind of gather. */
enum {
    ET_DATE_IDS = 7, /* month, day, weekday, day of the year, hour, minute and second */
    /* The normalised year, a cosine wave over each of those, and one over the second of the day. */
    ET_DATE_VALUES = ET_DATE_IDS + 2,
    ET_DATE_POSITIONS =
        5 /* within the training rows' span of time, the year, the month, the week and the day */
};
extern const int64_t et_date_id_counts[ET_DATE_IDS], et_date_bins[ET_DATE_POSITIONS];

/* What becomes of a missing cell or an outlier, once fitting has turned means and modes into constants. */
#define ET_GAP_RULES "keep fill learn previous next drop"
typedef enum {
    ET_GAP_KEEP, /* outliers only: there is no rule */
    ET_GAP_FILL,
    ET_GAP_LEARN,    /* value 0 and position -1 */
    ET_GAP_PREVIOUS, /* the nearest usable cell above, else below */
    ET_GAP_NEXT,
    ET_GAP_DROP /* the row leaves training and evaluation; a prediction uses the fill value */
} et_gap_rule;

#define ET_SCALINGS "linear log1p quantile"
typedef enum {
    ET_SCALING_LINEAR, /* (x - center) / spread */
    ET_SCALING_LOG1P,
    ET_SCALING_QUANTILE /* interpolates from `knots` to `scores` */
} et_scaling;

typedef struct {
    const double *items;
    int count;
} et_reals;

typedef struct {
    const char *name, *column;
    et_feature_type type;
    bool is_output;
    int width; /* floats in a row of values: a vector's, a longest series', a set target's classes */

    /* Binary: 2, false then true. Category, set and bag: the ids, by falling frequency; an input's id 0 is
     * "unknown". Sequence and text: see sequence.h. */
    int classes;
    const char *const *labels; /* [classes], in the data's own words */
    int bins;                  /* number inputs: 0 for none, otherwise at most as many as were asked for */
    int most_items;      /* set and bag inputs: the distinct tokens for which a row of a batch has room */
    et_gap_rule missing; /* ET_GAP_LEARN only if training rows had missing cells */

    /* Sequences, texts and series, in steps: the bounds of any row's length, and the training rows' mean. */
    int shortest, longest;
    double mean_length;
    int channels; /* values in each step of a series */
    et_image_spec image;
    const et_subwords *subwords; /* a text's pretrained tokenizer, or NULL */
    et_special_ids special;      /* sequences and texts; a target has a start and an end */

    /* The rest matters only to the data layer. */
    int place;        /* of its column in the training file */
    const int *group; /* [group_size]: the places of all its columns, or NULL if it has one */
    int group_size;
    bool lowercase;
    bool has_unknown; /* id 0 takes the values that have no id of their own */
    int fill_id;
    et_scaling scaling;
    const char *shape; /* of a vector from an array with several axes in a row, as "3 x 4"; else NULL */
    et_reals fill, center, spread; /* [width], but a series has [channels], and any fill */
    et_reals knots, scores;        /* strictly increasing */
    et_reals edges;                /* [bins + 1], strictly increasing; a date's span of time */
    et_gap_rule outlier;
    double lowest, highest, outlier_fill; /* a number outside these bounds is an outlier */
    et_date_rules dates;
    et_tokenizer tokenizer;
    const char *fill_text; /* sets, bags, sequences and texts */
    const char *prefix;    /* goes before each text of a feature with `subwords` */
    const char *spacing;   /* [classes] or NULL: see spacing.h */
    /* The columns are one series: an input is `longest` steps up to the row, a target those after it. */
    bool slides;
    bool flattens; /* a series from a model that records no channels: each value of an array is a step */
    bool pads_left;
    bool cleans_up; /* the spaces in a text that `subwords` have decoded */
    double padding; /* normalised */
    /* For notices, and not saved: the key that set `longest`, or NULL if the training rows did. */
    const char *length_limit;
} et_feature;

static inline const char *et_length_reason(const et_feature *feature) {
    return feature->length_limit ? feature->length_limit : "the most that training kept";
}

static inline bool et_has_classes(const et_feature *feature) {
    return feature->type == ET_BINARY || feature->type == ET_CATEGORY;
}

typedef struct {
    et_feature *inputs, *outputs; /* in the config's order; one array, outputs last */
    int input_count, output_count;
    const char *const *columns; /* the training file's, to find features in a file without a header */
    int column_count;
    et_pool pool;
} et_features;

/* Fits the features of a resolved config on the `training` rows, less those that et_features_drop_rows would
 * remove. `bins` is [inputs], the most bins for each number input, or NULL for none. */
et_status et_features_fit(et_features **out, const et_config *config, const et_table *table, et_rows training,
                          const int *bins, const et_notices *notices, et_error *err);
void et_features_free(et_features *features); /* accepts NULL */

/* Removes in place the rows that cannot be trained on or scored: those with no target at all, and those that
 * a `drop_row` strategy rejects. Call it on each split, and not for predictions. `name` names the rows in the
 * notice, such as "training". */
et_status et_features_drop_rows(const et_features *features, const et_table *table, et_rows *rows,
                                const char *name, const et_notices *notices, et_error *err);

/* Gives the same notices, but only counts the rows that would stay. `rows` may be without items. */
et_status et_features_count_usable(const et_features *features, const et_table *table, et_rows rows,
                                   const char *name, const et_notices *notices, uint32_t *usable,
                                   et_error *err);

/* The caller owns the JSON. It reads back exactly, provided that reals are written with 17 digits. */
et_status et_features_to_json(const et_features *features, json_t **out, et_error *err);
et_status et_features_from_json(et_features **out, const json_t *json, et_error *err);

/* The feature's columns: by name or, in a file without a header, by their places in the training file. */
et_status et_feature_cells(et_cells *out, et_pool *pool, const et_features *features,
                           const et_feature *feature, const et_table *table, et_error *err);

/* Maps the `width` predicted values of one row of a number, vector or series output back to the data's units.
 */
void et_feature_restore(const et_feature *feature, const float *values, double *out);

#endif
