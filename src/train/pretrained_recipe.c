#include "train/pretrained_recipe.h"

#include "model/pretrained/architecture.h"
#include "train/network_recipe.h"
#include "train/offers.h"

/* Of the encoders that are fine-tuned, or whose decoders are, the one that bears the lowest rate. */
static const json_t *fine_tuned_encoder(const et_model *model) {
    const json_t *inputs = et_get(model->config, "input_features"), *found = NULL;
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *encoder = et_get(json_array_get(inputs, i), "encoder");
        if (!et_is_pretrained(encoder) || (et_is_frozen(encoder) && !et_has_decoding_half(model, (int)i)))
            continue;
        if (!found || et_architecture_of(encoder)->rate < et_architecture_of(found)->rate) found = encoder;
    }
    return found;
}

bool et_fine_tunes(const et_model *model) {
    return fine_tuned_encoder(model) != NULL;
}

static et_status offer_schedule(json_t *trainer, const json_t *written, et_error *err) {
    const json_t *scheduler = et_get(written, "learning_rate_scheduler");
    json_t *choices = et_get(scheduler, "warmup_evaluations")
                          ? json_pack("{ss}", "decay", "linear")
                          : json_pack("{ss sf}", "decay", "linear", "warmup_fraction", 0.1);
    return et_offer_within(trainer, written, "learning_rate_scheduler", "decay", choices, err);
}

/* On a few validation rows the best accuracy comes early and by luck. */
static et_status offer_selection(const et_recipe *recipe, const et_model *model, et_error *err) {
    const size_t few_rows = 2000;
    const json_t *inputs = et_get(model->config, "input_features"),
                 *written = et_get(recipe->written, "trainer");
    bool any = false;
    for (size_t i = 0; i < json_array_size(inputs); i++)
        any |= et_is_pretrained(et_get(json_array_get(inputs, i), "encoder"));
    if (!any || recipe->training_rows >= few_rows || et_get(written, "validation_field") ||
        !et_selection_metric(model))
        return ET_OK;
    return et_offer(et_recipe_section(recipe, "trainer"), written,
                    json_pack("{ss}", "validation_metric", "loss"), err);
}

/* A few passes suffice, unless they would be only a few steps. A frozen encoder's head is a model like any
 * other.
 */
et_status et_choose_pretrained_training(const et_recipe *recipe, const et_model *model, et_error *err) {
    const double least_steps = 200;
    const json_t *encoder = fine_tuned_encoder(model), *written = et_get(recipe->written, "trainer");
    ET_TRY(offer_selection(recipe, model, err));
    if (!encoder) return ET_OK;
    json_t *trainer = et_recipe_section(recipe, "trainer");
    double rows = (double)recipe->training_rows;
    int batch = model->has_token_outputs ? 8 : rows < 5000 ? 16 : 32;
    int epochs = (int)et_clamp(ceil(least_steps * batch / rows), 3, 10);
    ET_TRY(et_offer(trainer, written,
                    json_pack("{si si sf}", "epochs", epochs, "batch_size", batch, "learning_rate",
                              et_architecture_of(encoder)->rate),
                    err));
    ET_TRY(et_offer_within(trainer, written, "optimizer", "type",
                           json_pack("{ss sf}", "type", "adamw", "weight_decay", 0.01), err));
    return offer_schedule(trainer, written, err);
}
