#include "api/serving/scoring.h"

#include "api/options.h"
#include "api/serving/changes.h"
#include "train/sampling.h"

#define SPLITS ET_SPLITS " full"

const et_schema et_model_options = {
    .name = "options",
    .keys = (const et_key[]){{"model", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED},
                             {"set", ET_KEY_TEXT, ET_KEY_LIST, .fallback = "[]"},
                             {"threads", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1024},
                             {"memory_limit", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {0}},
};

const et_schema et_scoring_options = {
    .name = "options",
    .keys = (const et_key[]){{"data", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED | ET_KEY_ONE_OR_LIST},
                             {"split", ET_KEY_CHOICE, .fallback = "full", .choices = SPLITS},
                             {0}},
    .includes = ET_SCHEMAS(&et_model_options),
};

static et_status choose_rows(et_scoring *scoring, const json_t *options, et_error *err) {
    const et_saved_model *saved = scoring->saved;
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

et_status et_scoring_open(et_scoring *scoring, const json_t *options, bool with_targets,
                          const et_notices *notices, et_error *err) {
    et_blend *blend = &scoring->blend;
    ET_TRY(et_blend_open(blend, et_get_text(options, "model"), err));
    scoring->saved = &blend->members->saved;
    ET_TRY(et_change_models(blend, et_get(options, "set"), notices, err));
    ET_TRY(et_table_open(&scoring->table, et_get(options, "data"), et_blend_reader(blend),
                         et_core_budget(options), notices, err));
    ET_TRY(et_blend_bind(blend, scoring->table, with_targets, notices, err));
    scoring->source = blend->members->source;
    ET_TRY(et_check_time_order(scoring->table, scoring->saved->config, notices, err));
    ET_TRY(choose_rows(scoring, options, err));
    return et_blend_load(blend, scoring->rows, with_targets, options, err);
}

void et_scoring_close(et_scoring *scoring) {
    et_blend_close(&scoring->blend);
    et_table_free(scoring->table);
    et_shelf_free(&scoring->shelf);
    et_pool_free(&scoring->pool);
}
