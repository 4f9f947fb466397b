/* Reads and writes tokenizer.json. */
#include "base/file.h"
#include "base/json.h"
#include "data/subwords/rules.h"

enum {
    LONGEST_TEMPLATE = 16
};

et_status et_read_step_type(const json_t *step, const char *types, int *out, et_error *err) {
    const char *type = et_get_text(step, "type");
    if (!type) return et_refuse_key("type", err);
    *out = et_get_choice(step, "type", types);
    return *out >= 0
               ? ET_OK
               : et_fail(err, ET_INVALID, "the type '%.80s' is not supported; these are: %s", type, types);
}

et_status et_read_span(et_subword_reader *reader, const json_t *object, const char *key, et_span *out,
                       et_error *err) {
    const json_t *value = et_get(object, key);
    if (!json_is_string(value)) return et_refuse_key(key, err);
    out->length = json_string_length(value);
    ET_ALLOC(out->text, et_pool_copy(reader->pool, json_string_value(value), out->length + 1, 1), err);
    return ET_OK;
}

static et_status read_id(const et_subword_reader *reader, const json_t *value, int32_t *out, et_error *err) {
    json_int_t id = json_integer_value(value);
    if (!json_is_integer(value) || id < 0 || id >= reader->subwords->count)
        return et_fail(err, ET_INVALID, "an id is missing, or is not the vocabulary's");
    *out = (int32_t)id;
    return ET_OK;
}

/* ---- Added tokens ---- */

static et_status read_added_token(et_subword_reader *reader, const json_t *item, et_added_token *token,
                                  et_span *content, et_error *err) {
    *token = (et_added_token){0, et_get_bool(item, "single_word"), et_get_bool(item, "lstrip"),
                              et_get_bool(item, "rstrip")};
    ET_TRY(read_id(reader, et_get(item, "id"), &token->id, err));
    ET_TRY(et_read_span(reader, item, "content", content, err));
    reader->tokens[token->id] = content->text;
    reader->rules->is_special[token->id] = et_get_bool(item, "special");
    if (!et_get_bool(item, "normalized")) return ET_OK;
    et_splitter *splitter;
    ET_ALLOC(splitter, et_splitter_new(reader->subwords), err);
    et_span normal = et_normalize(splitter, *content);
    const char *copy =
        splitter->failed ? NULL : et_pool_printf(reader->pool, "%.*s", (int)normal.length, normal.text);
    et_splitter_free(splitter);
    if (!copy) return et_fail_memory(err);
    *content = et_span_of(copy);
    return ET_OK;
}

static et_status read_added_tokens(et_subword_reader *reader, const json_t *list, et_error *err) {
    et_subword_rules *rules = reader->rules;
    size_t count = json_array_size(list), bytes = 0;
    et_span *contents;
    if (list && !json_is_array(list)) return et_fail(err, ET_INVALID, "expected a list");
    ET_NEW(reader->pool, contents, count, err);
    ET_NEW(reader->pool, rules->added, count, err);
    ET_NEW(reader->pool, rules->is_special, reader->subwords->count, err);
    for (size_t i = 0; i < count; i++) {
        ET_TRY(read_added_token(reader, json_array_get(list, i), &rules->added[i], &contents[i], err));
        bytes += contents[i].length;
    }
    ET_TRY(et_trie_init(&rules->added_raw, bytes, reader->pool, err));
    ET_TRY(et_trie_init(&rules->added_normalized, bytes, reader->pool, err));
    for (size_t i = 0; i < count; i++) {
        bool normalized = et_get_bool(json_array_get(list, i), "normalized");
        et_trie_add(normalized ? &rules->added_normalized : &rules->added_raw, contents[i], (int32_t)i);
    }
    return ET_OK;
}

/* ---- The template ---- */

static et_status add_to_template(et_subword_reader *reader, const json_t *id, bool is_after, et_error *err) {
    et_subwords *subwords = reader->subwords;
    size_t *count = is_after ? &subwords->after_count : &subwords->before_count;
    if (*count == LONGEST_TEMPLATE) return et_fail(err, ET_INVALID, "the template is too long");
    return read_id(reader, id, (int32_t *)(is_after ? subwords->after : subwords->before) + (*count)++, err);
}

