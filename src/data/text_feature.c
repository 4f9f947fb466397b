/* Sequence and text features: their vocabulary, and the ids of each row's tokens. */
#include "data/binding.h"
#include "data/census.h"
#include "data/fit.h"
#include "data/labels.h"
#include "data/sequence.h"
#include "data/subword_feature.h"

#include <math.h>
#include <string.h>

static const et_schema vocabulary_keys = {
    .keys =
        (const et_key[]){
            {"fill_value", ET_KEY_TEXT, 0, "'" ET_UNKNOWN_LABEL "'",
             .help = "The cell for `fill_with_const`. The default is one unknown token."},
            {"max_sequence_length", ET_KEY_INT, ET_KEY_NULLABLE, "256", 3, ET_LONGEST_SERIES,
             .help = "A row keeps its first tokens, as many as the longest training row has but at most this "
                     "many. Its start and its end count."},
            {"sequence_length", ET_KEY_INT, ET_KEY_NULLABLE, NULL, 3, ET_LONGEST_SERIES,
             .help = "A row keeps up to this many tokens, whatever the training rows' lengths."},
            {"most_common", ET_KEY_INT, 0, "20000", 1, INFINITY,
             .help = "Rarer tokens than this many are unknown."},
            {"min_count", ET_KEY_INT, 0, "1", 1, INFINITY,
             .help = "Tokens that the training rows hold fewer times are unknown."},
            {"lowercase", ET_KEY_BOOL, 0, "false", .help = "Ignore letter case."},
            {0},
        },
    .idle = ET_IDLE(ET_IDLE_FILL_VALUE, {"max_sequence_length", "sequence_length!=null"}),
};

static const et_schema subword_keys = {
    .keys =
        (const et_key[]){
            {"pretrained_model_name_or_path", ET_KEY_TEXT, ET_KEY_NULLABLE,
             .help = "For `hf_tokenizer`: the model on the hub, or the folder, that has the tokenizer.json. "
                     "A pretrained encoder or decoder sets both keys."},
            {0},
        },
};

static const et_schema prefix_keys = {
    .keys =
        (const et_key[]){
            {"prefix", ET_KEY_TEXT, ET_KEY_NULLABLE,
             .help = "For `hf_tokenizer`: goes before each text, such as T5's task `'summarize: '`."},
            {0},
        },
};

static const et_schema clean_up_keys = {
    .keys =
        (const et_key[]){
            {"clean_up_tokenization_spaces", ET_KEY_BOOL, ET_KEY_OPTIONAL,
             .help = "For `hf_tokenizer`: generated text has no space before `.,?!` and English "
                     "contractions. T5's decoder follows its checkpoint."},
            {0},
        },
};

#define OLD_NAMES(level)                                                                                     \
    level "tokenizer=tokenizer " level "most_common=most_common " level "vocab_file=vocab_file " level       \
          "sequence_length_limit=max_sequence_length"
#define VOCABULARY_SCHEMA(title, text, strategy, tokenizer_key, refused, ...)                                \
    {                                                                                                        \
        .name = (title), .help = (text),                                                                     \
        .keys = (const et_key[]){ET_STRATEGY_KEY(strategy, "fill_with_const"), tokenizer_key, {0}},          \
        .includes = ET_SCHEMAS(__VA_ARGS__),                                                                 \
        .aliases = "sequence_length_limit=max_sequence_length " OLD_NAMES("word_") " " OLD_NAMES("char_"),   \
        .ignored = "computed_fill_value cache_encoder_embeddings padding padding_symbol ngram_size "         \
                   "compute_idf",                                                                            \
        .unsupported = "vocab_file=null unknown_symbol=<UNK> prompt=null" refused                            \
    }
#define SEQUENCE_TOKENIZER                                                                                   \
    {                                                                                                        \
        "tokenizer", ET_KEY_CHOICE, 0, "space",                                                              \
            .choices = ET_TOKENIZERS, .unsupported = ET_OTHER_TOKENIZERS " hf_tokenizer",                    \
            .help = "How a cell is cut up. In a column of lists, the items are the tokens."                  \
    }
#define TEXT_TOKENIZER(lists)                                                                                \
    {                                                                                                        \
        "tokenizer", ET_KEY_CHOICE, 0, "space_punct",                                                        \
            .choices = ET_TOKENIZERS " hf_tokenizer", .unsupported = ET_OTHER_TOKENIZERS,                    \
            .help = "How a cell is cut up. In a column of lists, " lists                                     \
    }

const et_schema et_sequence_input_preprocessing = VOCABULARY_SCHEMA(
    "sequence input preprocessing", "How a column becomes a sequence input.", "fill_with_const",
    SEQUENCE_TOKENIZER, " pretrained_model_name_or_path=null", &vocabulary_keys);
