/* What Etude knows of a family of pretrained models: how to read its config.json, how to build it, and what
 * its checkpoints call each tensor. A resolved encoder names its architecture in `model_type`. */
#ifndef ET_MODEL_PRETRAINED_ARCHITECTURE_H
#define ET_MODEL_PRETRAINED_ARCHITECTURE_H

#include "model/builder.h"

#define ET_BASE_KEY "pretrained_model_name_or_path"

/* Keys that adoption fills in from a checkpoint that has them. */
#define ET_ADOPTED (ET_KEY_AUTO | ET_KEY_NULLABLE | ET_KEY_OPTIONAL)
#define ET_ADOPTED_SIZE_KEY(name, least, most, text)                                                         \
    { name, ET_KEY_INT, ET_ADOPTED, .min = (least), .max = (most), .help = (text) }
#define ET_ADOPTED_RATE_KEY(name, text)                                                                      \
    { name, ET_KEY_REAL, ET_ADOPTED | ET_KEY_BELOW_MAX, .max = 1, .help = (text) }

/* A key of the section, and the key of config.json that it is taken from and exported as. */
typedef struct {
    const char *ours;     /* NULL: only the fallback is supported */
    const char *theirs;   /* NULL ends a table */
    const char *fallback; /* in JSON, where config.json lacks it */
    bool adjustable;      /* the user may choose another value than the checkpoint's */
} et_setting;

#define ET_SAME_SETTING(name, fallback, adjustable)                                                          \
    { #name, #name, fallback, adjustable }

enum {
    ET_MOST_JOINED = 3
};

/* A layer within the encoder or decoder, and the checkpoint's modules that it consists of, side by side.
 *
 * `#` stands for a number. In `theirs` the same numbers follow in order, where `<` is one less, and a leading
 * `/` marks a module outside the architecture's prefix. A weight keeps the last part of its name. A `weight`
 * is transposed from PyTorch's layout, and a `table` is their `weight` as it is. Loading tries each row that
 * matches, and export takes the first. */
typedef struct {
    const char *ours; /* NULL ends a table */
    const char *theirs[ET_MOST_JOINED];
    bool optional; /* it starts at random if the checkpoint lacks it */
} et_layer_name;

#define ET_LAYER(ours, ...)                                                                                  \
    { ours, {__VA_ARGS__}, false }

/* An input whose encoder is being completed from a checkpoint. The config has no defaults yet. */
typedef struct {
    et_config *config;
    json_t *input, *encoder;
    const char *name;        /* of the checkpoint */
    const json_t *described; /* its config.json */
    const et_notices *notices;
} et_adoption;

typedef struct et_architecture {
    const char *model_type;
    const char *encoders; /* the values of the encoder's `type` that may have it */
    const char *prefix;   /* before the names in a checkpoint with a head, such as "bert."; or "" */
    const et_setting *settings;
    const et_layer_name *layers, *decoder_layers;
    double rate; /* for fine-tuning with AdamW */
    /* Whatever else the config needs, once the settings are in it. */
    et_status (*adopt)(const et_adoption *adoption, et_error *err);

    /* A text's states, or an image's vector with no packing. If only `first_steps` are wanted, the result may
     * be those, [rows, width] with no packing. */
    et_sequence (*build)(et_builder *builder, const json_t *config, const et_feature *feature,
                         bool first_steps);
    /* From the first steps to what `cls_pooled` gives. NULL if that is no choice. */
    et_value (*pool)(et_builder *builder, const json_t *config, et_value first);

    const struct et_architecture *exported_as; /* NULL: as itself, by what follows */
    const char *exported_class;
    const char *head; /* that class's last linear layer; NULL if it ends in the architecture's decoder */
    /* Adds to the exported config.json what the settings do not, and writes the files for preprocessing. */
    et_status (*describe)(json_t *described, const json_t *encoder, const et_model *model, const char *folder,
                          et_error *err);
} et_architecture;

/* NULL for a section that has no pretrained architecture. */
const et_architecture *et_architecture_of(const json_t *section);
const et_architecture *et_architecture_named(const char *model_type);
/* Appends the model types that an encoder of this `type` may have. */
void et_list_architectures(et_text *out, const char *encoder);

const json_t *et_encoder_at(const et_model *model, int input);
/* A decoder whose `type` is an architecture is the other half of the first input's encoder that has it. Gives
 * that input, or -1. */
int et_encoding_half(const et_model *model, const et_output *output);
bool et_has_decoding_half(const et_model *model, int input);

/* Refuses a feature whose ids lie outside the section's table of tokens. False if the build has failed. */
bool et_knows_tokens(et_builder *builder, const json_t *config, const et_feature *feature);

static inline bool et_is_pretrained(const json_t *section) {
    return et_architecture_of(section) && et_get_bool(section, "use_pretrained");
}
static inline bool et_is_frozen(const json_t *section) {
    return et_is_pretrained(section) && !et_get_bool(section, "trainable");
}

/* use_pretrained and trainable, with Ludwig's defaults for text. A section adds ET_BASE_KEY and `model_type`.
 */
extern const et_schema et_pretrained_text_keys;

#endif
