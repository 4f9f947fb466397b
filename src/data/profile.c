#include "data/profile.h"

#include "data/date.h"
#include "data/dictionary.h"
#include "data/fit.h"
#include "data/image_feature.h"
#include "data/labels.h"

#include <math.h>
#include <string.h>

enum {
    FEW_VALUES = 20,
    MOST_NAMED_CLASSES = 1000,
    FEWEST_IDENTIFIERS = 8,
    MOST_SURVEYED = 1 << 14, /* distinct values */
    MOST_LISTS_SURVEYED = 1000,
    FEWEST_SIGNAL_STEPS = 16
};

/* The last word of customer_id, "Customer ID" or customerID. */
static bool name_ends_in(const char *name, const char *words) {
    const char *end = name + strlen(name), *start = end;
    while (start > name && et_is_letter(start[-1])) {
        start--;
        if (start > name && *start < 'a' && start[-1] >= 'a') break;
    }
    return start < end && et_span_is_one_of((et_span){start, (size_t)(end - start)}, words);
}

static bool is_named_as_identifier(const et_column *column) {
    return column->flags & ET_COLUMN_UNNAMED || !strcmp(column->name, "Unnamed: 0") ||
           name_ends_in(column->name, "id uid uuid key");
}

typedef struct {
    uint32_t present;
    double least, greatest;
    bool whole, two_values, counts_rows;
} number_facts;

/* Stops once the numbers are plainly amounts. Whole ones are, unless they `may_be_labels`. */
static number_facts survey_numbers(const double *numbers, uint32_t rows, bool may_be_labels) {
    number_facts facts = {0,    INFINITY, -INFINITY,
                          true, true,     rows >= FEWEST_IDENTIFIERS && (numbers[0] == 0 || numbers[0] == 1)};
    for (uint32_t row = 0; row < rows; row++) {
        double value = numbers[row];
        facts.counts_rows &= value == numbers[0] + row;
        if (isnan(value)) continue;
        facts.present++;
        facts.two_values &= facts.least >= facts.greatest || value == facts.least || value == facts.greatest;
        facts.whole &= fabs(value) >= 0x1p53 || value == (double)(int64_t)value;
        facts.least = ET_MIN(facts.least, value);
        facts.greatest = ET_MAX(facts.greatest, value);
        if (!facts.two_values && !facts.counts_rows && !(facts.whole && may_be_labels)) break;
    }
    facts.two_values &= facts.least < facts.greatest;
    return facts;
}

/* Counts the values whose hash is at most `highest`, as far as half of the zeroed `slots` can hold them. */
static uint32_t count_hashes(const double *numbers, uint32_t rows, uint64_t highest, uint64_t *slots,
                             size_t slot_count) {
    uint32_t count = 0;
    for (uint32_t row = 0; row < rows && count < slot_count / 2; row++) {
        uint64_t bits;
        memcpy(&bits, &(double){numbers[row] + 0.0}, sizeof bits);
        uint64_t hash = et_random_bits(0, bits), slot = hash & (slot_count - 1);
        if (hash > highest || isnan(numbers[row])) continue;
        while (slots[slot] && slots[slot] != hash) slot = (slot + 1) & (slot_count - 1);
        count += !slots[slot];
        slots[slot] = hash;
    }
    return count;
}

/* Exact up to twice MOST_SURVEYED, and beyond that estimated from the values with the lowest hashes. */
static et_status count_distinct(const double *numbers, uint32_t rows, et_pool *pool, uint32_t *out,
                                et_error *err) {
    size_t slot_count = 4;
    while (slot_count / 2 <= rows && slot_count < 4 * MOST_SURVEYED) slot_count *= 2;
    uint64_t *slots;
    ET_NEW(pool, slots, slot_count, err);
    *out = count_hashes(numbers, rows, UINT64_MAX, slots, slot_count);
    if (*out < slot_count / 2) return ET_OK;
    uint32_t thinning = rows / MOST_SURVEYED + 1;
    memset(slots, 0, slot_count * sizeof *slots);
    uint32_t estimate = thinning * count_hashes(numbers, rows, UINT64_MAX / thinning, slots, slot_count);
    *out = ET_MAX(*out, estimate);
    return ET_OK;
}

