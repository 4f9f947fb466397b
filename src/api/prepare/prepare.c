#include "api/prepare/prepare.h"

#include "api/prepare/prepare_data.h"
#include "api/schema.h"
#include "base/json.h"
#include "config/idle.h"
#include "model/pretrained/adopt.h"
#include "model/token_outputs.h"
#include "train/optimizer.h"
#include "train/recipe.h"
#include "train/settings.h"
#include "train/workers.h"

/* Resolving moves the tree that a model points into. */
static et_status resolve_and_build(et_preparation *work, const et_notices *notices, et_error *err) {
    et_model_free(work->model);
    work->model = NULL;
    ET_TRY(et_config_resolve(work->config, &et_root_schema, NULL, err));
    ET_TRY(et_model_new_borrowing(&work->model, et_config_root(work->config), work->features, notices, err));
    const json_t *trainer = et_section_of(work, "trainer");
    const char *pattern = et_get_text(trainer, "layers_to_freeze_regex");
    et_status status = pattern ? et_weights_freeze(&work->model->weights, pattern, err) : ET_OK;
    if (status == ET_INVALID)
        et_config_blame(work->config, trainer, "layers_to_freeze_regex", err, "%s", err->message);
    et_optimizer_choose_tables(et_get(trainer, "optimizer"), &work->model->weights);
    return status;
}

static bool normalises_over_rows(const et_weights *weights) {
    for (const et_weight *weight = weights->items; weight < weights->items + weights->count; weight++)
        if (weight->is_statistic && !weight->spans_places) return true;
    return false;
}

static et_status check_trainer(const et_preparation *work, const et_notices *notices, et_error *err) {
    size_t rows[ET_SPLIT_COUNT];
    for (et_split which = 0; which < ET_SPLIT_COUNT; which++) rows[which] = work->splits[which].rows.count;
    ET_TRY(et_trainer_check(work->config, notices, err));
    const json_t *trainer = et_section_of(work, "trainer");
    if (normalises_over_rows(&work->model->weights) &&
        et_get_int(trainer, "batch_size") <= et_get_int(trainer, "shards"))
        return et_config_fail(work->config, trainer, "batch_size", err,
                              "a batch norm needs more than one row in each shard; use larger batches, fewer "
                              "shards or a layer norm");
    return et_trainer_check_rows(work->config, rows, work->epoch_rows.count, notices, err);
}

/* A schedule that follows the steps keeps its length in steps when a resume changes the batch size. */
static void keep_horizon(const et_preparation *work) {
    const json_t *before = et_get(et_get(work->resumed->identity, "config"), "trainer"),
                 *now = et_section_of(work, "trainer");
    json_t *horizon = json_object_get(now, "schedule_epochs");
    if (!et_is_chosen(now, "train_steps") || !json_equal(horizon, et_get(before, "schedule_epochs"))) return;
    double ratio = (double)et_steps_per_epoch(before, work->epoch_rows.count) /
                   (double)et_steps_per_epoch(now, work->epoch_rows.count);
    json_real_set(horizon, json_real_value(horizon) * ratio);
}

static et_status prepare_model(et_preparation *work, et_recipe *recipe, const json_t *options,
                               const et_notices *notices, et_error *err) {
    ET_TRY(et_config_resolve(work->config, &et_root_schema, NULL, err));
    uint64_t key = 0;
    if (work->resumed || work->initial.model)
        ET_TRY(et_choose_splits(work, options, notices, err));
    else
        ET_TRY(et_split_and_fit(work, recipe, options, &key, notices, err));
    if (!work->features_key) ET_TRY(et_bind_splits(work, notices, err));
    ET_TRY(resolve_and_build(work, notices, err));
    for (const et_dataset *data = work->splits; data < work->splits + ET_SPLIT_COUNT; data++)
        ET_TRY(et_check_tags(work->model, data->source, data->rows, err));
    if (!work->features_key) ET_TRY(et_check_split_images(work, options, err));
    work->features_key = key;
    if (work->resumed) {
        keep_horizon(work);
    } else {
        recipe->training_rows = work->epoch_rows.count;
        work->shards_are_open = !et_is_chosen(et_get(recipe->written, "trainer"), "shards");
        ET_TRY(et_recipe_for_trainer(recipe, work->model, err));
        ET_TRY(resolve_and_build(work, NULL, err));
    }
    ET_TRY(check_trainer(work, notices, err));
    if (work->resumed || work->is_searched) return ET_OK;
    return et_notice_idle_keys(work->config, recipe->written, &et_root_schema, notices, err);
}

et_status et_prepare_model(et_preparation *work, const json_t *options, const et_notices *notices,
                           et_error *err) {
    int workers = et_comm_size(work->comm);
    ET_TRY(et_fit_to_workers(work->config, workers, work->resumed, notices, err));
    if (!work->resumed && !work->initial.model) ET_TRY(et_adopt_checkpoints(work->config, notices, err));
    json_t *written;
    ET_ALLOC(written, json_deep_copy(et_config_root(work->config)), err);
    et_recipe recipe = {
        .config = work->config, .written = written, .cores = et_core_budget(options), .workers = workers};
    et_status status = prepare_model(work, &recipe, options, notices, err);
    json_decref(written);
    return status;
}

/* With the tensors' places, a later release can still read the buffers if it lays them out otherwise. */
static json_t *layout_of(const et_weights *weights) {
    json_t *layout = json_object();
    for (const et_weight *weight = weights->items; weight < weights->items + weights->count; weight++) {
        json_t *place = json_pack("[I I]", (json_int_t)weight->offset, (json_int_t)et_bytes(&weight->shape));
        if (json_object_set_new(layout, weight->name, place) != 0) {
            json_decref(layout);
            return NULL;
        }
    }
    return layout;
}

et_status et_preparation_identity(const et_preparation *work, json_t **out, et_error *err) {
    json_t *features;
    ET_TRY(et_features_to_json(work->features, &features, err));
    ET_ALLOC(*out,
             json_pack("{sO so so s{ss ss? ss? sI}}", "config", et_config_root(work->config), "features",
                       features, "tensors", layout_of(&work->model->weights), "data", "training",
                       et_split_digest(work, ET_TRAINING), "validation", et_split_digest(work, ET_VALIDATION),
                       "test", et_split_digest(work, ET_TEST), "image_files",
                       (json_int_t)(work->image_files >> 1)),
             err);
    if (work->model->lenders)
        ET_TRY(et_json_set(json_object_get(*out, "data"), "frozen_weights",
                           json_integer(work->model->lenders), err));
    if (work->resumed && !json_equal(et_get(*out, "tensors"), et_get(work->resumed->identity, "tensors")))
        return et_fail(err, ET_INVALID, "%s: its tensors are not those of its model",
                       work->resumed->path.text);
    return ET_OK;
}

void et_preparation_recycle(et_preparation *work) {
    et_model_free(work->model);
    work->model = NULL;
    if (!work->features_key) et_release_data(work); /* it is unfinished, or a saved model's */
    et_saved_model_close(&work->initial);
    et_config_free(work->config);
    work->config = NULL;
}

void et_preparation_free(et_preparation *work) {
    work->features_key = 0;
    et_preparation_recycle(work);
    et_release_tables(work);
}
