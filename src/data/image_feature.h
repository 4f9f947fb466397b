/* Image inputs and masks as features: their keys, their fitting and their JSON. */
#ifndef ET_DATA_IMAGE_FEATURE_H
#define ET_DATA_IMAGE_FEATURE_H

#include "data/fit.h"

extern const et_schema et_image_input_preprocessing, et_image_output_preprocessing;
/* The key `augmentation`, for an image input's schema to include. */
extern const et_schema et_augmentation_keys;

/* Whether the column holds paths of image files, or arrays that are shaped like images or masks. */
bool et_holds_images(const et_table *table, const et_column *column, bool is_target);

/* A mask takes its size from the first image among the inputs of `features`, which are fitted by then. */
et_status et_fit_image(const et_fitting *fitting, const et_features *features, et_error *err);
/* Warns of masks that would not lie over their images. `fittings` has the inputs and then the outputs. */
et_status et_warn_of_misfits(const et_fitting *fittings, int inputs, int outputs, et_error *err);

/* Each handles what follows the feature's name, column, type and rule for gaps. */
bool et_image_to_json(json_t *out, const et_feature *feature);
et_status et_image_from_json(et_feature *feature, const json_t *item, et_pool *pool, et_error *err);

#endif
