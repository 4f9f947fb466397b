/* Etude's choices where the user made none: the model, its preprocessing and how it is trained.
 *
 * They come in three stages, as more of the data becomes known. Each stage writes into the resolved config,
 * which must then be resolved again. `written` is a copy of the config from before it was first resolved, and
 * whatever it holds is left alone. No choice depends on a timing. */
#ifndef ET_TRAIN_RECIPE_H
#define ET_TRAIN_RECIPE_H

#include "model/model.h"

typedef struct {
    et_config *config;
    const json_t *written;
    size_t training_rows;
    int cores;   /* the budget of each worker */
    int workers; /* 0 means one */
} et_recipe;

/* Before fitting: how features are preprocessed, and numbers encoded. */
et_status et_recipe_for_preprocessing(const et_recipe *recipe, et_error *err);
/* After fitting: the other encoders, and the combiner. */
et_status et_recipe_for_model(const et_recipe *recipe, const et_features *features, et_error *err);
/* Once the model's cost is known: the `trainer` section. */
et_status et_recipe_for_trainer(const et_recipe *recipe, const et_model *model, et_error *err);

/* The threads that work of this size in one batch deserves, on this machine. */
int et_threads_for(double flops);

#endif
