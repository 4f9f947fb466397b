/* Freezing weights by a pattern, in the syntax of Perl and Python. */
#include "model/weights.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

static et_status mark_matches(et_weights *weights, const pcre2_code *code, pcre2_match_data *match,
                              et_error *err) {
    bool matched = false;
    for (et_weight *weight = weights->items; weight < weights->items + weights->count; weight++) {
        int result = pcre2_match(code, (PCRE2_SPTR)weight->name, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL);
        if (result == PCRE2_ERROR_NOMEMORY) return et_fail_memory(err);
        if (result < PCRE2_ERROR_NOMATCH)
            return et_fail(err, ET_INVALID, "the pattern is too costly to match against %s", weight->name);
        weight->frozen |= result >= 0;
        matched |= result >= 0 && !weight->is_statistic;
    }
    et_weights_lay_out(weights);
    if (weights->trained_bytes == 0)
        return et_fail(err, ET_INVALID, "the pattern freezes every weight, which leaves nothing to train");
    if (!matched)
        return et_fail(err, ET_INVALID,
                       "the pattern matches no trained weight; their names run from %s to %s, and inputs "
                       "that are encoded together have the name of the first",
                       weights->items[0].name, weights->items[weights->count - 1].name);
    return ET_OK;
}

et_status et_weights_freeze(et_weights *weights, const char *pattern, et_error *err) {
    int problem;
    PCRE2_SIZE position;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF, &problem, &position, NULL);
    if (!code) {
        PCRE2_UCHAR reason[256];
        pcre2_get_error_message(problem, reason, sizeof reason);
        return et_fail(err, ET_INVALID, "not a regular expression: %s, at character %zu",
                       (const char *)reason, position + 1);
    }
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    et_status status = match ? mark_matches(weights, code, match, err) : et_fail_memory(err);
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    return status;
}
