/* A preparation's first half: the config, whether it is new, resumed or an initial model's. */
#include "api/prepare/adopt.h"
#include "api/prepare/configure.h"
#include "api/prepare/prepare_data.h"
#include "api/schema.h"
#include "base/json.h"

/* A resumed run chooses nothing anew, and would read `auto` as 0. */
static et_status check_settled(const et_config *saved, et_error *err) {
    static const char *const keys[] = {
        "batch_size", "gradient_accumulation_steps", "learning_rate", "shards", "threads", "eval_batch_size"};
    const json_t *trainer = et_get(et_config_root(saved), "trainer");
    for (size_t i = 0; i < ET_COUNT(keys); i++)
        if (!et_is_chosen(trainer, keys[i]))
            return et_config_fail(saved, trainer, keys[i], err,
                                  "has no number, so the checkpoint is damaged");
    return ET_OK;
}

static et_status merge_with_saved(et_preparation *work, et_config *written, const json_t *options,
                                  const et_notices *notices, et_error *err) {
    const et_checkpoint *resumed = work->resumed;
    ET_TRY(et_config_from_json(&work->config, et_get(resumed->identity, "config"), resumed->path.text, err));
    ET_TRY(et_config_resolve(work->config, &et_root_schema, NULL, err));
    ET_TRY(check_settled(work->config, err));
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
    uint64_t key = et_hash_json(et_get(et_section_of(work, "preprocessing"), "reader"), 0);
    if (key != work->reader_key && work->features_key) et_release_data(work);
    if (key != work->reader_key) et_release_tables(work);
    work->reader_key = key;
}

et_status et_prepare_config(et_preparation *work, const json_t *options, const et_notices *notices,
                            et_error *err) {
    ET_TRY(et_configure_start(&work->config, options, notices, err));
    if (et_is_chosen(et_config_root(work->config), "hyperopt") && !work->is_searched)
        et_notice(notices, "the `hyperopt` section is left out; `etude tune` follows it");
    json_object_del(et_config_root(work->config), "hyperopt");
    const char *initial = et_get_text(et_section_of(work, "trainer"), "initial_model");
    if (initial) et_release_data(work);
    bool has_split = work->resumed || et_get(et_section_of(work, "preprocessing"), "split");
    if (work->resumed)
        ET_TRY(configure_resumed(work, options, notices, err));
    else if (initial)
        ET_TRY(configure_from_model(work, initial, options, notices, err));
    keep_tables_if_read_alike(work);
    ET_TRY(et_open_split(work, ET_TRAINING, options, notices, err));
    if (!has_split) ET_TRY(choose_split(work, err));
    return work->resumed || initial
               ? ET_OK
               : et_configure_from_data(work->config, options, work->tables[ET_TRAINING], notices, err);
}
