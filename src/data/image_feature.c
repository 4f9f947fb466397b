#include "data/image_feature.h"

const et_schema et_image_input_preprocessing = {.name = "image input preprocessing"};
const et_schema et_image_output_preprocessing = {.name = "image output preprocessing"};
const et_schema et_augmentation_keys = {.name = "augmentation"};

bool et_holds_images(const et_column *column) {
    (void)column;
    return false;
}

et_status et_fit_image(const et_fitting *fitting, const et_features *features, et_error *err) {
    (void)fitting, (void)features;
    return et_fail(err, ET_INVALID, "images are not read yet");
}

bool et_image_to_json(json_t *out, const et_feature *feature) {
    (void)out, (void)feature;
    return false;
}

et_status et_image_from_json(et_feature *feature, const json_t *item, et_pool *pool, et_error *err) {
    (void)feature, (void)item, (void)pool;
    return et_fail(err, ET_INVALID, "images are not read yet");
}
