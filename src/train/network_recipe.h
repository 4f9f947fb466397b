/* The recipe's choices for texts, signals and images, which need networks of their own. */
#ifndef ET_TRAIN_NETWORK_RECIPE_H
#define ET_TRAIN_NETWORK_RECIPE_H

#include "train/recipe.h"

et_status et_choose_network_preprocessing(const et_recipe *recipe, et_error *err);

/* False for an input that can be a table's column. */
bool et_needs_network(const et_recipe *recipe, const et_features *features, int input);
/* Whether an output is a text, a sequence or a mask. */
bool et_predicts_structure(const et_features *features);

/* The encoders of the inputs that need a network, and the decoders of such outputs. */
et_status et_choose_networks(const et_recipe *recipe, const et_features *features, et_error *err);
/* For a model with no ensemble. The caller owns it. */
json_t *et_network_combiner(const et_features *features);

typedef struct {
    double flops; /* the budget that sets the number of epochs */
    double most_epochs, batch, rate, decay;
} et_regimen;

/* Changes a table's regimen to suit the model's networks, if it has any. */
void et_adapt_regimen(et_regimen *regimen, const et_model *model, double rows);

/* What picks the best epoch, or NULL for the loss. */
const char *et_selection_metric(const et_model *model);

/* The rows to score at once, given those of a shard in training. */
int64_t et_scoring_batch(const et_model *model, int64_t shard_rows);

#endif
