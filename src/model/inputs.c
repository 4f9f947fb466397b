#include "model/inputs.h"

#include "data/image_feature.h"
#include "model/encoders.h"

const et_schema et_feature_schema = {
    .name = "feature",
    .keys =
        (const et_key[]){{"name", ET_KEY_TEXT, ET_KEY_REQUIRED, .help = "The feature's name."},
                         {"column", ET_KEY_TEXT, ET_KEY_NULLABLE,
                          .help = "Its column in the data, if that has another name. A pattern such as `x_*` "
                                  "joins columns into a vector."},
                         {"active", ET_KEY_BOOL, .fallback = "true", .help = "False leaves the column out."},
                         {0}},
    .ignored = "proc_column",
};

#define INPUT_KEYS(type)                                                                                     \
    {"preprocessing", ET_KEY_SECTION, .schema = &et_##type##_input_preprocessing,                            \
     .help = "How cells become values."},                                                                    \
    {                                                                                                        \
        "encoder", ET_KEY_SECTION, .schema = &et_##type##_encoder_schema,                                    \
                                   .help = "How values enter the model. Left out, it suits the combiner."    \
    }
#define INPUT_SCHEMA(type, text)                                                                             \
    static const et_schema type##_input = {#type, text, .keys = (const et_key[]){INPUT_KEYS(type), {0}}}

INPUT_SCHEMA(number, "A real number.");
INPUT_SCHEMA(binary, "One of two values.");
INPUT_SCHEMA(category, "One of several labels.");
INPUT_SCHEMA(vector, "A fixed count of numbers: a list in a cell, an array, or a group of columns.");
INPUT_SCHEMA(date, "A date, with or without a time.");
INPUT_SCHEMA(set, "Tokens, in no order.");
INPUT_SCHEMA(bag, "Tokens, with how often each occurs.");
INPUT_SCHEMA(timeseries, "Numbers in order: a series in each cell, or windows over a column.");
INPUT_SCHEMA(sequence, "Tokens in order.");
INPUT_SCHEMA(text, "Words and punctuation in order.");
static const et_schema image_input = {"image", "A picture: the path of a JPEG or PNG file, or an array.",
                                      (const et_key[]){INPUT_KEYS(image), {0}},
                                      .includes = ET_SCHEMAS(&et_augmentation_keys)};

const et_schema et_input_schema = {
    .name = "input feature",
    .keys =
        (const et_key[]){{"tied", ET_KEY_TEXT, ET_KEY_NULLABLE,
                          .help = "Another input of its type, whose encoder and weights replace its own."},
                         {0}},
    .includes = ET_SCHEMAS(&et_feature_schema),
    .variants =
        ET_SCHEMAS(&number_input, &binary_input, &category_input, &vector_input, &date_input, &set_input,
                   &bag_input, &timeseries_input, &sequence_input, &text_input, &image_input),
    .unsupported_variants = "audio h3",
};

static const et_encoder *encoder_of(const json_t *config, const et_feature *feature) {
    static const et_schema *const sections[] = {
        [ET_NUMBER] = &et_number_encoder_schema,     [ET_BINARY] = &et_binary_encoder_schema,
        [ET_CATEGORY] = &et_category_encoder_schema, [ET_VECTOR] = &et_vector_encoder_schema,
        [ET_DATE] = &et_date_encoder_schema,         [ET_SET] = &et_set_encoder_schema,
        [ET_BAG] = &et_bag_encoder_schema,           [ET_TIMESERIES] = &et_timeseries_encoder_schema,
        [ET_SEQUENCE] = &et_sequence_encoder_schema, [ET_TEXT] = &et_text_encoder_schema,
        [ET_IMAGE] = &et_image_encoder_schema,
    };
    return (const et_encoder *)et_variant_of(sections[feature->type], config);
}

int et_encoder_bins(const json_t *feature) {
    return (int)et_get_int(et_get(feature, "encoder"), "num_bins");
}

