#include "data/image/augment.h"

#include "data/image_feature.h"

#include <math.h>
#include <string.h>

enum {
    WIDEST_BLUR = 63
};

#define CHANGES                                                                                              \
    "random_horizontal_flip random_vertical_flip random_rotate random_resized_crop random_blur "             \
    "random_brightness random_contrast"
typedef enum {
    HORIZONTAL_FLIP,
    VERTICAL_FLIP,
    ROTATE,
    RESIZED_CROP,
    BLUR,
    BRIGHTNESS,
    CONTRAST
} change_kind;

struct et_change {
    change_kind kind;
    double least, greatest; /* of its amount */
};

static const et_key factor_keys[] = {
    {"min", ET_KEY_REAL, .fallback = "0.5", .max = 100, .help = "The least factor."},
    {"max", ET_KEY_REAL, .fallback = "2.0", .max = 100, .help = "The greatest factor."},
    {0}};

static const et_schema horizontal_flip = {"random_horizontal_flip", .help = "Mirrors half of the images."};
static const et_schema vertical_flip = {"random_vertical_flip",
                                        .help = "Turns half of the images upside down."};
static const et_schema rotate = {"random_rotate", "Rotates half of the images.",
                                 .keys =
                                     (const et_key[]){{"degree", ET_KEY_REAL, .fallback = "15", .max = 360,
                                                       .help = "The greatest angle, either way."},
                                                      {0}}};
static const et_schema resized_crop = {
    "random_resized_crop", "Enlarges a part of each image, stretching it by up to a third.",
    .keys = (const et_key[]){
        {"min", ET_KEY_REAL, ET_KEY_ABOVE_MIN, "0.5", .max = 1, .help = "The least share of the area."},
        {0}}};
static const et_schema blur = {"random_blur", "Blurs half of the images with a Gaussian.",
                               .keys =
                                   (const et_key[]){{"kernel_size", ET_KEY_INT, .fallback = "3", .min = 1,
                                                     .max = WIDEST_BLUR, .help = "Its width, an odd number."},
                                                    {0}}};
static const et_schema brightness = {"random_brightness", "Scales the pixels of half of the images.",
                                     .keys = factor_keys};
static const et_schema contrast = {
    "random_contrast", "Scales the distance from the mean grey in half of the images.", .keys = factor_keys};

static const et_schema change_schema = {
    .name = "augmentation",
    .help = "One random change to a training image. Masks move with the first image input.",
    .variants =
        ET_SCHEMAS(&horizontal_flip, &vertical_flip, &rotate, &resized_crop, &blur, &brightness, &contrast),
    .unsupported_variants = "auto_augmentation",
};

const et_schema et_augmentation_keys = {
    .name = "augmentation keys",
    .keys =
        (const et_key[]){
            {"augmentation", ET_KEY_SECTION, ET_KEY_LIST | ET_KEY_OR_BOOL, "false", .schema = &change_schema,
             .help = "Changes to each training image. `true` is a horizontal flip and a rotation."},
            {0}},
};

static et_status read_change(et_change *out, const et_config *config, const json_t *item, et_error *err) {
    change_kind kind = (change_kind)et_get_choice(item, "type", CHANGES);
    double degree = et_get_real(item, "degree"), size = et_get_real(item, "kernel_size");
    *out = kind == ROTATE ? (et_change){kind, -degree, degree}
           : kind == BLUR ? (et_change){kind, size, size}
                          : (et_change){kind, et_get_real(item, "min"),
                                        kind == RESIZED_CROP ? 1 : et_get_real(item, "max")};
    if (kind == BLUR && (int)size % 2 == 0)
        return et_config_fail(config, item, "kernel_size", err, "expected an odd number");
    if (out->least > out->greatest)
        return et_config_fail(config, item, "min", err, "it is above max, which is %g", out->greatest);
    return ET_OK;
}

et_status et_augmentation_read(et_augmentation *out, const et_config *config, const json_t *input,
                               const et_image_spec *spec, et_pool *pool, et_error *err) {
    static const et_change usual[] = {{.kind = HORIZONTAL_FLIP}, {ROTATE, -15, 15}};
    const json_t *list = et_get(input, "augmentation");
    et_change *changes;
    ET_NEW(pool, changes, json_array_size(list), err);
    for (size_t i = 0; i < json_array_size(list); i++)
        ET_TRY(read_change(&changes[i], config, json_array_get(list, i), err));
    *out = json_is_true(list) ? (et_augmentation){usual, .count = ET_COUNT(usual)}
                              : (et_augmentation){changes, .count = json_array_size(list)};
    out->aspect = (double)spec->width / spec->height;
    return ET_OK;
}

