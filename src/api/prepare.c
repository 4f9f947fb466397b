#include "api/prepare.h"

#include "api/adopt.h"
#include "api/budget.h"
#include "api/configure.h"
#include "api/schema.h"
#include "base/json.h"
#include "base/machine.h"
#include "config/idle.h"
#include "data/images.h"
#include "model/inputs.h"
#include "model/pretrained/adopt.h"
#include "model/token_outputs.h"
#include "train/optimizer.h"
#include "train/recipe.h"
#include "train/sampling.h"
#include "train/settings.h"
#include "train/workers.h"

#include <stdlib.h>

const et_schema et_preparation_options = {
    .name = "options",
    .keys = (const et_key[]){{"data", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED | ET_KEY_ONE_OR_LIST},
                             {"targets", ET_KEY_TEXT, ET_KEY_LIST, .fallback = "[]"},
                             {"config", ET_KEY_ANY, .flags = ET_KEY_NULLABLE},
                             {"set", ET_KEY_TEXT, ET_KEY_LIST, .fallback = "[]"},
                             {"seed", ET_KEY_INT, ET_KEY_NULLABLE, .max = 0x1p53},
                             {"threads", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1024},
                             {"memory_limit", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {0}},
};

int et_core_budget(const json_t *options) {
    if (et_is_chosen(options, "threads")) return (int)et_get_int(options, "threads");
    return et_is_chosen(options, "worker_cores") ? (int)et_get_int(options, "worker_cores")
                                                 : et_machine_cores();
}

et_status et_open_device(et_device **out, int threads, et_products products, et_error *err) {
    const char *isa = getenv("ETUDE_ISA");
    return et_cpu_device_new(out, &(et_cpu_options){threads, isa && *isa ? isa : NULL, products}, err);
}

static const json_t *section_of(const et_preparation *work, const char *name) {
    return et_get(et_config_root(work->config), name);
}

static et_status resolve(et_preparation *work, et_error *err) {
    return et_config_resolve(work->config, &et_root_schema, NULL, err);
}

static void release_data(et_preparation *work) {
    for (et_split which = 0; which < ET_SPLIT_COUNT; which++) {
        et_source_free(work->sources[which]);
        work->sources[which] = NULL;
    }
    if (work->features != work->initial.features) et_features_free(work->features);
    work->features = NULL;
    work->rows_key = work->features_key = work->image_files = 0;
    work->held = (et_holdings){0};
    et_shelf_free(&work->shelf);
    et_pool_free(&work->pool);
}

static void release_tables(et_preparation *work) {
    for (et_split which = 0; which < ET_SPLIT_COUNT; which++) {
        et_table_free(work->tables[which]);
        work->tables[which] = NULL;
    }
}

static et_status open_table(et_preparation *work, et_split split, const json_t *options,
                            const et_notices *notices, et_error *err) {
    const json_t *names = et_get(options, split == ET_TRAINING ? "data" : et_split_name(split));
    const json_t *reader = et_get(section_of(work, "preprocessing"), "reader");
    bool is_absent = split != ET_TRAINING && (!names || json_is_null(names));
    if (is_absent || work->tables[split]) return ET_OK;
    const char *digest = et_get_text(et_get(options, ET_KNOWN_DIGESTS), et_split_name(split));
    if (digest)
        return et_table_reopen(&work->tables[split], digest, names, reader, et_core_budget(options), err);
    return et_table_open(&work->tables[split], names, reader, et_core_budget(options), notices, err);
}

/* ---- The config ---- */

static et_status merge_with_saved(et_preparation *work, et_config *written, const json_t *options,
                                  const et_notices *notices, et_error *err) {
    const et_checkpoint *resumed = work->resumed;
    ET_TRY(et_config_from_json(&work->config, et_get(resumed->identity, "config"), resumed->path.text, err));
    ET_TRY(resolve(work, err));
    ET_TRY(et_configure_from_saved(written, options, et_config_root(work->config), notices, err));
    ET_TRY(et_adopt_run(work->config, written, notices, err));
    return et_features_from_json(&work->features, et_get(resumed->identity, "features"), err);
}

static et_status configure_resumed(et_preparation *work, const json_t *options, const et_notices *notices,
                                   et_error *err) {
    et_config *written = work->config;
    work->config = NULL;
    et_status status = merge_with_saved(work, written, options, notices, err);
    et_config_free(written);
    return status;
}

static et_status configure_from_model(et_preparation *work, const char *folder, const json_t *options,
                                      const et_notices *notices, et_error *err) {
    ET_TRY(et_saved_model_open(&work->initial, folder, &et_root_schema, err));
    const char *output = et_get_text(options, "output");
    et_path replaced;
    ET_TRY(et_path_join(&replaced, output ? output : "", "model/model.safetensors", err));
    if (output && et_same_file(replaced.text, work->initial.weights_path.text))
        return et_fail(
            err, ET_INVALID,
            "the new run would replace the model that it starts from; choose another folder than %s with -o",
            output);
    const json_t *saved = et_config_root(work->initial.config);
    ET_TRY(et_configure_from_saved(work->config, options, saved, notices, err));
    work->features = work->initial.features;
    return et_adopt_model(work->config, saved, err);
}

/* For a run that names no split: folders such as train and val are the split. An initial model's stays, if it
 * is of this very data or has no need of a column that is now absent. */
static et_status choose_split(et_preparation *work, et_error *err) {
    const et_table *table = work->tables[ET_TRAINING];
    json_t *root = et_config_root(work->config), *section = json_object_get(root, "preprocessing");
    if (work->initial.model && strcmp(work->initial.provenance.digest.hex, table->digest.hex) == 0)
        return ET_OK;
    const et_column *column = et_table_find(table, "split");
    if (!column && et_text_is(et_get(section, "split"), "column", "split")) json_object_del(section, "split");
    if (!column || !(column->flags & ET_COLUMN_SPLITS)) return ET_OK;
    if (et_is_chosen(section, "folds"))
        return et_fail(
            err, ET_INVALID,
            "%s: folds would mix the images that its folders keep apart; name its training folder, or "
            "set preprocessing.split.type to random",
            table->path);
    if (!section) ET_TRY(et_json_set(root, "preprocessing", section = json_object(), err));
    return et_json_set(section, "split", json_pack("{ss}", "type", "fixed"), err);
}

static void keep_tables_if_read_alike(et_preparation *work) {
    uint64_t key = et_hash_json(et_get(section_of(work, "preprocessing"), "reader"), 0);
    if (key != work->reader_key && work->features_key) release_data(work);
    if (key != work->reader_key) release_tables(work);
    work->reader_key = key;
}

et_status et_prepare_config(et_preparation *work, const json_t *options, const et_notices *notices,
                            et_error *err) {
    ET_TRY(et_configure_start(&work->config, options, notices, err));
    if (et_is_chosen(et_config_root(work->config), "hyperopt") && !work->is_searched)
        et_notice(notices, "the `hyperopt` section is left out; `etude tune` follows it");
    json_object_del(et_config_root(work->config), "hyperopt");
    const char *initial = et_get_text(section_of(work, "trainer"), "initial_model");
    if (initial) release_data(work);
    bool has_split = work->resumed || et_get(section_of(work, "preprocessing"), "split");
    if (work->resumed)
        ET_TRY(configure_resumed(work, options, notices, err));
    else if (initial)
        ET_TRY(configure_from_model(work, initial, options, notices, err));
    keep_tables_if_read_alike(work);
    ET_TRY(open_table(work, ET_TRAINING, options, notices, err));
    if (!has_split) ET_TRY(choose_split(work, err));
    return work->resumed || initial
               ? ET_OK
               : et_configure_from_data(work->config, options, work->tables[ET_TRAINING], notices, err);
}

/* ---- The data ---- */

static const char *digest_of(const et_preparation *work, et_split split) {
    return work->tables[split] ? work->tables[split]->digest.hex : NULL;
}

static et_status check_same_data(const et_preparation *work, et_error *err) {
    for (et_split split = 0; split < ET_SPLIT_COUNT; split++) {
        const char *name = et_split_name(split), *now = digest_of(work, split);
        const char *before = et_get_text(et_get(work->resumed->identity, "data"), name);
        if (before && !now)
            return et_fail(err, ET_INVALID, "the run being resumed had a %s file; give it again with --%s",
                           name, name);
        if (now && !before)
            return et_fail(err, ET_INVALID, "the run being resumed had no %s file, but now has %s", name,
                           work->tables[split]->path);
        if (now && strcmp(now, before) != 0)
            return et_fail(
                err, ET_INVALID,
                "%s is not the %s data of the run being resumed: its content has the digest %s, not %s. "
                "To train that run's model on other data, start another run with --from",
                work->tables[split]->path, name, now, before);
    }
    return ET_OK;
}

static void notice_rows_seen_before(const et_preparation *work, const et_notices *notices) {
    const et_saved_model *initial = &work->initial;
    const json_t *before = et_config_root(initial->config);
    if (strcmp(initial->provenance.digest.hex, digest_of(work, ET_TRAINING)) != 0) return;
    static const char *const keys[] = {"split", "sample_ratio", "sample_size", "folds", "fold"};
    bool same = json_equal(section_of(work, "seed"), et_get(before, "seed")) &&
                initial->provenance.files.test == work->files.test &&
                initial->provenance.files.validation == work->files.validation;
    for (size_t i = 0; i < ET_COUNT(keys); i++)
        same &= json_equal(et_get(section_of(work, "preprocessing"), keys[i]),
                           et_get(et_get(before, "preprocessing"), keys[i])) != 0;
    if (!same)
        et_notice(notices, "the initial model was trained on another split of this data, so rows that are "
                           "held out now may flatter it");
}

static et_status split(et_preparation *work, const json_t *options, const et_notices *notices,
                       et_error *err) {
    et_rows rows[ET_SPLIT_COUNT];
    ET_TRY(open_table(work, ET_VALIDATION, options, notices, err));
    ET_TRY(open_table(work, ET_TEST, options, notices, err));
    if (work->resumed) ET_TRY(check_same_data(work, err));
    for (et_split which = 0; which < ET_SPLIT_COUNT; which++) {
        if (!work->tables[which]) continue;
        const char *shared =
            which == ET_TRAINING ? NULL : et_shared_file(work->tables[ET_TRAINING], work->tables[which]);
        if (shared)
            et_notice(notices, "warning: the %s rows of %s are in the training data too",
                      et_split_name(which), shared);
        ET_TRY(et_check_time_order(work->tables[which], work->config, notices, err));
    }
    work->files = (et_split_files){work->tables[ET_VALIDATION] != NULL, work->tables[ET_TEST] != NULL};
    if (work->initial.model) notice_rows_seen_before(work, notices);
    ET_TRY(et_choose_rows(rows, &work->shelf, work->tables[ET_TRAINING], work->config, work->files, err));
    if (work->fold.count)
        ET_TRY(
            et_validate_on_fold(rows, &work->pool, work->tables[ET_TRAINING], work->config, work->fold, err));
    work->chosen_rows = rows[ET_TRAINING].count;
    for (et_split which = 0; which < ET_SPLIT_COUNT; which++) {
        work->splits[which].rows = rows[which];
        if (which != ET_TRAINING && work->tables[which])
            ET_TRY(et_all_rows(&work->splits[which].rows, &work->pool, work->tables[which], err));
    }
    return ET_OK;
}

static et_status fit(et_preparation *work, const et_notices *notices, et_error *err) {
    const json_t *inputs = section_of(work, "input_features");
    int *bins;
    ET_NEW(&work->pool, bins, json_array_size(inputs), err);
    for (size_t i = 0; i < json_array_size(inputs); i++) bins[i] = et_encoder_bins(json_array_get(inputs, i));
    return et_features_fit(&work->features, work->config, work->tables[ET_TRAINING],
                           work->splits[ET_TRAINING].rows, bins, notices, err);
}

static uint64_t hash_features(const json_t *list, uint64_t hash) {
    static const char *const keys[] = {"name", "column", "type", "preprocessing", "tied", "augmentation"};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *feature = json_array_get(list, i);
        hash += (uint64_t)et_encoder_bins(feature);
        for (size_t key = 0; key < ET_COUNT(keys); key++)
            hash = et_hash_json(et_get(feature, keys[key]), hash);
    }
    return hash;
}