const et_schema et_sequence_output_preprocessing =
    VOCABULARY_SCHEMA("sequence output preprocessing", "How a column becomes a sequence target.", "drop_row",
                      SEQUENCE_TOKENIZER, " pretrained_model_name_or_path=null", &vocabulary_keys);
const et_schema et_text_input_preprocessing = VOCABULARY_SCHEMA(
    "text input preprocessing", "How a column becomes a text input.", "fill_with_const",
    TEXT_TOKENIZER("the items are parts of one text."), "", &vocabulary_keys, &subword_keys, &prefix_keys);
const et_schema et_text_output_preprocessing =
    VOCABULARY_SCHEMA("text output preprocessing", "How a column becomes a text target.", "drop_row",
                      TEXT_TOKENIZER("the items are right answers, of which training uses the first."), "",
                      &vocabulary_keys, &subword_keys, &clean_up_keys);

/* ---- The tokens of a cell ---- */

typedef struct {
    const et_feature *feature;
    et_levels levels;
    bool holds_lists;
    et_tokens tokens;
    et_text item;
    const char *later_items; /* of a text in several parts */
} cutter;

static et_status open_cutter(cutter *self, const et_feature *feature, const et_cells *cells, et_shelf *shelf,
                             et_error *err) {
    const et_column *column = cells->columns[0];
    *self = (cutter){feature, .holds_lists = column->flags & ET_COLUMN_LISTS,
                     .tokens = {.tokenizer = feature->tokenizer, .lowercase = feature->lowercase}};
    return et_view_levels(&self->levels, shelf, cells->table, column, err);
}

static et_status close_cutter(cutter *self, et_status status, et_error *err) {
    bool failed = self->tokens.token.failed || self->item.failed;
    et_text_free(&self->tokens.token);
    et_text_free(&self->item);
    return status == ET_OK && failed ? et_fail_memory(err) : status;
}

static bool start_item(cutter *self) {
    bool found = et_list_next(&self->later_items, &self->item) && !self->item.failed;
    et_tokens_start(&self->tokens, found && self->item.length ? self->item.data : "", false);
    return found;
}

/* Starts on a level's text or, if it is missing, on the fill value. False if that is the unknown token. */
static bool start_cell(cutter *self, uint32_t level) {
    const et_feature *feature = self->feature;
    bool missing = self->levels.missing[level];
    const char *text = missing ? feature->fill_text : et_level_text(&self->levels, level);
    bool unknown = missing && !strcmp(text, ET_UNKNOWN_LABEL), is_list = self->holds_lists && *text == '[';
    self->later_items = "";
    et_tokens_start(&self->tokens, unknown ? "" : text, is_list);
    if (is_list && feature->type == ET_TEXT) {
        self->later_items = text;
        start_item(self);
        if (feature->is_output) self->later_items = "";
    }
    return !unknown;
}

static bool next_token(cutter *self, et_span *token) {
    while (!et_tokens_next(&self->tokens))
        if (!start_item(self)) return false;
    *token = (et_span){self->tokens.token.data, self->tokens.token.length};
    return true;
}

/* ---- Fitting ---- */

static int length_limit(const json_t *section) {
    const char *key = et_is_chosen(section, "sequence_length") ? "sequence_length" : "max_sequence_length";
    return et_is_chosen(section, key) ? (int)et_get_int(section, key) : ET_LONGEST_SERIES;
}

/* Counts the tokens that a row keeps, `rows` times. Gives the row's length, or 0 when memory runs out. */
static int count_cell(et_census *census, cutter *cell, uint32_t level, uint32_t rows, int limit) {
    int length = 1 + !start_cell(cell, level);
    bool after_word = false;
    ptrdiff_t symbol = -1; /* the token before among the census' words, if it is a symbol */
    census->cell++;
    for (et_span token; length < limit && next_token(cell, &token); length++) {
        et_counted_word *word = et_census_meet(census, token);
        if (!word) return 0;
        word->count += rows;
        bool is_word = et_is_word(token.text);
        int vote = cell->tokens.follows_space ? -1 : 1;
        if (!is_word && (after_word || symbol >= 0))
            word->spacing.lead[word->repeats % 2][ET_BEFORE] += after_word ? ET_VOTES_OF_A_WORD * vote : vote;
        if (is_word && symbol >= 0)
            census->words[symbol].spacing.lead[census->words[symbol].repeats % 2][ET_AFTER] += vote;
        after_word = is_word;
        symbol = is_word ? -1 : word - census->words;
    }
    return ET_MIN(length + 1, limit);
}

