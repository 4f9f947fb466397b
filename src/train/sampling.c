#include "train/sampling.h"

#include "base/random.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_FOLDS = 1000
};

const et_schema et_sampling_schema = {
    .name = "preprocessing",
    .help = "How the data is read, and which rows train.",
    .keys =
        (const et_key[]){{"sample_weight_column", ET_KEY_TEXT, ET_KEY_NULLABLE,
                          .help = "A column that multiplies each row's training loss. It is no input."},
                         {"oversample_minority", ET_KEY_REAL, ET_KEY_NULLABLE | ET_KEY_ABOVE_MIN, .max = 1,
                          .help = "Repeats training rows of a binary target's rarer class until they are "
                                  "this share of the commoner's."},
                         {"undersample_majority", ET_KEY_REAL, ET_KEY_NULLABLE | ET_KEY_ABOVE_MIN, .max = 1,
                          .help = "Reaches that share by leaving out rows of the commoner class."},
                         {"folds", ET_KEY_INT, ET_KEY_NULLABLE, .min = 2, .max = MOST_FOLDS,
                          .help = "Cuts the rows into this many folds. `--k-fold` sets it."},
                         {"fold", ET_KEY_INT, .fallback = "1", .min = 1, .max = MOST_FOLDS,
                          .help = "The fold that is the test split."},
                         {0}},
    .includes = ET_SCHEMAS(&et_preprocessing_schema),
};

static const json_t *section_of(const et_config *config) {
    return et_get(et_config_root(config), "preprocessing");
}

static uint64_t seed_of(const et_config *config) {
    return (uint64_t)et_get_int(et_config_root(config), "seed");
}

/* Marks the rows of the chosen fold. Folds keep the split's promise: stratified ones each get their share of
 * every value, and hashed ones keep equal values together. */
static et_status mark_fold(bool *held_out, et_shelf *scratch, const et_table *table, const et_config *config,
                           et_fold chosen, et_error *err) {
    const json_t *split = et_get(section_of(config), "split");
    uint64_t folds = (uint64_t)chosen.count, fold = (uint64_t)chosen.number - 1;
    uint64_t key = et_random_key(seed_of(config), "folds");
    bool hashed = et_text_is(split, "type", "hash");
    et_levels levels = {.count = 1};
    if (hashed || et_text_is(split, "type", "stratify")) {
        const et_column *column;
        ET_TRY(et_table_require(table, et_get_text(split, "column"), &column, err));
        ET_TRY(et_view_levels(&levels, scratch, table, column, err));
    }
    /* Rows are dealt out in a random order, one value after another. */
    uint64_t *dealt;
    ET_NEW(&scratch->pool, dealt, (size_t)levels.count + 1, err);
    for (uint32_t row = 0; levels.codes && row < table->rows; row++) dealt[levels.codes[row] + 1]++;
    for (uint32_t level = 0; level < levels.count; level++) dealt[level + 1] += dealt[level];
    for (uint32_t i = 0; i < table->rows; i++) {
        uint32_t row = (uint32_t)et_random_permuted(key, table->rows, i),
                 level = levels.codes ? levels.codes[row] : 0;
        held_out[row] =
            (hashed ? et_random_permuted(key, levels.count, level) : dealt[level]++) % folds == fold;
    }
    return ET_OK;
}

/* Moves the fold's training and validation rows to `held`. */
static et_status cut_fold(et_rows rows[ET_SPLIT_COUNT], et_rows *held, et_pool *pool, const et_table *table,
                          const et_config *config, et_fold fold, et_error *err) {
    const json_t *split = et_get(section_of(config), "split");
    if (et_text_is(split, "type", "fixed") || et_text_is(split, "type", "datetime"))
        return et_config_fail(config, split, "type", err,
                              "folds would mix the rows that a %s split keeps apart",
                              et_get_text(split, "type"));
    bool *held_out, *sampled;
    ET_NEW(pool, held_out, table->rows, err);
    ET_NEW(pool, sampled, table->rows, err);
    ET_NEW(pool, held->items, table->rows, err);
    et_shelf scratch = {0};
    et_status status = mark_fold(held_out, &scratch, table, config, fold, err);
    et_shelf_free(&scratch);
    ET_TRY(status);
    for (et_rows *from = rows; from < rows + ET_TEST; from++) {
        uint32_t kept = 0;
        for (uint32_t i = 0; i < from->count; i++) {
            sampled[from->items[i]] = true;
            if (!held_out[from->items[i]]) from->items[kept++] = from->items[i];
        }
        from->count = kept;
    }
    for (uint32_t row = 0; row < table->rows; row++)
        if (sampled[row] && held_out[row]) held->items[held->count++] = row;
    if (rows[ET_TRAINING].count == 0 || held->count == 0)
        return et_config_fail(config, section_of(config), "folds", err,
                              "%s has too few rows or groups for so many", table->path);
    return ET_OK;
}

