#include "model/batch.h"

void et_batch_form(const et_batch_layout *layout, const et_features *features, const et_shard *shard,
                   char *host) {
    memcpy(host, &shard->header, sizeof shard->header);
    for (const et_field *field = layout->fields; field < layout->fields + layout->count; field++) {
        const et_feature *feature = field->feature;
        void *out = host + field->offset;
        switch (field->kind) {
        case ET_FIELD_VALUES:
            et_gather_values(shard->source, feature, shard->rows, shard->count, out, field->stride);
            break;
        case ET_FIELD_IDS:
            et_gather_ids(shard->source, feature, shard->rows, shard->count, out, field->stride);
            break;
        case ET_FIELD_POSITIONS:
            et_gather_positions(shard->source, feature, shard->rows, shard->count, out, field->stride);
            break;
        case ET_FIELD_LOSS_WEIGHTS: {
            float *weights = out, weight = shard->row_weights[feature - features->outputs];
            et_gather_presence(shard->source, feature, shard->rows, shard->count, weights, 1);
            for (size_t row = 0; row < shard->count; row++) weights[row] *= weight;
        }
        }
    }
}
