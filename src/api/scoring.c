#include "api/scoring.h"

#include "api/budget.h"
#include "api/schema.h"
#include "train/recipe.h"
#include "train/sampling.h"

#define SPLITS "training validation test full" /* in the order of et_split */

const et_schema et_scoring_options = {
    .name = "options",
    .keys = (const et_key[]){{"model", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED},
                             {"data", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED | ET_KEY_ONE_OR_LIST},
                             {"split", ET_KEY_CHOICE, .fallback = "full", .choices = SPLITS},
                             {"set", ET_KEY_TEXT, ET_KEY_LIST, .fallback = "[]"},
                             {"threads", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1024},
                             {"memory_limit", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {0}},
};

/* All that `set` may change once a model is trained. */
static const et_schema overridable_preprocessing = {
    .name = "preprocessing",
    .keys = (const et_key[]){{"reader", ET_KEY_SECTION, .schema = &et_reader_schema}, {0}},
};
static const et_schema overridable = {
    .name = "config",
    .keys = (const et_key[]){{"preprocessing", ET_KEY_SECTION, .schema = &overridable_preprocessing}, {0}},
};

static const json_t *reader_of(const et_config *config) {
    return et_get(et_get(et_config_root(config), "preprocessing"), "reader");
}

static et_status open_table(et_scoring *scoring, const json_t *options, const et_notices *notices,
                            et_error *err) {
    json_t *trained_with;
    ET_ALLOC(trained_with, json_pack("{s{sO}}", "preprocessing", "reader", reader_of(scoring->saved.config)),
             err);
    et_status status = et_config_from_json(&scoring->overrides, trained_with, "the model", err);
    json_decref(trained_with);
    ET_TRY(status);
    const json_t *assignments = et_get(options, "set");
    for (size_t i = 0; i < json_array_size(assignments); i++)
        ET_TRY(et_config_set(scoring->overrides, json_string_value(json_array_get(assignments, i)), err));
    if (json_object_size(et_config_root(scoring->overrides)) > 1 ||
        json_object_size(et_get(et_config_root(scoring->overrides), "preprocessing")) > 1)
        return et_fail(err, ET_INVALID, "for a trained model, --set can change only preprocessing.reader");
    ET_TRY(et_config_resolve(scoring->overrides, &overridable, notices, err));
    return et_table_open(&scoring->table, et_get(options, "data"), reader_of(scoring->overrides),
                         et_core_budget(options), notices, err);
}

static et_status choose_rows(et_scoring *scoring, const json_t *options, et_error *err) {
    const et_saved_model *saved = &scoring->saved;
    int split = et_get_choice(options, "split", SPLITS);
    scoring->whole_file = split == ET_SPLIT_COUNT;
    scoring->rows = (et_rows){.count = scoring->table->rows};
    if (scoring->whole_file) return ET_OK;
    if (strcmp(scoring->table->digest.hex, saved->provenance.digest.hex) != 0)
        return et_fail(
            err, ET_INVALID,
            "%s is not the file that the model was trained on, so it has no %s split; leave out --split",
            scoring->table->path, et_split_name((et_split)split));
    et_rows rows[ET_SPLIT_COUNT];

    ET_TRY(
        et_choose_rows(rows, &scoring->shelf, scoring->table, saved->config, saved->provenance.files, err));
    scoring->rows = rows[split];
    if (scoring->rows.count == 0)
        return et_fail(err, ET_INVALID, "%s: training took no %s rows from this file", scoring->table->path,
                       et_split_name((et_split)split));
    return ET_OK;
}

static et_status load_weights(et_scoring *scoring, const json_t *options, bool with_targets, et_error *err) {
    const et_model *model = scoring->saved.model;
    size_t batch_size = (size_t)et_get_int(et_get(model->config, "trainer"), "eval_batch_size");
    scoring->batch_size = ET_MAX(1, ET_MIN(batch_size, scoring->rows.count));
    int threads = et_is_chosen(options, "threads")
                      ? (int)et_get_int(options, "threads")
                      : et_threads_for(model->flops_per_row * (double)scoring->batch_size);
    ET_TRY(et_fit_scoring(&scoring->batch_size, model, (et_dataset){scoring->source, scoring->rows}, threads,
                          with_targets, options, err));
    /* Our own products give a row the same bits whatever its neighbours and the threads. */
    ET_TRY(et_open_device(&scoring->device, threads, ET_PRODUCTS_OWN, err));
    ET_TRY(et_executor_open(&scoring->executor, model, scoring->device, ET_FLOAT32, err));
    scoring->executor.weights_are_final = true;
    return et_weights_load(&model->weights, scoring->executor.weights, scoring->saved.weights_path.text, err);
}

et_status et_scoring_open(et_scoring *scoring, const json_t *options, bool with_targets,
                          const et_notices *notices, et_error *err) {
    ET_TRY(et_saved_model_open(&scoring->saved, et_get_text(options, "model"), &et_root_schema, err));
    ET_TRY(open_table(scoring, options, notices, err));
    et_features *features = scoring->saved.features;
    for (int i = 0; i < features->input_count; i++)
        et_date_rules_follow(&features->inputs[i].dates, reader_of(scoring->overrides));
    ET_TRY(et_source_new(&scoring->source, features, scoring->table, with_targets, notices, err));
    ET_TRY(et_check_time_order(scoring->table, scoring->saved.config, notices, err));
    ET_TRY(choose_rows(scoring, options, err));
    return load_weights(scoring, options, with_targets, err);
}

void et_scoring_close(et_scoring *scoring) {
    et_executor_close(&scoring->executor);
    et_device_free(scoring->device);
    et_source_free(scoring->source);
    et_table_free(scoring->table);
    et_config_free(scoring->overrides);
    et_saved_model_close(&scoring->saved);
    et_shelf_free(&scoring->shelf);
    et_pool_free(&scoring->pool);
}