et_status et_choose_rows(et_rows out[ET_SPLIT_COUNT], et_shelf *shelf, const et_table *table,
                         const et_config *config, et_split_files files, et_error *err) {
    const json_t *section = section_of(config);
    et_fold fold = {(int)et_get_int(section, "fold"), (int)et_get_int(section, "folds")};
    if (fold.number > ET_MAX(1, fold.count))
        return et_config_fail(config, section, "fold", err, "it is more than `folds`");
    if (fold.count && files.test)
        return et_config_fail(config, section, "folds", err,
                              "each fold is a test split, so there can be no --test file");
    files.test |= fold.count > 0;
    ET_TRY(et_split_rows(out, shelf, table, config, seed_of(config), files, err));
    return fold.count ? cut_fold(out, &out[ET_TEST], &shelf->pool, table, config, fold, err) : ET_OK;
}

static int by_number(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

et_status et_validate_on_fold(et_rows rows[ET_SPLIT_COUNT], et_pool *pool, const et_table *table,
                              const et_config *config, et_fold fold, et_error *err) {
    et_rows held = {0}, others = {0};
    ET_TRY(cut_fold(rows, &held, pool, table, config, fold, err));
    ET_NEW(pool, others.items, rows[ET_TRAINING].count + rows[ET_VALIDATION].count, err);
    for (const et_rows *from = rows; from < rows + ET_TEST; from++)
        for (uint32_t i = 0; i < from->count; i++) others.items[others.count++] = from->items[i];
    qsort(others.items, others.count, sizeof *others.items, by_number);
    rows[ET_TRAINING] = others;
    rows[ET_VALIDATION] = held;
    return ET_OK;
}

/* Appends `wanted` of the rows: all of them as often as fits, then a random choice without repeats. */
static void append_sample(et_rows *out, et_rows from, uint64_t wanted, uint64_t key) {
    for (uint64_t i = 0; i < wanted; i++)
        out->items[out->count++] = from.items[et_random_permuted(key, from.count, i % from.count)];
}

et_status et_balance_rows(et_rows *out, et_pool *pool, const et_config *config, const et_features *features,
                          const et_source *source, et_rows training, const et_notices *notices,
                          et_error *err) {
    const json_t *section = section_of(config);
    bool repeats = et_is_chosen(section, "oversample_minority"),
         thins = et_is_chosen(section, "undersample_majority");
    const char *key = repeats ? "oversample_minority" : "undersample_majority";
    *out = training;
    if (!repeats && !thins) return ET_OK;
    if (repeats && thins)
        return et_config_fail(config, section, key, err, "set this or undersample_majority, not both");
    if (features->output_count != 1 || features->outputs[0].type != ET_BINARY)
        return et_config_fail(config, section, key, err,
                              "it needs a single, binary output; for a category, set loss.class_weights");

    et_rows classes[2] = {0};
    for (int id = 0; id < 2; id++) ET_NEW(pool, classes[id].items, training.count, err);
    for (uint32_t i = 0; i < training.count; i++) {
        int32_t id;
        et_gather_ids(source, &features->outputs[0], training.items + i, 1, &id, 1);
        et_rows *own = id ? &classes[1] : &classes[0];
        own->items[own->count++] = training.items[i];
    }
    et_rows rare = classes[classes[1].count < classes[0].count],
            common = classes[classes[1].count >= classes[0].count];
    double share = et_get_real(section, key);
    uint64_t rare_count = repeats ? (uint64_t)round(share * common.count) : rare.count;
    uint64_t common_count = thins ? (uint64_t)fmin(round(rare.count / share), common.count) : common.count;
    if (rare.count == 0 || rare.count >= share * common.count) {
        et_notice(notices, "preprocessing.%s changes nothing: the classes have %u and %u training rows", key,
                  rare.count, common.count);
        return ET_OK;
    }
    if (rare_count + common_count > UINT32_MAX)
        return et_config_fail(config, section, key, err, "an epoch would have too many rows");
    *out = (et_rows){0};
    ET_NEW(pool, out->items, rare_count + common_count, err);
    append_sample(out, rare, rare_count, et_random_key(seed_of(config), "oversample"));
    append_sample(out, common, common_count, et_random_key(seed_of(config), "undersample"));
    qsort(out->items, out->count, sizeof *out->items, by_number);
    et_notice(notices, "an epoch takes %llu rows of the rarer class and %llu of the commoner",
              (unsigned long long)rare_count, (unsigned long long)common_count);
    return ET_OK;
}

et_status et_sample_weights(const double **out, const et_config *config, const et_table *table,
                            et_rows training, et_error *err) {
    const char *name = et_get_text(section_of(config), "sample_weight_column");
    const et_column *column;
    *out = NULL;
    if (!name) return ET_OK;
    ET_TRY(et_table_require(table, name, &column, err));
    ET_TRY(et_table_numbers(table, column, out, err));
    bool any = false;
    for (uint32_t i = 0; i < training.count; i++) {
        double weight = (*out)[training.items[i]];
        if (!(weight >= 0))
            return et_cell_fail(table, column, training.items[i], err,
                                "a sample weight must be a number, zero or more");
        any |= weight > 0;
    }
    return any ? ET_OK
               : et_fail(err, ET_INVALID, "%s: column '%s': every training row has the weight zero",
                         table->path, name);
}