/* Finds the rows' lengths: in the `records` of a pretrained tokenizer, or else while counting their tokens.
 */
static et_status count_rows(et_census *census, cutter *cell, const et_records *records,
                            const et_fitting *fitting, et_error *err) {
    et_feature *feature = fitting->feature;
    const et_levels *levels = &cell->levels;
    int limit = length_limit(fitting->section);
    uint32_t *rows, counted = 0;
    double total = 0;
    ET_NEW(&fitting->scratch->pool, rows, levels->count, err);
    for (uint32_t i = 0; i < fitting->rows.count; i++) rows[levels->codes[fitting->rows.items[i]]]++;
    feature->longest =
        et_is_chosen(fitting->section, "sequence_length") ? limit : ET_MAX(feature->shortest + 1, 3);
    for (uint32_t level = 0; level < levels->count; level++) {
        if (!rows[level] || (levels->missing[level] && feature->missing != ET_GAP_FILL)) continue;
        size_t words = 0;
        if (records) et_record_of(records, level, &words);
        int length = records ? (int)words - 1 : count_cell(census, cell, level, rows[level], limit);
        if (!length) return et_fail_memory(err);
        feature->longest = ET_MAX(feature->longest, length);
        total += (double)length * rows[level];
        counted += rows[level];
    }
    feature->mean_length = counted ? total / counted : 3;
    return ET_OK;
}

static et_status count_column(et_census *census, const et_fitting *fitting, et_error *err) {
    const et_feature *feature = fitting->feature;
    cutter cell;
    et_records records;
    ET_TRY(open_cutter(&cell, feature, fitting->cells, fitting->scratch, err));
    if (feature->subwords)
        ET_TRY(et_view_subwords(&records, fitting->scratch, feature, fitting->cells, &cell.levels,
                                length_limit(fitting->section), err));
    return close_cutter(&cell, count_rows(census, &cell, feature->subwords ? &records : NULL, fitting, err),
                        err);
}

static et_status count_columns(et_census *census, const et_fitting *first, et_error *err) {
    int longest = 0;
    for (const et_fitting *each = first; each; each = each->next_tied) {
        ET_TRY(count_column(census, each, err));
        longest = ET_MAX(longest, each->feature->longest);
    }
    for (const et_fitting *each = first; each; each = each->next_tied) {
        each->feature->longest = longest;
        if (longest == length_limit(each->section))
            each->feature->length_limit = et_is_chosen(each->section, "sequence_length")
                                              ? "its preprocessing.sequence_length"
                                              : "its preprocessing.max_sequence_length";
    }
    return ET_OK;
}

static et_status keep_spacing(const et_census *census, et_feature *feature, et_pool *pool, et_error *err) {
    char *marks;
    ET_NEW(pool, marks, feature->classes + 1, err);
    for (int id = 0; id < feature->classes; id++)
        marks[id] = id < ET_FIRST_TOKEN ? '0' : et_spacing_mark(&census->words[id - ET_FIRST_TOKEN].spacing);
    feature->spacing = marks;
    return ET_OK;
}

static et_status fit_vocabulary(et_census *census, const et_fitting *first, et_error *err) {
    static const char *const reserved[ET_FIRST_TOKEN] = {"<EOS>", "<SOS>", "<PAD>", ET_UNKNOWN_LABEL};
    et_feature *feature = first->feature;
    const char **labels;
    for (const et_fitting *each = first; each; each = each->next_tied) {
        ET_TRY(et_fit_token_rules(each, err));
        each->feature->special = ET_OWN_SPECIAL_IDS;
        each->feature->shortest = 2;
    }
    ET_TRY(count_columns(census, first, err));
    ET_TRY(et_census_rank(census, ET_FIRST_TOKEN, et_get_int(first->section, "most_common"),
                          et_get_int(first->section, "min_count"), feature, &labels, first->pool, err));
    memcpy(labels, reserved, sizeof reserved);
    if (feature->is_output && feature->classes == ET_FIRST_TOKEN)
        return et_config_fail(first->config, first->section, "min_count", err,
                              "the training rows of the target '%s' have no token that often",
                              feature->column);
    for (const et_fitting *each = first->next_tied; each; each = each->next_tied) {
        each->feature->labels = feature->labels;
        each->feature->classes = feature->classes;
    }
    return feature->is_output && feature->tokenizer == ET_BY_WORD
               ? keep_spacing(census, feature, first->pool, err)
               : ET_OK;
}

