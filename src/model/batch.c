#include "model/batch.h"

#include "data/images.h"
#include "graph/planner.h"

/* All of a row's tokens but the start, as far as a tagger's input has steps for them. */
static size_t count_token_targets(const et_source *source, const et_output *output, uint32_t row) {
    uint32_t length = et_sequence_length(source, output->feature, row) - 1;
    if (!output->tagged) return length;
    uint32_t steps = et_sequence_length(source, output->tagged, row) - et_has_tokens(output->tagged);
    return ET_MIN(length, steps);
}

size_t et_count_targets(const et_source *source, const et_output *output, const uint32_t *rows,
                        size_t count) {
    const et_feature *feature = output->feature;
    if (feature->type == ET_IMAGE) return et_count_mask_targets(source, feature);
    if (!et_has_tokens(feature)) return et_gather_presence(source, feature, rows, count, NULL, 1);
    size_t tokens = 0;
    for (size_t i = 0; i < count; i++)
        if (et_gather_presence(source, feature, rows + i, 1, NULL, 1))
            tokens += count_token_targets(source, output, rows[i]);
    return tokens;
}

static void weigh_rows(const et_output *output, const et_shard *shard, float weight, float *weights) {
    et_gather_presence(shard->source, output->feature, shard->rows, shard->count, weights, 1);
    for (size_t i = 0; i < shard->count; i++) weights[i] *= weight;
    for (size_t i = 0; shard->sample_weights && i < shard->count; i++)
        weights[i] *= (float)shard->sample_weights[shard->rows[i]];
    bool by_class =
        output->class_weights && (output->feature->type == ET_BINARY || output->feature->type == ET_CATEGORY);
    for (size_t i = 0; by_class && i < shard->count; i++) {
        int32_t id;
        et_gather_ids(shard->source, output->feature, shard->rows + i, 1, &id, 1);
        weights[i] *= output->class_weights[id];
    }
}

static void form_offsets(const et_packing *packing, const et_shard *shard, char *out) {
    et_draw draw = shard->header.draw;
    draw.first_row =
        (uint64_t)et_packed_total(packing, shard->source, shard->rows - draw.first_row, draw.first_row);
    memcpy(out, &draw, sizeof draw);
    int32_t *offsets = (int32_t *)(out + et_align(sizeof draw));
    offsets[0] = 0;
    for (size_t i = 0; i < shard->count; i++)
        offsets[i + 1] = offsets[i] + (int32_t)et_packed_length(packing, shard->source, shard->rows[i]);
}

static void form_row(const et_field *field, const et_output *outputs, const et_shard *row, int64_t length,
                     void *out) {
    if (field->kind == ET_FIELD_STEPS) {
        et_sequence_steps(row->source, field->feature, *row->rows, out);
    } else if (field->kind == ET_FIELD_STORED_STEPS) {
        et_gather_stored(field->stored, row->source, *row->rows, out);
    } else if (field->kind == ET_FIELD_STEP_WEIGHTS) {
        ptrdiff_t o = field->feature - outputs[0].feature;
        float *weights = out;
        weigh_rows(&outputs[o], row, row->row_weights[o], weights);
        for (int64_t step = 1; step < length; step++) weights[step] = weights[0];
    } else {
        et_sequence_tokens(row->source, field->feature, *row->rows, field->kind == ET_FIELD_NEXT_TOKENS,
                           (uint32_t)length, out);
    }
}

static void form_packed(const et_field *field, const et_output *outputs, const et_shard *whole,
                        et_worker worker, char *out) {
    const et_packing *packing = field->packing;
    et_range share = et_worker_share(worker, (int64_t)whole->count, 1);
    size_t step_bytes = field->stride * sizeof(float);
    int64_t step = et_packed_total(packing, whole->source, whole->rows, (size_t)share.begin);
    et_shard row = *whole;
    row.count = 1;
    for (row.rows += share.begin; row.rows < whole->rows + share.end; row.rows++) {
        int64_t length = et_packed_length(packing, whole->source, *row.rows);
        form_row(field, outputs, &row, length, out + (size_t)step * step_bytes);
        step += length;
    }
    if (worker.index == worker.count - 1)
        memset(out + (size_t)step * step_bytes, 0, (size_t)(packing->capacity - step) * step_bytes);
}

static void form_stored(const et_field *field, const et_shard *shard, float *out) {
    for (size_t i = 0; i < shard->count; i++)
        et_gather_stored(field->stored, shard->source, shard->rows[i], out + i * field->stride);
}

void et_batch_form(const et_batch_layout *layout, const et_output *outputs, const et_shard *whole,
                   et_worker worker, char *host) {
    et_range share = et_worker_share(worker, (int64_t)whole->count, 1);
    et_shard part = *whole, *shard = &part;
    part.rows += share.begin;
    part.count = (size_t)(share.end - share.begin);
    size_t staged = whole->header.draw.first_row + (size_t)share.begin;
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
            break;
        }
        case ET_FIELD_PIXELS: et_gather_pixels(shard->source, feature, staged, shard->count, out); break;
        case ET_FIELD_MASK: et_gather_mask(shard->source, feature, staged, shard->count, out); break;
        case ET_FIELD_STORED: form_stored(field, shard, out); break;
        case ET_FIELD_OFFSETS:
            if (worker.index == 0) form_offsets(field->packing, whole, host + field->offset);
            break;
        default: form_packed(field, outputs, whole, worker, host + field->offset);
        }
    }
}
