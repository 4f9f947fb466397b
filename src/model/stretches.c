#include "model/stretches.h"

#include "graph/ops/sparse.h"
#include "graph/planner.h"

static et_stretch table_stretch(const et_weight *owner, int64_t column, size_t offset, size_t marks) {
    et_shape shape = ET_SHAPE(ET_F32, owner->tables.sizes[column], owner->tables.widths[column]);
    return (et_stretch){offset, shape, owner, column, marks};
}

bool et_next_stretch(const et_weights *weights, size_t end, et_stretch *stretch) {
    size_t offset = stretch->offset + et_bytes(&stretch->shape);
    if (stretch->owner && stretch->column + 1 < stretch->owner->tables.count) {
        *stretch = table_stretch(stretch->owner, stretch->column + 1, offset,
                                 stretch->marks + et_mark_bytes(stretch->shape.dims[0]));
        return true;
    }
    offset = et_align(offset);
    if (offset >= end) return false;
    const et_weight *next = weights->items, *last = next + weights->count;
    while (next < last && !(next->marks && next->offset >= offset)) next++;
    size_t dense_bytes = (next < last ? next->offset : end) - offset;
    *stretch = dense_bytes
                   ? (et_stretch){offset, .shape = ET_SHAPE(ET_F32, (int64_t)(dense_bytes / sizeof(float)))}
                   : table_stretch(next, 0, offset, next->marks);
    return true;
}

et_value et_stretch_values(et_graph *graph, const et_stretch *stretch, et_place start) {
    return et_graph_input(graph, stretch->shape, (et_place){start.slot, start.offset + stretch->offset});
}

et_value et_stretch_marks(et_graph *graph, const et_stretch *stretch, int slot) {
    if (!stretch->owner) return ET_NO_VALUE;
    return et_graph_input(graph, et_marks_shape(stretch->shape.dims[0]), (et_place){slot, stretch->marks});
}
