#include "data/subword_feature.h"

#include "data/hub/hub.h"
#include "data/labels.h"
#include "data/sequence.h"
#include "data/tasks.h"

#include <string.h>

#define MODEL_KEY "pretrained_model_name_or_path"
#define CLEAN_UP_KEY "clean_up_tokenization_spaces"

/* ---- Fitting ---- */

enum {
    USUAL_MOST_COMMON = 20000 /* the key's default, which a resolved config always holds */
};

et_status et_check_subword_keys(const et_fitting *fitting, et_error *err) {
    const json_t *section = fitting->section,
                 *deciding = fitting->leader ? fitting->leader->section : section;
    const char *model = et_get_text(section, MODEL_KEY);
    const char *key = model                                ? MODEL_KEY
                      : et_get_text(section, "prefix")     ? "prefix"
                      : et_get_bool(section, CLEAN_UP_KEY) ? CLEAN_UP_KEY
                                                           : NULL;
    if (fitting->leader && (model || et_wants_subwords(section)) &&
        (!et_wants_subwords(deciding) || (model && !et_text_is(deciding, MODEL_KEY, model))))
        return et_config_fail(fitting->config, section, "tokenizer", err,
                              "it must be that of '%s', which this input is tied to",
                              fitting->leader->feature->name);
    if (!et_wants_subwords(deciding))
        return key ? et_config_fail(fitting->config, section, key, err,
                                    "it needs a pretrained model, or `tokenizer: hf_tokenizer`")
                   : ET_OK;
    if (!et_get_text(deciding, MODEL_KEY))
        return et_config_fail(fitting->config, deciding, "tokenizer", err,
                              "hf_tokenizer needs " MODEL_KEY " beside it");
    key = et_get_int(section, "min_count") != 1                     ? "min_count"
          : et_get_int(section, "most_common") != USUAL_MOST_COMMON ? "most_common"
                                                                    : NULL;
    return key ? et_config_fail(fitting->config, section, key, err,
                                "a pretrained tokenizer keeps its own vocabulary")
               : ET_OK;
}

static et_status open_file(et_blob *file, et_path *path, const json_t *section, const et_notices *notices,
                           et_error *err) {
    ET_TRY(et_hub_require(path, et_get_text(section, MODEL_KEY), "tokenizer.json", notices, err));
    return et_blob_open(file, path->text, err);
}

et_status et_hash_subwords(uint64_t *hash, const json_t *section, const et_notices *notices, et_error *err) {
    if (!et_wants_subwords(section) || !et_get_text(section, MODEL_KEY)) return ET_OK;
    et_blob file;
    et_path path;
    ET_TRY(open_file(&file, &path, section, notices, err));
    *hash = et_hash(file.data, file.size, *hash);
    et_blob_close(&file);
    return ET_OK;
}

et_status et_adopt_subwords(et_feature *feature, const et_subwords *subwords, et_error *err) {
    et_special_ids *special = &feature->special;
    feature->subwords = subwords;
    feature->labels = subwords->tokens;
    feature->classes = subwords->count;
    feature->tokenizer = ET_BY_SPACE;
    feature->shortest =
        feature->is_output ? 2 : (int)ET_MAX(subwords->before_count + subwords->after_count, 1);
    *special = subwords->special;
    if (special->padding < 0) special->padding = ET_MAX(special->end, 0);
    if (!feature->is_output) return ET_OK;
    if (special->start < 0) special->start = special->padding; /* as T5 starts */
    if (special->end >= 0) return ET_OK;
    return et_fail(err, ET_INVALID,
                   "the tokenizer has no token that ends a text, which the target '%s' needs", feature->name);
}

et_status et_fit_subwords(const et_fitting *first, et_error *err) {
    et_blob file;
    et_path path;
    const et_subwords *subwords;
    ET_TRY(open_file(&file, &path, first->section, first->notices, err));
    et_status status = et_subwords_parse(&subwords, (et_span){file.data, file.size}, first->pool, err);
    et_blob_close(&file);
    if (status == ET_INVALID) et_error_prefix(err, "%s", path.text);
    ET_TRY(status);
    for (const et_fitting *each = first; each; each = each->next_tied) {
        const char *prefix = et_get_text(each->section, "prefix");
        ET_TRY(et_fit_token_rules(each, err));
        ET_TRY(et_adopt_subwords(each->feature, subwords, err));
        each->feature->cleans_up = et_get_bool(each->section, CLEAN_UP_KEY);
        ET_ALLOC(each->feature->prefix, et_pool_printf(first->pool, "%s", prefix ? prefix : ""), err);
    }
    return ET_OK;
}

/* ---- Records: threads make them in blocks, a wave of blocks at a time ---- */

enum {
    BLOCK_LEVELS = 256,
    WAVE_BLOCKS = 64
};

typedef struct {
    const et_feature *feature;
    const et_cells *cells;
    const et_levels *levels;
    size_t room; /* for the text's own tokens */
    const int32_t *before, *after;
    size_t before_count, after_count;
    size_t first_block; /* of the wave */
    et_text *blocks;    /* [WAVE_BLOCKS] */
} encoding;

typedef struct {
    et_splitter *splitter;
    et_text text, item;
} workspace;