static et_status read_template(et_subword_reader *reader, const json_t *step, et_error *err) {
    const json_t *items = et_get(step, "single");
    int texts = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const char *name = et_get_text(et_get(item, "SpecialToken"), "id");
        const json_t *ids =
            name ? et_get(et_get(et_get(step, "special_tokens"), name), "ids") : et_get(item, "ids");
        if (et_get(item, "Sequence") || et_get(item, "seq"))
            texts++;
        else if (!json_is_array(ids))
            return et_refuse_key("special_tokens", err);
        for (size_t k = 0; k < json_array_size(ids); k++)
            ET_TRY(add_to_template(reader, json_array_get(ids, k), texts, err));
    }
    return texts == 1 ? ET_OK : et_refuse_key("single", err);
}

static et_status read_processor(et_subword_reader *reader, const json_t *step, et_error *err) {
    int type;
    ET_TRY(
        et_read_step_type(step, "ByteLevel TemplateProcessing BertProcessing RobertaProcessing", &type, err));
    if (et_text_is(step, "type", "ByteLevel")) return ET_OK; /* it changes only offsets */
    if (reader->subwords->before_count || reader->subwords->after_count)
        return et_fail(err, ET_INVALID, "more than one template is not supported");
    if (et_text_is(step, "type", "TemplateProcessing")) return read_template(reader, step, err);
    ET_TRY(add_to_template(reader, json_array_get(et_get(step, "cls"), 1), false, err));
    return add_to_template(reader, json_array_get(et_get(step, "sep"), 1), true, err);
}

/* The special token with one of these lower-case names, or -1. */
static int32_t find_special(const et_subwords *subwords, const char *names) {
    for (int32_t id = 0; id < subwords->count; id++)
        if (subwords->rules->is_special[id] && et_span_is_one_of(et_span_of(subwords->tokens[id]), names))
            return id;
    return -1;
}

static et_special_ids special_ids(const et_subwords *subwords) {
    return (et_special_ids){.start = subwords->before_count ? subwords->before[0] : -1,
                            .end = subwords->after_count
                                       ? subwords->after[subwords->after_count - 1]
                                       : find_special(subwords, "</s> [sep] <eos> <|endoftext|>"),
                            .padding = find_special(subwords, "<pad> [pad]"),
                            .unknown = subwords->rules->unknown >= 0 ? subwords->rules->unknown
                                                                     : find_special(subwords, "<unk> [unk]")};
}

/* ---- The whole ---- */

/* A section is nothing, a step, or a Sequence with more of them under the key `list`. */
static et_status read_steps(et_subword_reader *reader, const json_t *step, const char *list,
                            et_step_reader *read, et_error *err) {
    if (!step || json_is_null(step)) return ET_OK;
    if (!et_text_is(step, "type", "Sequence")) return read(reader, step, err);
    const json_t *steps = et_get(step, list);
    if (!json_is_array(steps)) return et_refuse_key(list, err);
    for (size_t i = 0; i < json_array_size(steps); i++)
        ET_TRY(read_steps(reader, json_array_get(steps, i), list, read, err));
    return ET_OK;
}

/* Ids may skip some, but not so many that a small file asks for much memory. */
static et_status count_ids(et_subword_reader *reader, const json_t *root, et_error *err) {
    json_t *vocabulary = json_object_get(et_get(root, "model"), "vocab"), *value;
    const json_t *added = et_get(root, "added_tokens");
    const char *token;
    int64_t listed = (int64_t)(json_array_size(vocabulary) + json_object_size(vocabulary)), last = listed - 1;
    if (!listed) return et_refuse_key("model.vocab", err);
    json_object_foreach(vocabulary, token, value) last = ET_MAX(last, json_integer_value(value));
    for (size_t i = 0; i < json_array_size(added); i++)
        last = ET_MAX(last, et_get_int(json_array_get(added, i), "id"));
    if (last >= ET_MIN(ET_MOST_IDS, 2 * listed + (int64_t)json_array_size(added) + 65536))
        return et_fail(err, ET_INVALID, "the id %lld is too large", (long long)last);
    reader->subwords->count = (int32_t)last + 1;
    ET_NEW(reader->pool, reader->tokens, last + 1, err);
    for (int64_t id = 0; id <= last; id++) reader->tokens[id] = "";
    reader->subwords->tokens = reader->tokens;
    return ET_OK;
}

