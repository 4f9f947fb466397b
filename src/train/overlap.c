#include "train/overlap.h"

#include "base/hash.h"
#include "base/pool.h"
#include "data/tokenizer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Words or n-grams, as hashes. */
typedef struct {
    uint64_t *items;
    size_t count;
} hashes;

/* ---- Words ---- */

static void replace(char *text, const char *old, const char *shorter) {
    char *out = text;
    for (size_t length = strlen(old); *text;) {
        bool found = strncmp(text, old, length) == 0;
        for (const char *at = shorter; found && *at; at++) *out++ = *at;
        if (!found) *out++ = *text;
        text += found ? length : 1;
    }
    *out = 0;
}

static bool is_stop(char c) {
    return c == '.' || c == ',';
}

static void free_symbols(const char *text, char *out) {
    for (*out++ = ' '; *text; text++) {
        bool apart = strchr("{|}~[\\]^_`!\"#$%&()*+:;<=>?@/", *text) != NULL;
        if (apart) *out++ = ' ';
        *out++ = *text;
        if (apart) *out++ = ' ';
    }
    memcpy(out, " ", 2);
}

typedef enum {
    STOP_AFTER_OTHER, /* than a digit */
    STOP_BEFORE_OTHER,
    DASH_AFTER_DIGIT
} pair_rule;

/* As in a regular expression, the pairs that match do not overlap. */
static void part_pairs(const char *text, pair_rule rule, char *out) {
    for (; *text; text++) {
        bool found = rule == STOP_AFTER_OTHER    ? !et_is_digit(text[0]) && is_stop(text[1])
                     : rule == STOP_BEFORE_OTHER ? is_stop(text[0]) && text[1] && !et_is_digit(text[1])
                                                 : et_is_digit(text[0]) && text[1] == '-';
        if (found && rule == STOP_BEFORE_OTHER) *out++ = ' ';
        *out++ = *text;
        if (!found) continue;
        *out++ = ' ';
        *out++ = *++text;
        if (rule != STOP_BEFORE_OTHER) *out++ = ' ';
    }
    *out = 0;
}

static et_status split_at_spaces(hashes *out, const char *text, et_pool *pool, et_error *err) {
    *out = (hashes){0};
    ET_NEW(pool, out->items, strlen(text) / 2 + 1, err);
    while (*text) {
        size_t length = 0;
        while (text[length] && !et_space_length(text + length)) length++;
        if (length) out->items[out->count++] = et_hash(text, length, 0);
        text += length ? length : et_space_length(text);
    }
    return ET_OK;
}

/* The rules of mteval-v13a. */
static et_status bleu_words(hashes *out, const char *original, et_pool *pool, et_error *err) {
    static const char *const changes[][2] = {{"<skipped>", ""}, {"-\n", ""},   {"&quot;", "\""},
                                             {"&amp;", "&"},    {"&lt;", "<"}, {"&gt;", ">"}};
    size_t length = strlen(original);
    while (length && et_space_length(original + length - 1)) length--;
    char *text, *spaced;
    ET_ALLOC(text, et_pool_printf(pool, "%.*s", (int)length, original), err);
    for (size_t i = 0; i < ET_COUNT(changes); i++) replace(text, changes[i][0], changes[i][1]);
    ET_NEW(pool, spaced, 3 * length + 3, err);
    free_symbols(text, spaced);
    for (pair_rule rule = STOP_AFTER_OTHER; rule <= DASH_AFTER_DIGIT; rule++) {
        text = spaced;
        ET_NEW(pool, spaced, 2 * strlen(text) + 1, err);
        part_pairs(text, rule, spaced);
    }
    return split_at_spaces(out, spaced, pool, err);
}

/* Runs of ASCII letters and digits, in lower case. */
static et_status rouge_words(hashes *out, const char *original, et_pool *pool, et_error *err) {
    char *text;
    ET_ALLOC(text, et_pool_printf(pool, "%s", original), err);
    for (char *at = text; *at; at++) *at = (char)(et_is_letter(*at) || et_is_digit(*at) ? *at | 32 : ' ');
    return split_at_spaces(out, text, pool, err);
}

/* ---- N-grams ---- */

