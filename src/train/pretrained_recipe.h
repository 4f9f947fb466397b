/* The recipe's choices for a model with a pretrained encoder. */
#ifndef ET_TRAIN_PRETRAINED_RECIPE_H
#define ET_TRAIN_PRETRAINED_RECIPE_H

#include "train/recipe.h"

/* Whether pretrained weights are trained. */
bool et_fine_tunes(const et_model *model);

/* Its length, batch, rate and schedule, in place of earlier choices. Other models are left alone. */
et_status et_choose_pretrained_training(const et_recipe *recipe, const et_model *model, et_error *err);

#endif
