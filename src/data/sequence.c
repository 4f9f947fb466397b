#include "data/sequence.h"

#include "data/binding.h"

uint32_t et_sequence_length(const et_source *source, const et_feature *feature, uint32_t row) {
    const et_binding *bound = et_binding_of(source, feature);
    if (!et_has_tokens(feature)) return et_series_length(bound, row);
    size_t length;
    et_row_tokens(bound, row, &length);
    return (uint32_t)length;
}

void et_sequence_tokens(const et_source *source, const et_feature *feature, uint32_t row, uint32_t first,
                        uint32_t count, int32_t *out) {
    size_t length;
    const int32_t *ids = et_row_tokens(et_binding_of(source, feature), row, &length);
    for (size_t i = 0; i < count; i++)
        out[i] = first + i < length ? ids[first + i] : feature->special.padding;
}

void et_sequence_steps(const et_source *source, const et_feature *feature, uint32_t row, float *out) {
    const et_binding *bound = et_binding_of(source, feature);
    et_series_steps(bound, row, et_series_length(bound, row), out);
}

size_t et_sequence_references(const et_source *source, const et_feature *feature, uint32_t row,
                              et_text *out) {
    const et_binding *bound = et_binding_of(source, feature);
    uint32_t level = bound->codes[et_stand_in(bound, row)];
    const char *text =
        bound->levels.missing[level] ? feature->fill_text : et_level_text(&bound->levels, level);
    bool is_list = bound->cells.columns[0]->flags & ET_COLUMN_LISTS && *text == '[';
    size_t count = 1;
    et_text item = {0};
    out->length = 0;
    et_text_puts(out, is_list ? "" : text);
    for (size_t i = 0; is_list && et_list_next(&text, &item); i++) {
        if (i && feature->type == ET_SEQUENCE) et_text_puts(out, et_token_separator(feature->tokenizer));
        if (i && feature->type == ET_TEXT) et_text_append(out, "", 1), count++;
        if (item.length) et_text_puts(out, item.data);
    }
    out->failed |= item.failed;
    et_text_free(&item);
    return count;
}

/* A row's own steps or tokens, so without a start and an end. */
static size_t count_kept(const et_binding *bound, uint32_t row, bool *is_cut) {
    if (!et_has_tokens(bound->feature)) {
        *is_cut = et_series_is_cut(bound, row);
        return et_series_length(bound, row);
    }
    size_t length;
    const int32_t *ids = et_row_tokens(bound, row, &length);
    *is_cut = ids[length - 1] != ET_END_TOKEN;
    return length - (*is_cut ? 1 : 2);
}

et_status et_check_row_tags(const et_source *source, const et_feature *input, const et_feature *tags,
                            uint32_t row, et_error *err) {
    if (input->subwords || tags->subwords)
        return et_fail(err, ET_INVALID,
                       "'%s' cannot be tags of '%s', since a pretrained tokenizer cuts words into pieces",
                       tags->name, input->name);
    if (!et_gather_presence(source, tags, &row, 1, NULL, 1)) return ET_OK;
    const et_binding *bound = et_binding_of(source, tags);
    bool steps_cut, tags_cut;
    size_t steps = count_kept(et_binding_of(source, input), row, &steps_cut);
    size_t count = count_kept(bound, row, &tags_cut);
    if (steps == count || (steps < count ? steps_cut : tags_cut)) return ET_OK;
    return et_cell_fail(bound->cells.table, bound->cells.columns[0], row, err,
                        "%zu tags for %zu steps of '%s'; a tagger needs one for each, so check the data and "
                        "the features' tokenizers",
                        count, steps, input->name);
}
