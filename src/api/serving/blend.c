#include "api/serving/blend.h"

#include "api/device.h"
#include "api/schema.h"
#include "api/serving/fit_scoring.h"
#include "base/json.h"
#include "train/recipe.h"
#include "tune/logbook.h"

#include <math.h>
#include <stdio.h>

#define FORMAT "etude-ensemble"
#define LIST_FILE "ensemble.json"
enum {
    FORMAT_VERSION = 1
};

const et_feature *et_unblendable_output(const et_features *features) {
    for (const et_feature *output = features->outputs; output < features->outputs + features->output_count;
         output++)
        if (et_has_tokens(output) || output->type == ET_IMAGE) return output;
    return NULL;
}

et_status et_outputs_agree(bool *agree, const et_features *a, const et_features *b, et_error *err) {
    json_t *first = NULL, *second = NULL;
    et_status status = et_features_to_json(a, &first, err);
    if (status == ET_OK) status = et_features_to_json(b, &second, err);
    *agree = status == ET_OK && json_equal(et_get(first, "outputs"), et_get(second, "outputs"));
    json_decref(first);
    json_decref(second);
    return status;
}

/* ---- The folder ---- */

et_status et_member_folder(et_path *out, const char *folder, int64_t trial, et_error *err) {
    char name[32];
    snprintf(name, sizeof name, "trial_%lld", (long long)trial);
    return et_path_join(out, folder, name, err);
}

et_status et_blend_save(const char *folder, const json_t *members, et_error *err) {
    et_path path;
    ET_TRY(et_path_join(&path, folder, LIST_FILE, err));
    json_t *list;
    ET_ALLOC(list, json_pack("{ss si sO}", "format", FORMAT, "version", FORMAT_VERSION, "members", members),
             err);
    et_status status = et_json_save(list, path.text, err);
    json_decref(list);
    return status;
}

static et_status add_member(et_blend *blend, const char *folder, double weight, et_error *err) {
    et_member *member = &blend->members[blend->count++];
    member->weight = (float)weight;
    ET_TRY(et_saved_model_open(&member->saved, folder, &et_root_schema, err));
    if (member == blend->members) return ET_OK;
    bool agree;
    ET_TRY(et_outputs_agree(&agree, blend->members->saved.features, member->saved.features, err));
    if (agree && !et_unblendable_output(member->saved.features)) return ET_OK;
    return et_fail(err, ET_INVALID, "%s: its outputs cannot be averaged with those of the first member",
                   folder);
}

static et_status add_members(et_blend *blend, const char *folder, const json_t *list, const char *path,
                             et_error *err) {
    const json_t *members = et_get(list, "members");
    int64_t version = et_get_int(list, "version");
    if (!et_text_is(list, "format", FORMAT) || version < 1)
        return et_fail(err, ET_INVALID, "%s: not an Etude ensemble", path);
    if (version > FORMAT_VERSION)
        return et_fail(
            err, ET_INVALID,
            "%s: the ensemble has format version %lld, and this release reads up to %d; use a newer Etude",
            path, (long long)version, FORMAT_VERSION);
    double total = 0;
    for (size_t i = 0; i < json_array_size(members); i++) {
        double weight = et_get_real(json_array_get(members, i), "weight");
        total += weight > 0 ? weight : NAN;
    }
    if (!isnormal(total))
        return et_fail(err, ET_INVALID,
                       "%s: the file is damaged: it needs members, each with a weight above 0", path);
    ET_NEW(&blend->pool, blend->members, json_array_size(members), err);
    for (size_t i = 0; i < json_array_size(members); i++) {
        et_path home;
        ET_TRY(et_member_folder(&home, folder, et_get_int(json_array_get(members, i), "trial"), err));
        ET_TRY(add_member(blend, home.text, et_get_real(json_array_get(members, i), "weight") / total, err));
    }
    return ET_OK;
}

et_status et_blend_open(et_blend *blend, const char *folder, et_error *err) {
    if (et_folder_holds(folder, ET_STUDY_FILE))
        return et_fail(err, ET_INVALID, "%s holds a study; give its folder `best`%s", folder,
                       et_folder_holds(folder, "ensemble") ? " or `ensemble`" : "");
    if (!et_folder_holds(folder, LIST_FILE)) {
        ET_NEW(&blend->pool, blend->members, 1, err);
        return add_member(blend, folder, 1, err);
    }
    et_path path;
    json_t *list;
    ET_TRY(et_path_join(&path, folder, LIST_FILE, err));
    ET_TRY(et_json_load(&list, path.text, err));
    et_status status = add_members(blend, folder, list, path.text, err);
    json_decref(list);
    return status;
}

et_status et_blend_borrow(et_blend *blend, const et_blend *lender, et_error *err) {
    blend->lender = lender;
    ET_NEW(&blend->pool, blend->members, lender->count, err);
    for (; blend->count < lender->count; blend->count++) {
        const et_member *member = &lender->members[blend->count];
        blend->members[blend->count] = (et_member){.saved = member->saved, .weight = member->weight};
    }
    return ET_OK;
}