static et_value encode_group(et_builder *builder, const json_t *config, et_group group) {
    const et_encoder *encoder = encoder_of(config, group.features[0]);
    et_value vector = encoder->encode(builder, config, group);
    int64_t first = 0;
    for (int i = 0; i < group.count; i++) {
        et_encoded *encoded = et_encoded_of(builder, group.features[i]);
        encoded->vector = vector;
        encoded->first = first;
        encoded->width = group.count > 1 ? encoder->width_in_group(config, group.features[i])
                                         : et_build_width(builder, vector);
        first += encoded->width;
    }
    return vector;
}

typedef struct input {
    const et_feature *feature;
    const json_t *config, *encoder;
    struct input *leader; /* at the end of its chain of `tied`; NULL if it has no part in one */
    int uses;             /* of a leader's encoder, so far */
    bool is_encoded;
} input;

static input *tied_to(et_builder *builder, input *inputs, const input *follower) {
    const char *name = et_get_text(follower->config, "tied");
    for (input *other = inputs; other < inputs + builder->model->features->input_count; other++) {
        if (strcmp(other->feature->name, name) != 0) continue;
        if (other->feature->type == follower->feature->type) return other;
        et_build_refuse(builder, "it is tied to %s, which has another type", name);
    }
    et_build_refuse(builder, "it is tied to %s, which is not an input feature", name);
    return NULL;
}

static void find_leader(et_builder *builder, input *inputs, input *follower) {
    input *leader = follower;
    for (int hops = 0; leader && et_is_chosen(leader->config, "tied"); hops++) {
        et_build_layer(builder, "input_features.%s", leader->feature->name);
        leader = tied_to(builder, inputs, leader);
        if (hops < builder->model->features->input_count) continue;
        et_build_refuse(builder, "its `tied` leads round in a circle");
        return;
    }
    if (!leader || leader == follower) return;
    follower->leader = leader->leader = leader;
    if (json_equal(follower->encoder, leader->encoder)) return;
    if (et_encoder_bins(leader->config) &&
        et_encoder_bins(leader->config) != et_encoder_bins(follower->config))
        et_build_refuse(builder, "its encoder needs the same num_bins as that of %s", leader->feature->name);
    et_notice(builder->notices, "%s is tied to %s, whose encoder replaces its own", follower->feature->name,
              leader->feature->name);
}

/* Encodes `first`, and with it those of the inputs up to `end` that can share its tensor. */
static et_value encode(et_builder *builder, input *first, const input *end, const et_feature **members) {
    input *owner = first->leader ? first->leader : first;
    et_group group = {members, 1};
    members[0] = first->feature;
    if (first->leader || !encoder_of(first->encoder, first->feature)->width_in_group) end = first + 1;
    for (input *other = first + 1; other < end; other++) {
        if (other->is_encoded || other->leader || !json_equal(other->encoder, first->encoder)) continue;
        other->is_encoded = true;
        members[group.count++] = other->feature;
    }
    et_build_layer(builder, "encoders.%s", owner->feature->name);
    builder->repeat = owner->uses++;
    et_value vector = encode_group(builder, owner->encoder, group);
    builder->repeat = 0;
    return vector;
}

et_value et_build_inputs(et_builder *builder) {
    const et_model *model = builder->model;
    et_graph *graph = builder->graph;
    size_t count = (size_t)model->features->input_count;
    input *inputs = et_graph_alloc(graph, count, sizeof *inputs);
    et_value *parts = et_graph_alloc(graph, count, sizeof *parts);
    const et_feature **members = et_graph_alloc(graph, count, sizeof(const et_feature *));
    if (!inputs || !parts || !members) return ET_NO_VALUE;
    for (size_t i = 0; i < count; i++) {
        const json_t *config = json_array_get(et_get(model->config, "input_features"), i);
        inputs[i] = (input){&model->features->inputs[i], config, .encoder = et_get(config, "encoder")};
    }
    for (size_t i = 0; i < count; i++) find_leader(builder, inputs, &inputs[i]);
    int part_count = 0;
    for (size_t i = 0; i < count && graph->status == ET_OK; i++) {
        if (inputs[i].is_encoded) continue;
        parts[part_count] = encode(builder, &inputs[i], inputs + count, members);
        part_count += parts[part_count] != ET_NO_VALUE;
    }
    et_build_layer(builder, "encoders");
    return et_concat(graph, parts, part_count);
}