static int by_value(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Sorted. */
static et_status grams_of(hashes *out, hashes words, size_t order, et_pool *pool, et_error *err) {
    out->count = words.count < order ? 0 : words.count - order + 1;
    ET_NEW(pool, out->items, out->count + 1, err);
    for (size_t i = 0; i < out->count; i++)
        out->items[i] = et_hash(words.items + i, order * sizeof(uint64_t), 0);
    qsort(out->items, out->count, sizeof(uint64_t), by_value);
    return ET_OK;
}

/* Pairs each of the reference's n-grams with the first free one of `own` that equals it, and marks that in
 * `matched`. Returns how many marks are new. */
static size_t match(hashes own, hashes reference, bool *matched) {
    size_t fresh = 0;
    for (size_t i = 0, j = 0; i < own.count && j < reference.count;) {
        uint64_t a = own.items[i], b = reference.items[j];
        if (a == b) fresh += !matched[i], matched[i] = true;
        i += a <= b;
        j += a >= b;
    }
    return fresh;
}

/* `*matches` counts each n-gram of `words` at most as often as one of the references has it. */
static et_status count_matches(size_t *matches, hashes words, const hashes *references, size_t count,
                               size_t order, et_pool *pool, et_error *err) {
    hashes own, theirs;
    bool *matched;
    ET_TRY(grams_of(&own, words, order, pool, err));
    ET_NEW(pool, matched, own.count + 1, err);
    for (size_t i = 0; i < count; i++) {
        ET_TRY(grams_of(&theirs, references[i], order, pool, err));
        *matches += match(own, theirs, matched);
    }
    return ET_OK;
}

static et_status longest_common_subsequence(size_t *out, hashes a, hashes b, et_pool *pool, et_error *err) {
    size_t *lengths;
    ET_NEW(pool, lengths, b.count + 1, err);
    for (size_t i = 0; i < a.count; i++)
        for (size_t j = 0, diagonal = 0; j < b.count; j++) {
            size_t above = lengths[j + 1];
            lengths[j + 1] = a.items[i] == b.items[j] ? diagonal + 1 : ET_MAX(above, lengths[j]);
            diagonal = above;
        }
    *out = lengths[b.count];
    return ET_OK;
}

/* ---- Scores ---- */

static size_t distance(size_t a, size_t b) {
    return a > b ? a - b : b - a;
}

static et_status add_bleu(et_overlap *sums, const char *text, const char *reference, size_t count,
                          et_pool *pool, et_error *err) {
    hashes words, *references;
    ET_TRY(bleu_words(&words, text, pool, err));
    ET_NEW(pool, references, count, err);
    size_t closest = SIZE_MAX;
    for (size_t i = 0; i < count; i++, reference += strlen(reference) + 1) {
        ET_TRY(bleu_words(&references[i], reference, pool, err));
        size_t length = references[i].count, gap = distance(length, words.count),
               best = distance(closest, words.count);
        if (gap < best || (gap == best && length < closest)) closest = length;
    }
    sums->reference_words += closest;
    for (size_t order = 1; order <= ET_MIN(ET_BLEU_ORDERS, words.count); order++) {
        sums->grams[order - 1] += words.count - order + 1;
        ET_TRY(count_matches(&sums->matches[order - 1], words, references, count, order, pool, err));
    }
    return ET_OK;
}

static et_status add_rouge(et_overlap *sums, const char *text, const char *reference, size_t count,
                           et_pool *pool, et_error *err) {
    hashes words, theirs;
    double best[ET_ROUGE_KINDS] = {0};
    ET_TRY(rouge_words(&words, text, pool, err));
    for (size_t i = 0; i < count; i++, reference += strlen(reference) + 1) {
        size_t shared[ET_ROUGE_KINDS] = {0};
        ET_TRY(rouge_words(&theirs, reference, pool, err));
        ET_TRY(count_matches(&shared[ET_ROUGE_1], words, &theirs, 1, 1, pool, err));
        ET_TRY(count_matches(&shared[ET_ROUGE_2], words, &theirs, 1, 2, pool, err));
        ET_TRY(longest_common_subsequence(&shared[ET_ROUGE_L], words, theirs, pool, err));
        for (int kind = 0; kind < ET_ROUGE_KINDS; kind++) {
            double both = (double)(words.count + theirs.count) - (kind == ET_ROUGE_2 ? 2 : 0);
            if (shared[kind]) best[kind] = fmax(best[kind], 2 * (double)shared[kind] / both);
        }
    }
    for (int kind = 0; kind < ET_ROUGE_KINDS; kind++) sums->rouge[kind] += best[kind];
    return ET_OK;
}

et_status et_overlap_add(et_overlap *sums, const char *text, const char *references, size_t count,
                         et_error *err) {
    et_pool pool = {0};
    et_status status = add_bleu(sums, text, references, count, &pool, err);
    if (status == ET_OK) status = add_rouge(sums, text, references, count, &pool, err);
    et_pool_free(&pool);
    sums->texts++;
    return status;
}

double et_bleu(const et_overlap *sums) {
    if (!sums->matches[0] || !sums->grams[ET_BLEU_ORDERS - 1]) return 0;
    double logarithm = fmin(0, 1 - (double)sums->reference_words / (double)sums->grams[0]), credit = 1;
    for (int i = 0; i < ET_BLEU_ORDERS; i++) {
        if (!sums->matches[i]) credit /= 2; /* each order without a match gets half of the one before */
        logarithm += log((sums->matches[i] ? (double)sums->matches[i] : credit) / (double)sums->grams[i]) /
                     ET_BLEU_ORDERS;
    }
    return 100 * exp(logarithm);
}
