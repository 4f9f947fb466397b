/* Tables of learnt vectors, and lookups in them. A table is the present layer's weight `table`. One that is
 * looked up through these functions may get a row-sparse gradient. */
#ifndef ET_MODEL_EMBEDDINGS_H
#define ET_MODEL_EMBEDDINGS_H

#include "model/builder.h"

#define ET_EMBEDDING_INITIALIZER_KEY(text)                                                                   \
    {                                                                                                        \
        "embedding_initializer", ET_KEY_CHOICE, ET_KEY_NULLABLE,                                             \
            .choices = ET_INITIALIZERS, .unsupported = ET_LACKING_INITIALIZERS, .help = (text)               \
    }

/* `embedding_size` and the other keys of a section that embeds tokens. */
extern const et_schema et_token_embedding_schema;

/* [tokens, the lesser of `embedding_size` and tokens], by a section that includes that schema. */
et_value et_build_token_table(et_builder *builder, const json_t *section, int64_t tokens);

/* From ids [steps] to [steps, width]: their rows of `table`, times `scale`, and zeros in spare steps. Without
 * a packing no step is spare. The table is any weight [tokens, width], and other ops may read it too. */
et_value et_build_token_embedding(et_builder *builder, et_value ids, const et_packing *packing,
                                  et_value table, float scale);

/* These two make their table, by the section's `embedding_size` and `embedding_initializer`. */

/* From ids [rows, columns] to each column's vector, side by side. It chooses the columns' widths. */
et_value et_build_column_embedding(et_builder *builder, const json_t *section, et_value ids,
                                   et_columns columns);
/* From a set's or a bag's items to the sum of their vectors. */
et_value et_build_item_embedding(et_builder *builder, const json_t *section, et_value items, int64_t tokens);

#endif
