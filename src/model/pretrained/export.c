#include "model/pretrained/export.h"

#include "base/json.h"
#include "model/pretrained/adopt.h"
#include "model/pretrained/names.h"

#include <stdio.h>

static const json_t *encoder_of(const et_model *model) {
    return et_get(json_array_get(et_get(model->config, "input_features"), 0), "encoder");
}

/* From 384 pixels on, transformers' image processor stretches instead. */
static bool has_processor(const et_image_spec *image) {
    return image->crop_fraction > 0 && image->height == image->width && image->height < 384;
}

static const char *why_no_head(const et_architecture *architecture, const et_model *model) {
    const et_feature *target = model->outputs->feature;
    if (model->features->inputs->type == ET_IMAGE && !has_processor(&model->features->inputs->image))
        return "its images must be prepared by resize_and_crop, to a square of less than 384 pixels on a "
               "side";
    if (architecture->pool && !et_text_is(encoder_of(model), "reduce_output", "cls_pooled"))
        return "the encoder's reduce_output must be cls_pooled";
    if (target->type == ET_NUMBER)
        return target->scaling == ET_SCALING_LINEAR && !json_is_array(et_get(model->outputs->config, "clip"))
                   ? NULL
                   : "a number must be normalised linearly, and not clipped";
    return target->type == ET_CATEGORY || target->type == ET_BINARY || target->type == ET_SET
               ? NULL
               : "the output must be a category, a binary, a set or a number";
}

static const char *why_no_class(const et_architecture *architecture, const et_model *model) {
    if (model->features->input_count != 1 || model->output_count != 1)
        return "it must have one input and one output";
    if (!architecture) return "its encoder must be a pretrained one";
    if (architecture->head) return why_no_head(architecture, model);
    return et_has_decoding_half(model, 0) ? NULL : "its decoder must be the checkpoint's own";
}

#define NO_CLASS "transformers has no class for this model: "

static et_status find_architecture(const et_architecture **out, const et_model *model, et_error *err) {
    *out = et_architecture_of(encoder_of(model));
    if (*out && (*out)->exported_as) *out = (*out)->exported_as;
    const char *reason = why_no_class(*out, model);
    return reason ? et_fail(err, ET_INVALID, NO_CLASS "%s", reason) : ET_OK;
}

/* ---- Tensors ---- */

typedef struct {
    et_pool pool;
    const et_model *model;
    const et_architecture *architecture;
    const char *encoder, *decoder; /* their layers */
    et_safetensors *file;
    et_named_tensor *tensors;
    size_t count;
    json_t *described;
} exporting;

/* `*values` are zeros, for the caller to fill. */
static et_status add_tensor(exporting *work, et_named_tensor tensor, float **values, et_error *err) {
    int64_t elements = 1;
    for (int i = 0; i < tensor.rank; i++) elements *= tensor.shape[i];
    if (!tensor.name) return et_fail_memory(err);
    ET_NEW(&work->pool, *values, elements, err);
    ET_ALLOC(work->tensors, et_pool_grow(&work->pool, work->tensors, work->count, sizeof tensor), err);
    tensor.values = *values;
    work->tensors[work->count++] = tensor;
    return ET_OK;
}

static et_status add_counterpart(exporting *work, const et_counterpart *counterpart, const float *ours,
                                 et_error *err) {
    for (int part = 0; part < counterpart->count; part++) {
        const char *name = counterpart->names[part];
        et_named_tensor tensor = counterpart->each;
        tensor.name = et_pool_printf(&work->pool, "%s%s", *name == '/' ? "" : work->architecture->prefix,
                                     name + (*name == '/'));
        float *theirs;
        ET_TRY(add_tensor(work, tensor, &theirs, err));
        et_copy_to_counterpart(counterpart, part, ours, theirs);
    }
    return ET_OK;
}

static int label_count(const et_feature *target) {
    return target->type == ET_NUMBER ? 1 : target->classes;
}

/* A binary's logit becomes that of true, against 0 for false. A number comes out in the data's units.
 * `weight` is [width, outputs], and `bias` may be NULL. */
static et_status add_head(exporting *work, const et_named_tensor *weight, const et_named_tensor *bias,
                          et_error *err) {
    const et_feature *target = work->model->outputs->feature;
    const char *head = work->architecture->head;
    int64_t width = weight->shape[0], outputs = weight->shape[1], labels = label_count(target);
    double scale = target->type == ET_NUMBER ? target->spread.items[0] : 1,
           shift = target->type == ET_NUMBER ? target->center.items[0] : 0;
    float *rows, *offsets;
    ET_TRY(add_tensor(
        work, (et_named_tensor){et_pool_printf(&work->pool, "%s.weight", head), 2, .shape = {labels, width}},
        &rows, err));
    ET_TRY(add_tensor(work,
                      (et_named_tensor){et_pool_printf(&work->pool, "%s.bias", head), 1, .shape = {labels}},
                      &offsets, err));
    for (int64_t o = 0, label = labels - outputs; o < outputs; o++, label++) {
        for (int64_t i = 0; i < width; i++)
            rows[label * width + i] = (float)(scale * weight->values[i * outputs + o]);
        offsets[label] = (float)(scale * (bias ? bias->values[o] : 0) + shift);
    }
    return ET_OK;
}