/* Truncation and padding are not read: as in transformers, they are the caller's to choose. */
static et_status read_sections(et_subword_reader *reader, const json_t *root, et_error *err) {
    static const struct {
        const char *key, *list;
        et_step_reader *read;
    } sections[] = {{"model", NULL, et_read_subword_model},
                    {"normalizer", "normalizers", et_read_normalizer},
                    {"added_tokens", NULL, read_added_tokens},
                    {"piece_normalizer", "normalizers", et_read_piece_normalizer},
                    {"pre_tokenizer", "pretokenizers", et_read_word_cutter},
                    {"model", NULL, et_read_byte_level},
                    {"post_processor", "processors", read_processor},
                    {"decoder", "decoders", et_read_subword_decoder}};
    if (et_get(root, "version") && et_get_choice(root, "version", "1.0 2.0") < 0)
        return et_fail(err, ET_INVALID, "the format's version is neither 1.0 nor 2.0");
    ET_TRY(count_ids(reader, root, err));
    for (size_t i = 0; i < ET_COUNT(sections); i++) {
        const json_t *section = et_get(root, sections[i].key);
        et_status status = sections[i].list
                               ? read_steps(reader, section, sections[i].list, sections[i].read, err)
                               : sections[i].read(reader, section, err);
        if (status == ET_INVALID) et_error_prefix(err, "%s", sections[i].key);
        ET_TRY(status);
    }
    reader->subwords->special = special_ids(reader->subwords);
    return ET_OK;
}

et_status et_subwords_parse(const et_subwords **out, et_span json, et_pool *pool, et_error *err) {
    et_subword_reader reader = {.pool = pool};
    ET_NEW(pool, reader.subwords, 1, err);
    ET_NEW(pool, reader.rules, 1, err);
    *reader.subwords = (et_subwords){.source.length = json.length, .rules = reader.rules};
    ET_ALLOC(reader.subwords->source.text, et_pool_copy(pool, json.text, json.length, 1), err);
    ET_NEW(pool, reader.subwords->before, LONGEST_TEMPLATE, err);
    ET_NEW(pool, reader.subwords->after, LONGEST_TEMPLATE, err);
    json_t *root;
    ET_TRY(et_json_parse(&root, json.text, json.length, err));
    et_status status = read_sections(&reader, root, err);
    json_decref(root);
    *out = status == ET_OK ? reader.subwords : NULL;
    return status;
}

static const char *token_or_null(const et_subwords *subwords, int32_t id) {
    return id < 0 ? NULL : subwords->tokens[id];
}

et_status et_subwords_export(const et_subwords *subwords, int longest, bool cleans_up, const char *folder,
                             et_error *err) {
    et_path path;
    ET_TRY(et_path_join(&path, folder, "tokenizer.json", err));
    ET_TRY(et_write_file(path.text, subwords->source.text, subwords->source.length, err));
    ET_TRY(et_path_join(&path, folder, "tokenizer_config.json", err));
    /* A model's own class would replace some of the file's rules by its defaults. */
    et_special_ids special = subwords->special;
    json_t *config = json_pack(
        "{ss si sb s[ss] ss* ss* ss* ss*}", "tokenizer_class", "PreTrainedTokenizerFast", "model_max_length",
        longest, "clean_up_tokenization_spaces", cleans_up, "model_input_names", "input_ids",
        "attention_mask", "bos_token", token_or_null(subwords, special.start), "eos_token",
        token_or_null(subwords, special.end), "pad_token", token_or_null(subwords, special.padding),
        "unk_token", token_or_null(subwords, special.unknown));
    et_status status = config ? et_json_save(config, path.text, err) : et_fail_memory(err);
    json_decref(config);
    return status;
}
