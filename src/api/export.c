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
    if (et_folder_holds(folder, "model.json"))
        return et_fail(err, ET_INVALID, "%s holds a model of Etude's; choose another folder with -o", folder);
    bool taken = et_folder_holds(folder, "config.json") || et_folder_holds(folder, "model.safetensors");
    if (taken && !et_get_bool(options, "overwrite"))
        return et_fail(err, ET_INVALID, "%s already holds a model; --overwrite replaces it", folder);
    return ET_OK;
}

static et_status export_model(etude_context *context, const json_t *options, et_error *err) {
    const char *folder = et_get_text(options, "output"), *class_name = NULL;
    ET_TRY(check_folder(folder, options, err));
    et_saved_model saved;
    et_status status = et_saved_model_open(&saved, et_get_text(options, "model"), &et_root_schema, err);
    if (status == ET_OK) status = et_export(&saved, folder, &class_name, err);
    et_saved_model_close(&saved);
    ET_TRY(status);
    json_t *result;
    ET_ALLOC(result, json_pack("{so ss}", "folder", et_json_text(folder), "class", class_name), err);
    et_deliver(context, result);
    json_decref(result);
    et_text_printf(&context->result_text, "Wrote %s, which transformers loads as a %s.\n", folder,
                   class_name);
    return ET_OK;
}

etude_status etude_export(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&export_options, export_model}, options);
}
