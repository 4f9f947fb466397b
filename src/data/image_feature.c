#include "data/image_feature.h"

#include "data/image/mask.h"

#include <float.h>
#include <math.h>

enum {
    LONGEST_SIDE = 8192,
    MOST_CHANNELS = 1024,
    MOST_VALUES = 1 << 26
};

#define RESIZE_METHODS "interpolate crop_or_pad"

#define SIZE_CAPS "infer_image_max_height infer_image_max_width"

static const et_schema size_keys = {
    .keys =
        (const et_key[]){
            {"height", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = LONGEST_SIDE,
             .help = "As the model sees it. By default a mask's is its image's, and an image's is the mean "
                     "of a sample."},
            {"width", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = LONGEST_SIDE,
             .help = "The same. If only one of the two is set, the other keeps the proportions."},
            {"infer_image_max_height", ET_KEY_INT, .fallback = "256", .min = 1, .max = LONGEST_SIDE,
             .help = "Caps the sample's mean height."},
            {"infer_image_max_width", ET_KEY_INT, .fallback = "256", .min = 1, .max = LONGEST_SIDE,
             .help = "Caps the sample's mean width."},
            {"infer_image_sample_size", ET_KEY_INT, .fallback = "100", .min = 1, .max = 1e9,
             .help = "The training rows in that sample."},
            {"in_memory", ET_KEY_BOOL, .fallback = "true",
             .help = "Keeps the decoded files during training, if they fit in 1 GiB. It changes no result."},
            {0},
        },
    .ignored = "num_processes computed_fill_value infer_image_num_classes mode prefetch_size lazy_cache_dir",
    .unsupported = "fill_value=null infer_image_dimensions=true infer_image_num_channels=true "
                   "requires_equal_dimensions=false scaling=pixel_normalization",
    .idle = ET_IDLE({SIZE_CAPS, "height!=null"}, {SIZE_CAPS, "width!=null"}),
};

const et_schema et_image_input_preprocessing = {
    .name = "image input preprocessing",
    .help = "How a column of paths, or an array, becomes an image input. Pixels run from 0 to 1.",
    .keys =
        (const et_key[]){
            {"missing_value_strategy", ET_KEY_CHOICE, 0, "drop_row", .choices = "bfill ffill drop_row",
             .unsupported = "fill_with_const fill_with_mode",
             .help =
                 "What becomes of a missing cell. `drop_row` still predicts the row, from a black image."},
            {"num_channels", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = MOST_CHANNELS,
             .help = "1 is grey and 3 is colour; 2 and 4 add alpha. By default an array's own, and for files "
                     "3 if "
                     "any in the sample has colour."},
            {"resize_method", ET_KEY_CHOICE, 0, "interpolate", .choices = RESIZE_METHODS " resize_and_crop",
             .help = "Stretches the image to the size; cuts it and pads it with black about its centre; or "
                     "scales it bicubically to cover the size, and keeps its centre."},
            {"crop_fraction", ET_KEY_REAL, 0, "1", .min = 0.1, .max = 1,
             .help = "The share of the scaled image's side that `resize_and_crop` keeps."},
            {"standardize_image", ET_KEY_CHOICE, ET_KEY_NULLABLE, .choices = "imagenet1k",
             .help = "Subtracts ImageNet's mean from each colour, and divides by its deviation."},
            {0},
        },
    .includes = ET_SCHEMAS(&size_keys),
    .unsupported = "num_classes=null",
};