/* An input's list holds the parts of one text, and a target's its right answers. */
static void compose(const encoding *job, uint32_t level, workspace *work) {
    const et_feature *feature = job->feature;
    const char *cell = job->levels->missing[level] ? feature->fill_text : et_level_text(job->levels, level);
    bool is_unknown = job->levels->missing[level] && !strcmp(cell, ET_UNKNOWN_LABEL);
    bool is_list = job->cells->columns[0]->flags & ET_COLUMN_LISTS && *cell == '[';
    work->text.length = 0;
    et_text_puts(&work->text, feature->prefix);
    if (!is_list && !is_unknown) et_text_puts(&work->text, cell);
    for (size_t i = 0; is_list && !(i && feature->is_output) && et_list_next(&cell, &work->item); i++) {
        if (i) et_text_puts(&work->text, " ");
        et_text_append(&work->text, work->item.data, work->item.length);
    }
    if (feature->lowercase && !work->text.failed) et_lower_case(work->text.data + strlen(feature->prefix));
    if (is_unknown && feature->special.unknown >= 0)
        et_text_puts(&work->text, feature->labels[feature->special.unknown]);
}

static void put_words(et_text *out, const void *words, size_t count) {
    et_text_append(out, words, count * sizeof(uint32_t));
}

static et_status encode_level(const encoding *job, uint32_t level, workspace *work, et_text *out,
                              et_error *err) {
    const int32_t *ids;
    size_t count;
    et_error cause;
    compose(job, level, work);
    if (work->text.failed || work->item.failed) return et_fail_memory(err);
    et_status status = et_split_text(work->splitter, (et_span){work->text.data, work->text.length},
                                     job->room + 1, &ids, &count, &cause);
    if (status == ET_INVALID)
        return et_cell_fail(job->cells->table, job->cells->columns[0], et_first_row_of(job->levels, level),
                            err, "%s", cause.message);
    if (status != ET_OK) return et_fail_memory(err);
    uint32_t is_cut = count > job->room;
    count -= is_cut;
    if (!(job->before_count + count + job->after_count)) ids = &job->feature->special.padding, count = 1;
    put_words(out, &(uint32_t){(uint32_t)(job->before_count + count + job->after_count + 1)}, 1);
    put_words(out, job->before, job->before_count);
    put_words(out, ids, count);
    put_words(out, job->after, job->after_count);
    put_words(out, &is_cut, 1);
    return out->failed ? et_fail_memory(err) : ET_OK;
}

static et_status encode_block(void *user, size_t index, et_error *err) {
    const encoding *job = user;
    size_t first = (job->first_block + index) * BLOCK_LEVELS,
           end = ET_MIN(first + BLOCK_LEVELS, job->levels->count);
    et_text block = job->blocks[index]; /* neighbours would share a cache line */
    workspace work = {0};
    ET_ALLOC(work.splitter, et_splitter_new(job->feature->subwords), err);
    et_status status = ET_OK;
    block.length = 0;
    for (size_t level = first; level < end && status == ET_OK; level++)
        status = encode_level(job, (uint32_t)level, &work, &block, err);
    job->blocks[index] = block;
    et_splitter_free(work.splitter);
    et_text_free(&work.text);
    et_text_free(&work.item);
    return status;
}

static et_status write_records(const void *user, et_outlet *outlet, et_error *err) {
    encoding job = *(const encoding *)user;
    et_text blocks[WAVE_BLOCKS] = {0};
    size_t total = ((size_t)job.levels->count + BLOCK_LEVELS - 1) / BLOCK_LEVELS;
    et_status status = ET_OK;
    for (job.blocks = blocks; job.first_block < total && status == ET_OK; job.first_block += WAVE_BLOCKS) {
        size_t count = ET_MIN(total - job.first_block, WAVE_BLOCKS);
        status = et_run_tasks(job.cells->table->threads, count, encode_block, &job, err);
        for (size_t i = 0; i < count && status == ET_OK; i++)
            et_outlet_put(outlet, blocks[i].data, blocks[i].length);
    }
    for (size_t i = 0; i < WAVE_BLOCKS; i++) et_text_free(&blocks[i]);
    return status;
}

et_status et_view_subwords(et_records *out, et_shelf *shelf, const et_feature *feature, const et_cells *cells,
                           const et_levels *levels, int longest, et_error *err) {
    const et_subwords *subwords = feature->subwords;
    encoding job = {feature,
                    cells,
                    levels,
                    .before = subwords->before,
                    .after = subwords->after,
                    .before_count = subwords->before_count,
                    .after_count = subwords->after_count};
    if (feature->is_output)
        job.before = &feature->special.start, job.after = &feature->special.end,
        job.before_count = job.after_count = 1;
    if ((size_t)longest <= job.before_count + job.after_count)
        return et_fail(err, ET_INVALID,
                       "rows of %d tokens have no room for the text of '%s' in its tokenizer's template",
                       longest, feature->name);
    job.room = (size_t)longest - job.before_count - job.after_count;
    int rules[] = {feature->lowercase, feature->is_output, longest};
    uint64_t settings = et_hash(rules, sizeof rules, et_hash_column(cells->table, cells->columns[0]));
    settings = et_hash_text(feature->prefix, et_hash_text(feature->fill_text, settings));
    settings = et_hash(subwords->source.text, subwords->source.length, settings);
    return et_view_records(out, shelf, cells->table,
                           (et_derivation){"subwords", settings, .write = write_records, .user = &job}, err);
}
