/* An image and its mask are resized apart, so nothing else would notice that they show different parts. */
#include "data/image/column.h"
#include "data/image_feature.h"

#include <math.h>

enum {
    MOST_ROWS = 32
};

/* How much of a picture's side the model sees. */
static double share_seen(int side, int own, bool crops) {
    return crops ? (double)side / own : 1;
}

static bool differ(double a, double b) {
    return fabs(a / b - 1) > 0.02;
}

/* NULL if the two fit. */
static const char *cause_of_misfit(et_picture image, const et_image_spec *seen, et_picture mask,
                                   const et_image_spec *scored) {
    if ((int64_t)(image.height - image.width) * (mask.height - mask.width) < 0)
        return "one of them is turned, perhaps by the image's EXIF orientation";
    if (differ(share_seen(seen->height, image.height, seen->crops),
               share_seen(scored->height, mask.height, scored->crops)) ||
        differ(share_seen(seen->width, image.width, seen->crops),
               share_seen(scored->width, mask.width, scored->crops)))
        return "crop_or_pad takes another part of each";
    return NULL;
}

static et_status compare(const et_fitting *image, const et_fitting *mask, et_bench *bench, et_error *err) {
    const et_decoding how = {.shape_only = true};
    size_t size = ET_MIN(mask->rows.count, MOST_ROWS);
    for (size_t i = 0; i < size; i++) {
        uint32_t row = mask->rows.items[et_sampled_place(i, size, mask->rows.count)];
        if (et_cell_is_missing(image->column, row) || et_cell_is_missing(mask->column, row)) continue;
        et_picture first, second;
        et_image_cell cell = {mask->table, mask->column, row};
        ET_TRY(et_read_picture(&first, (et_image_cell){image->table, image->column, row}, how, bench, err));
        ET_TRY(et_read_picture(&second, cell, how, bench, err));
        const char *cause = cause_of_misfit(first, &image->feature->image, second, &mask->feature->image);
        if (!cause) continue;
        et_error warning;
        et_error_set(&warning, "this mask of %d x %d will not lie over its image of %d x %d: %s",
                     second.height, second.width, first.height, first.width, cause);
        et_blame_image(cell, &warning);
        et_notice(mask->notices, "warning: %s", warning.message);
        break;
    }
    return ET_OK;
}

et_status et_warn_of_misfits(const et_fitting *fittings, int inputs, int outputs, et_error *err) {
    const et_fitting *image = fittings, *masks = fittings + inputs;
    while (image < masks && image->feature->type != ET_IMAGE) image++;
    et_bench bench = {0};
    et_status status = ET_OK;
    for (int o = 0; image < masks && o < outputs && status == ET_OK; o++)
        if (masks[o].feature->type == ET_IMAGE) status = compare(image, &masks[o], &bench, err);
    et_bench_free(&bench);
    return status;
}
