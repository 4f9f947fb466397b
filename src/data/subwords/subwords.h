/* A pretrained model's tokenizer, from its tokenizer.json. It never changes, so threads may share it. */
#ifndef ET_DATA_SUBWORDS_SUBWORDS_H
#define ET_DATA_SUBWORDS_SUBWORDS_H

#include "base/pool.h"
#include "base/text.h"
#include "data/cell.h"

/* The ids that have a role in a vocabulary. Each is -1 if there is none. */
typedef struct {
    int32_t start, end, padding, unknown;
} et_special_ids;

typedef struct {
    et_span source;            /* the file's text */
    const char *const *tokens; /* [count]; "" for an id that is not in use */
    int32_t count;
    et_special_ids special;
    const int32_t *before, *after; /* the ids that the template puts around a text */
    size_t before_count, after_count;
    const struct et_subword_rules *rules;
} et_subwords;

/* Everything that it allocates, a copy of the text included, is the pool's. */
et_status et_subwords_parse(const et_subwords **out, et_span json, et_pool *pool, et_error *err);
/* Writes the files from which transformers loads the same tokenizer. `longest` is the model's limit in
 * tokens.
 */
et_status et_subwords_export(const et_subwords *subwords, int longest, bool cleans_up, const char *folder,
                             et_error *err);

/* One thread's working memory. */
typedef struct et_splitter et_splitter;
et_splitter *et_splitter_new(const et_subwords *subwords); /* NULL without memory */
void et_splitter_free(et_splitter *splitter);              /* accepts NULL */

/* Gives the first `most` ids of a UTF-8 text, without the template's. They are lent until the next call. */
et_status et_split_text(et_splitter *splitter, et_span text, size_t most, const int32_t **ids, size_t *count,
                        et_error *err);

/* Appends the text of the ids, leaving out special tokens and ids beyond the vocabulary. Check `out->failed`.
 */
void et_subwords_decode(const et_subwords *subwords, const int32_t *ids, size_t count, et_text *out);

#endif