et_status et_fit_tokens(const et_fitting *fitting, et_error *err) {
    if (fitting->leader) return ET_OK; /* fitted with the feature that it is tied to */
    for (const et_fitting *each = fitting; each; each = each->next_tied)
        ET_TRY(et_check_subword_keys(each, err));
    bool is_pretrained = et_wants_subwords(fitting->section);
    if (is_pretrained) ET_TRY(et_fit_subwords(fitting, err));
    et_census census = {0};
    et_status status = (is_pretrained ? count_columns : fit_vocabulary)(&census, fitting, err);
    et_census_free(&census);
    return status;
}

/* ---- Binding: a level's record is the ids that a row keeps ---- */

static void write_record(cutter *cell, const et_dictionary *vocabulary, uint32_t level, int32_t *ids,
                         et_outlet *outlet) {
    uint32_t length = 0, longest = (uint32_t)cell->feature->longest;
    ids[length++] = ET_START_TOKEN;
    if (!start_cell(cell, level)) ids[length++] = ET_UNKNOWN_TOKEN;
    for (et_span token; length < longest && next_token(cell, &token);) {
        int32_t found = et_dictionary_find(vocabulary, token);
        ids[length++] = found < 0 ? ET_UNKNOWN_TOKEN : ET_FIRST_TOKEN + found;
    }
    if (length < longest) ids[length++] = ET_END_TOKEN;
    et_outlet_put(outlet, &length, sizeof length);
    et_outlet_put(outlet, ids, length * sizeof *ids);
}

static et_status code_levels(cutter *cell, et_dictionary *vocabulary, et_pool *pool, et_outlet *outlet,
                             et_error *err) {
    const et_feature *feature = cell->feature;
    int32_t *ids;
    ET_NEW(pool, ids, feature->longest, err);
    for (int id = ET_FIRST_TOKEN; id < feature->classes; id++)
        if (et_dictionary_add(vocabulary, et_span_of(feature->labels[id])) < 0) return et_fail_memory(err);
    for (uint32_t level = 0; level < cell->levels.count; level++)
        write_record(cell, vocabulary, level, ids, outlet);
    return ET_OK;
}

static et_status write_records(const void *user, et_outlet *outlet, et_error *err) {
    cutter cell = *(const cutter *)user;
    et_dictionary vocabulary = {0};
    et_pool pool = {0};
    et_status status = close_cutter(&cell, code_levels(&cell, &vocabulary, &pool, outlet, err), err);
    et_dictionary_free(&vocabulary);
    et_pool_free(&pool);
    return status;
}

static void notice_cut_rows(const et_binding *bound, const et_notices *notices) {
    const et_feature *feature = bound->feature;
    const et_table *table = bound->cells.table;
    uint32_t cut = 0;
    for (uint32_t row = 0; bound->items.longest >= (size_t)feature->longest && row < table->rows; row++) {
        size_t length;
        const int32_t *ids = et_row_tokens(bound, row, &length);
        cut += feature->subwords ? ids[length] != 0 : ids[length - 1] != ET_END_TOKEN;
    }
    if (cut)
        et_notice(notices, "%s: %u of %u rows of '%s' are cut to %d tokens, which is %s", table->path, cut,
                  table->rows, feature->name, feature->longest, et_length_reason(feature));
}

static et_status view_words(et_binding *bound, et_shelf *shelf, const cutter *cell, et_error *err) {
    const et_feature *feature = bound->feature;
    const et_table *table = bound->cells.table;
    int rules[] = {(int)feature->type, (int)feature->tokenizer, feature->lowercase, feature->is_output,
                   feature->longest};
    uint64_t settings = et_hash_text(feature->fill_text, et_hash_column(table, bound->cells.columns[0]));
    settings = et_hash(rules, sizeof rules, settings);
    for (int id = 0; id < feature->classes; id++) settings = et_hash_text(feature->labels[id], settings);
    return et_view_records(&bound->items, shelf, table,
                           (et_derivation){"sequences", settings, .write = write_records, .user = cell}, err);
}

et_status et_bind_tokens(et_binding *bound, et_shelf *shelf, const et_notices *notices, et_error *err) {
    const et_feature *feature = bound->feature;
    cutter cell;
    ET_TRY(open_cutter(&cell, feature, &bound->cells, shelf, err));
    bound->levels = cell.levels;
    bound->codes = cell.levels.codes;
    ET_TRY(feature->subwords ? et_view_subwords(&bound->items, shelf, feature, &bound->cells, &bound->levels,
                                                feature->longest, err)
                             : view_words(bound, shelf, &cell, err));
    notice_cut_rows(bound, notices);
    return ET_OK;
}

const int32_t *et_row_tokens(const et_binding *bound, uint32_t row, size_t *length) {
    const int32_t *ids = et_record_of(&bound->items, bound->codes[et_stand_in(bound, row)], length);
    if (bound->feature->subwords) --*length;
    return ids;
}
