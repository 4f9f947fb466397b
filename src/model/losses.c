#include "model/losses.h"

#include "base/text.h"
#include "model/masks.h"
#include "model/token_outputs.h"

static const et_key loss_keys[] = {
    {"weight", ET_KEY_REAL, .fallback = "1", .max = 1e30, .help = "This output's factor in the total loss."},
    {0}};

static const et_schema squared = {.name = "mean_squared_error",
                                  .help = "The squared error, in normalised units."};
static const et_schema absolute = {.name = "mean_absolute_error",
                                   .help = "The absolute error, in normalised units."};
static const et_schema huber = {
    .name = "huber",
    .help = "Squared for small errors and linear for large ones.",
    .keys = (const et_key[]){{"delta", ET_KEY_REAL, ET_KEY_ABOVE_MIN, "1", .max = 1e30,
                              .help = "Where it turns linear, in normalised units."},
                             {0}},
};
static const et_schema logistic = {
    .name = "binary_weighted_cross_entropy",
    .help = "The cross-entropy of the sigmoid.",
    .keys = (const et_key[]){{"positive_class_weight", ET_KEY_REAL, ET_KEY_NULLABLE, .max = 1e30,
                              .help = "The factor of rows whose target is true."},
                             {0}},
    .unsupported = "robust_lambda=0 confidence_penalty=0",
};
static const et_schema sigmoids = {
    .name = "sigmoid_cross_entropy",
    .help = "The mean over the labels of the cross-entropy of each one's sigmoid.",
    .unsupported = "class_weights=null",
};

static const et_key class_weight_keys[] = {
    {"class_weights", ET_KEY_REAL, ET_KEY_LIST | ET_KEY_MAP | ET_KEY_NULLABLE, .max = 1e30,
     .help = "The factor of each class's rows: a map from labels, where 1 is the default, or a list from the "
             "commonest class down."},
    {0}};
static const et_schema softmax = {
    .name = "softmax_cross_entropy",
    .help = "The cross-entropy of the softmax.",
    .keys = class_weight_keys,
    .ignored = "robust_lambda confidence_penalty",
    .unsupported = "class_similarities=null class_similarities_temperature=0",
};

static const et_schema focus = {
    .name = "focal",
    .keys =
        (const et_key[]){
            {"gamma", ET_KEY_REAL, .fallback = "2", .max = 100,
             .help = "A row's loss is scaled by (1 - p) to this power, where p is its target's probability."},
            {0}},
};
static const et_schema binary_focal = {
    .name = "focal",
    .help = "The cross-entropy, with less weight on the rows that are already right.",
    .keys = (const et_key[]){{"alpha", ET_KEY_REAL, ET_KEY_NULLABLE, "0.25", .max = 1,
                              .help = "The factor of true rows; false ones get the rest of 1."},
                             {0}},
    .includes = ET_SCHEMAS(&focus),
};
static const et_schema category_focal = {
    .name = "focal",
    .help = "The cross-entropy, with less weight on the rows that are already right.",
    .keys = class_weight_keys,
    .includes = ET_SCHEMAS(&focus),
    .ignored = "alpha",
};

static const et_schema pixel_softmax = {
    .name = "softmax_cross_entropy",
    .help = "The mean cross-entropy of the pixels that have a class.",
    .keys = (const et_key[]){{"class_weights", ET_KEY_REAL, ET_KEY_LIST | ET_KEY_MAP | ET_KEY_NULLABLE,
                              .max = 1e30,
                              .help = "The factor of each class's pixels: a map from labels, where 1 is the "
                                      "default, or a list in the classes' order."},
                             {0}},
    .ignored = "robust_lambda confidence_penalty",
    .unsupported = "class_similarities=null class_similarities_temperature=0",
};

static const et_schema token_softmax = {
    .name = "sequence_softmax_cross_entropy",
    .help = "The cross-entropy of each token, given the true ones before it.",
    .keys = (const et_key[]){{"label_smoothing", ET_KEY_REAL, ET_KEY_BELOW_MAX, "0", .max = 1,
                              .help = "The share of each target that training spreads over all tokens."},
                             {0}},
    .ignored = "robust_lambda confidence_penalty unique",
    .unsupported = "class_weights=null class_similarities=null class_similarities_temperature=0",
};

static const struct {
    const et_schema *schema;
    et_loss_kind kind;
} value_losses[] = {{&squared, ET_LOSS_SQUARED}, {&absolute, ET_LOSS_ABSOLUTE}, {&huber, ET_LOSS_HUBER}};