/* Classes are numbered from 0 or 1 without gaps, or named as such. Grades and amounts seldom are. */
static void judge_whole_target(const et_column *column, number_facts facts, uint32_t distinct,
                               et_profile *out) {
    bool named = name_ends_in(column->name, "label labels class category") && distinct <= MOST_NAMED_CLASSES;
    bool numbered = (facts.least == 0 || facts.least == 1) && facts.greatest - facts.least + 1 == distinct;
    if (distinct > facts.present / 2 || (distinct > FEW_VALUES && !named)) return;
    out->whole_values = distinct;
    if (named || numbered) out->type = ET_CATEGORY;
}

static et_status profile_numbers(const et_table *table, const et_column *column, bool is_target,
                                 et_pool *pool, et_profile *out, et_error *err) {
    bool may_be_labels = is_target || column->flags & ET_COLUMN_CLASSES || is_named_as_identifier(column);
    number_facts facts = survey_numbers(column->numbers, table->rows, may_be_labels);
    bool truth_values = facts.greatest == 1 && (facts.least == 0 || facts.least == -1);
    *out = (et_profile){.type = facts.two_values && (is_target || truth_values) ? ET_BINARY : ET_NUMBER};
    /* One value among missing cells still tells rows apart. */
    if (!facts.present || (facts.least == facts.greatest && (is_target || facts.present == table->rows)))
        out->content = ET_CONSTANT;
    if (out->content != ET_USEFUL || out->type == ET_BINARY || !facts.whole) return ET_OK;
    if (column->flags & ET_COLUMN_CLASSES) {
        out->type = ET_CATEGORY;
        return ET_OK;
    }
    if (!is_target && facts.counts_rows) out->content = ET_ROW_NUMBER;
    if (!is_target && !is_named_as_identifier(column)) return ET_OK;
    uint32_t distinct;
    ET_TRY(count_distinct(column->numbers, table->rows, pool, &distinct, err));
    if (is_target)
        judge_whole_target(column, facts, distinct, out);
    else if (distinct > facts.present / 2 && (distinct > FEW_VALUES || distinct == table->rows))
        out->content = ET_IDENTIFIER;
    return ET_OK;
}

/* Digits that are a name rather than an amount: 007, or more of them than a double holds. */
static bool holds_codes(const et_table *table, const et_column *column) {
    bool found = false;
    for (uint32_t level = 0; level < column->levels.count; level++) {
        const char *text = et_level_text(&column->levels, level);
        size_t digits = strspn(text, "0123456789");
        if (text[digits] && !column->levels.missing[level]) return false;
        found |= !text[digits] && (digits > 15 || (digits > 1 && *text == '0'));
    }
    for (uint32_t row = 0; found && row < table->rows; row++) {
        uint32_t code = column->levels.codes[row];
        if (code & ET_PLAIN_CODE && (et_plain_decimals(code) || column->numbers[row] < 0)) return false;
    }
    return found;
}

/* Counts of cells, except for `distinct` and `distinct_numbers`. */
typedef struct {
    uint32_t present, distinct, distinct_numbers;
    uint32_t numbers, measures, dates, vectors, phrases, truths[2];
    double words, lower_words; /* in all cells: words between spaces, and those that begin with no capital */
} text_facts;

/* Characters of the scripts that put no space between words: Chinese, Japanese and Thai. */
static size_t count_unspaced(const char *text) {
    size_t count = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        count += (*at >= 0xE3 && *at <= 0xE9) || (*at == 0xE0 && (at[1] == 0xB8 || at[1] == 0xB9));
    return count;
}

bool et_lacks_spaces(const et_column *column) {
    const et_levels *levels = &column->levels;
    size_t size = ET_MIN(levels->count, MOST_SURVEYED), characters = 0, spaces = 0;
    for (size_t i = 0; i < size; i++) {
        const char *text = et_level_text(levels, (uint32_t)et_sampled_place(i, size, levels->count));
        characters += count_unspaced(text);
        for (; *text; text++) spaces += *text == ' ';
    }
    return characters > 4 * spaces;
}

