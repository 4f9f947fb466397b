#include "train/network_recipe.h"

#include "base/text.h"
#include "train/offers.h"

enum {
    SHORTEST_SIGNAL = 64, /* steps; shorter series are a table's columns */
    LARGEST_ICON = 64,    /* pixels on a side; larger images are taken for photographs */
    FEW_PHOTOGRAPHS = 5000,
    MANY_TEXTS = 30000 /* enough to learn from the order of distant words */
};

static bool has_type(const json_t *list, const char *type) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (et_text_is(json_array_get(list, i), "type", type)) return true;
    return false;
}

static bool has_output(const et_features *features, et_feature_type type) {
    for (int o = 0; o < features->output_count; o++)
        if (features->outputs[o].type == type) return true;
    return false;
}

static bool writes_tokens(const et_features *features) {
    return has_output(features, ET_TEXT) || has_output(features, ET_SEQUENCE);
}

bool et_predicts_structure(const et_features *features) {
    return writes_tokens(features) || has_output(features, ET_IMAGE);
}

static bool names_own(const json_t *written, const char *section) {
    return json_object_size(et_get(written, section)) > 0;
}

/* ---- Preprocessing ---- */

static et_status offer_preprocessing(json_t *item, const json_t *written, json_t *choices, et_error *err) {
    return et_offer(json_object_get(item, "preprocessing"), et_get(written, "preprocessing"), choices, err);
}

et_status et_choose_network_preprocessing(const et_recipe *recipe, et_error *err) {
    const json_t *outputs = et_recipe_section(recipe, "output_features"), *written;
    /* Leaving out the tokens that occur once teaches a model what to do with unknown ones. */
    int least_count = recipe->training_rows >= 2000 ? 2 : 1;
    int side = has_type(outputs, "image") ? 256 : recipe->training_rows < FEW_PHOTOGRAPHS ? 96 : 128;
    json_t *item;
    for (size_t i = 0; (item = et_recipe_item(recipe, "input_features", i, &written)); i++) {
        if (names_own(written, "encoder")) continue;
        if (et_text_is(item, "type", "text"))
            ET_TRY(offer_preprocessing(item, written,
                                       et_choices("{'lowercase': true, 'min_count': %d}", least_count), err));
        if (et_text_is(item, "type", "image"))
            ET_TRY(offer_preprocessing(
                item, written,
                et_choices("{'infer_image_max_height': %d, 'infer_image_max_width': %d}", side, side), err));
    }
    for (size_t i = 0; (item = et_recipe_item(recipe, "output_features", i, &written)); i++)
        if (et_text_is(item, "type", "text") && !names_own(written, "decoder"))
            ET_TRY(offer_preprocessing(item, written, et_choices("{'min_count': %d}", least_count), err));
    return ET_OK;
}

/* ---- Encoders and decoders ---- */

static bool encodes_steps(const json_t *input) {
    const json_t *encoder = et_get(input, "encoder");
    return !et_text_is(encoder, "type", "dense") && !et_text_is(encoder, "type", "passthrough");
}

bool et_needs_network(const et_recipe *recipe, const et_features *features, int input) {
    const et_feature *feature = &features->inputs[input];
    if (feature->type != ET_TIMESERIES) return et_has_tokens(feature) || feature->type == ET_IMAGE;
    const json_t *written, *item = et_recipe_item(recipe, "input_features", (size_t)input, &written);
    if (names_own(written, "encoder")) return encodes_steps(item);
    /* In a forecast's window each step has a meaning of its own. */
    return et_predicts_structure(features) || (!feature->slides && feature->longest >= SHORTEST_SIGNAL);
}

static int transformer_width(const et_recipe *recipe) {
    return recipe->training_rows >= 10000 ? 256 : 128;
}

static json_t *transformer_encoder(const et_recipe *recipe) {
    int width = transformer_width(recipe);
    return et_choices("{'type': 'transformer', 'hidden_size': %d, 'num_layers': 2, 'num_heads': 4, "
                      "'transformer_output_size': %d, 'norm_first': true, 'reduce_output': null}",
                      width, 2 * width);
}

static json_t *transformer_decoder(const et_recipe *recipe) {
    int width = transformer_width(recipe);
    return et_choices("{'type': 'transformer_generator', 'd_model': %d, 'num_layers': 2, 'num_heads': 4, "
                      "'ffn_size': %d, 'norm_first': true, 'beam_width': 4}",
                      width, 2 * width);
}

