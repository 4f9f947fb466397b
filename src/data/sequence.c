#include "data/sequence.h"

uint32_t et_sequence_length(const et_source *source, const et_feature *feature, uint32_t row) {
    (void)source, (void)row;
    return (uint32_t)feature->width;
}

void et_sequence_tokens(const et_source *source, const et_feature *feature, uint32_t row, uint32_t first,
                        uint32_t count, int32_t *out) {
    et_gather_ids(source, feature, &row, count, out + first, 0);
}

void et_sequence_steps(const et_source *source, const et_feature *feature, uint32_t row, float *out) {
    et_gather_values(source, feature, &row, 1, out, 0);
}
