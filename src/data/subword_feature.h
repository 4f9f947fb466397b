/* Texts that a pretrained tokenizer cuts up. An input's row is the tokenizer's template around the text's
 * tokens, and a target's is its start, the tokens and its end. A row that is too long loses only tokens. */
#ifndef ET_DATA_SUBWORD_FEATURE_H
#define ET_DATA_SUBWORD_FEATURE_H

#include "data/binding.h"
#include "data/fit.h"

/* Whether the feature's `preprocessing` asks for one. */
static inline bool et_wants_subwords(const json_t *section) {
    return et_text_is(section, "tokenizer", "hf_tokenizer");
}

/* Refuses the keys that the feature's kind of tokenizer has no use for. */
et_status et_check_subword_keys(const et_fitting *fitting, et_error *err);
/* Mixes the content of the section's tokenizer, if it has one, into `hash`. */
et_status et_hash_subwords(uint64_t *hash, const json_t *section, const et_notices *notices, et_error *err);
/* Gives the tokenizer to the feature and to those tied to it. */
et_status et_fit_subwords(const et_fitting *first, et_error *err);
/* Sets the fields that follow from it. */
et_status et_adopt_subwords(et_feature *feature, const et_subwords *subwords, et_error *err);

/* A level's record is a row of at most `longest` ids, and then 1 if it was cut short or else 0. */
et_status et_view_subwords(et_records *out, et_shelf *shelf, const et_feature *feature, const et_cells *cells,
                           const et_levels *levels, int longest, et_error *err);

#endif