const et_schema et_image_output_preprocessing = {
    .name = "image output preprocessing",
    .help = "How a column of paths, or an array, becomes a mask: a class for each pixel.",
    .keys =
        (const et_key[]){
            {"missing_value_strategy", ET_KEY_CHOICE, 0, "drop_row", .choices = "drop_row",
             .unsupported = "fill_with_const fill_with_mode bfill ffill",
             .help = "What becomes of a missing cell."},
            {"num_classes", ET_KEY_INT, ET_KEY_NULLABLE, .min = 2, .max = ET_MOST_MASK_CLASSES,
             .help = "Pixels number the classes from 0, or have at most so many shades or colours. By "
                     "default the "
                     "classes are those in the training masks."},
            {"ignore_class", ET_KEY_TEXT, ET_KEY_AUTO | ET_KEY_NULLABLE | ET_KEY_ONE_OR_LIST, "auto",
             .help =
                 "Pixels that count in no loss or metric: a number, a colour such as `'#000000'`, or a list. "
                 "`auto` is 255 where the others are class numbers."},
            {"resize_method", ET_KEY_CHOICE, ET_KEY_AUTO, "auto", .choices = RESIZE_METHODS,
             .help =
                 "Takes the nearest pixel, or cuts and pads with ignored pixels. `auto` follows the image."},
            {0},
        },
    .includes = ET_SCHEMAS(&size_keys),
    .ignored = "num_channels",
    .unsupported = "standardize_image=null",
    .idle = ET_IDLE({SIZE_CAPS " infer_image_sample_size", NULL}),
};

/* ---- Fitting ---- */

/* The mean size of a sample. The channels and the precision rise to what would hold any of its pictures. */
static et_status sample_shapes(et_image_spec *out, const et_fitting *fitting, et_bench *bench,
                               et_error *err) {
    size_t size =
        ET_MIN((size_t)et_get_int(fitting->section, "infer_image_sample_size"), fitting->rows.count);
    int64_t heights = 0, widths = 0, seen = 0;
    ET_TRY(et_check_image_column(fitting->table, fitting->column, err));
    for (size_t i = 0; i < size; i++) {
        size_t place = et_sampled_place(i, size, fitting->rows.count),
               end = (i + 1) * fitting->rows.count / size;
        while (place < end && et_cell_is_missing(fitting->column, fitting->rows.items[place])) place++;
        if (place == end) continue;
        et_picture picture;
        et_image_cell cell = {fitting->table, fitting->column, fitting->rows.items[place]};
        ET_TRY(et_read_picture(&picture, cell, (et_decoding){.shape_only = true}, bench, err));
        heights += picture.height, widths += picture.width, seen++;
        int channels = et_holds_arrays(fitting->column) ? picture.channels : picture.channels < 3 ? 1 : 3;
        out->channels = ET_MAX(out->channels, channels);
        out->precise |= picture.sample != ET_BYTES;
    }
    if (!seen)
        return et_fail(err, ET_INVALID, "%s: column '%s' names no image in a sample of %zu training rows",
                       fitting->table->path, fitting->column->name, size);
    out->height = (int)((heights + seen / 2) / seen);
    out->width = (int)((widths + seen / 2) / seen);
    return ET_OK;
}

/* Tied images share weights, so they have their leader's size and the most channels of any. */
static et_status sample_group(et_image_spec *out, const et_fitting *leader, et_error *err) {
    et_bench bench = {0};
    et_status status = ET_OK;
    for (const et_fitting *other = leader->next_tied; other && status == ET_OK; other = other->next_tied)
        status = sample_shapes(out, other, &bench, err);
    if (status == ET_OK) status = sample_shapes(out, leader, &bench, err);
    et_bench_free(&bench);
    return status;
}

static int in_proportion(int side, int own, int other) {
    return (int)fmin(fmax(round((double)side * other / own), 1), LONGEST_SIDE);
}

/* `image` is a mask's, or NULL. */
static void choose_size(et_image_spec *spec, const json_t *section, const et_image_spec *image) {
    int height = (int)et_get_int(section, "height"), width = (int)et_get_int(section, "width");
    et_image_spec natural = image ? *image : *spec;
    if (height || width) {
        spec->height = height ? height : in_proportion(width, natural.width, natural.height);
        spec->width = width ? width : in_proportion(height, natural.height, natural.width);
    } else {
        spec->height =
            image ? image->height : ET_MIN(spec->height, (int)et_get_int(section, "infer_image_max_height"));
        spec->width =
            image ? image->width : ET_MIN(spec->width, (int)et_get_int(section, "infer_image_max_width"));
    }
}

/* Floats within 0 to 1, or else within 0 to 255, keep that usual meaning, so the model also reads image
 * files. */
