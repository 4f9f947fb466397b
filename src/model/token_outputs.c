#include "model/token_outputs.h"

#include "graph/ops/vocabulary.h"

void et_token_output_describe(et_output *output, const et_features *features) {
    const json_t *decoder = et_get(output->config, "decoder");
    output->beam_width = (int)et_get_int(decoder, "beam_width");
    output->length_penalty = et_get_real(decoder, "beam_length_penalty");
    output->most_tokens = et_is_chosen(decoder, "max_sequence_length")
                              ? (int)et_get_int(decoder, "max_sequence_length")
                              : ET_MAX(1, output->feature->longest - 1);
    for (int i = 0; !et_generator_of(output) && i < features->input_count; i++)
        output->most_tokens = ET_MAX(output->most_tokens, features->inputs[i].longest);
    output->width = (int64_t)(sizeof(et_token_row) / sizeof(float)) + output->most_tokens;
}

static et_value tag(et_builder *builder, const et_output *output, et_value vector, et_sequence states) {
    if (!states.packing)
        return et_build_refuse(builder,
                               "a tagger needs an input with steps: a sequence, a text or a time series");
    if (!states.packing->feature)
        return et_build_refuse(builder,
                               "a tagger needs a state for each step of its input, but the encoder "
                               "changes their number; use `same` padding, with no stride and no pooling");
    const et_subwords *subwords = states.packing->feature->subwords;
    if (output->feature->subwords)
        return et_build_refuse(builder,
                               "a tagger's tags are whole labels, not a pretrained tokenizer's pieces");
    if (subwords && (subwords->before_count != 1 || subwords->after_count != 1))
        return et_build_refuse(
            builder, "a tagger needs a tokenizer that marks both the start and the end of its input");
    if (builder->declaring)
        builder->declaring->outputs[output - builder->model->outputs].tagged = states.packing->feature;
    return et_build_tagger(builder, output, vector, states);
}

et_decoded et_build_forced(et_builder *builder, const et_output *output, et_value vector,
                           et_sequence states) {
    const et_feature *feature = output->feature;
    const et_generator *generator = et_generator_of(output);
    if (!generator) {
        et_value scores = tag(builder, output, vector, states);
        if (scores == ET_NO_VALUE) return (et_decoded){0};
        /* A series has no step for the tags' start. */
        et_field_kind kind = et_has_tokens(output->tagged) ? ET_FIELD_TOKENS : ET_FIELD_NEXT_TOKENS;
        return (et_decoded){scores, et_build_packed_field(builder, feature, states.packing, kind),
                            states.packing};
    }
    et_context context = generator->prepare(builder, output, vector, states);
    if (builder->graph->status != ET_OK) return (et_decoded){0};
    /* Nothing follows a row's last token. */
    const et_packing *packing =
        et_build_repacking(builder, et_build_packing(builder, feature), (et_length_rule){-2, 1});
    et_token_cursor at = {.tokens = et_build_packed_field(builder, feature, packing, ET_FIELD_TOKENS)};
    builder->steps = packing;
    et_value scores = generator->advance(builder, output, &context, at);
    builder->steps = NULL;
    return (et_decoded){scores, et_build_packed_field(builder, feature, packing, ET_FIELD_NEXT_TOKENS),
                        packing};
}

et_value et_build_token_loss(et_builder *builder, const et_output *output, et_decoded forced) {
    if (!forced.packing) return ET_NO_VALUE;
    et_token_loss_attrs attrs = {(float)et_get_real(et_get(output->config, "loss"), "label_smoothing"),
                                 output->feature->subwords != NULL};
    et_value weights = et_build_packed_field(builder, output->feature, forced.packing, ET_FIELD_STEP_WEIGHTS);
    const et_node *node =
        ET_NODE(builder->graph, &et_op_token_loss, &attrs, forced.scores, forced.targets, weights);
    return et_build_loss_sum(builder, node->outputs[1], forced.scores, node->outputs[0]);
}

et_value et_build_marks(et_builder *builder, const et_output *output, et_decoded forced) {
    if (!forced.packing) return ET_NO_VALUE;
    et_best_tokens_attrs wanted = {1, et_generator_of(output) != NULL, output->feature->subwords != NULL};
    return ET_APPLY(builder->graph, &et_op_mark_tokens, &wanted, forced.scores, forced.targets,
                    forced.packing->offsets);
}

et_context et_build_handover(et_builder *builder, const et_output *output, et_value vector,
                             et_sequence states) {
    const et_generator *generator = et_generator_of(output);
    if (generator) {
        et_context context = generator->prepare(builder, output, vector, states);
        /* An input may be the batch's own, or another output's too, and a value has only one place. */
        for (int i = 0; i < context.count; i++) {
            et_value value = context.values[i];
            if (value == vector || value == states.values)
                context.values[i] = et_slice(builder->graph, value, 0, et_build_width(builder, value));
        }
        return context;
    }
    et_value scores = tag(builder, output, vector, states);
    et_node *best = et_graph_alloc(builder->graph, 1, sizeof *best);
    if (!best) return (et_context){0};
    *best = *ET_NODE(builder->graph, &et_op_best_tokens, &(et_best_tokens_attrs){.count = 1}, scores);
    return (et_context){best->outputs, 2, states.packing};
}

et_status et_check_tags(const et_model *model, const et_source *source, et_rows rows, et_error *err) {
    for (const et_output *output = model->outputs; output < model->outputs + model->output_count; output++)
        for (uint32_t i = 0; output->tagged && i < rows.count; i++)
            ET_TRY(et_check_row_tags(source, output->tagged, output->feature, et_row_at(rows, i), err));
    return ET_OK;
}
