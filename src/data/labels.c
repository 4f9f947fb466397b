#include "data/labels.h"

#include <math.h>

et_span et_exact_key(const char *text, bool lowercase, et_text *scratch) {
    scratch->length = 0;
    et_text_puts(scratch, text);
    if (scratch->failed) return et_span_of("");
    if (lowercase) et_lower_case(scratch->data);
    return (et_span){scratch->data, scratch->length};
}

/* Returns the new length. */
static size_t replace_no_break_spaces(char *text) {
    size_t length = 0;
    for (const char *at = text; *at; at++) {
        bool no_break = at[0] == '\xc2' && at[1] == '\xa0';
        text[length++] = no_break ? ' ' : *at;
        at += no_break;
    }
    return length;
}

et_span et_loose_key(const char *text, et_text *scratch) {
    et_span key = et_exact_key(text, true, scratch);
    if (scratch->failed) return key;
    key.length = replace_no_break_spaces(scratch->data);
    key.length -= key.length > 1 && key.text[key.length - 1] == '.';
    double value;
    /* Longer numbers are identifiers, whose last digits a double would lose. */
    if (!(et_parse_number(key, '.', &value) || et_parse_number(key, ',', &value)) || fabs(value) >= 1e15)
        return key;
    value += 0.0;
    scratch->length = 0;
    et_text_append(scratch, "", 1); /* no text starts so */
    et_text_append(scratch, (const char *)&value, sizeof value);
    return scratch->failed ? et_span_of("") : (et_span){scratch->data, scratch->length};
}

enum {
    NO_MATCH = -1
};

static bool add_key(et_label_index *index, et_span key, int32_t id) {
    uint32_t known = index->keys.count;
    int32_t place = et_dictionary_add(&index->keys, key);
    if (place >= 0) index->ids[place] = (uint32_t)place == known ? id : NO_MATCH;
    return place >= 0;
}

static int32_t look_up(const et_label_index *index, et_span key) {
    int32_t place = et_dictionary_find(&index->keys, key);
    return place < 0 ? NO_MATCH : index->ids[place];
}

et_status et_matcher_open(et_matcher *self, const et_feature *feature, et_error *err) {
    *self = (et_matcher){.feature = feature};
    ET_NEW(&self->pool, self->exact.ids, feature->classes, err);
    ET_NEW(&self->pool, self->loose.ids, feature->classes, err);
    for (int32_t id = feature->has_unknown; id < feature->classes; id++) {
        const char *label = feature->labels[id];
        if (!*label) continue;
        if (!add_key(&self->exact, et_span_of(label), id) ||
            !add_key(&self->loose, et_loose_key(label, &self->scratch), id))
            return et_fail_memory(err);
    }
    return ET_OK;
}

void et_matcher_close(et_matcher *self) {
    et_dictionary_free(&self->exact.keys);
    et_dictionary_free(&self->loose.keys);
    et_text_free(&self->scratch);
    et_pool_free(&self->pool);
}

/* Where the labels are words for false and true, any such word matches. Where training saw one value only,
 * the other label is empty and takes the rest. */
static int32_t match_binary(const et_feature *feature, const char *text) {
    int first = et_parse_truth(feature->labels[0]), second = et_parse_truth(feature->labels[1]);
    int truth = et_parse_truth(text);
    if (first + second == 1 && truth >= 0) return truth == second;
    return *feature->labels[0] ? NO_MATCH : 0;
}

et_match et_match_label(et_matcher *self, const char *text, bool is_missing, int32_t *id) {
    const et_feature *feature = self->feature;
    *id = look_up(&self->exact, et_exact_key(text, feature->lowercase, &self->scratch));
    if (*id != NO_MATCH) return ET_MATCH_KNOWN;
    if (is_missing) {
        *id = feature->fill_id;
        return ET_MATCH_KNOWN;
    }
    *id = look_up(&self->loose, et_loose_key(text, &self->scratch));
    if (*id != NO_MATCH) return ET_MATCH_RESPELT;
    if (feature->type == ET_BINARY) {
        *id = match_binary(feature, text);
        return *id == NO_MATCH ? ET_MATCH_THIRD_VALUE : ET_MATCH_KNOWN;
    }
    if (feature->has_unknown) *id = 0;
    return ET_MATCH_UNSEEN;
}

/* How many distinct values met some fate, and the first of them. */
typedef struct {
    uint32_t count, level;
} tally;

static void note(tally *values, uint32_t level) {
    if (!values->count++) values->level = level;
}

static et_status match_levels(et_matcher *self, const et_table *table, const et_column *column,
                              const et_levels *levels, int32_t *ids, const et_notices *notices,
                              et_error *err) {
    const et_feature *feature = self->feature;
    tally respelt = {0}, unseen = {0};
    for (uint32_t level = 0; level < levels->count; level++) {
        const char *text = et_level_text(levels, level);
        et_match match = et_match_label(self, text, levels->missing[level], &ids[level]);
        if (self->scratch.failed) return et_fail_memory(err);
        if (match == ET_MATCH_THIRD_VALUE)
            return et_cell_fail(
                table, column, et_first_row_of(levels, level), err,
                "'%.60s' is a third value beside '%.60s' and '%.60s'; correct it, or give the "
                "feature the type category",
                text, feature->labels[0], feature->labels[1]);
        if (match == ET_MATCH_RESPELT) note(&respelt, level);
        if (match == ET_MATCH_UNSEEN) note(&unseen, level);
    }
    if (respelt.count)
        et_notice(notices, "%s: column '%s': took '%.60s' for '%.60s'%s", table->path, column->name,
                  et_level_text(levels, respelt.level), feature->labels[ids[respelt.level]],
                  respelt.count > 1 ? ", and the like" : "");
    if (unseen.count)
        et_notice(notices,
                  "%s: column '%s': values that training did not learn (%u, such as '%.60s') count as %s",
                  table->path, column->name, unseen.count, et_level_text(levels, unseen.level),
                  feature->has_unknown ? "unknown" : "wrong predictions");
    return ET_OK;
}

et_status et_match_labels(const et_feature *feature, const et_table *table, const et_column *column,
                          const et_levels *levels, int32_t *ids, const et_notices *notices, et_error *err) {
    et_matcher self;
    et_status status = et_matcher_open(&self, feature, err);
    if (status == ET_OK) status = match_levels(&self, table, column, levels, ids, notices, err);
    et_matcher_close(&self);
    return status;
}