void et_blend_close(et_blend *blend) {
    et_blend_unbind(blend);
    for (size_t i = 0; i < blend->count; i++) {
        et_member *member = &blend->members[i];
        et_executor_close(&member->executor);
        et_device_free(member->device);
        if (!blend->lender) et_saved_model_close(&member->saved);
    }
    et_pool_free(&blend->pool);
    *blend = (et_blend){0};
}

/* ---- Predicting ---- */

et_status et_blend_bind(et_blend *blend, const et_table *table, bool with_targets, const et_notices *notices,
                        et_error *err) {
    ET_TRY(et_source_new(&blend->members->source, blend->members->saved.features, table, with_targets,
                         notices, err));
    for (size_t i = 1; i < blend->count; i++)
        ET_TRY(et_source_new(&blend->members[i].source, blend->members[i].saved.features, table, false, NULL,
                             err));
    return ET_OK;
}

void et_blend_unbind(et_blend *blend) {
    for (size_t i = 0; i < blend->count; i++) {
        et_source_free(blend->members[i].source);
        blend->members[i].source = NULL;
    }
}

/* Our own products give a row the same bits whatever its neighbours and the threads. */
static et_status load_member(const et_blend *blend, et_member *member, int threads, et_error *err) {
    const et_model *model = member->saved.model;
    et_device *device;
    ET_TRY(et_open_device(&device, threads, err));
    if (blend->lender)
        return et_executor_open_beside(
            &member->executor, &blend->lender->members[member - blend->members].executor, device, err);
    member->device = device;
    ET_TRY(et_executor_open(&member->executor, model, member->device, ET_FLOAT32, err));
    member->executor.weights_are_final = true;
    return et_weights_load(&model->weights, member->executor.weights, member->saved.weights_path.text, err);
}

static et_status make_room_to_average(et_blend *blend, et_error *err) {
    if (blend->count == 1) return ET_OK;
    return et_predictions_new(&blend->own, &blend->pool, blend->members->saved.model, blend->batch_size, err);
}

et_status et_blend_start(et_blend *blend, size_t batch_size, int threads, et_error *err) {
    blend->batch_size = batch_size;
    for (size_t i = 0; i < blend->count; i++) ET_TRY(load_member(blend, &blend->members[i], threads, err));
    return make_room_to_average(blend, err);
}

et_status et_blend_load(et_blend *blend, et_rows rows, bool with_targets, const json_t *options,
                        et_error *err) {
    const et_model *first = blend->members->saved.model;
    size_t batch_size = (size_t)et_get_int(et_get(first->config, "trainer"), "eval_batch_size");
    blend->batch_size = ET_MAX(1, ET_MIN(batch_size, rows.count));
    int threads = et_is_chosen(options, "threads")
                      ? (int)et_get_int(options, "threads")
                      : et_threads_for(first->flops_per_row * (double)blend->batch_size);
    for (et_member *member = blend->members; member < blend->members + blend->count; member++) {
        ET_TRY(et_fit_scoring(&blend->batch_size, member->saved.model, (et_dataset){member->source, rows},
                              threads, with_targets && member == blend->members, options, err));
        ET_TRY(load_member(blend, member, threads, err));
        /* So that the next member is fitted into what this one leaves. */
        if (blend->count > 1)
            ET_TRY(et_executor_prepare(&member->executor, ET_PREDICTING, blend->batch_size, err));
    }
    return make_room_to_average(blend, err);
}

et_status et_blend_predict(void *user, const uint32_t *rows, size_t count, float **predictions,
                           et_error *err) {
    et_blend *blend = user;
    et_member *first = blend->members;
    if (blend->count == 1)
        return et_executor_predict(&first->executor, first->source, rows, count, predictions, err);
    const et_model *model = first->saved.model;
    for (et_member *member = first; member < first + blend->count; member++) {
        ET_TRY(et_executor_predict(&member->executor, member->source, rows, count, blend->own, err));
        for (int o = 0; o < model->output_count; o++)
            for (size_t i = 0; i < count * (size_t)model->outputs[o].width; i++)
                predictions[o][i] =
                    (member == first ? 0 : predictions[o][i]) + member->weight * blend->own[o][i];
    }
    return ET_OK;
}

et_status et_blend_evaluate(et_blend *blend, et_rows rows, const atomic_bool *cancelled, json_t *splits,
                            const char *name, et_error *err) {
    et_evaluator evaluator;
    et_status status =
        et_evaluator_open(&evaluator, &blend->members->executor, blend->batch_size, rows.count, err);
    evaluator.cancelled = cancelled;
    evaluator.predict = blend->count > 1 ? et_blend_predict : NULL;
    evaluator.predict_user = blend;
    if (status == ET_OK)
        status = et_evaluate(&evaluator, (et_dataset){blend->members->source, rows}, splits, name, err);
    et_evaluator_close(&evaluator);
    return status;
}
