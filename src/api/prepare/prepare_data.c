#include "api/prepare/prepare_data.h"

#include "api/schema.h"
#include "base/json.h"
#include "data/images.h"
#include "model/inputs.h"

void et_release_data(et_preparation *work) {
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

void et_release_tables(et_preparation *work) {
    for (et_split which = 0; which < ET_SPLIT_COUNT; which++) {
        et_table_free(work->tables[which]);
        work->tables[which] = NULL;
    }
}

et_status et_open_split(et_preparation *work, et_split split, const json_t *options,
                        const et_notices *notices, et_error *err) {
    const json_t *names = et_get(options, split == ET_TRAINING ? "data" : et_split_name(split));
    const json_t *reader = et_get(et_section_of(work, "preprocessing"), "reader");
    bool is_absent = split != ET_TRAINING && (!names || json_is_null(names));
    if (is_absent || work->tables[split]) return ET_OK;
    const char *digest = et_get_text(et_get(options, ET_KNOWN_DIGESTS), et_split_name(split));
    if (digest)
        return et_table_reopen(&work->tables[split], digest, names, reader, et_core_budget(options), err);
    return et_table_open(&work->tables[split], names, reader, et_core_budget(options), notices, err);
}

const char *et_split_digest(const et_preparation *work, et_split split) {
    return work->tables[split] ? work->tables[split]->digest.hex : NULL;
}

static et_status check_same_data(const et_preparation *work, et_error *err) {
    for (et_split split = 0; split < ET_SPLIT_COUNT; split++) {
        const char *name = et_split_name(split), *now = et_split_digest(work, split);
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
    if (strcmp(initial->provenance.digest.hex, et_split_digest(work, ET_TRAINING)) != 0) return;
    static const char *const keys[] = {"split", "sample_ratio", "sample_size", "folds", "fold"};
    bool same = json_equal(et_section_of(work, "seed"), et_get(before, "seed")) &&
                initial->provenance.files.test == work->files.test &&
                initial->provenance.files.validation == work->files.validation;
    for (size_t i = 0; i < ET_COUNT(keys); i++)
        same &= json_equal(et_get(et_section_of(work, "preprocessing"), keys[i]),
                           et_get(et_get(before, "preprocessing"), keys[i])) != 0;
    if (!same)
        et_notice(notices, "the initial model was trained on another split of this data, so rows that are "
                           "held out now may flatter it");
}

et_status et_choose_splits(et_preparation *work, const json_t *options, const et_notices *notices,
                           et_error *err) {
    et_rows rows[ET_SPLIT_COUNT];
    ET_TRY(et_open_split(work, ET_VALIDATION, options, notices, err));
    ET_TRY(et_open_split(work, ET_TEST, options, notices, err));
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
    const json_t *inputs = et_section_of(work, "input_features");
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
    return hash_features(et_section_of(work, "output_features"),
                         hash_features(et_section_of(work, "input_features"), 0)) |
           1;
}

et_status et_split_and_fit(et_preparation *work, et_recipe *recipe, const json_t *options, uint64_t *key,
                           const et_notices *notices, et_error *err) {
    uint64_t rows_key =
        et_hash_json(et_section_of(work, "preprocessing"), et_hash_json(et_section_of(work, "seed"), 0));
    if (rows_key != work->rows_key) et_release_data(work);
    if (!work->features) ET_TRY(et_choose_splits(work, options, notices, err));
    recipe->training_rows = work->chosen_rows;
    ET_TRY(et_recipe_for_preprocessing(recipe, err));
    ET_TRY(et_config_resolve(work->config, &et_root_schema, NULL, err));
    *key = features_key_of(work);
    if (work->features && *key != work->features_key) {
        et_release_data(work); /* binding has dropped rows from the splits */
        ET_TRY(et_choose_splits(work, options, notices, err));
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

et_status et_bind_splits(et_preparation *work, const et_notices *notices, et_error *err) {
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
et_status et_check_split_images(et_preparation *work, const json_t *options, et_error *err) {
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
