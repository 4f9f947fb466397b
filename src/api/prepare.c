#include "api/prepare.h"

#include "api/schema.h"
#include "base/json.h"
#include "config/ludwig.h"
#include "data/infer.h"
#include "model/encoders.h"
#include "train/recipe.h"
#include "train/settings.h"

#include <stdio.h>
#include <stdlib.h>

const et_schema et_preparation_options = {
    .name = "options",
    .keys = (const et_key[]){{"data", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED},
                             {"targets", ET_KEY_TEXT, ET_KEY_LIST, .fallback = "[]"},
                             {"config", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {"set", ET_KEY_TEXT, ET_KEY_LIST, .fallback = "[]"},
                             {"seed", ET_KEY_INT, ET_KEY_NULLABLE, .max = 0x1p53},
                             {"threads", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1024},
                             {0}},
};

et_status et_apply_assignments(et_config *config, const json_t *options, et_error *err) {
    const json_t *assignments = et_get(options, "set");
    for (size_t i = 0; i < json_array_size(assignments); i++)
        ET_TRY(et_config_set(config, json_string_value(json_array_get(assignments, i)), err));
    return ET_OK;
}

static et_status apply_option(et_config *config, const json_t *options, const char *option, const char *path,
                              et_error *err) {
    char assignment[64];
    if (!et_is_chosen(options, option)) return ET_OK;
    snprintf(assignment, sizeof assignment, "%s=%lld", path, (long long)et_get_int(options, option));
    return et_config_set(config, assignment, err);
}

static et_status check(et_config *config, const et_notices *notices, et_error *err) {
    ET_TRY(et_ludwig_upgrade(config, &et_root_schema, err));
    ET_TRY(et_ludwig_apply_defaults(config, &et_root_schema, err));
    return et_config_check(config, &et_root_schema, notices, err);
}

static et_status open_table(et_preparation *work, et_split split, const char *path, const et_notices *notices,
                            et_error *err) {
    const json_t *reader = et_get(et_get(et_config_root(work->config), "preprocessing"), "reader");
    return path ? et_table_open(&work->tables[split], path, reader, notices, err) : ET_OK;
}

et_status et_prepare_config(et_preparation *work, const json_t *options, const et_notices *notices,
                            et_error *err) {
    ET_TRY(et_config_new(&work->config, err));
    if (et_is_chosen(options, "config"))
        ET_TRY(et_config_read_file(work->config, et_get_text(options, "config"), err));
    ET_TRY(et_ludwig_upgrade(work->config, &et_root_schema, err));
    ET_TRY(et_apply_assignments(work->config, options, err));
    ET_TRY(apply_option(work->config, options, "seed", "seed", err));
    ET_TRY(apply_option(work->config, options, "threads", "trainer.threads", err));
    ET_TRY(check(work->config, notices, err));

    ET_TRY(open_table(work, ET_TRAINING, et_get_text(options, "data"), notices, err));
    const json_t *listed = et_get(options, "targets");
    const char **targets;
    ET_NEW(&work->pool, targets, json_array_size(listed), err);
    for (size_t i = 0; i < json_array_size(listed); i++)
        targets[i] = json_string_value(json_array_get(listed, i));
    ET_TRY(et_infer_features(work->config, work->tables[ET_TRAINING], targets, json_array_size(listed),
                             notices, err));
    return check(work->config, notices, err);
}

static et_status resolve(et_preparation *work, et_error *err) {
    return et_config_resolve(work->config, &et_root_schema, NULL, err);
}

static et_status split(et_preparation *work, const json_t *options, const et_notices *notices,
                       et_error *err) {
    et_rows rows[ET_SPLIT_COUNT];
    ET_TRY(open_table(work, ET_VALIDATION, et_get_text(options, "validation"), notices, err));
    ET_TRY(open_table(work, ET_TEST, et_get_text(options, "test"), notices, err));
    work->files = (et_split_files){work->tables[ET_VALIDATION] != NULL, work->tables[ET_TEST] != NULL};
    uint64_t seed = (uint64_t)et_get_int(et_config_root(work->config), "seed");
    ET_TRY(et_split_rows(rows, &work->pool, work->tables[ET_TRAINING], work->config, seed, work->files, err));
    for (et_split which = 0; which < ET_SPLIT_COUNT; which++) {
        work->splits[which].rows = rows[which];
        if (which != ET_TRAINING && work->tables[which])
            ET_TRY(et_all_rows(&work->splits[which].rows, &work->pool, work->tables[which], err));
    }
    return ET_OK;
}

static et_status fit(et_preparation *work, const et_notices *notices, et_error *err) {
    const json_t *inputs = et_get(et_config_root(work->config), "input_features");
    int *bins;
    ET_NEW(&work->pool, bins, json_array_size(inputs), err);
    for (size_t i = 0; i < json_array_size(inputs); i++) bins[i] = et_encoder_bins(json_array_get(inputs, i));
    ET_TRY(et_features_fit(&work->features, work->config, work->tables[ET_TRAINING],
                           work->splits[ET_TRAINING].rows, bins, notices, err));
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
    return ET_OK;
}

static et_status rebuild_model(et_preparation *work, const et_notices *notices, et_error *err) {
    et_model_free(work->model);
    work->model = NULL;
    ET_TRY(resolve(work, err));
    return et_model_new(&work->model, et_config_root(work->config), work->features, notices, err);
}

static et_status choose(et_preparation *work, et_recipe *recipe, const json_t *options,
                        const et_notices *notices, et_error *err) {
    ET_TRY(resolve(work, err));
    ET_TRY(split(work, options, notices, err));
    recipe->training_rows = work->splits[ET_TRAINING].rows.count;
    ET_TRY(et_recipe_for_numbers(recipe, err));
    ET_TRY(resolve(work, err));
    ET_TRY(fit(work, notices, err));
    recipe->training_rows = work->splits[ET_TRAINING].rows.count;
    ET_TRY(et_recipe_for_model(recipe, work->features, err));
    ET_TRY(rebuild_model(work, notices, err));
    ET_TRY(et_recipe_for_trainer(recipe, work->model->flops_per_row, err));
    ET_TRY(rebuild_model(work, NULL, err)); /* resolving moves the tree that a model points into */
    return et_trainer_check(work->config, notices, err);
}

et_status et_prepare_model(et_preparation *work, const json_t *options, const et_notices *notices,
                           et_error *err) {
    json_t *written;
    ET_ALLOC(written, json_deep_copy(et_config_root(work->config)), err);
    et_status status =
        choose(work, &(et_recipe){.config = work->config, .written = written}, options, notices, err);
    json_decref(written);
    return status;
}

void et_preparation_free(et_preparation *work) {
    et_model_free(work->model);
    for (et_split which = 0; which < ET_SPLIT_COUNT; which++) et_source_free(work->sources[which]);
    for (et_split which = 0; which < ET_SPLIT_COUNT; which++) et_table_free(work->tables[which]);
    et_features_free(work->features);
    et_config_free(work->config);
    et_pool_free(&work->pool);
}

et_status et_open_device(et_device **out, int threads, et_error *err) {
    const char *isa = getenv("ETUDE_ISA");
    return et_cpu_device_new(out, &(et_cpu_options){.threads = threads, .isa = isa && *isa ? isa : NULL},
                             err);
}
