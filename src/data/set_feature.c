/* Set and bag features: their vocabulary, and the tokens of each row. */
#include "data/binding.h"
#include "data/census.h"
#include "data/fit.h"
#include "data/labels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const et_schema token_keys = {
    .keys =
        (const et_key[]){
            ET_TOKENIZER_KEY(ET_TOKENIZERS),
            {"fill_value", ET_KEY_TEXT, 0, "'" ET_UNKNOWN_LABEL "'",
             .help = "The cell for `fill_with_const`. The default is one unknown token."},
            {"most_common", ET_KEY_INT, 0, "10000", 1, INFINITY,
             .help = "Rarer tokens than this many are unknown."},
            {"lowercase", ET_KEY_BOOL, 0, "false", .help = "Ignore letter case."},
            {0},
        },
    .idle = ET_IDLE(ET_IDLE_FILL_VALUE),
};

#define TOKENS_SCHEMA(title, text, strategy)                                                                 \
    {                                                                                                        \
        .name = (title), .help = (text),                                                                     \
        .keys = (const et_key[]){ET_STRATEGY_KEY(strategy, "fill_with_const"), {0}},                         \
        .includes = ET_SCHEMAS(&token_keys), .ignored = "computed_fill_value"                                \
    }

const et_schema et_set_input_preprocessing =
    TOKENS_SCHEMA("set input preprocessing", "How a column becomes a set input.", "fill_with_const");
const et_schema et_bag_input_preprocessing =
    TOKENS_SCHEMA("bag input preprocessing", "How a column becomes a bag input.", "fill_with_const");
const et_schema et_set_output_preprocessing =
    TOKENS_SCHEMA("set output preprocessing", "How a column becomes a set target.", "drop_row");

/* A batch has room for twice the distinct tokens of the fullest training row, and at least for these. */
enum {
    FEWEST_ITEMS = 256
};

/* Starts on a level's text or, if it is missing, on the fill value. False if that is the unknown token. */
static bool start_cell(et_tokens *tokens, const et_feature *feature, const et_column *column,
                       const et_levels *levels, uint32_t level) {
    const char *fill = feature->fill_text;
    bool unknown = levels->missing[level] && !strcmp(fill, ET_UNKNOWN_LABEL);
    if (levels->missing[level])
        et_tokens_start(tokens, unknown ? "" : fill, *fill == '[' && fill[strlen(fill) - 1] == ']');
    else
        et_tokens_start(tokens, et_level_text(levels, level), column->flags & ET_COLUMN_LISTS);
    return !unknown;
}

/* ---- Fitting ---- */

/* Counts the rows that hold each token. */
static et_status count_cell(et_census *census, et_tokens *tokens, uint32_t rows, uint32_t *fullest,
                            et_error *err) {
    uint32_t distinct = 0;
    for (census->cell++; et_tokens_next(tokens);) {
        et_counted_word *word = et_census_meet(census, (et_span){tokens->token.data, tokens->token.length});
        if (!word) return et_fail_memory(err);
        if (word->repeats) continue;
        word->count += rows;
        distinct++;
    }
    *fullest = ET_MAX(*fullest, distinct);
    return tokens->token.failed ? et_fail_memory(err) : ET_OK;
}

static et_status fit_vocabulary(const et_fitting *fitting, et_census *census, et_tokens *tokens,
                                et_error *err) {
    et_feature *feature = fitting->feature;
    et_levels levels;
    uint32_t *rows, fullest = 0;
    ET_TRY(et_view_levels(&levels, fitting->scratch, fitting->table, fitting->column, err));
    ET_NEW(&fitting->scratch->pool, rows, levels.count, err);
    for (uint32_t i = 0; i < fitting->rows.count; i++) rows[levels.codes[fitting->rows.items[i]]]++;
    for (uint32_t level = 0; level < levels.count; level++) {
        if (!rows[level] || (levels.missing[level] && feature->missing != ET_GAP_FILL)) continue;
        start_cell(tokens, feature, fitting->column, &levels, level);
        ET_TRY(count_cell(census, tokens, rows[level], &fullest, err));
    }
    if (!census->texts.count && feature->is_output)
        return et_fail(err, ET_INVALID, "%s: the target '%s' is an empty set in every training row",
                       fitting->table->path, feature->column);
    const char **labels;
    feature->has_unknown = !feature->is_output;
    ET_TRY(et_census_rank(census, feature->has_unknown, et_get_int(fitting->section, "most_common"), 1,
                          feature, &labels, fitting->pool, err));
    if (feature->has_unknown) labels[0] = ET_UNKNOWN_LABEL;
    feature->most_items = (int)ET_MIN((uint32_t)feature->classes, ET_MAX(2 * fullest, FEWEST_ITEMS));
    feature->width = feature->is_output ? feature->classes : 1;
    return ET_OK;
}

et_status et_fit_token_rules(const et_fitting *fitting, et_error *err) {
    et_feature *feature = fitting->feature;
    const char *fill = et_get_text(fitting->section, "fill_value");
    et_cell_buffer buffer;
    if (et_text_is(fitting->section, "missing_value_strategy", "fill_with_mode")) {
        uint32_t row;
        ET_TRY(et_commonest_cell(fitting, &row, err));
        if (row != ET_NO_ROW) fill = et_cell_text(fitting->column, row, &buffer);
    }
    ET_ALLOC(feature->fill_text, et_pool_printf(fitting->pool, "%s", fill), err);
    feature->lowercase = et_get_bool(fitting->section, "lowercase");
    feature->tokenizer = (et_tokenizer)et_get_choice(fitting->section, "tokenizer", ET_TOKENIZERS);
    return ET_OK;
}

