#include "model/pretrained/resnet.h"

#include "base/json.h"
#include "data/hub/hub.h"
#include "model/image_encoders.h"
#include "model/image_layers.h"
#include "model/pretrained/adopt.h"

#include <math.h>
#include <stdio.h>

#define MEANS 0.485, 0.456, 0.406
#define DEVIATIONS 0.229, 0.224, 0.225

enum {
    USUAL_DEPTH = 50,
    USUAL_SIDE = 224,
    BICUBIC = 3 /* in Pillow's numbering */
};
static const double usual_crop = 0.875;

et_status et_name_resnet(json_t *encoder, et_error *err) {
    if (!et_get_bool(encoder, "use_pretrained") || et_is_chosen(encoder, ET_BASE_KEY)) return ET_OK;
    int depth = et_get(encoder, "model_variant") ? (int)et_get_int(encoder, "model_variant") : USUAL_DEPTH;
    return et_json_set(encoder, ET_BASE_KEY, json_sprintf("timm/resnet%d.a1_in1k", depth), err);
}

/* ---- Preprocessing ---- */

/* An absent list counts as ImageNet's. */
static bool are_near(const json_t *list, const double *wanted) {
    for (size_t i = 0; list && i < 3; i++)
        if (fabs(json_number_value(json_array_get(list, i)) - wanted[i]) > 1e-6) return false;
    return true;
}

static bool predicts_masks(const et_config *config) {
    const json_t *outputs = et_get(et_config_root(config), "output_features");
    for (size_t i = 0; i < json_array_size(outputs); i++)
        if (et_text_is(json_array_get(outputs, i), "type", "image")) return true;
    return false;
}

typedef struct {
    const json_t *side, *crop, *means, *deviations; /* each may be NULL */
} image_rules;

/* A mask covers its whole image, so then nothing is cropped. */
static et_status adopt_preprocessing(const et_adoption *adoption, image_rules rules, et_error *err) {
    json_t *input = adoption->input;
    if (!are_near(rules.means, (const double[]){MEANS}) ||
        !are_near(rules.deviations, (const double[]){DEVIATIONS}))
        return et_fail(err, ET_INVALID,
                       "%s standardises its pixels otherwise than by ImageNet, which Etude lacks",
                       adoption->name);
    ET_TRY(et_suggest_preprocessing(input, "standardize_image", json_string("imagenet1k"), err));
    ET_TRY(et_suggest_preprocessing(input, "num_channels", json_integer(3), err));
    if (predicts_masks(adoption->config)) return ET_OK;
    json_t *section = json_object_get(input, "preprocessing");
    if (!et_get(section, "height") && !et_get(section, "width")) {
        json_int_t side = json_is_integer(rules.side) ? json_integer_value(rules.side) : USUAL_SIDE;
        ET_TRY(et_json_set(section, "height", json_integer(side), err));
        ET_TRY(et_json_set(section, "width", json_integer(side), err));
    }
    ET_TRY(et_suggest(section, "resize_method", json_string("resize_and_crop"), err));
    if (!et_text_is(section, "resize_method", "resize_and_crop")) return ET_OK;
    return et_suggest(section, "crop_fraction",
                      json_real(json_is_number(rules.crop) ? json_number_value(rules.crop) : usual_crop),
                      err);
}

static et_status adopt_processor(const et_adoption *adoption, et_error *err) {
    et_path path;
    json_t *processor = NULL;
    ET_TRY(et_hub_find(&path, adoption->name, "preprocessor_config.json", adoption->notices, err));
    if (*path.text) ET_TRY(et_json_load(&processor, path.text, err));
    const json_t *size = et_get(processor, "size");
    image_rules rules = {json_is_object(size) ? et_get(size, "shortest_edge") : size,
                         et_get(processor, "crop_pct"), et_get(processor, "image_mean"),
                         et_get(processor, "image_std")};
    et_status status = adopt_preprocessing(adoption, rules, err);
    json_decref(processor);
    return status;
}

/* ---- Shape ---- */

static int64_t stage_width(const et_resnet_variant *variant, int64_t channels, int stage) {
    return (variant->bottlenecks ? 4 : 1) * channels << stage;
}

static et_status adopt_shape(const et_adoption *adoption, int64_t depth, int64_t channels, et_error *err) {
    ET_TRY(et_adopt_value(adoption, "model_variant", json_integer(depth), err));
    ET_TRY(et_adopt_value(adoption, "out_channels", json_integer(channels), err));
    ET_TRY(et_suggest(adoption->encoder, "use_pretrained", json_true(), err));
    return et_suggest(adoption->encoder, "trainable", json_true(), err);
}

static bool describes(const json_t *described, const et_resnet_variant *variant) {
    const json_t *depths = et_get(described, "depths"), *widths = et_get(described, "hidden_sizes");
    int64_t channels = et_get_int(described, "embedding_size");
    bool same = json_array_size(depths) == ET_RESNET_STAGES && channels > 0 && channels <= ET_MAX_CHANNELS &&
                et_text_is(described, "layer_type", "basic") != variant->bottlenecks;
    for (int stage = 0; same && stage < ET_RESNET_STAGES; stage++)
        same = json_integer_value(json_array_get(depths, (size_t)stage)) == variant->blocks[stage] &&
               json_integer_value(json_array_get(widths, (size_t)stage)) ==
                   stage_width(variant, channels, stage);
    return same;
}

