#include "model/output.h"

#include "data/image_feature.h"
#include "model/decoders.h"
#include "model/inputs.h"
#include "model/losses.h"
#include "model/sequences.h"

#include <math.h>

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

static et_status find_dependencies(et_output *output, const et_features *features, et_pool *pool,
                                   et_error *err) {
    const json_t *names = et_get(output->config, "dependencies");
    output->dependency_count = (int)json_array_size(names);
    ET_NEW(pool, output->dependencies, output->dependency_count, err);
    for (int i = 0; i < output->dependency_count; i++) {
        const char *name = json_string_value(json_array_get(names, (size_t)i));
        int o = 0;
        while (o < features->output_count && strcmp(features->outputs[o].name, name) != 0) o++;
        if (o == features->output_count)
            return et_fail(err, ET_INVALID, "output_features.%s.dependencies: '%s' is not an output feature",
                           output->feature->name, name);
        output->dependencies[i] = o;
    }
    return ET_OK;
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
    ET_TRY(find_dependencies(out, features, pool, err));
    return et_loss_describe(out, pool, err);
}

static bool is_listed(const int *order, int count, int output) {
    for (int i = 0; i < count; i++)
        if (order[i] == output) return true;
    return false;
}

/* The first of its dependencies that is not yet listed, or -1. */
static int awaited_by(const et_output *output, const int *order, int count) {
    for (int i = 0; i < output->dependency_count; i++)
        if (!is_listed(order, count, output->dependencies[i])) return output->dependencies[i];
    return -1;
}

et_status et_order_outputs(const et_output *outputs, int output_count, int *order, et_error *err) {
    for (int count = 0, before = -1; count < output_count;) {
        bool stuck = count == before;
        before = count;
        for (int o = 0; o < output_count; o++) {
            if (is_listed(order, count, o)) continue;
            int awaited = awaited_by(&outputs[o], order, count);
            if (awaited < 0)
                order[count++] = o;
            else if (stuck)
                return et_fail(err, ET_INVALID,
                               "output_features.%s.dependencies: '%s' leads into a circle of dependencies",
                               outputs[o].feature->name, outputs[awaited].feature->name);
        }
    }
    return ET_OK;
}

void et_output_values(const et_output *output, const float *predictions, double *values) {
    et_feature_restore(output->feature, predictions, values);
    if (json_is_array(et_get(output->config, "clip")) && !isnan(*values))
        *values = fmin(fmax(*values, clip_bound(output->config, 0)), clip_bound(output->config, 1));
}

int et_output_class(const et_output *output, const float *probabilities) {
    if (output->feature->type == ET_BINARY)
        return probabilities[1] >= et_get_real(output->config, "threshold");
    return (int)et_likeliest(probabilities, (size_t)output->width);
}