et_status et_fit_set(const et_fitting *fitting, et_error *err) {
    ET_TRY(et_fit_token_rules(fitting, err));
    et_tokens tokens = {.tokenizer = fitting->feature->tokenizer, .lowercase = fitting->feature->lowercase};
    et_census census = {0};
    et_status status = fit_vocabulary(fitting, &census, &tokens, err);
    et_census_free(&census);
    et_text_free(&tokens.token);
    return status;
}

/* ---- Binding: a level's record is its count of unknown tokens, then an id and a count for each known one,
 * by rising id, so that neither their order nor the cell's spelling changes a sum ---- */

typedef struct {
    const et_binding *bound;
    et_levels levels;
} token_column;

typedef struct {
    et_tokens tokens;
    et_dictionary vocabulary;
    uint32_t *counts, *ids; /* [classes] */
    et_pool pool;
} coder;

static int by_id(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void write_record(coder *self, const et_feature *feature, uint32_t unknown, et_outlet *outlet) {
    uint32_t distinct = 0;
    while (et_tokens_next(&self->tokens)) {
        int32_t id = et_dictionary_find(&self->vocabulary,
                                        (et_span){self->tokens.token.data, self->tokens.token.length});
        if (id < 0)
            unknown++;
        else if (!self->counts[id]++)
            self->ids[distinct++] = (uint32_t)id;
    }
    qsort(self->ids, distinct, sizeof *self->ids, by_id);
    et_outlet_put(outlet, (uint32_t[]){1 + 2 * distinct, unknown}, 2 * sizeof(uint32_t));
    for (const uint32_t *id = self->ids; id < self->ids + distinct; id++) {
        uint32_t pair[] = {*id + feature->has_unknown, feature->type == ET_BAG ? self->counts[*id] : 1};
        et_outlet_put(outlet, pair, sizeof pair);
        self->counts[*id] = 0;
    }
}

static et_status code_levels(coder *self, const token_column *of, et_outlet *outlet, et_error *err) {
    const et_feature *feature = of->bound->feature;
    ET_NEW(&self->pool, self->counts, feature->classes, err);
    ET_NEW(&self->pool, self->ids, feature->classes, err);
    for (int id = feature->has_unknown; id < feature->classes; id++)
        if (et_dictionary_add(&self->vocabulary, et_span_of(feature->labels[id])) < 0)
            return et_fail_memory(err);
    for (uint32_t level = 0; level < of->levels.count; level++) {
        bool spelt = start_cell(&self->tokens, feature, of->bound->cells.columns[0], &of->levels, level);
        write_record(self, feature, !spelt, outlet);
    }
    return self->tokens.token.failed ? et_fail_memory(err) : ET_OK;
}

static et_status write_records(const void *user, et_outlet *outlet, et_error *err) {
    const token_column *of = user;
    coder self = {
        .tokens = {.tokenizer = of->bound->feature->tokenizer, .lowercase = of->bound->feature->lowercase}};
    et_status status = code_levels(&self, of, outlet, err);
    et_text_free(&self.tokens.token);
    et_dictionary_free(&self.vocabulary);
    et_pool_free(&self.pool);
    return status;
}

et_status et_bind_set(et_binding *bound, et_shelf *shelf, const et_notices *notices, et_error *err) {
    const et_feature *feature = bound->feature;
    const et_table *table = bound->cells.table;
    const et_column *column = bound->cells.columns[0];
    token_column of = {.bound = bound};
    ET_TRY(et_view_levels(&of.levels, shelf, table, column, err));
    bound->codes = of.levels.codes;
    int rules[] = {(int)feature->type, (int)feature->tokenizer, feature->lowercase, feature->has_unknown};
    uint64_t settings =
        et_hash(rules, sizeof rules, et_hash_text(feature->fill_text, et_hash_column(table, column)));
    for (int id = 0; id < feature->classes; id++) settings = et_hash_text(feature->labels[id], settings);
    ET_TRY(et_view_records(&bound->items, shelf, table,
                           (et_derivation){"tokens", settings, .write = write_records, .user = &of}, err));
    if (!feature->is_output && bound->items.longest / 2 > (size_t)feature->most_items)
        et_notice(notices,
                  "%s: column '%s': a row has %zu distinct tokens; only the %d commonest of a row are used",
                  table->path, column->name, bound->items.longest / 2, feature->most_items);
    return ET_OK;
}

static const uint32_t *record_at(const et_binding *bound, uint32_t row, size_t *words) {
    return et_record_of(&bound->items, bound->codes[et_stand_in(bound, row)], words);
}

uint32_t et_set_unknown(const et_binding *bound, uint32_t row) {
    size_t words;
    return *record_at(bound, row, &words);
}

void et_set_values(const et_binding *bound, uint32_t row, float *out) {
    size_t words;
    const uint32_t *record = record_at(bound, row, &words);
    memset(out, 0, (size_t)bound->feature->width * sizeof *out);
    for (size_t i = 1; i < words; i += 2) out[record[i]] = 1;
}

void et_set_ids(const et_binding *bound, uint32_t row, int32_t *out) {
    size_t words, room = 2 * (size_t)bound->feature->most_items;
    const uint32_t *record = record_at(bound, row, &words);
    size_t used = ET_MIN(words - 1, room);
    memcpy(out, record + 1, used * sizeof *out);
    if (*record && used < room) {
        out[used++] = 0;
        out[used++] = bound->feature->type == ET_BAG ? (int32_t)*record : 1;
    }
    if (used < room) out[used] = out[used + 1] = 0;
}