static json_t *text_encoder(const et_recipe *recipe) {
    if (recipe->training_rows >= MANY_TEXTS)
        return et_choices("{'type': 'rnn', 'cell_type': 'gru', 'bidirectional': true, 'state_size': 64, "
                          "'embedding_size': 128, 'embedding_initializer': 'xavier_uniform', "
                          "'reduce_output': 'max', 'dropout': 0.5}");
    return et_choices(
        "{'type': 'parallel_cnn', 'embedding_size': 128, 'embedding_initializer': 'xavier_uniform', "
        "'conv_layers': [{'filter_size': 1}, {'filter_size': 2}, {'filter_size': 3}], 'num_filters': 128, "
        "'reduce_output': 'max', 'dropout': 0.3, 'num_fc_layers': 0}");
}

/* Each layer shortens the signal, until a few steps are left. */
static json_t *signal_encoder(const et_feature *feature) {
    et_text layers = {0};
    for (int steps = feature->longest, filters = 16; steps >= 16; filters = ET_MIN(2 * filters, 128)) {
        int pool = steps >= 256 ? 4 : 2;
        et_text_printf(&layers, "%s{'num_filters': %d, 'pool_size': %d}", layers.length ? ", " : "", filters,
                       pool);
        steps /= pool;
    }
    json_t *encoder =
        layers.failed ? NULL
                      : et_choices("{'type': 'stacked_cnn', 'conv_layers': [%s], 'filter_size': 7, 'norm': "
                                   "'batch', 'reduce_output': '%s', 'num_fc_layers': 0}",
                                   layers.data, feature->shortest == feature->longest ? "concat" : "mean");
    et_text_free(&layers);
    return encoder;
}

static bool is_icon(const et_image_spec *image) {
    return ET_MAX(image->height, image->width) <= LARGEST_ICON;
}

/* How often an image can be halved, up to `most`, and keep four pixels on a side. */
static int halvings(const et_image_spec *image, int most) {
    int count = 0;
    while (count < most && ET_MIN(image->height, image->width) >> (count + 1) >= 4) count++;
    return count;
}

static json_t *icon_encoder(const et_image_spec *image) {
    et_text layers = {0};
    int pools = halvings(image, 4);
    for (int stage = 0; stage <= pools; stage++)
        et_text_printf(&layers, "%s{'out_channels': %d, 'pool_kernel_size': %s}", stage ? ", " : "",
                       32 << ET_MIN(stage, 2), stage < pools ? "2" : "null");
    json_t *encoder = layers.failed
                          ? NULL
                          : et_choices("{'type': 'stacked_cnn', 'conv_layers': [%s], 'padding': 'same', "
                                       "'conv_norm': 'batch', 'conv_use_bias': false, 'fc_dropout': 0.3}",
                                       layers.data);
    et_text_free(&layers);
    return encoder;
}

static json_t *image_encoder(const et_recipe *recipe, const et_features *features,
                             const et_image_spec *image) {
    if (has_output(features, ET_IMAGE))
        return et_choices("{'type': 'unet', 'out_channels': 16, 'stack_depth': %d}",
                          ET_MAX(halvings(image, 4), 1));
    if (is_icon(image)) return icon_encoder(image);
    return et_choices("{'type': 'resnet', 'model_variant': 18, 'out_channels': %d}",
                      recipe->training_rows < FEW_PHOTOGRAPHS ? 32 : 64);
}

static json_t *encoder_for(const et_recipe *recipe, const et_features *features, const et_feature *input) {
    if (input->type == ET_IMAGE) return image_encoder(recipe, features, &input->image);
    if (writes_tokens(features)) return transformer_encoder(recipe);
    return et_has_tokens(input) ? text_encoder(recipe) : signal_encoder(input);
}

static et_status choose_decoder(const et_recipe *recipe, const et_feature *output, size_t index,
                                et_error *err) {
    const json_t *written, *inputs = et_recipe_section(recipe, "input_features");
    json_t *item = et_recipe_item(recipe, "output_features", index, &written);
    if (names_own(written, "decoder")) return ET_OK;
    if (et_has_tokens(output)) {
        ET_TRY(et_offer(item, written, json_pack("{so}", "decoder", transformer_decoder(recipe)), err));
        return et_offer(json_object_get(item, "loss"), et_get(written, "loss"),
                        et_choices("{'label_smoothing': 0.1}"), err);
    }
    for (size_t i = 0; output->type == ET_IMAGE && i < json_array_size(inputs); i++)
        if (et_text_is(et_get(json_array_get(inputs, i), "encoder"), "type", "segnet"))
            return et_offer(item, written, et_choices("{'decoder': {'type': 'segnet'}}"), err);
    return ET_OK;
}