/* Of all that fitting and binding read of the features. Never 0. */
static uint64_t features_key_of(const et_preparation *work) {
    return hash_features(section_of(work, "output_features"),
                         hash_features(section_of(work, "input_features"), 0)) |
           1;
}

/* Splits and fits, unless a recycled preparation has done the same already. `*key` is features_key_of's. */
static et_status split_and_fit(et_preparation *work, et_recipe *recipe, const json_t *options, uint64_t *key,
                               const et_notices *notices, et_error *err) {
    uint64_t rows_key =
        et_hash_json(section_of(work, "preprocessing"), et_hash_json(section_of(work, "seed"), 0));
    if (rows_key != work->rows_key) release_data(work);
    if (!work->features) ET_TRY(split(work, options, notices, err));
    recipe->training_rows = work->chosen_rows;
    ET_TRY(et_recipe_for_preprocessing(recipe, err));
    ET_TRY(resolve(work, err));
    *key = features_key_of(work);
    if (work->features && *key != work->features_key) {
        release_data(work); /* binding has dropped rows from the splits */
        ET_TRY(split(work, options, notices, err));
    }
    if (!work->features) ET_TRY(fit(work, notices, err));
    work->rows_key = rows_key;
    return et_recipe_for_model(recipe, work->features, err);
}

