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