const et_schema et_number_loss_schema = {
    .name = "number loss",
    .keys = loss_keys,
    .variants = ET_SCHEMAS(&squared, &absolute, &huber),
    .default_variant = "mean_squared_error",
    .unsupported_variants =
        "mean_absolute_percentage_error root_mean_squared_error root_mean_squared_percentage_error",
};
const et_schema et_binary_loss_schema = {
    .name = "binary loss",
    .keys = loss_keys,
    .variants = ET_SCHEMAS(&logistic, &binary_focal),
    .default_variant = "binary_weighted_cross_entropy",
    .unsupported_variants = "entropic_open_set objectosphere",
};
const et_schema et_category_loss_schema = {
    .name = "category loss",
    .keys = loss_keys,
    .variants = ET_SCHEMAS(&softmax, &category_focal),
    .default_variant = "softmax_cross_entropy",
    .unsupported_variants = "corn poly sparsemax_loss entmax_1.5_loss entropic_open_set objectosphere",
};
const et_schema et_vector_loss_schema = {
    .name = "vector loss",
    .keys = loss_keys,
    .variants = ET_SCHEMAS(&squared, &absolute, &huber),
    .default_variant = "mean_squared_error",
    .unsupported_variants = "mean_absolute_percentage_error softmax_cross_entropy",
};
const et_schema et_timeseries_loss_schema = {
    .name = "timeseries loss",
    .keys = loss_keys,
    .variants = ET_SCHEMAS(&huber, &squared, &absolute),
    .default_variant = "huber",
    .unsupported_variants = "mean_absolute_percentage_error",
};
const et_schema et_set_loss_schema = {
    .name = "set loss",
    .keys = loss_keys,
    .variants = ET_SCHEMAS(&sigmoids),
    .default_variant = "sigmoid_cross_entropy",
};
const et_schema et_image_loss_schema = {
    .name = "image loss",
    .keys = loss_keys,
    .variants = ET_SCHEMAS(&pixel_softmax),
    .default_variant = "softmax_cross_entropy",
    .unsupported_variants = "dice lovasz_softmax focal",
};

#define TOKEN_LOSS(type)                                                                                     \
    const et_schema et_##type##_loss_schema = {                                                              \
        .name = #type " loss",                                                                               \
        .keys = loss_keys,                                                                                   \
        .variants = ET_SCHEMAS(&token_softmax),                                                              \
        .default_variant = "sequence_softmax_cross_entropy",                                                 \
        .unsupported_variants = "sampled_softmax_cross_entropy sequence_sampled_softmax_cross_entropy "      \
                                "next_token_softmax_cross_entropy"}
TOKEN_LOSS(sequence);
TOKEN_LOSS(text);

static et_status weigh_by_label(float *weights, const json_t *map, const et_feature *feature, et_error *err) {
    const char *label;
    json_t *weight;
    json_object_foreach((json_t *)map, label, weight) {
        et_nearest nearest = {.wanted = label};
        int id = 0;
        for (; id < feature->classes && strcmp(feature->labels[id], label) != 0; id++)
            et_nearest_offer(&nearest, feature->labels[id], strlen(feature->labels[id]));
        if (id == feature->classes)
            return et_fail(err, ET_INVALID,
                           "output_features.%s.loss.class_weights: the training rows have no class '%s'; one "
                           "that they have is '%s'",
                           feature->name, label, nearest.best ? nearest.best : feature->labels[0]);
        weights[id] = (float)json_number_value(weight);
    }
    return ET_OK;
}

static et_status weigh_classes(et_output *output, const json_t *loss, et_pool *pool, et_error *err) {
    const et_feature *feature = output->feature;
    const json_t *listed = et_get(loss, "class_weights");
    bool by_alpha = et_is_chosen(loss, "alpha"), by_positive = et_is_chosen(loss, "positive_class_weight");
    if (!et_is_chosen(loss, "class_weights") && !by_alpha && !by_positive) return ET_OK;
    if (json_is_array(listed) && json_array_size(listed) != (size_t)feature->classes)
        return et_fail(err, ET_INVALID,
                       "output_features.%s.loss.class_weights: expected %d weights, from the %s, "
                       "but found %zu; a map from labels needs no order",
                       feature->name, feature->classes,
                       feature->type == ET_IMAGE ? "lowest pixel up" : "commonest class down",
                       json_array_size(listed));
    float *weights;
    ET_NEW(pool, weights, feature->classes, err);
    output->class_weights = weights;
    for (int id = 0; id < feature->classes; id++)
        weights[id] =
            json_is_array(listed) ? (float)json_number_value(json_array_get(listed, (size_t)id)) : 1;
    if (by_positive) weights[1] = (float)et_get_real(loss, "positive_class_weight");
    if (by_alpha) {
        weights[1] = (float)et_get_real(loss, "alpha");
        weights[0] = 1 - weights[1];
    }
    return weigh_by_label(weights, listed, feature, err);
}

et_status et_loss_describe(et_output *output, et_pool *pool, et_error *err) {
    const json_t *loss = et_get(output->config, "loss");
    output->loss = (et_loss_attrs){.delta = (float)et_get_real(loss, "delta"),
                                   .focus = (float)et_get_real(loss, "gamma")};
    output->loss.kind = output->feature->type == ET_CATEGORY ? ET_LOSS_SOFTMAX : ET_LOSS_LOGISTIC;
    for (size_t i = 0; i < ET_COUNT(value_losses); i++)
        if (et_text_is(loss, "type", value_losses[i].schema->name)) output->loss.kind = value_losses[i].kind;
    output->loss_weight = et_get_real(loss, "weight");
    return weigh_classes(output, loss, pool, err);
}

et_value et_build_loss(et_builder *builder, const et_output *output, et_decoded decoded) {
    et_value scores = decoded.scores;
    if (et_has_tokens(output->feature)) return et_build_token_loss(builder, output, decoded);
    if (output->feature->type == ET_IMAGE) return et_build_mask_loss(builder, output, scores);
    et_group own = {&output->feature, 1};
    et_value targets =
        et_build_fields(builder, own, output->feature->type == ET_CATEGORY ? ET_FIELD_IDS : ET_FIELD_VALUES);
    et_value weights = et_build_fields(builder, own, ET_FIELD_LOSS_WEIGHTS);
    const et_node *node = ET_NODE(builder->graph, &et_op_loss, &output->loss, scores, targets, weights);
    return et_build_loss_sum(builder, node->outputs[0], scores, node->outputs[1]);
}