/* Whether the change happens under its key, and by how much. */
static bool draw(const et_change *change, uint64_t key, double *amount) {
    *amount = change->least + (change->greatest - change->least) * et_random_uniform(key, 0);
    return change->kind == RESIZED_CROP || et_random_uniform(key, 1) < 0.5;
}

/* ---- Changes of place. They make up one map, so that pixels are interpolated only once. ---- */

/* From a place in the result to the place that it comes from: x' = xx * x + xy * y + x0. */
typedef struct {
    double xx, xy, x0, yx, yy, y0;
} warp;

static const warp unmoved = {.xx = 1, .yy = 1};

/* The image runs from -0.5 to 0.5 each way. */
static warp warp_of(const et_change *change, uint64_t key, double aspect) {
    double amount;
    if (change->kind > RESIZED_CROP || !draw(change, key, &amount)) return unmoved;
    if (change->kind == HORIZONTAL_FLIP) return (warp){.xx = -1, .yy = 1};
    if (change->kind == VERTICAL_FLIP) return (warp){.xx = 1, .yy = -1};
    if (change->kind == ROTATE) {
        double sine = sin(amount * M_PI / 180), cosine = cos(amount * M_PI / 180);
        return (warp){cosine, -sine / aspect, 0, sine * aspect, cosine, 0};
    }
    double stretch = pow(fmin(4.0 / 3, 1 / amount), 2 * et_random_uniform(key, 2) - 1);
    double width = sqrt(amount * stretch), height = sqrt(amount / stretch);
    return (warp){width, 0,      (1 - width) * (et_random_uniform(key, 3) - 0.5),
                  0,     height, (1 - height) * (et_random_uniform(key, 4) - 0.5)};
}

/* In pixels: from a pixel's indices to a distance from the image's corner. False if nothing moves. */
static bool whole_warp(warp *out, const et_augmentation *augmentation, uint64_t key,
                       const et_image_spec *spec) {
    warp a = unmoved;
    for (size_t i = 0; i < augmentation->count; i++) {
        warp b = warp_of(&augmentation->changes[i], et_random_bits(key, i), augmentation->aspect);
        a = (warp){a.xx * b.xx + a.xy * b.yx, a.xx * b.xy + a.xy * b.yy, a.xx * b.x0 + a.xy * b.y0 + a.x0,
                   a.yx * b.xx + a.yy * b.yx, a.yx * b.xy + a.yy * b.yy, a.yx * b.x0 + a.yy * b.y0 + a.y0};
    }
    double width = spec->width, height = spec->height, middle_x = (width - 1) / 2,
           middle_y = (height - 1) / 2;
    *out = (warp){.xx = a.xx, .xy = a.xy * width / height, .yx = a.yx * height / width, .yy = a.yy};
    out->x0 = (a.x0 + 0.5) * width - out->xx * middle_x - out->xy * middle_y;
    out->y0 = (a.y0 + 0.5) * height - out->yx * middle_x - out->yy * middle_y;
    return a.xx != 1 || a.yy != 1;
}

static inline bool trace(const warp *map, int x, int y, const et_image_spec *spec, double *from_x,
                         double *from_y) {
    *from_x = map->xx * x + (map->xy * y + map->x0);
    *from_y = map->yx * x + (map->yy * y + map->y0);
    return *from_x >= 0 && *from_x < spec->width && *from_y >= 0 && *from_y < spec->height;
}

static inline __attribute__((always_inline)) void move_pixels(const warp *map, const et_image_spec *spec,
                                                              ptrdiff_t channels, const float *restrict in,
                                                              float *restrict out) {
    ptrdiff_t row = spec->width * channels;
    for (int y = 0; y < spec->height; y++) {
        for (int x = 0; x < spec->width; x++, out += channels) {
            double from_x, from_y;
            if (!trace(map, x, y, spec, &from_x, &from_y)) {
                for (ptrdiff_t c = 0; c < channels; c++) out[c] = 0;
                continue;
            }
            /* The pixels whose centres lie around that place. */
            int right = (int)(from_x + 0.5), lower = (int)(from_y + 0.5);
            float across = (float)(from_x + 0.5 - right), down = (float)(from_y + 0.5 - lower);
            ptrdiff_t first = ET_MAX(right - 1, 0) * channels,
                      second = ET_MIN(right, spec->width - 1) * channels;
            const float *above = in + ET_MAX(lower - 1, 0) * row,
                        *below = in + ET_MIN(lower, spec->height - 1) * row;
            for (ptrdiff_t c = 0; c < channels; c++) {
                float top = above[first + c] + across * (above[second + c] - above[first + c]);
                float bottom = below[first + c] + across * (below[second + c] - below[first + c]);
                out[c] = top + down * (bottom - top);
            }
        }
    }
}

