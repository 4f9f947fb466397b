#include "train/longest.h"

#include "model/packing.h"

static int64_t steps_of(const et_feature *feature, const et_source *source, uint32_t row) {
    if (feature->shortest == feature->longest) return feature->longest;
    return et_sequence_length(source, feature, row);
}

static void make_room(et_plan_size size, const et_model *model, int packed, int64_t steps) {
    int64_t capacity = et_capacity_of(model->packed[packed], steps, (size_t)size.rows);
    size.capacities[packed] = ET_MAX(size.capacities[packed], capacity);
}

static int64_t longest_piece(const et_feature *feature, et_dataset data, size_t batch_size, size_t piece) {
    int64_t most = 0, steps = 0;
    for (size_t i = 0; i < data.rows.count; i++) {
        if (i % batch_size % piece == 0) steps = 0;
        steps += steps_of(feature, data.source, et_row_at(data.rows, i));
        most = ET_MAX(most, steps);
    }
    return most;
}

void et_fit_batches(et_plan_size size, const et_model *model, et_dataset data, size_t batch_size) {
    for (int i = 0; i < model->packed_count; i++)
        if (!model->packed[i]->is_output || size.mode != ET_PREDICTING)
            make_room(size, model, i, longest_piece(model->packed[i], data, batch_size, (size_t)size.rows));
}

static int64_t longest_in_epoch(et_trainer *trainer, const et_feature *feature, int64_t epoch, size_t piece) {
    size_t batch_size = trainer->stepper.batch_size, rows = (size_t)trainer->rows;
    et_dataset batch = {trainer->job->splits[ET_TRAINING].source, {.items = trainer->batch}};
    int64_t most = 0;
    for (size_t first = 0; first < rows; first += batch_size) {
        batch.rows.count = (uint32_t)ET_MIN(batch_size, rows - first);
        et_pipeline_rows(trainer->order, epoch, first, batch.rows.count, trainer->batch);
        int64_t steps = longest_piece(feature, batch, batch_size, piece);
        most = ET_MAX(most, steps);
    }
    return most;
}

/* A long run is followed for its first epochs only. The record then grows so slowly that half as much again
 * over the mean covers the rest. */
static int64_t longest_shard(et_trainer *trainer, const et_feature *feature, int64_t piece) {
    const int64_t followed_rows = 1 << 18;
    int64_t per_epoch = (trainer->rows - 1) / (int64_t)trainer->stepper.batch_size + 1, most = 0;
    int64_t end = trainer->train_steps ? trainer->train_steps / per_epoch + 1 : trainer->epochs;
    int64_t epoch = trainer->state.epoch, last = ET_MIN(end - 1, epoch + followed_rows / trainer->rows);
    if (feature->shortest == feature->longest) return piece * feature->longest;
    do {
        int64_t steps = longest_in_epoch(trainer, feature, epoch, (size_t)piece);
        most = ET_MAX(most, steps);
    } while (++epoch <= last);
    int64_t excess = ET_MAX(0, most - (int64_t)(feature->mean_length * (double)piece));
    return epoch < end ? most + excess / 2 : most;
}

void et_fit_training_shards(et_plan_size size, et_trainer *trainer) {
    const et_model *model = trainer->job->executor->model;
    for (int i = 0; i < model->packed_count; i++)
        make_room(size, model, i, longest_shard(trainer, model->packed[i], size.rows));
}