/* A model that was fitted elsewhere has no place for a new class. */
static et_status check_classes(et_preparation *work, et_error *err) {
    et_dataset data = work->splits[ET_TRAINING];
    const et_table *table = work->tables[ET_TRAINING];
    for (const et_feature *output = work->features->outputs;
         output < work->features->outputs + work->features->output_count; output++) {
        for (uint32_t i = 0; output->type == ET_CATEGORY && i < data.rows.count; i++) {
            int32_t id;
            et_gather_ids(data.source, output, data.rows.items + i, 1, &id, 1);
            if (id >= 0) continue;
            et_cells cells;
            et_cell_buffer cell;
            ET_TRY(et_feature_cells(&cells, &work->pool, work->features, output, table, err));
            const et_column *column = cells.columns[0];
            return et_cell_fail(table, column, data.rows.items[i], err,
                                "the model has no class '%s', so it cannot be trained on it",
                                et_cell_text(column, data.rows.items[i], &cell));
        }
    }
    return ET_OK;
}

static et_status bind(et_preparation *work, const et_notices *notices, et_error *err) {
    for (et_split which = 0; which < ET_SPLIT_COUNT; which++) {
        et_split home = work->tables[which] ? which : ET_TRAINING;
        if (!work->sources[home])
            ET_TRY(
                et_source_new(&work->sources[home], work->features, work->tables[home], true, notices, err));
        work->splits[which].source = work->sources[home];
        ET_TRY(et_features_drop_rows(work->features, work->tables[home], &work->splits[which].rows,
                                     et_split_name(which), notices, err));
        if (home == which && work->splits[which].rows.count == 0)
            return et_fail(err, ET_INVALID, "%s: it has no usable %s rows", work->tables[home]->path,
                           et_split_name(which));
    }
    et_dataset training = work->splits[ET_TRAINING];
    if (work->initial.model || work->resumed) ET_TRY(check_classes(work, err));
    ET_TRY(et_sample_weights(&work->sample_weights, work->config, work->tables[ET_TRAINING], training.rows,
                             err));
    return et_balance_rows(&work->epoch_rows, &work->pool, work->config, work->features, training.source,
                           training.rows, notices, err);
}

