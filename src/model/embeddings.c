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

/* Tells the model which rows of a weight the ids stand for. */
static void declare_tables(et_builder *builder, et_value weight, et_columns tables) {
    et_model *model = builder->declaring;
    et_graph *graph = builder->graph;
    if (!model || graph->status != ET_OK) return;
    int64_t *dims = et_pool_alloc(&model->pool, 2 * (size_t)tables.count, sizeof *dims);
    if (!et_graph_allocated(graph, dims)) return;
    memcpy(dims, tables.sizes, (size_t)tables.count * sizeof *dims);
    memcpy(dims + tables.count, tables.widths, (size_t)tables.count * sizeof *dims);
    for (int w = 0; w < model->weights.count; w++)
        if (builder->weights[w] == weight)
            model->weights.items[w].tables = (et_columns){tables.count, dims, dims + tables.count};
}

static void declare_table(et_builder *builder, et_value weight) {
    const int64_t *dims = et_shape_of(builder->graph, weight)->dims;
    declare_tables(builder, weight, (et_columns){1, &dims[0], &dims[1]});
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
    declare_table(builder, table);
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
    declare_tables(builder, table, columns);
    return ET_APPLY(builder->graph, &et_op_embed, &columns, ids, table);
}

et_value et_build_item_embedding(et_builder *builder, const json_t *section, et_value items, int64_t tokens) {
    int64_t width = ET_MIN(et_get_int(section, "embedding_size"), tokens);
    et_value table =
        build_table(builder, section, "embedding_initializer",
                    (et_weight){.shape = ET_SHAPE(ET_F32, tokens, width), .fan_in = width, .fan_out = width});
    declare_table(builder, table);
    return ET_APPLY(builder->graph, &et_op_embed_sum, NULL, items, table);
}
