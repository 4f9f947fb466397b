#include "model/pretrained/architecture.h"

#include "config/words.h"
#include "model/pretrained/bert.h"
#include "model/pretrained/resnet.h"
#include "model/pretrained/t5.h"

static const et_architecture *const architectures[] = {
    &et_bert, &et_distilbert, &et_roberta, &et_xlm_roberta, &et_t5, &et_resnet, &et_timm_resnet,
};

const et_schema et_pretrained_text_keys = {
    .name = "pretrained",
    .keys =
        (const et_key[]){{"use_pretrained", ET_KEY_BOOL, .fallback = "true",
                          .help = "False keeps the model's shape and tokenizer, but starts from random "
                                  "weights."},
                         {"trainable", ET_KEY_BOOL, .fallback = "false",
                          .help = "Fine-tunes the pretrained weights. Otherwise they are frozen, and each "
                                  "row is encoded only once."},
                         {0}},
    .ignored = "saved_weights_in_checkpoint vocab gradient_checkpointing",
    .unsupported = "adapter=null pretrained_kwargs=null max_sequence_length=null",
};

const et_architecture *et_architecture_named(const char *model_type) {
    for (size_t i = 0; model_type && i < ET_COUNT(architectures); i++)
        if (strcmp(architectures[i]->model_type, model_type) == 0) return architectures[i];
    return NULL;
}

const et_architecture *et_architecture_of(const json_t *section) {
    return et_architecture_named(et_get_text(section, "model_type"));
}

const json_t *et_encoder_at(const et_model *model, int input) {
    return et_get(json_array_get(et_get(model->config, "input_features"), (size_t)input), "encoder");
}

int et_encoding_half(const et_model *model, const et_output *output) {
    const et_architecture *wanted =
        et_architecture_named(et_get_text(et_get(output->config, "decoder"), "type"));
    for (int i = 0; wanted && i < model->features->input_count; i++)
        if (et_architecture_of(et_encoder_at(model, i)) == wanted) return i;
    return -1;
}

bool et_has_decoding_half(const et_model *model, int input) {
    for (int o = 0; o < model->output_count; o++)
        if (et_encoding_half(model, &model->outputs[o]) == input) return true;
    return false;
}

void et_list_architectures(et_text *out, const char *encoder) {
    for (size_t i = 0; i < ET_COUNT(architectures); i++)
        if (et_words_have(architectures[i]->encoders, encoder))
            et_text_printf(out, "%s%s", out->length ? ", " : "", architectures[i]->model_type);
}

bool et_knows_tokens(et_builder *builder, const json_t *config, const et_feature *feature) {
    if (!feature->subwords || feature->classes > et_get_int(config, "vocab_size"))
        et_build_refuse(builder, "the tokenizer of '%s' is not one for a table of %lld tokens", feature->name,
                        (long long)et_get_int(config, "vocab_size"));
    return builder->graph->status == ET_OK;
}