static et_status adopt(const et_adoption *adoption, et_error *err) {
    const et_resnet_variant *variant = et_resnet_variants;
    while (variant->depth && !describes(adoption->described, variant)) variant++;
    if (!variant->depth)
        return et_fail(err, ET_INVALID,
                       "%s: its depths and widths are not those of ResNet-18, -34, -50, -101 or -152",
                       adoption->name);
    ET_TRY(adopt_shape(adoption, variant->depth, et_get_int(adoption->described, "embedding_size"), err));
    return adopt_processor(adoption, err);
}

static et_status adopt_from_timm(const et_adoption *adoption, et_error *err) {
    const json_t *described = adoption->described, *rules = et_get(described, "pretrained_cfg");
    const char *found = et_get_text(described, "architecture");
    const et_resnet_variant *variant = et_resnet_variants;
    for (char name[32]; variant->depth; variant++) {
        snprintf(name, sizeof name, "resnet%d", (int)variant->depth);
        if (et_text_is(described, "architecture", name)) break;
    }
    if (!variant->depth)
        return et_config_fail(
            adoption->config, adoption->encoder, ET_BASE_KEY, err,
            "%s has the architecture '%.100s', which Etude lacks; of timm's it has resnet18, 34, "
            "50, 101 and 152",
            adoption->name, found ? found : "");
    int64_t channels = et_get_int(described, "num_features") / stage_width(variant, 1, ET_RESNET_STAGES - 1);
    ET_TRY(adopt_shape(adoption, variant->depth, channels ? channels : 64, err));
    return adopt_preprocessing(adoption,
                               (image_rules){json_array_get(et_get(rules, "input_size"), 1),
                                             et_get(rules, "crop_pct"), et_get(rules, "mean"),
                                             et_get(rules, "std")},
                               err);
}

static const et_setting settings[] = {{NULL, "num_channels", "3", false},
                                      {NULL, "hidden_act", "\"relu\"", false},
                                      {NULL, "downsample_in_first_stage", "false", false},
                                      {NULL, "downsample_in_bottleneck", "false", false},
                                      {0}};

/* ---- Export ---- */

static et_status write_processor(const et_image_spec *image, const char *folder, et_error *err) {
    et_path path;
    json_t *processor;
    ET_TRY(et_path_join(&path, folder, "preprocessor_config.json", err));
    ET_ALLOC(processor,
             json_pack("{ss s{si} sf si sb s[fff] s[fff]}", "image_processor_type", "ConvNextImageProcessor",
                       "size", "shortest_edge", image->height, "crop_pct", image->crop_fraction, "resample",
                       BICUBIC, "do_normalize", image->standardizes, "image_mean", MEANS, "image_std",
                       DEVIATIONS),
             err);
    et_status status = et_json_save(processor, path.text, err);
    json_decref(processor);
    return status;
}

static et_status describe(json_t *described, const json_t *config, const et_model *model, const char *folder,
                          et_error *err) {
    const et_resnet_variant *variant = et_resnet_variant_of(config);
    const int *blocks = variant->blocks;
    int channels = (int)et_get_int(config, "out_channels"), width = (int)stage_width(variant, channels, 0);
    ET_TRY(et_json_set(described, "embedding_size", json_integer(channels), err));
    ET_TRY(et_json_set(described, "layer_type", json_string(variant->bottlenecks ? "bottleneck" : "basic"),
                       err));
    ET_TRY(et_json_set(described, "depths", json_pack("[iiii]", blocks[0], blocks[1], blocks[2], blocks[3]),
                       err));
    ET_TRY(et_json_set(described, "hidden_sizes", json_pack("[iiii]", width, 2 * width, 4 * width, 8 * width),
                       err));
    return write_processor(&model->features->inputs->image, folder, err);
}

/* ---- Layers ---- */

static et_sequence build(et_builder *builder, const json_t *config, const et_feature *feature,
                         bool first_steps) {
    (void)first_steps;
    return (et_sequence){et_build_resnet(builder, config, feature), NULL};
}

#define NORMED(ours, filters, norm) ET_LAYER(ours, filters), ET_LAYER(ours ".norm", norm)
#define MODULE(ours, theirs) NORMED(ours, theirs ".convolution", theirs ".normalization")

static const et_layer_name layers[] = {MODULE("conv1", "embedder.embedder"),
                                       MODULE("layer#.#.conv#", "encoder.stages.<.layers.#.layer.<"),
                                       MODULE("layer#.#.downsample", "encoder.stages.<.layers.#.shortcut"),
                                       {0}};
static const et_layer_name timm_layers[] = {
    NORMED("conv1", "conv1", "bn1"),
    NORMED("layer#.#.conv#", "layer#.#.conv#", "layer#.#.bn#"),
    NORMED("layer#.#.downsample", "layer#.#.downsample.0", "layer#.#.downsample.1"),
    {0}};

const et_architecture et_resnet = {"resnet",
                                   "resnet",
                                   "resnet.",
                                   settings,
                                   layers,
                                   .rate = 3e-4,
                                   .adopt = adopt,
                                   .build = build,
                                   .exported_class = "ResNetForImageClassification",
                                   .head = "classifier.1",
                                   .describe = describe};
const et_architecture et_timm_resnet = {"timm",
                                        "resnet",
                                        "",
                                        NULL,
                                        timm_layers,
                                        .rate = 1e-3,
                                        .adopt = adopt_from_timm,
                                        .build = build,
                                        .exported_as = &et_resnet};