/* The training file's images have the first claim to be kept. */
static et_status check_images(et_preparation *work, const json_t *options, et_error *err) {
    size_t room;
    ET_TRY(et_memory_limit(&room, options, err));
    room = ET_MIN(room / 8, (size_t)1 << 30);
    ET_TRY(et_augment_images(work->sources[ET_TRAINING], work->config, err));
    for (et_split home = 0; home < ET_SPLIT_COUNT; home++) {
        et_rows lists[ET_SPLIT_COUNT];
        int count = 0;
        for (et_split which = 0; which < ET_SPLIT_COUNT; which++)
            if (work->splits[which].source == work->sources[home]) lists[count++] = work->splits[which].rows;
        if (count) ET_TRY(et_check_images(work->sources[home], lists, count, &room, &work->image_files, err));
    }
    if (!work->resumed || et_get_int(et_get(work->resumed->identity, "data"), "image_files") ==
                              (int64_t)(work->image_files >> 1))
        return ET_OK;
    return et_fail(
        err, ET_INVALID,
        "%s: image files have changed since the run being resumed read them. To train that run's model on "
        "other data, start another run with --from",
        work->tables[ET_TRAINING]->path);
}

/* ---- The model ---- */

/* Resolving moves the tree that a model points into. */
static et_status resolve_and_build(et_preparation *work, const et_notices *notices, et_error *err) {
    et_model_free(work->model);
    work->model = NULL;
    ET_TRY(resolve(work, err));
    ET_TRY(et_model_new_borrowing(&work->model, et_config_root(work->config), work->features, notices, err));
    const json_t *trainer = section_of(work, "trainer");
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
    const json_t *trainer = section_of(work, "trainer");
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
                 *now = section_of(work, "trainer");
    json_t *horizon = json_object_get(now, "schedule_epochs");
    if (!et_is_chosen(now, "train_steps") || !json_equal(horizon, et_get(before, "schedule_epochs"))) return;
    double ratio = (double)et_steps_per_epoch(before, work->epoch_rows.count) /
                   (double)et_steps_per_epoch(now, work->epoch_rows.count);
    json_real_set(horizon, json_real_value(horizon) * ratio);
}

