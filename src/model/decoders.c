#include "model/decoders.h"

#include "model/sequences.h"

static const et_schema projection_schema = {
    .name = "decoder",
    .keys =
        (const et_key[]){
            ET_LAYER_COUNT_KEY("num_fc_layers", 0),
            {"use_bias", ET_KEY_BOOL, .fallback = "true", .help = "Whether the last layer has a bias."},
            ET_INITIALIZER_KEY("weights_initializer", xavier_uniform,
                               "The first values of the last layer's weights."),
            ET_INITIALIZER_KEY("bias_initializer", zeros, "The first values of the last layer's bias."),
            {0}},
    .includes = ET_SCHEMAS(&et_prefixed_stack_schema),
    .aliases = "output_size=fc_output_size dropout=fc_dropout norm=fc_norm norm_params=fc_norm_params",
    .ignored = "input_size num_classes",
};

#define PROJECTION(type, text) .name = (type), .help = (text), .includes = ET_SCHEMAS(&projection_schema)

static const et_schema regressor = {PROJECTION("regressor", "Optional dense layers, then one value."),
                                    .aliases = "activation=fc_activation"};
static const et_schema classifier = {
    PROJECTION("classifier", "Optional dense layers, then a score for each class."),
    .aliases = "activation=fc_activation"};
static const et_schema mlp_classifier = {
    PROJECTION("mlp_classifier", "A classifier with a dense layer by default."),
    .keys = (const et_key[]){ET_LAYER_COUNT_KEY("num_fc_layers", 1), {0}},
    .aliases = "activation=fc_activation"};
static const et_schema projector = {PROJECTION("projector", "Optional dense layers, then the values."),
                                    .unsupported = "activation=null multiplier=1 clip=null"};

const et_schema et_number_decoder_schema = {
    .name = "number decoder", .variants = ET_SCHEMAS(&regressor), .default_variant = "regressor"};
const et_schema et_binary_decoder_schema = {.name = "binary decoder",
                                            .variants = ET_SCHEMAS(&regressor, &mlp_classifier),
                                            .default_variant = "regressor"};
const et_schema et_category_decoder_schema = {.name = "category decoder",
                                              .variants = ET_SCHEMAS(&classifier, &mlp_classifier),
                                              .default_variant = "classifier"};
const et_schema et_vector_decoder_schema = {
    .name = "vector decoder", .variants = ET_SCHEMAS(&projector), .default_variant = "projector"};
const et_schema et_set_decoder_schema = {
    .name = "set decoder", .variants = ET_SCHEMAS(&classifier), .default_variant = "classifier"};
const et_schema et_timeseries_decoder_schema = {
    .name = "timeseries decoder", .variants = ET_SCHEMAS(&projector), .default_variant = "projector"};

static et_value join(et_builder *builder, et_value a, et_value b) {
    return a == ET_NO_VALUE ? b : ET_APPLY(builder->graph, &et_op_concat, NULL, a, b);
}

/* The input whose states a decoder of tokens reads: the first that is left as steps, or else the first with
 * steps, or NULL. */
static const et_encoded *main_sequence(const et_builder *builder) {
    const et_encoded *found = NULL;
    for (int i = builder->model->features->input_count - 1; i >= 0; i--) {
        const et_encoded *input = &builder->encoded[i];
        if (input->states.packing && (input->vector == ET_NO_VALUE || !found || found->vector != ET_NO_VALUE))
            found = input;
    }
    return found;
}

/* Inputs that are left as steps join the vector by `reduce_input`, except the one that is `read` as steps. */
static et_value join_steps(et_builder *builder, const et_output *output, et_value vector,
                           const et_encoded *read) {
    const et_features *features = builder->model->features;
    for (int i = 0; i < features->input_count; i++) {
        const et_encoded *input = &builder->encoded[i];
        if (!input->states.packing || input->vector != ET_NO_VALUE || input == read) continue;
        et_build_layer(builder, "decoders.%s.%s", output->feature->name, features->inputs[i].name);
        vector = join(builder, vector, et_build_input_reduction(builder, output, input->states));
    }
    return vector;
}

static et_value join_dependencies(et_builder *builder, const et_output *output, et_value vector,
                                  const et_value *last_hidden) {
    for (int i = 0; i < output->dependency_count; i++) {
        et_value other = last_hidden[output->dependencies[i]];
        if (other == ET_NO_VALUE)
            return et_build_refuse(builder,
                                   "its dependency '%s' reads only steps, so it has no vector to share",
                                   builder->model->outputs[output->dependencies[i]].feature->name);
        vector = join(builder, vector, other);
    }
    return vector;
}

et_digested et_build_decoder_inputs(et_builder *builder, const et_output *output, et_value hidden,
                                    et_value *last_hidden) {
    const json_t *config = et_get(output->config, "decoder");
    bool has_tokens = et_has_tokens(output->feature);
    const et_generator *generator = has_tokens ? et_generator_of(output) : NULL;
    const et_encoded *sequence = has_tokens ? main_sequence(builder) : NULL;
    et_digested inputs = {.vector = join_steps(builder, output, hidden,
                                               generator && generator->starts_from_vector ? NULL : sequence)};
    if (sequence) inputs.states = sequence->states;
    et_build_layer(builder, "decoders.%s", output->feature->name);
    inputs.vector = join_dependencies(builder, output, inputs.vector, last_hidden);
    if (inputs.vector == ET_NO_VALUE) {
        builder->steps = inputs.states.packing;
        inputs.states.values = et_build_stack(builder, inputs.states.values, config, "num_fc_layers", "fc_");
        builder->steps = NULL;
    } else if (output->feature->type != ET_IMAGE) {
        inputs.vector = et_build_stack(builder, inputs.vector, config, "num_fc_layers", "fc_");
    }
    last_hidden[output - builder->model->outputs] = inputs.vector;
    return inputs;
}

et_decoded et_build_decoder(et_builder *builder, const et_output *output, et_digested inputs) {
    et_feature_type type = output->feature->type;
    if (et_has_tokens(output->feature)) return et_build_forced(builder, output, inputs.vector, inputs.states);
    if (type == ET_IMAGE) return (et_decoded){.scores = et_build_mask_scores(builder, output, inputs.vector)};
    return (et_decoded){.scores =
                            et_build_projection(builder, inputs.vector, et_get(output->config, "decoder"),
                                                type == ET_BINARY ? 1 : output->width)};
}

et_value et_build_predictions(et_builder *builder, const et_output *output, et_decoded decoded) {
    et_feature_type type = output->feature->type;
    et_value scores = decoded.scores;
    if (et_has_tokens(output->feature)) return et_build_marks(builder, output, decoded);
    if (type == ET_IMAGE) return et_build_mask_predictions(builder, scores);
    et_link link = type == ET_BINARY     ? ET_LINK_SIGMOID
                   : type == ET_CATEGORY ? ET_LINK_SOFTMAX
                                         : ET_LINK_IDENTITY;
    if (type == ET_SET) scores = et_build_activation(builder, scores, ET_SIGMOID, 0);
    return ET_APPLY(builder->graph, &et_op_predict, &link, scores);
}