static void count_words(const char *text, uint32_t cells, text_facts *facts) {
    double joined = (double)count_unspaced(text) / 4 * cells; /* few enough that names stay short of prose */
    facts->words += joined;
    facts->lower_words += joined;
    for (text += strspn(text, " "); *text; text += strspn(text, " ")) {
        text += strspn(text, "[(\"'");
        bool lower = (*text >= 'a' && *text <= 'z') || *text & 0x80;
        facts->words += lower || et_is_letter(*text) ? cells : 0;
        facts->lower_words += lower ? cells : 0;
        text += strcspn(text, " ");
    }
}

/* Sentences, unlike names and addresses, are long or mostly in lower case. */
static bool is_prose(text_facts facts) {
    double mean = facts.words / ET_MAX(facts.present, 1);
    return mean >= 8 || (mean >= 4 && facts.lower_words >= facts.words / 2);
}

static void survey_text(const char *text, uint32_t cells, text_facts *facts) {
    double value;
    et_span span = et_span_of(text);
    int truth = et_parse_truth(text), spaces = 0;
    for (const char *at = text; (at = strchr(at, ' ')) && spaces < 2; at++) spaces++;
    facts->present += cells;
    facts->distinct++;
    count_words(text, cells, facts);
    if (truth >= 0) facts->truths[truth] += cells;
    if (et_parse_number(span, '.', &value) || et_parse_number(span, ',', &value)) {
        facts->numbers += cells;
        facts->distinct_numbers++;
    } else if (et_parse_date(text, true, &value) || et_parse_date(text, false, &value)) {
        facts->dates += cells;
    } else if (et_parse_vector(text, NULL, 0) > 1) {
        facts->vectors += cells;
    } else if (spaces == 1 && et_parse_number((et_span){text, strcspn(text, " ")}, '.', &value)) {
        facts->measures += cells;
    } else if (spaces == 2) {
        facts->phrases += cells;
    }
}

/* Whether the levels are two values, apart from how they are spelt. */
static et_status has_two_values(const et_levels *levels, bool *out, et_error *err) {
    et_text keys[3] = {0};
    et_span known[3];
    size_t count = 0;
    for (uint32_t level = 0; level < levels->count && count < 3; level++) {
        if (levels->missing[level]) continue;
        known[count] = et_loose_key(et_level_text(levels, level), &keys[count]);
        bool fresh = true;
        for (size_t i = 0; i < count; i++) fresh &= !et_same_span(known[i], known[count]);
        count += fresh;
    }
    bool failed = keys[0].failed || keys[1].failed || keys[2].failed;
    for (size_t i = 0; i < 3; i++) et_text_free(&keys[i]);
    *out = count == 2;
    return failed ? et_fail_memory(err) : ET_OK;
}

/* A few stray cells must not turn numbers into classes: the type stays, and the first of them is refused. */
static bool is_nearly_all(uint32_t part, text_facts facts) {
    return part > facts.present / 2 && facts.present - part <= ET_MAX(1, facts.present / 20);
}

static et_profile judge_text(const et_column *column, text_facts facts, uint32_t rows, bool is_target) {
    bool mostly_distinct = facts.distinct > facts.present / 2 &&
                           (facts.distinct > FEW_VALUES ||
                            (facts.distinct == facts.present && facts.distinct >= FEWEST_IDENTIFIERS));
    bool many_numbers = facts.distinct_numbers > FEW_VALUES || facts.distinct_numbers > facts.present / 2;
    bool identifier = mostly_distinct && is_named_as_identifier(column);
    if (facts.distinct == 1 && (is_target || facts.present == rows))
        return (et_profile){ET_CONSTANT, ET_CATEGORY, 0};
    if (facts.truths[0] && facts.truths[1] && facts.truths[0] + facts.truths[1] == facts.present)
        return (et_profile){ET_USEFUL, ET_BINARY, 0};
    if (column->kind == ET_COLUMN_TEXT && !identifier &&
        (facts.numbers == facts.present || (many_numbers && is_nearly_all(facts.numbers, facts))))
        return (et_profile){ET_USEFUL, ET_NUMBER, 0};
    if (is_nearly_all(facts.vectors, facts)) return (et_profile){ET_USEFUL, ET_VECTOR, 0};
    if (is_nearly_all(facts.dates, facts)) return (et_profile){ET_USEFUL, ET_DATE, 0};
    if (is_prose(facts) && !identifier && (mostly_distinct || facts.distinct > MOST_NAMED_CLASSES))
        return (et_profile){ET_USEFUL, ET_TEXT, 0};
    if (!mostly_distinct) return (et_profile){ET_USEFUL, ET_CATEGORY, 0};
    if (is_nearly_all(facts.measures, facts)) return (et_profile){ET_MEASURE, ET_CATEGORY, 0};
    return facts.phrases > facts.present / 2 ? (et_profile){ET_FREE_TEXT, ET_TEXT, 0}
                                             : (et_profile){ET_IDENTIFIER, ET_CATEGORY, 0};
}