static et_status prepare_model(et_preparation *work, et_recipe *recipe, const json_t *options,
                               const et_notices *notices, et_error *err) {
    ET_TRY(resolve(work, err));
    uint64_t key = 0;
    if (work->resumed || work->initial.model)
        ET_TRY(split(work, options, notices, err));
    else
        ET_TRY(split_and_fit(work, recipe, options, &key, notices, err));
    if (!work->features_key) ET_TRY(bind(work, notices, err));
    ET_TRY(resolve_and_build(work, notices, err));
    for (const et_dataset *data = work->splits; data < work->splits + ET_SPLIT_COUNT; data++)
        ET_TRY(et_check_tags(work->model, data->source, data->rows, err));
    if (!work->features_key) ET_TRY(check_images(work, options, err));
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
                       digest_of(work, ET_TRAINING), "validation", digest_of(work, ET_VALIDATION), "test",
                       digest_of(work, ET_TEST), "image_files", (json_int_t)(work->image_files >> 1)),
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
    if (!work->features_key) release_data(work); /* it is unfinished, or a saved model's */
    et_saved_model_close(&work->initial);
    et_config_free(work->config);
    work->config = NULL;
}

void et_preparation_free(et_preparation *work) {
    work->features_key = 0;
    et_preparation_recycle(work);
    release_tables(work);
}
