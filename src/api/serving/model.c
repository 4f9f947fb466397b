/* etude_model: a saved model or ensemble, loaded once for any number of predictors. */
#include "api/serving/model.h"

#include "api/context.h"
#include "api/options.h"
#include "api/serving/answers.h"
#include "api/serving/changes.h"
#include "api/serving/scoring.h"
#include "base/json.h"
#include "config/words.h"
#include "data/sequence.h"

#include <stdlib.h>

/* Takes `item`. The list becomes NULL when memory runs out. */
static void append(json_t **list, json_t *item) {
    if (json_array_append_new(*list, item) == 0) return;
    json_decref(*list);
    *list = NULL;
}

static json_t *type_of(const et_feature *feature) {
    et_word type;
    const char *types = ET_FEATURE_TYPES;
    for (int i = 0; i <= (int)feature->type; i++) et_words_next(&types, &type);
    return json_string(type.name);
}

static json_t *describe_inputs(const et_features *features) {
    json_t *inputs = json_array();
    for (const et_feature *input = features->inputs; input < features->inputs + features->input_count;
         input++) {
        json_t *columns = json_array();
        for (int i = 0; i < (input->group ? input->group_size : 1); i++)
            append(&columns, json_string(features->columns[input->group ? input->group[i] : input->place]));
        append(&inputs,
               json_pack("{ss so so}", "name", input->name, "type", type_of(input), "columns", columns));
    }
    return inputs;
}

static json_t *describe_outputs(const et_features *features) {
    json_t *outputs = json_array();
    for (const et_feature *output = features->outputs; output < features->outputs + features->output_count;
         output++) {
        json_t *labels = json_array();
        for (int id = 0; output->labels && !et_has_tokens(output) && id < output->classes; id++)
            append(&labels, json_string(output->labels[id]));
        append(&outputs,
               json_pack("{ss so so}", "name", output->name, "type", type_of(output), "labels", labels));
    }
    return outputs;
}

static et_status describe(etude_context *context, const etude_model *model, et_error *err) {
    const et_blend *blend = &model->blend;
    const et_saved_model *first = &blend->members->saved;
    et_answers answers = {0};
    et_status status = et_answers_open(&answers, first->model, err);
    json_t *columns = json_array();
    json_int_t parameters = 0;
    for (size_t i = 0; i < answers.count; i++) append(&columns, json_string(answers.columns[i].name));
    for (size_t i = 0; i < blend->count; i++) parameters += blend->members[i].saved.model->weights.parameters;
    et_answers_close(&answers);
    json_t *result =
        json_pack("{so so so sI sI sO}", "inputs", describe_inputs(first->features), "outputs",
                  describe_outputs(first->features), "columns", columns, "parameters", parameters, "members",
                  (json_int_t)blend->count, "reader", et_blend_reader(blend));
    if (status == ET_OK && !result) status = et_fail_memory(err);
    if (status == ET_OK) et_deliver(context, result);
    json_decref(result);
    return status;
}

typedef struct {
    const char *options;
    etude_model *model;
} opening;

static et_status open_model(etude_context *context, void *user, et_error *err) {
    opening *call = user;
    ET_ALLOC(call->model, calloc(1, sizeof *call->model), err);
    etude_model *model = call->model;
    model->holders = 1;
    ET_TRY(et_read_options(&model->options, &et_model_options, call->options, err));
    const json_t *options = et_config_root(model->options);
    ET_TRY(et_memory_limit(&(size_t){0}, options, err)); /* so that a wrong one is refused now */
    ET_TRY(et_blend_open(&model->blend, et_get_text(options, "model"), err));
    ET_TRY(et_change_models(&model->blend, et_get(options, "set"), &context->notices, err));
    ET_TRY(et_blend_start(&model->blend, 1, 1, err));
    return describe(context, model, err);
}

etude_status etude_model_open(etude_context *context, const char *options, etude_model **out) {
    opening call = {options, NULL};
    etude_status status = et_run_call(context, open_model, &call);
    *out = status == ETUDE_OK ? call.model : NULL;
    if (status != ETUDE_OK) etude_model_free(call.model);
    return status;
}

void etude_model_free(etude_model *model) {
    if (!model || --model->holders > 0) return;
    et_blend_close(&model->blend);
    et_config_free(model->options);
    free(model);
}
