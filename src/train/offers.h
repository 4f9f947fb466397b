/* How a recipe writes its choices into a config without touching the user's. */
#ifndef ET_TRAIN_OFFERS_H
#define ET_TRAIN_OFFERS_H

#include "train/recipe.h"

#include <math.h>

/* JSON with single quotes, or NULL without memory. The format must print no reals, which follow the locale.
 */
json_t *et_choices(const char *format, ...) ET_PRINTF(1, 2);

/* Sets each key of `choices` that the user did not write in the section. Takes `choices`. */
et_status et_offer(json_t *section, const json_t *written, json_t *choices, et_error *err);
/* The same within the section `key`, unless the user's `selector` makes it another kind than `choices`
 * describe. */
et_status et_offer_within(json_t *parent, const json_t *written_parent, const char *key, const char *selector,
                          json_t *choices, et_error *err);

static inline json_t *et_recipe_section(const et_recipe *recipe, const char *name) {
    return json_object_get(et_config_root(recipe->config), name);
}

/* A feature of the list `input_features` or `output_features`, and what the user wrote of it. */
static inline json_t *et_recipe_item(const et_recipe *recipe, const char *list, size_t index,
                                     const json_t **written) {
    *written = json_array_get(et_get(recipe->written, list), index);
    return json_array_get(et_recipe_section(recipe, list), index);
}

static inline double et_clamp(double value, double low, double high) {
    return fmin(fmax(value, low), high);
}

#endif