/* Row numbers of which a few are damaged. */
static bool mostly_counts_rows(const et_levels *levels, uint32_t rows) {
    uint32_t matches = 0;
    uint32_t size = ET_MIN(rows, MOST_SURVEYED);
    for (uint32_t i = 0; i < size; i++) {
        size_t row = et_sampled_place(i, size, rows);
        double value;
        matches += et_parse_number(et_span_of(et_level_text(levels, levels->codes[row])), '.', &value) &&
                   (value == (double)row || value == (double)row + 1);
    }
    return rows >= FEWEST_IDENTIFIERS && size - matches <= ET_MAX(1, size / 20);
}

static et_status survey_levels(const et_levels *levels, uint32_t rows, et_pool *pool, text_facts *facts,
                               et_error *err) {
    if (levels->count > MOST_SURVEYED) {
        for (size_t i = 0; i < MOST_SURVEYED; i++) {
            uint32_t level = levels->codes[et_sampled_place(i, MOST_SURVEYED, rows)];
            if (!levels->missing[level]) survey_text(et_level_text(levels, level), 1, facts);
        }
        facts->distinct = ET_MAX((uint32_t)((uint64_t)levels->count * MOST_SURVEYED / rows), FEW_VALUES + 1);
        return ET_OK;
    }
    uint32_t *counts;
    ET_NEW(pool, counts, levels->count, err);
    for (uint32_t row = 0; row < rows; row++) counts[levels->codes[row]]++;
    for (uint32_t level = 0; level < levels->count; level++)
        if (!levels->missing[level]) survey_text(et_level_text(levels, level), counts[level], facts);
    return ET_OK;
}

/* Lists of numbers that nearly all have one length stay vectors, so that the first other one is refused. */
static bool varies_in_length(const et_column *column, uint32_t rows) {
    uint64_t leader = 0;
    uint32_t lead = 0, present = 0, others = 0;
    for (int pass = 0; pass < 2 && !column->width; pass++) { /* a majority vote, and its count */
        for (uint32_t row = 0; row < rows; row++) {
            if (et_cell_is_missing(column, row)) continue;
            uint64_t length = column->offsets[row + 1] - column->offsets[row];
            if (pass == 0 && !lead) leader = length;
            if (pass == 0) lead = length == leader ? lead + 1 : lead - 1;
            present += pass == 1;
            others += pass == 1 && length != leader;
        }
    }
    return others > ET_MAX(1, present / 20);
}

/* Lists of labels are sets. Those whose items seldom recur hold sentences or identifiers. */
static et_status judge_lists(const et_levels *levels, et_profile *out, et_error *err) {
    et_tokens tokens = {0};
    et_dictionary seen = {0};
    size_t size = ET_MIN(levels->count, MOST_LISTS_SURVEYED), items = 0, phrases = 0;
    bool failed = false;
    for (size_t i = 0; i < size && !failed; i++) {
        uint32_t level = (uint32_t)et_sampled_place(i, size, levels->count);
        et_tokens_start(&tokens, et_level_text(levels, level), true);
        for (; !levels->missing[level] && !failed && et_tokens_next(&tokens); items++) {
            failed = et_dictionary_add(&seen, (et_span){tokens.token.data, tokens.token.length}) < 0;
            phrases += strchr(tokens.token.data, ' ') != strrchr(tokens.token.data, ' ');
        }
    }
    bool prose = out->content == ET_USEFUL && out->type == ET_TEXT, are_phrases = phrases > items / 2;
    bool unique =
        seen.count > FEW_VALUES && seen.count > items - items / 20 && (prose || out->content != ET_USEFUL);
    if (are_phrases && (unique || (prose && seen.count > items / 2)))
        *out = (et_profile){prose ? ET_USEFUL : ET_FREE_TEXT, ET_TEXT, 0};
    else
        *out = (et_profile){unique ? ET_IDENTIFIER : ET_USEFUL, ET_SET, 0};
    failed |= tokens.token.failed;
    et_dictionary_free(&seen);
    et_text_free(&tokens.token);
    return failed ? et_fail_memory(err) : ET_OK;
}