static bool is_projection(const exporting *work, const et_weight *weight, const char *name) {
    return work->architecture->head && et_weight_is_within(weight, work->decoder) &&
           strcmp(weight->name + strlen(work->decoder) + 1, name) == 0;
}

static et_status add_tensors(exporting *work, et_error *err) {
    const et_weights *weights = &work->model->weights;
    et_named_tensor projection = {0}, bias = {0};
    for (const et_weight *weight = weights->items; weight < weights->items + weights->count; weight++) {
        et_named_tensor ours = et_weight_tensor(weight);
        ET_TRY(et_safetensors_get(work->file, &ours, err));
        const et_layer_name *row = work->architecture->layers,
                            *decoder_row = work->architecture->decoder_layers;
        et_counterpart counterpart;
        if (et_next_counterpart(&counterpart, &row, work->encoder, weight) ||
            (decoder_row && et_next_counterpart(&counterpart, &decoder_row, work->decoder, weight)))
            ET_TRY(add_counterpart(work, &counterpart, ours.values, err));
        else if (is_projection(work, weight, "weight"))
            projection = ours;
        else if (is_projection(work, weight, "bias"))
            bias = ours;
        else
            return et_fail(err, ET_INVALID, NO_CLASS "%s has no place for %s",
                           work->architecture->exported_class, weight->name);
    }
    return projection.values ? add_head(work, &projection, bias.values ? &bias : NULL, err) : ET_OK;
}

/* ---- config.json ---- */

static et_status describe_labels(json_t *described, const et_feature *target, et_error *err) {
    const char *problem = target->type == ET_NUMBER ? "regression"
                          : target->type == ET_SET  ? "multi_label_classification"
                                                    : "single_label_classification";
    ET_TRY(et_json_set(described, "problem_type", json_string(problem), err));
    ET_TRY(et_json_set(described, "id2label", json_object(), err));
    ET_TRY(et_json_set(described, "label2id", json_object(), err));
    for (int id = 0; id < label_count(target); id++) {
        const char *label = target->type == ET_NUMBER ? target->name : target->labels[id];
        char number[16];
        snprintf(number, sizeof number, "%d", id);
        ET_TRY(et_json_set(json_object_get(described, "id2label"), number, json_string(label), err));
        ET_TRY(et_json_set(json_object_get(described, "label2id"), label, json_integer(id), err));
    }
    return ET_OK;
}

static et_status describe(exporting *work, const char *folder, et_error *err) {
    const et_architecture *architecture = work->architecture;
    const json_t *encoder = encoder_of(work->model);
    ET_ALLOC(work->described,
             json_pack("{s[s] ss ss}", "architectures", architecture->exported_class, "model_type",
                       architecture->model_type, "torch_dtype", "float32"),
             err);
    for (const et_setting *setting = architecture->settings; setting->theirs; setting++)
        ET_TRY(et_json_set(work->described, setting->theirs,
                           setting->ours ? json_deep_copy(et_get(encoder, setting->ours))
                                         : et_setting_fallback(setting),
                           err));
    if (architecture->head) ET_TRY(describe_labels(work->described, work->model->outputs->feature, err));
    return architecture->describe(work->described, encoder, work->model, folder, err);
}

/* The weights come first, so that a full disk leaves an earlier export as it was. config.json comes last, so
 * that a new folder that has it is whole. */
static et_status write_folder(exporting *work, const char *weights_path, const char *folder, et_error *err) {
    const et_features *features = work->model->features;
    et_path path;
    ET_TRY(find_architecture(&work->architecture, work->model, err));
    ET_ALLOC(work->encoder, et_pool_printf(&work->pool, "encoders.%s", features->inputs->name), err);
    ET_ALLOC(work->decoder, et_pool_printf(&work->pool, "decoders.%s", features->outputs->name), err);
    ET_TRY(et_safetensors_open(&work->file, weights_path, err));
    ET_TRY(add_tensors(work, err));
    ET_TRY(et_make_folders(folder, err));
    ET_TRY(et_path_join(&path, folder, "model.safetensors", err));
    ET_TRY(et_safetensors_export(path.text, work->tensors, work->count, err));
    ET_TRY(describe(work, folder, err));
    ET_TRY(et_path_join(&path, folder, "config.json", err));
    return et_json_save(work->described, path.text, err);
}

et_status et_export(const et_saved_model *saved, const char *folder, const char **class_name, et_error *err) {
    exporting work = {.model = saved->model};
    et_status status = write_folder(&work, saved->weights_path.text, folder, err);
    if (status == ET_OK) *class_name = work.architecture->exported_class;
    json_decref(work.described);
    et_safetensors_close(work.file);
    et_pool_free(&work.pool);
    return status;
}
