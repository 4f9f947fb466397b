#include "model/decoders.h"

#include "data/image_feature.h"
#include "model/encoders.h"
#include "model/losses.h"
#include "model/sequences.h"

#include <math.h>

/* ---- Decoders ---- */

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

/* ---- Output features ---- */

#define OUTPUT_SECTIONS(type)                                                                                \
    {"preprocessing", ET_KEY_SECTION, .schema = &et_##type##_output_preprocessing,                           \
     .help = "How cells become targets."},                                                                   \
        {"decoder", ET_KEY_SECTION, .schema = &et_##type##_decoder_schema,                                   \
         .help = "The layers that predict this output."},                                                    \
    {                                                                                                        \
        "loss", ET_KEY_SECTION, .schema = &et_##type##_loss_schema, .help = "What training minimises."       \
    }

static const et_schema number_output = {
    .name = "number",
    .help = "A real number.",
    .keys = (const et_key[]){OUTPUT_SECTIONS(number),
                             {"clip", ET_KEY_REAL, ET_KEY_LIST | ET_KEY_NULLABLE,
                              .help = "The lowest and the highest prediction, in the data's units."},
                             {0}},
};
static const et_schema binary_output = {
    .name = "binary",
    .help = "One of two values.",
    .keys = (const et_key[]){OUTPUT_SECTIONS(binary),
                             {"threshold", ET_KEY_REAL, .fallback = "0.5", .max = 1,
                              .help = "The probability from which true is predicted."},
                             {0}},
    .unsupported = "calibration=false",
};
static const et_schema category_output = {
    .name = "category",
    .help = "One of several labels.",
    .keys = (const et_key[]){OUTPUT_SECTIONS(category),
                             {"top_k", ET_KEY_INT, .fallback = "3", .min = 1, .max = INFINITY,
                              .help = "The k of the metric `hits_at_k`."},
                             {0}},
    .unsupported = "calibration=false",
};
static const et_schema vector_output = {
    .name = "vector",
    .help = "A fixed count of numbers.",
    .keys = (const et_key[]){OUTPUT_SECTIONS(vector), {0}},
    .unsupported = "softmax=false vector_size=null",
};
static const et_schema set_output = {
    .name = "set",
    .help = "Any number of labels.",
    .keys = (const et_key[]){OUTPUT_SECTIONS(set),
                             {"threshold", ET_KEY_REAL, .fallback = "0.5", .max = 1,
                              .help = "The probability from which a label is predicted."},
                             {0}},
};
static const et_schema timeseries_output = {
    .name = "timeseries",
    .help = "Numbers in order: a series in each cell, or a column's next values.",
    .keys = (const et_key[]){OUTPUT_SECTIONS(timeseries), {0}},
};
static const et_schema sequence_output = {
    .name = "sequence",
    .help = "Tokens in order.",
    .keys = (const et_key[]){OUTPUT_SECTIONS(sequence), {0}},
};
static const et_schema text_output = {
    .name = "text",
    .help = "Words and punctuation.",
    .keys = (const et_key[]){OUTPUT_SECTIONS(text), {0}},
};
static const et_schema image_output = {
    .name = "image",
    .help = "A mask: a class for each pixel of an input image.",
    .keys = (const et_key[]){OUTPUT_SECTIONS(image), {0}},
};

const et_schema et_output_schema = {
    .name = "output feature",
    .keys =
        (const et_key[]){{"dependencies", ET_KEY_TEXT, ET_KEY_LIST, "[]",
                          .help = "Other outputs, whose last hidden values this one's decoder reads too."},
                         {"reduce_input", ET_KEY_CHOICE, ET_KEY_NULLABLE, "sum", .choices = ET_REDUCERS,
                          .unsupported = "attention_pooling",
                          .help = "How the steps of an input whose `reduce_output` is null become a vector."},
                         {0}},
    .includes = ET_SCHEMAS(&et_feature_schema),
    .variants = ET_SCHEMAS(&number_output, &binary_output, &category_output, &vector_output, &set_output,
                           &timeseries_output, &sequence_output, &text_output, &image_output),
    .unsupported_variants = "category_distribution anomaly",
    .ignored = "reduce_dependencies input_size num_classes default_validation_metric",
};

static double clip_bound(const json_t *config, size_t which) {
    return json_number_value(json_array_get(et_get(config, "clip"), which));
}

et_status et_output_describe(et_output *out, const json_t *config, const et_features *features, int index,
                             et_pool *pool, et_error *err) {
    const et_feature *feature = &features->outputs[index];
    const json_t *clip = et_get(config, "clip");
    if (json_is_array(clip) && (json_array_size(clip) != 2 || clip_bound(config, 0) > clip_bound(config, 1)))
        return et_fail(err, ET_INVALID, "output_features.%s.clip: expected [lowest, highest]", feature->name);
    *out = (et_output){.feature = feature,
                       .config = config,
                       .width = et_has_classes(feature) ? feature->classes : feature->width};
    if (feature->type == ET_IMAGE)
        out->width = (int64_t)feature->image.height * feature->image.width * feature->classes;
    if (et_has_tokens(feature)) et_token_output_describe(out, features);
    return et_loss_describe(out, pool, err);
}

static size_t dependency_count(const et_output *output) {
    return json_array_size(et_get(output->config, "dependencies"));
}

static const char *dependency_name(const et_output *output, size_t which) {
    return json_string_value(json_array_get(et_get(output->config, "dependencies"), which));
}

/* The output's index, or -1. */
static int dependency(const et_model *model, const et_output *output, size_t which) {
    for (int o = 0; o < model->output_count; o++)
        if (strcmp(model->outputs[o].feature->name, dependency_name(output, which)) == 0) return o;
    return -1;
}

static bool listed(const int *order, int count, int output) {
    for (int i = 0; i < count; i++)
        if (order[i] == output) return true;
    return false;
}

et_status et_order_outputs(const et_model *model, int *order, et_error *err) {
    for (int count = 0, before = -1; count < model->output_count;) {
        bool stuck = count == before;
        before = count;
        for (int o = 0; o < model->output_count; o++) {
            const et_output *output = &model->outputs[o];
            if (listed(order, count, o)) continue;
            size_t met = 0;
            while (met < dependency_count(output) && listed(order, count, dependency(model, output, met)))
                met++;
            if (met == dependency_count(output))
                order[count++] = o;
            else if (stuck || dependency(model, output, met) < 0)
                return et_fail(err, ET_INVALID, "output_features.%s.dependencies: '%s' %s",
                               output->feature->name, dependency_name(output, met),
                               stuck ? "leads into a circle of dependencies" : "is not an output feature");
        }
    }
    return ET_OK;
}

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
    for (size_t i = 0; i < dependency_count(output); i++) {
        et_value other = last_hidden[dependency(builder->model, output, i)];
        if (other == ET_NO_VALUE)
            return et_build_refuse(builder,
                                   "its dependency '%s' reads only steps, so it has no vector to share",
                                   dependency_name(output, i));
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

void et_output_values(const et_output *output, const float *predictions, double *values) {
    et_feature_restore(output->feature, predictions, values);
    if (json_is_array(et_get(output->config, "clip")) && !isnan(*values))
        *values = fmin(fmax(*values, clip_bound(output->config, 0)), clip_bound(output->config, 1));
}

int et_output_class(const et_output *output, const float *probabilities) {
    if (output->feature->type == ET_BINARY)
        return probabilities[1] >= et_get_real(output->config, "threshold");
    int best = 0;
    for (int id = 1; id < output->width; id++)
        if (probabilities[id] > probabilities[best]) best = id;
    return best;
}