/* Whether the lists are like [[1, 2], [3, 4], ...], with enough steps. */
static bool holds_signals(const et_levels *levels) {
    uint32_t level = 0, lists = 0;
    while (level + 1 < levels->count && levels->missing[level]) level++;
    for (const char *at = et_level_text(levels, level); *at; at++) lists += *at == '[';
    return lists > FEWEST_SIGNAL_STEPS;
}

static et_status profile_text(const et_table *table, const et_column *column, bool is_target, et_shelf *shelf,
                              et_profile *out, et_error *err) {
    et_levels levels;
    text_facts facts = {0};
    ET_TRY(et_view_levels(&levels, shelf, table, column, err));
    ET_TRY(survey_levels(&levels, table->rows, &shelf->pool, &facts, err));
    *out = judge_text(column, facts, table->rows, is_target);
    bool lists = column->flags & ET_COLUMN_LISTS && out->content != ET_CONSTANT;
    if (column->floats && (lists || facts.vectors > facts.present / 2) && out->content != ET_CONSTANT) {
        bool in_order = varies_in_length(column, table->rows) || (!is_target && holds_signals(&levels));
        *out = (et_profile){.type = in_order ? ET_TIMESERIES : ET_VECTOR};
        return ET_OK;
    }
    if (lists && out->type != ET_VECTOR) return judge_lists(&levels, out, err);
    if (!is_target && facts.numbers && mostly_counts_rows(&levels, table->rows)) out->content = ET_ROW_NUMBER;
    bool two_values = false;
    if (is_target) ET_TRY(has_two_values(&levels, &two_values, err));
    if (two_values && out->type == ET_CATEGORY) *out = (et_profile){.type = ET_BINARY};
    return ET_OK;
}

static et_status profile_column(const et_table *table, const et_column *column, bool is_target,
                                et_profile *out, et_error *err) {
    bool is_signal = !is_target && column->rank == 2 && column->shape[0] >= FEWEST_SIGNAL_STEPS;
    *out = (et_profile){.type = et_holds_images(table, column, is_target) ? ET_IMAGE
                                : is_signal                               ? ET_TIMESERIES
                                                                          : ET_VECTOR};
    if (out->type == ET_IMAGE || et_holds_arrays(column)) return ET_OK;
    et_shelf shelf = {0};
    et_status status = column->kind == ET_COLUMN_NUMBERS && !holds_codes(table, column)
                           ? profile_numbers(table, column, is_target, &shelf.pool, out, err)
                           : profile_text(table, column, is_target, &shelf, out, err);
    et_shelf_free(&shelf);
    return status;
}

typedef struct {
    const et_table *table;
    const uint32_t *places;
    size_t count;
    bool are_targets;
} request;

static et_status write_profiles(const void *user, et_outlet *outlet, et_error *err) {
    const request *asked = user;
    for (size_t i = 0; i < asked->count; i++) {
        size_t place = asked->places[i];
        et_known_profile *found = &asked->table->profiles[2 * place + asked->are_targets];
        if (!found->known)
            ET_TRY(profile_column(asked->table, &asked->table->columns[place], asked->are_targets,
                                  &found->profile, err));
        found->known = true;
        et_outlet_put(outlet, &found->profile, sizeof found->profile);
    }
    return ET_OK;
}

et_status et_profile_columns(const et_table *table, const uint32_t *places, size_t count, bool are_targets,
                             et_profile *out, et_error *err) {
    et_shelf shelf = {0};
    et_derived found;
    et_derivation how = {"profiles", et_hash(places, count * sizeof *places, are_targets),
                         .write = write_profiles, .user = &(request){table, places, count, are_targets}};
    et_status status = et_derive(&found, &shelf, table, how, err);
    if (status == ET_OK) memcpy(out, found.data, count * sizeof *out);
    et_shelf_free(&shelf);
    return status;
}
