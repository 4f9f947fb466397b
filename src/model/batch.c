#include "model/batch.h"

static void weigh_rows(const et_output *output, const et_shard *shard, float weight, float *weights) {
    et_gather_presence(shard->source, output->feature, shard->rows, shard->count, weights, 1);
    for (size_t i = 0; i < shard->count; i++) weights[i] *= weight;
    for (size_t i = 0; shard->sample_weights && i < shard->count; i++)
        weights[i] *= (float)shard->sample_weights[shard->rows[i]];
    for (size_t i = 0; output->class_weights && i < shard->count; i++) {
        int32_t id;
        et_gather_ids(shard->source, output->feature, shard->rows + i, 1, &id, 1);
        weights[i] *= output->class_weights[id];
    }
}

void et_batch_form(const et_batch_layout *layout, const et_output *outputs, const et_shard *whole,
                   et_worker worker, char *host) {
    et_range share = et_worker_share(worker, (int64_t)whole->count, 1);
    et_shard part = *whole, *shard = &part;
    part.rows += share.begin;
    part.count = (size_t)(share.end - share.begin);
    if (worker.index == 0) memcpy(host, &whole->header, sizeof whole->header);
    for (const et_field *field = layout->fields; field < layout->fields + layout->count; field++) {
        const et_feature *feature = field->feature;
        void *out = host + field->offset + (size_t)share.begin * field->stride * sizeof(float);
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
            ptrdiff_t o = feature - outputs[0].feature;
            weigh_rows(&outputs[o], shard, shard->row_weights[o], out);
        }
        }
    }
}