/* Icons may be digits or letters, which a mirror would change. It and a crop would also falsify a target such
 * as an angle or a position. */
static bool bears_augmentation(const et_features *features, const et_feature *input) {
    return input->type == ET_IMAGE && !is_icon(&input->image) && !has_output(features, ET_NUMBER) &&
           !has_output(features, ET_VECTOR) && !has_output(features, ET_TIMESERIES);
}

et_status et_choose_networks(const et_recipe *recipe, const et_features *features, et_error *err) {
    for (int i = 0; i < features->input_count; i++) {
        const et_feature *input = &features->inputs[i];
        const json_t *written;
        json_t *item = et_recipe_item(recipe, "input_features", (size_t)i, &written);
        if (!et_needs_network(recipe, features, i) || names_own(written, "encoder")) continue;
        ET_TRY(
            et_offer(item, written, json_pack("{so}", "encoder", encoder_for(recipe, features, input)), err));
        if (bears_augmentation(features, input))
            ET_TRY(et_offer(item, written,
                            et_choices("{'augmentation': [{'type': 'random_horizontal_flip'}, {'type': "
                                       "'random_resized_crop'}]}"),
                            err));
    }
    for (int o = 0; o < features->output_count; o++)
        ET_TRY(choose_decoder(recipe, &features->outputs[o], (size_t)o, err));
    return ET_OK;
}

json_t *et_network_combiner(const et_features *features) {
    if (features->input_count == 1 || et_predicts_structure(features))
        return et_choices("{'type': 'concat'}");
    return et_choices("{'type': 'concat', 'num_fc_layers': 1, 'output_size': 128}");
}

/* ---- Training ---- */

/* The budgets are in two cores' time: about a minute for each 8 TFLOP. */
void et_adapt_regimen(et_regimen *regimen, const et_model *model, double rows) {
    const et_features *features = model->features;
    const json_t *inputs = et_get(model->config, "input_features");
    double pixels = 0;
    bool attends = false, reads_tokens = false;
    for (int i = 0; i < features->input_count; i++) {
        pixels += (double)features->inputs[i].image.height * features->inputs[i].image.width;
        reads_tokens |= et_has_tokens(&features->inputs[i]);
        attends |= et_text_is(et_get(json_array_get(inputs, (size_t)i), "encoder"), "type", "transformer");
    }
    double growth = fmax(1, sqrt(rows / 60e3)), few_rows = exp2(round(log2(rows / 64)));
    if (writes_tokens(features))
        *regimen = (et_regimen){65e12 * growth, 40, et_clamp(few_rows, 16, 64), 0.002, 0.05};
    else if (has_output(features, ET_IMAGE))
        *regimen = (et_regimen){50e12 * growth, 100, et_clamp(few_rows, 4, 8), 0.005, 0.05};
    else if (pixels > LARGEST_ICON * LARGEST_ICON)
        *regimen = (et_regimen){50e12 * growth, 100, et_clamp(few_rows, 16, 32), 0.003, 0.1};
    else if (pixels > 0)
        *regimen = (et_regimen){15e12 * growth, 30, et_clamp(few_rows, 16, 128), 0.005, 0.1};
    else if (reads_tokens && rows >= MANY_TEXTS) /* more passes only learn the rare words by heart */
        *regimen = (et_regimen){3e12 * growth, 3, 128, attends ? 0.001 : 0.002, 0.05};
    else if (model->packed_count)
        *regimen = (et_regimen){3e12 * growth, rows < 2000 ? 100 : 20, et_clamp(few_rows, 16, 128),
                                attends ? 0.001 : 0.005, 0.05};
}

/* A network's loss on new rows turns up, as it grows sure of itself, while its accuracy still improves. */
const char *et_selection_metric(const et_model *model) {
    const et_features *features = model->features;
    bool has_network = model->packed_count > 0;
    for (int i = 0; i < features->input_count; i++) has_network |= features->inputs[i].type == ET_IMAGE;
    return has_network && features->output_count == 1 && features->outputs[0].type == ET_CATEGORY ? "accuracy"
                                                                                                  : NULL;
}

int64_t et_scoring_batch(const et_model *model, int64_t shard_rows) {
    const double flops_per_batch = 20e9; /* which stands for the memory that it takes */
    if (writes_tokens(model->features))  /* generation takes one step of each row at a time */
        return ET_MAX(shard_rows, (int64_t)et_clamp(10 * flops_per_batch / model->flops_per_row, 32, 512));
    return ET_MAX(shard_rows,
                  (int64_t)fmin((double)ET_MAX(2 * shard_rows, 64), flops_per_batch / model->flops_per_row));
}
