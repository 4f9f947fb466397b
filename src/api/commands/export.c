/* etude_export: a saved model as a folder that transformers loads. */
#include "model/pretrained/export.h"
#include "api/context.h"
#include "api/schema.h"
#include "base/json.h"

static const et_schema export_options = {
    .name = "options",
    .keys = (const et_key[]){{"model", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED},
                             {"format", ET_KEY_CHOICE, .fallback = "huggingface", .choices = "huggingface"},
                             {"output", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED},
                             {"overwrite", ET_KEY_BOOL, .fallback = "false"},
                             {0}},
};

static et_status check_folder(const char *folder, const json_t *options, et_error *err) {
    static const char *const written[] = {
        "config.json",           "model.safetensors",      "tokenizer.json",
        "tokenizer_config.json", "generation_config.json", "preprocessor_config.json"};
    if (et_folder_holds(folder, "model.json"))
        return et_fail(err, ET_INVALID, "%s holds a model of Etude's; choose another folder with -o", folder);
    for (size_t i = 0; i < ET_COUNT(written) && !et_get_bool(options, "overwrite"); i++)
        if (et_folder_holds(folder, written[i]))
            return et_fail(err, ET_INVALID, "%s already holds a %s; --overwrite replaces it", folder,
                           written[i]);
    return ET_OK;
}

/* What Etude does to a text before the tokenizer, the export's user must do. */
static void notice_preparation(const et_feature *input, const et_notices *notices) {
    if (!input->subwords) return;
    if (input->lowercase)
        et_notice(notices, "warning: the model was trained on lower case, and the exported tokenizer is the "
                           "checkpoint's own; lower-case each text yourself");
    if (*input->prefix)
        et_notice(notices, "the exported tokenizer adds no prefix; put '%s' before each text yourself",
                  input->prefix);
}

static et_status export_model(etude_context *context, const json_t *options, et_error *err) {
    const char *folder = et_get_text(options, "output"), *class_name = NULL;
    ET_TRY(check_folder(folder, options, err));
    et_saved_model saved;
    et_status status = et_saved_model_open(&saved, et_get_text(options, "model"), &et_root_schema, err);
    if (status == ET_OK) status = et_export(&saved, folder, &class_name, err);
    if (status == ET_OK) notice_preparation(saved.features->inputs, &context->notices);
    et_saved_model_close(&saved);
    ET_TRY(status);
    ET_TRY(et_deliver_new(context, json_pack("{so ss}", "folder", et_json_text(folder), "class", class_name),
                          err));
    et_text_printf(&context->result_text, "Wrote %s, which transformers loads as a %s.\n", folder,
                   class_name);
    return ET_OK;
}

etude_status etude_export(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&export_options, export_model}, options);
}
