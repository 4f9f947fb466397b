#include "model/packing.h"

#include <math.h>

int64_t et_packed_length(const et_packing *packing, const et_source *source, uint32_t row) {
    if (packing->shortest == packing->longest) return packing->longest;
    return packing->feature ? et_sequence_length(source, packing->feature, row)
                            : et_length_after(packing->rule, et_packed_length(packing->parent, source, row));
}

int64_t et_packed_total(const et_packing *packing, const et_source *source, const uint32_t *rows,
                        size_t count) {
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) total += et_packed_length(packing, source, rows[i]);
    return total;
}

int64_t et_capacity_of(const et_feature *feature, int64_t steps, size_t count) {
    int64_t grain = 8;
    while (32 * grain <= steps) grain *= 2;
    return ET_MIN((steps + grain - 1) / grain * grain, (int64_t)count * feature->longest);
}

int64_t et_capacity_for(const et_feature *feature, const et_source *source, const uint32_t *rows,
                        size_t count) {
    et_packing own = {feature, .shortest = feature->shortest, .longest = feature->longest};
    int64_t steps = source ? et_packed_total(&own, source, rows, count)
                           : (int64_t)ceil(fmax(feature->mean_length, feature->shortest) * (double)count);
    return et_capacity_of(feature, steps, count);
}