static void find_range(et_image_spec *spec, const et_fitting *fitting) {
    const et_column *column = fitting->column;
    float least = FLT_MAX, greatest = -FLT_MAX;
    for (uint32_t i = 0; i < fitting->rows.count; i++) {
        const float *values = column->floats + (size_t)fitting->rows.items[i] * column->width;
#pragma omp simd reduction(min : least) reduction(max : greatest)
        for (uint32_t j = 0; j < column->width; j++) {
            least = ET_MIN(least, values[j]);
            greatest = ET_MAX(greatest, values[j]);
        }
    }
    bool unit = least >= 0 && greatest <= 1,
         bytes = least >= 0 && greatest > ET_WHITE / 2.0 && greatest <= ET_WHITE;
    spec->least = unit || bytes ? 0 : least;
    spec->greatest = unit ? 1 : bytes ? ET_WHITE : fmax(greatest, least + fmax(1e-30, 1e-6 * fabsf(least)));
}

static et_status fit_pixels(et_image_spec *spec, const et_fitting *fitting, et_error *err) {
    const json_t *section = fitting->section;
    const json_t *stating =
        fitting->leader && !et_is_chosen(section, "num_channels") ? fitting->leader->section : section;
    if (et_is_chosen(stating, "num_channels")) spec->channels = (int)et_get_int(stating, "num_channels");
    if (spec->channels > MOST_CHANNELS || et_image_values(spec) > MOST_VALUES)
        return et_config_fail(fitting->config, section, NULL, err,
                              "%d x %d x %d is more than the limit of %d channels, or %d values, in an image",
                              spec->height, spec->width, spec->channels, MOST_CHANNELS, MOST_VALUES);
    if (et_text_is(section, "resize_method", "resize_and_crop"))
        spec->crop_fraction = et_get_real(section, "crop_fraction");
    else if (et_get_real(section, "crop_fraction") != 1)
        return et_config_fail(fitting->config, section, "crop_fraction", err,
                              "it needs the resize_method resize_and_crop");
    spec->standardizes = et_is_chosen(section, "standardize_image");
    if (spec->standardizes && spec->channels != 3)
        return et_config_fail(fitting->config, section, "standardize_image", err,
                              "it needs 3 channels, not %d; set num_channels", spec->channels);
    if (fitting->column->kind == ET_COLUMN_FLOATS) find_range(spec, fitting);
    return ET_OK;
}

et_status et_fit_image(const et_fitting *fitting, const et_features *features, et_error *err) {
    et_feature *feature = fitting->feature;
    et_image_spec *spec = &feature->image;
    const et_image_spec *image = NULL;
    for (int i = features->input_count; feature->is_output && i--;)
        if (features->inputs[i].type == ET_IMAGE) image = &features->inputs[i].image;
    *spec = (et_image_spec){.in_memory = et_get_bool(fitting->section, "in_memory"), .greatest = ET_WHITE};
    ET_TRY(et_check_image_column(fitting->table, fitting->column, err));
    const et_fitting *leader = fitting->leader ? fitting->leader : fitting;
    const json_t *section = fitting->section;
    if (!image) ET_TRY(sample_group(spec, leader, err));
    bool has_size = et_is_chosen(section, "height") || et_is_chosen(section, "width");
    choose_size(spec, has_size ? section : leader->section, image);
    spec->crops = image && !et_is_chosen(section, "resize_method")
                      ? image->crops
                      : et_text_is(section, "resize_method", "crop_or_pad");
    if (!feature->is_output) return fit_pixels(spec, fitting, err);
    if (image && image->crop_fraction)
        return et_config_fail(fitting->config, section, NULL, err,
                              "a mask cannot follow its image's resize_and_crop");
    spec->channels = 1;
    spec->precise = false;
    return et_fit_mask_classes(fitting, err);
}

/* ---- JSON ---- */

static json_t *marks_to_json(const uint32_t *marks, int count) {
    json_t *list = json_array();
    for (int i = 0; list && i < count; i++) {
        if (json_array_append_new(list, json_integer(marks[i])) == 0) continue;
        json_decref(list);
        list = NULL;
    }
    return list;
}

