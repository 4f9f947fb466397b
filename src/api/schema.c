#include "api/schema.h"

#include "data/image_feature.h"
#include "model/combiners.h"
#include "model/decoders.h"
#include "model/encoders.h"
#include "model/image_encoders.h"
#include "model/inputs.h"
#include "model/losses.h"
#include "model/masks.h"
#include "model/output.h"
#include "train/sampling.h"
#include "train/settings.h"
#include "tune/hyperopt.h"

#define INPUT_KEYS(type)                                                                                     \
    {"preprocessing", ET_KEY_SECTION, .schema = &et_##type##_input_preprocessing, .help = "For inputs."}, {  \
        "encoder", ET_KEY_SECTION, .schema = &et_##type##_encoder_schema, .help = "For inputs."              \
    }
#define INPUT_DEFAULTS(type)                                                                                 \
    static const et_schema type##_defaults = {.name = "defaults." #type,                                     \
                                              .keys = (const et_key[]){INPUT_KEYS(type), {0}}}
#define TYPE_DEFAULTS(type)                                                                                  \
    static const et_schema type##_defaults = {                                                               \
        .name = "defaults." #type,                                                                           \
        .keys = (const et_key[]){                                                                            \
            INPUT_KEYS(type),                                                                                \
            {"decoder", ET_KEY_SECTION, .schema = &et_##type##_decoder_schema, .help = "For outputs."},      \
            {"loss", ET_KEY_SECTION, .schema = &et_##type##_loss_schema, .help = "For outputs."},            \
            {0}}}
#define TYPE_KEY(type)                                                                                       \
    { #type, ET_KEY_SECTION, .schema = &type##_defaults, .help = "For every " #type " feature." }

TYPE_DEFAULTS(number);
TYPE_DEFAULTS(binary);
TYPE_DEFAULTS(category);
TYPE_DEFAULTS(vector);
INPUT_DEFAULTS(date);
TYPE_DEFAULTS(set);
INPUT_DEFAULTS(bag);
TYPE_DEFAULTS(timeseries);
TYPE_DEFAULTS(sequence);
TYPE_DEFAULTS(text);
TYPE_DEFAULTS(image);

static const et_schema defaults_schema = {
    .name = "defaults",
    .help = "Settings for all features of a type, inferred ones included. A feature's own settings win.",
    .keys = (const et_key[]){TYPE_KEY(number),
                             TYPE_KEY(binary),
                             TYPE_KEY(category),
                             TYPE_KEY(vector),
                             TYPE_KEY(date),
                             TYPE_KEY(set),
                             TYPE_KEY(bag),
                             TYPE_KEY(timeseries),
                             TYPE_KEY(sequence),
                             TYPE_KEY(text),
                             TYPE_KEY(image),
                             {0}},
    .ignored = "audio h3",
};

const et_schema et_root_schema = {
    .name = "config",
    .keys =
        (const et_key[]){
            {"input_features", ET_KEY_SECTION, ET_KEY_LIST, "[]", .schema = &et_input_schema,
             .help = "What the model reads. `--target` adds the columns that are not listed."},
            {"output_features", ET_KEY_SECTION, ET_KEY_LIST, "[]", .schema = &et_output_schema,
             .help = "What the model predicts."},
            {"combiner", ET_KEY_SECTION, .schema = &et_combiner_schema,
             .help = "The body of the model. Without a `type`, Etude chooses it, with encoders and a trainer "
                     "to match."},
            {"trainer", ET_KEY_SECTION, .schema = &et_trainer_schema, .help = "How it is trained."},
            {"preprocessing", ET_KEY_SECTION, .schema = &et_sampling_schema,
             .help = "How the data is read and split."},
            {"defaults", ET_KEY_SECTION, ET_KEY_SPARSE, .schema = &defaults_schema,
             .help = "Settings for all features of a type."},
            {"hyperopt", ET_KEY_SECTION, ET_KEY_OPTIONAL, .schema = &et_hyperopt_schema,
             .help = "What `etude tune` searches, and how."},
            {"seed", ET_KEY_INT, .fallback = "42", .max = 0x1p53,
             .help = "Decides the split, the first weights, the order of rows and dropout."},
            {0}},
    .aliases = "random_seed=seed",
    .ignored = "backend ludwig_version",
    .unsupported = "model_type=ecd preset=null",
};
