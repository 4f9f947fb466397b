#include "data/images.h"

et_status et_stage_images(const et_source *source, const et_staging *staging, et_error *err) {
    (void)source, (void)staging, (void)err;
    return ET_OK;
}

void et_gather_pixels(const et_source *source, const et_feature *feature, size_t first, size_t count,
                      float *out) {
    (void)source, (void)feature, (void)first, (void)count, (void)out;
}

void et_gather_mask(const et_source *source, const et_feature *feature, size_t first, size_t count,
                    int32_t *out) {
    (void)source, (void)feature, (void)first, (void)count, (void)out;
}

size_t et_count_mask_targets(const et_source *source, const et_feature *feature) {
    (void)source, (void)feature;
    return 0;
}

et_status et_images_new(et_images **out, const et_binding *bindings, int count, et_error *err) {
    (void)bindings, (void)count, (void)err;
    *out = NULL;
    return ET_OK;
}

void et_images_free(et_images *images) {
    (void)images;
}

const char *et_image_path(const et_source *source, uint32_t row) {
    (void)source, (void)row;
    return NULL;
}

et_status et_write_mask(const et_source *source, const et_feature *feature, uint32_t row,
                        const int32_t *classes, const char *path, et_error *err) {
    (void)source, (void)feature, (void)row, (void)classes;
    return et_fail(err, ET_FAILED, "cannot write %s", path);
}