bool et_image_to_json(json_t *out, const et_feature *feature) {
    const et_image_spec *spec = &feature->image;
    json_t *pixels =
        feature->is_output
            ? json_pack("{so so sb}", "classes", marks_to_json(spec->marks, feature->classes), "ignored",
                        marks_to_json(spec->marks + feature->classes, spec->ignored), "by_colour",
                        spec->by_colour)
            : json_pack("{si sb sb s[ff]}", "channels", spec->channels, "standardizes", spec->standardizes,
                        "precise", spec->precise, "range", spec->least, spec->greatest);
    json_t *image = json_pack("{si si sb sb so}", "height", spec->height, "width", spec->width, "crops",
                              spec->crops, "in_memory", spec->in_memory, "pixels", pixels);
    return json_object_set_new(out, "image", image) == 0 &&
           (!spec->crop_fraction ||
            json_object_set_new(image, "crop_fraction", json_real(spec->crop_fraction)) == 0);
}

static bool read_whole(const json_t *value, int least, int most, int *out) {
    *out = (int)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= least && json_integer_value(value) <= most;
}

static bool read_flag(const json_t *object, const char *key, bool *out) {
    *out = et_get_bool(object, key);
    return json_is_boolean(et_get(object, key));
}

static bool read_pixels(et_image_spec *spec, const json_t *pixels) {
    spec->least = json_number_value(json_array_get(et_get(pixels, "range"), 0));
    spec->greatest = json_number_value(json_array_get(et_get(pixels, "range"), 1));
    return read_whole(et_get(pixels, "channels"), 1, MOST_CHANNELS, &spec->channels) &&
           read_flag(pixels, "standardizes", &spec->standardizes) &&
           read_flag(pixels, "precise", &spec->precise) && (!spec->standardizes || spec->channels == 3) &&
           et_image_values(spec) <= MOST_VALUES && fabs(spec->least) <= FLT_MAX &&
           spec->greatest - spec->least > 1e-31;
}

static bool read_marks(uint32_t *out, const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        int mark;
        if (!read_whole(json_array_get(list, i), 0, 2 * ET_MASK_COLOUR - 1, &mark)) return false;
        out[i] = (uint32_t)mark;
    }
    return json_is_array(list) && json_array_size(list) <= ET_MOST_MASK_CLASSES + 1;
}

et_status et_image_from_json(et_feature *feature, const json_t *item, et_pool *pool, et_error *err) {
    const json_t *image = et_get(item, "image"), *pixels = et_get(image, "pixels");
    const json_t *classes = et_get(pixels, "classes"), *ignored = et_get(pixels, "ignored");
    et_image_spec *spec = &feature->image;
    uint32_t *marks;
    ET_NEW(pool, marks, json_array_size(classes) + json_array_size(ignored), err);
    *spec = (et_image_spec){.channels = 1, .greatest = ET_WHITE, .marks = marks};
    spec->crop_fraction = et_get_real(image, "crop_fraction");
    bool valid = (!spec->crop_fraction || (spec->crop_fraction >= 0.1 && spec->crop_fraction <= 1)) &&
                 read_whole(et_get(image, "height"), 1, LONGEST_SIDE, &spec->height) &&
                 read_whole(et_get(image, "width"), 1, LONGEST_SIDE, &spec->width) &&
                 read_flag(image, "crops", &spec->crops) && read_flag(image, "in_memory", &spec->in_memory);
    if (feature->is_output) {
        feature->classes = (int)json_array_size(classes);
        spec->ignored = (int)json_array_size(ignored);
        valid = valid && feature->classes >= 2 && feature->classes <= ET_MOST_MASK_CLASSES &&
                read_marks(marks, classes) && read_marks(marks + feature->classes, ignored) &&
                read_flag(pixels, "by_colour", &spec->by_colour);
    }
    if (!valid || (!feature->is_output && !read_pixels(spec, pixels)))
        return et_fail(err, ET_INVALID, "'image' is missing or not valid");
    return feature->is_output ? et_label_mask_classes(feature, pool, err) : ET_OK;
}
