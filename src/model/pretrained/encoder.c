#include "model/pretrained/encoder.h"

#include "config/words.h"
#include "graph/ops/step_pooling.h"
#include "model/pretrained/architecture.h"
#include "model/sequences.h"

/* Adopting a checkpoint sees to this, but a model's file may have been edited. */
static bool is_complete(const json_t *config) {
    const et_architecture *architecture = et_architecture_of(config);
    if (!architecture || !et_get_text(config, ET_BASE_KEY) ||
        !et_words_have(architecture->encoders, et_get_text(config, "type")))
        return false;
    for (const et_setting *setting = architecture->settings; setting && setting->theirs; setting++)
        if (setting->ours && !et_is_chosen(config, setting->ours)) return false;
    return true;
}

static bool is_pooled(const json_t *config) {
    return et_text_is(config, "reduce_output", "cls_pooled");
}

/* Whether a decoder or a learnt reducer reads all of the states. An image's encoder has no reducer at all. */
static bool needs_states(const et_builder *builder, const json_t *config) {
    return builder->model->has_token_outputs ||
           et_get_choice(config, "reduce_output", "cls_pooled sum mean avg max last") < 0;
}

static et_value pool(et_builder *builder, const json_t *config, et_sequence states) {
    et_step_pooling_attrs first = {ET_STEPS_FIRST, .capacity = builder->rows};
    et_value x = states.values;
    if (states.packing) x = ET_APPLY(builder->graph, &et_op_pool_steps, &first, x, states.packing->offsets);
    return et_architecture_of(config)->pool(builder, config, x);
}

/* As much of the encoder as can be stored while it is frozen: states, or a vector with no packing. */
static et_sequence build_trunk(et_builder *builder, const json_t *config, const et_feature *feature) {
    const char *owner = builder->graph->layer;
    bool reduces = !needs_states(builder, config);
    et_sequence x = et_architecture_of(config)->build(builder, config, feature, reduces && is_pooled(config));
    builder->steps = NULL;
    builder->graph->layer = owner;
    if (!reduces || builder->graph->status != ET_OK) return x;
    return (et_sequence){is_pooled(config) ? pool(builder, config, x)
                                           : et_build_reduction(builder, config, "reduce_output", x),
                         NULL};
}

/* Not if augmentation changes the images, or a decoder reads more of the encoder than its result. */
static bool can_be_stored(const et_model *model, const et_feature *feature) {
    const json_t *inputs = et_get(model->config, "input_features");
    bool is_image = feature->type == ET_IMAGE;
    for (size_t i = 0; is_image && i < json_array_size(inputs); i++) {
        const json_t *augmentation = et_get(json_array_get(inputs, i), "augmentation");
        if (json_is_true(augmentation) || json_array_size(augmentation)) return false;
    }
    for (const et_output *output = model->outputs; output < model->outputs + model->output_count; output++)
        if (is_image && output->feature->type == ET_IMAGE) return false;
    return true;
}

/* The first build declares the trunk's weights and learns its shape. Nothing reads its nodes, so they go. */
static et_sequence stored_trunk(et_builder *builder, const json_t *config, const et_feature *feature) {
    et_stored *stored = &builder->model->stored[feature - builder->model->features->inputs];
    if (builder->declaring) {
        int packed_count = builder->declaring->packed_count;
        builder->borrows = true;
        et_sequence trunk = build_trunk(builder, config, feature);
        builder->borrows = false;
        builder->declaring->packed_count = packed_count;
        *stored =
            (et_stored){config, et_build_width(builder, trunk.values), .has_steps = trunk.packing != NULL};
    }
    return et_build_stored_field(builder, feature, stored);
}

et_value et_build_pretrained(et_builder *builder, const json_t *config, et_group group) {
    if (!is_complete(config)) return et_build_refuse(builder, "its keys are not those of a checkpoint");
    const char *owner = builder->graph->layer;
    const et_feature *feature = group.features[0];
    et_encoded *encoded = et_encoded_of(builder, feature);
    bool training = builder->training;
    builder->frozen = et_is_frozen(config);
    builder->training &= !builder->frozen;
    et_sequence x = builder->frozen && builder->model->stored && can_be_stored(builder->model, feature)
                        ? stored_trunk(builder, config, feature)
                        : build_trunk(builder, config, feature);
    encoded->trunk = x.values;
    builder->graph->layer = owner;
    if (builder->graph->status != ET_OK) x = (et_sequence){0};
    et_value vector = x.packing && is_pooled(config) ? pool(builder, config, x) : x.values;
    builder->frozen = false;
    builder->training = training;
    builder->graph->layer = owner;
    if (x.packing) encoded->states = x;
    return x.packing && !is_pooled(config) ? et_build_sequence_vector(builder, config, x) : vector;
}
