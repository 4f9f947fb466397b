#include "model/embeddings.h"

#include "graph/ops/tokens.h"
#include "model/stack.h"

const et_schema et_token_embedding_schema = {
    .name = "token embedding",
    .keys = (const et_key[]){ET_WIDTH_KEY("embedding_size", 256,
                                          "The length of a token's vector, at most the number of tokens."),
                             ET_EMBEDDING_INITIALIZER_KEY(
                                 "The vectors' first values; null follows `weights_initializer`."),
                             {0}},
    .ignored = "vocab embeddings_on_cpu",
    .unsupported = "embeddings_trainable=true pretrained_embeddings=null representation=dense",
};

/* Without an initializer, values are drawn between -1 and 1. */
static et_value build_table(et_builder *builder, const json_t *section, const char *initializer_key,
                            et_weight table) {
    table.name = "table";
    if (et_is_chosen(section, initializer_key)) {
        table.initializer = (et_initializer)et_get_choice(section, initializer_key, ET_INITIALIZERS);
    } else {
        table.initializer = ET_INIT_FAN_IN_UNIFORM;
        table.fan_in = 1;
    }
    return et_build_weight(builder, table);
}

et_value et_build_token_table(et_builder *builder, const json_t *section, int64_t tokens) {
    int64_t width = ET_MIN(et_get_int(section, "embedding_size"), tokens);
    bool has_own = et_is_chosen(section, "embedding_initializer");
    return build_table(
        builder, section, has_own ? "embedding_initializer" : "weights_initializer",
        (et_weight){.shape = ET_SHAPE(ET_F32, tokens, width), .fan_in = width, .fan_out = tokens});
}

et_value et_build_token_embedding(et_builder *builder, et_value ids, const et_packing *packing,
                                  et_value table, float scale) {
    et_token_attrs attrs = {et_height(et_shape_of(builder->graph, table)), scale};
    return ET_APPLY(builder->graph, &et_op_embed_tokens, &attrs, ids, table,
                    packing ? packing->offsets : ET_NO_VALUE);
}

et_value et_build_column_embedding(et_builder *builder, const json_t *section, et_value ids,
                                   et_columns columns) {
    int64_t *widths = et_graph_alloc(builder->graph, (size_t)columns.count, sizeof *widths);
    if (!widths) return ET_NO_VALUE;
    int64_t size = et_get_int(section, "embedding_size"), total = 0;
    for (int64_t c = 0; c < columns.count; c++) {
        widths[c] = ET_MIN(size, columns.sizes[c]);
        total += widths[c] * columns.sizes[c];
    }
    columns.widths = widths;
    et_value table =
        build_table(builder, section, "embedding_initializer",
                    (et_weight){.shape = ET_SHAPE(ET_F32, total), .fan_in = size, .fan_out = size});
    return ET_APPLY(builder->graph, &et_op_embed, &columns, ids, table);
}

et_value et_build_item_embedding(et_builder *builder, const json_t *section, et_value items, int64_t tokens) {
    int64_t width = ET_MIN(et_get_int(section, "embedding_size"), tokens);
    et_value table =
        build_table(builder, section, "embedding_initializer",
                    (et_weight){.shape = ET_SHAPE(ET_F32, tokens, width), .fan_in = width, .fan_out = width});
    return ET_APPLY(builder->graph, &et_op_embed_sum, NULL, items, table);
}