void et_augment_mask(const et_augmentation *augmentation, uint64_t key, const et_image_spec *spec,
                     const uint8_t *classes, uint8_t *out) {
    warp map;
    whole_warp(&map, augmentation, key, spec);
    for (int y = 0; y < spec->height; y++) {
        for (int x = 0; x < spec->width; x++) {
            double from_x, from_y;
            bool inside = trace(&map, x, y, spec, &from_x, &from_y);
            *out++ = inside ? classes[(int)from_y * spec->width + (int)from_x] : ET_NO_CLASS;
        }
    }
}

/* ---- Changes of value ---- */

static ptrdiff_t reflected(int place, int size) {
    place = abs(place);
    return place < size ? place : ET_MAX(2 * (size - 1) - place, 0);
}

static void add_scaled(float *restrict sums, const float *restrict values, float weight, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) sums[i] += weight * values[i];
}

/* The deviation follows from the size as in torchvision. */
static void blur_pixels(int size, const et_image_spec *spec, float *pixels, float *spare) {
    int reach = size / 2, width = spec->width;
    ptrdiff_t channels = spec->channels, row = width * channels;
    float weights[WIDEST_BLUR], total = 0;
    for (int k = 0; k < size; k++)
        total += weights[k] = (float)exp(-0.5 * pow((k - reach) / (0.3 * reach + 0.5), 2));
    for (int k = 0; k < size; k++) weights[k] /= total;
    memset(spare, 0, (size_t)(spec->height * row) * sizeof *spare);
    for (int y = 0; y < spec->height; y++)
        for (int k = 0; k < size; k++)
            add_scaled(spare + y * row, pixels + reflected(y + k - reach, spec->height) * row, weights[k],
                       row);
    memset(pixels, 0, (size_t)(spec->height * row) * sizeof *pixels);
    for (int y = 0; y < spec->height; y++, pixels += row, spare += row) {
        for (int k = 0; k < size; k++) {
            for (int x = 0, run; x < width; x += run) {
                int from = x + k - reach;
                run = from >= 0 && from < width ? width - ET_MAX(x, from) : 1;
                add_scaled(pixels + x * channels, spare + reflected(from, width) * channels, weights[k],
                           run * channels);
            }
        }
    }
}

static float mean_grey(const et_image_spec *spec, const float *pixels, size_t count) {
    double sum = 0;
    if (spec->channels != 3) {
        for (size_t i = 0; i < count; i++) sum += pixels[i];
        return (float)(sum / (double)count);
    }
    for (size_t i = 0; i < count; i += 3)
        sum += 0.299F * pixels[i] + 0.587F * pixels[i + 1] + 0.114F * pixels[i + 2];
    return (float)(3 * sum / (double)count);
}

static void scale_about(float pivot, float factor, float *pixels, size_t count) {
    for (size_t i = 0; i < count; i++) pixels[i] = et_within_range(pivot + factor * (pixels[i] - pivot));
}

float *et_augment_pixels(const et_augmentation *augmentation, uint64_t key, const et_image_spec *spec,
                         float *pixels, float *spare) {
    size_t count = et_image_values(spec);
    for (size_t i = 0; i < augmentation->count; i++) {
        const et_change *change = &augmentation->changes[i];
        double amount;
        if (change->kind < BLUR || !draw(change, et_random_bits(key, i), &amount)) continue;
        if (change->kind == BLUR)
            blur_pixels((int)amount, spec, pixels, spare);
        else
            scale_about(change->kind == CONTRAST ? mean_grey(spec, pixels, count) : 0, (float)amount, pixels,
                        count);
    }
    warp map;
    if (!whole_warp(&map, augmentation, key, spec)) return pixels;
    if (spec->channels == 1)
        move_pixels(&map, spec, 1, pixels, spare);
    else if (spec->channels == 3)
        move_pixels(&map, spec, 3, pixels, spare);
    else
        move_pixels(&map, spec, spec->channels, pixels, spare);
    return spare;
}
