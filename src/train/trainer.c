/* Setting a run up, from nothing or from a checkpoint, and saving it again. */
#include "train/trainer.h"

#include "base/json.h"
#include "base/machine.h"
#include "base/random.h"
#include "comm/collectives.h"
#include "data/sequence.h"
#include "train/settings.h"
#include "train/workers.h"

#include <math.h>
#include <stdlib.h>

enum {
    PIECE_BYTES = 1 << 20
};

et_trainer et_trainer_of(const et_training *job, et_trained *result) {
    return (et_trainer){
        .job = job, .settings = et_get(et_config_root(job->config), "trainer"), .result = result};
}

int64_t et_step_rows(const et_trainer *trainer, int64_t batch_size) {
    return ET_MIN(batch_size * trainer->accumulation, trainer->rows);
}

size_t et_shard_rows(const et_trainer *trainer, size_t step_rows) {
    return (step_rows - 1) / (size_t)et_shards_per_step(trainer->settings) + 1;
}

int64_t et_grown_batch(const et_trainer *trainer, int64_t batch_size) {
    double cap = fmin((double)et_get_int(trainer->settings, "max_batch_size"), (double)trainer->rows);
    return ET_MAX(batch_size, (int64_t)fmin(floor(trainer->batch_growth.factor * (double)batch_size), cap));
}

static int64_t steps_for(int64_t rows, int64_t step_rows) {
    return (rows + step_rows - 1) / step_rows;
}

/* If the batch grows no further. */
static void plan_length(const et_trainer *trainer, et_progress *progress) {
    const et_train_state *state = &trainer->state;
    int64_t per_epoch = steps_for(trainer->rows, et_step_rows(trainer, state->next_batch_size));
    int64_t at_epoch_end =
        state->step + steps_for(trainer->rows - state->row, et_step_rows(trainer, state->batch_size));
    if (trainer->train_steps) {
        progress->steps = trainer->train_steps;
        progress->epochs = state->epoch + (state->row > 0 || state->step < trainer->train_steps) +
                           steps_for(ET_MAX(trainer->train_steps - at_epoch_end, 0), per_epoch);
    } else {
        progress->epochs = trainer->epochs;
        progress->steps = state->epoch < trainer->epochs
                              ? at_epoch_end + (trainer->epochs - state->epoch - 1) * per_epoch
                              : state->step;
    }
}

et_status et_trainer_emit(et_trainer *trainer, et_event event, et_error *err) {
    const et_train_state *state = &trainer->state;
    et_progress *progress = &trainer->result->progress;
    progress->epoch = state->epoch + (state->row > 0);
    progress->step = state->step;
    progress->rows = state->rows_seen;
    progress->batch_size = et_step_rows(trainer, state->batch_size);
    progress->score = state->score;
    progress->best_score = state->best_score;
    progress->best_epoch = state->best_epoch;
    if (state->row > 0) progress->epoch_loss = state->epoch_loss / (double)state->row;
    if (event.kind != ET_EVENT_STEP) plan_length(trainer, progress);
    event.progress = progress;
    return et_callbacks_emit(trainer->job->callbacks, &event, trainer->job->ledger, err);
}

static void list_saved_buffers(const et_trainer *trainer, et_buffer *buffers[ET_SAVED_BUFFERS]) {
    buffers[ET_SAVED_WEIGHTS] = trainer->job->executor->weights;
    buffers[ET_SAVED_BEST] = trainer->best;
    buffers[ET_SAVED_OPTIMIZER] = trainer->stepper.optimizer;
    buffers[ET_SAVED_AVERAGE] = trainer->stepper.average;
}

static et_status save(et_trainer *trainer, json_t *position, et_error *err) {
    et_event event = {.kind = ET_EVENT_CHECKPOINT, .memos = json_object_get(position, "memos")};
    ET_TRY(et_trainer_emit(trainer, event, err));
    et_buffer *buffers[ET_SAVED_BUFFERS];
    list_saved_buffers(trainer, buffers);
    return et_saver_save(&trainer->saver, position, buffers, err);
}

et_status et_trainer_save(et_trainer *trainer, et_error *err) {
    et_ledger_enter(trainer->job->ledger, ET_PHASE_CHECKPOINTS);
    if (trainer->saved_step == trainer->state.step || et_comm_rank(trainer->job->comm) > 0) return ET_OK;
    /* A closing evaluation reports the last step's rate and loss, after a resume too. */
    const et_progress *latest = &trainer->result->progress;
    const et_executor *executor = trainer->job->executor;
    json_t *position;
    ET_ALLOC(position,
             json_pack("{so sI si ss so so s{}}", "state", et_state_to_json(&trainer->state),
                       "first_batch_size", (json_int_t)et_get_int(trainer->settings, "batch_size"), "workers",
                       et_comm_size(trainer->job->comm), "arithmetic",
                       et_arithmetic_of(executor->device, executor->precision).text, "learning_rate",
                       et_json_number(latest->learning_rate), "training_loss",
                       et_json_number(latest->epoch_loss), "memos"),
             err);
    et_status status = save(trainer, position, err);
    json_decref(position);
    trainer->saved_step = trainer->state.step;
    trainer->saved_at = et_now();
    return status;
}

static et_status read_settings(et_trainer *trainer, et_error *err) {
    const json_t *settings = trainer->settings;
    const et_config *config = trainer->job->config;
    trainer->rows = trainer->job->epoch_rows.count;
    trainer->accumulation = et_accumulation(settings);
    trainer->epochs = et_get_int(settings, "epochs");
    trainer->train_steps = et_get_int(settings, "train_steps");
    trainer->early_stop = et_get_int(settings, "early_stop");
    trainer->steps_per_checkpoint = et_get_int(settings, "steps_per_checkpoint");
    trainer->checkpoints_per_epoch = et_get_int(settings, "checkpoints_per_epoch");
    trainer->seconds_per_checkpoint = et_get_real(settings, "seconds_per_checkpoint");
    trainer->first_step_rows = et_step_rows(trainer, et_get_int(settings, "batch_size"));

    double per_epoch = (double)et_steps_per_epoch(settings, (size_t)trainer->rows);
    double per_evaluation = trainer->steps_per_checkpoint
                                ? (double)trainer->steps_per_checkpoint
                                : fmax(1, per_epoch / (double)ET_MAX(trainer->checkpoints_per_epoch, 1));
    trainer->schedule =
        (et_schedule){et_get(settings, "learning_rate_scheduler"), et_get_real(settings, "learning_rate"),
                      fmax(1, round(et_get_real(settings, "schedule_epochs") * per_epoch)), per_evaluation,
                      et_rate_scale(settings)};
    ET_TRY(et_objective_of(&trainer->objective, config, settings, "validation_metric", err));
    ET_TRY(et_rate_cut_rule(&trainer->rate_cuts, config, err));
    return et_batch_growth_rule(&trainer->batch_growth, config, err);
}

static et_status read_state(et_trainer *trainer, et_error *err) {
    const et_checkpoint *resumed = trainer->job->resumed;
    int64_t batch_size = et_get_int(trainer->settings, "batch_size");
    trainer->state = et_first_state(batch_size);
    trainer->saved_step = -1;
    if (!resumed) return ET_OK;
    if (et_state_from_json(&trainer->state, et_get(resumed->position, "state"), (size_t)trainer->rows, err) !=
        ET_OK)
        return et_fail(err, ET_INVALID, "%s: %s", resumed->path.text, err->message);
    if (et_get_int(resumed->position, "first_batch_size") != batch_size)
        trainer->state.batch_size = trainer->state.next_batch_size = batch_size;
    return ET_OK;
}

/* Sorts the rows of each few batches by their length, and mixes those batches. */
static et_status bucket_rows(et_trainer *trainer, const char *name, uint64_t seed, et_error *err) {
    const size_t window_batches = 64;
    const et_training *job = trainer->job;
    const et_feature *feature = job->executor->model->features->inputs;
    while (strcmp(feature->name, name) != 0) feature++;
    uint32_t *lengths, last = 0;
    for (uint32_t i = 0; i < job->epoch_rows.count; i++) last = ET_MAX(last, et_row_at(job->epoch_rows, i));
    ET_NEW(&trainer->pool, lengths, last + 1, err);
    for (uint32_t i = 0; i < job->epoch_rows.count; i++) {
        uint32_t row = et_row_at(job->epoch_rows, i);
        lengths[row] = et_sequence_length(job->splits[ET_TRAINING].source, feature, row);
    }
    ET_TRY(et_pipeline_batch(trainer->order, (size_t)trainer->first_step_rows, err));
    return et_pipeline_bucket(trainer->order, lengths, window_batches, seed, err);
}

static et_status order_rows(et_trainer *trainer, uint64_t seed, et_error *err) {
    const et_training *job = trainer->job;
    const char *field = et_get_text(trainer->settings, "bucketing_field");
    ET_TRY(et_pipeline_new(&trainer->order, job->epoch_rows,
                           et_source_block_rows(job->splits[ET_TRAINING].source), err));
    if (et_get_bool(trainer->settings, "should_shuffle"))
        ET_TRY(et_pipeline_shuffle(trainer->order, seed, err));
    return field ? bucket_rows(trainer, field, seed, err) : ET_OK;
}

static et_status allocate(et_trainer *trainer, et_error *err) {
    const et_training *job = trainer->job;
    const json_t *settings = trainer->settings;
    int64_t largest = trainer->state.next_batch_size;
    for (int64_t i = trainer->state.batch_growth.triggers; i < trainer->batch_growth.most_triggers; i++)
        largest = et_grown_batch(trainer, largest);
    et_step_settings stepping = {.trainer = settings,
                                 .batch_size = (size_t)et_step_rows(trainer, largest),
                                 .shards = (size_t)et_shards_per_step(settings),
                                 .seed = (uint64_t)et_get_int(et_config_root(job->config), "seed"),
                                 .side_by_side = et_get_int(settings, "threads") == 1 && !job->debug_path,
                                 .comm = job->comm};
    trainer->augmentation_key = et_random_key(stepping.seed, "augmentation");
    ET_TRY(order_rows(trainer, stepping.seed, err));
    ET_NEW(&trainer->pool, trainer->batch, stepping.batch_size, err);
    ET_NEW(&trainer->pool, trainer->upcoming.items, stepping.batch_size, err);
    ET_NEW(&trainer->pool, trainer->timesheets, et_comm_size(job->comm), err);
    ET_TRY(et_stepper_open(&trainer->stepper, job->executor, stepping, err));
    /* The largest batch sizes the arena now, so that growing into it cannot run out of memory later. */
    ET_TRY(et_stepper_prepare(&trainer->stepper, stepping.batch_size, err));
    size_t most_rows = 0;
    for (int split = 0; split < ET_SPLIT_COUNT; split++)
        most_rows = ET_MAX(most_rows, job->splits[split].rows.count);
    ET_TRY(et_evaluator_open(&trainer->evaluator, job->executor,
                             (size_t)et_get_int(settings, "eval_batch_size"), most_rows, err));
    trainer->evaluator.comm = job->comm;
    return et_buffer_new_seldom_used(&trainer->best, job->executor->device,
                                     et_buffer_bytes(job->executor->weights), err);
}

et_status et_trainer_allocate(et_trainer *trainer, et_error *err) {
    ET_TRY(read_settings(trainer, err));
    ET_TRY(read_state(trainer, err));
    et_status status = allocate(trainer, err);
    if (status == ET_OK) return ET_OK;
    return et_fail(err, status, "%s, for a model of %lld parameters in batches of %lld", err->message,
                   (long long)trainer->job->executor->model->weights.parameters,
                   (long long)trainer->first_step_rows);
}

/* What is the same already is not written, so pages that the workers share stay shared. */
static et_status share_buffer(et_comm *comm, et_buffer *buffer, char *pieces, et_error *err) {
    char *sent = pieces, *own = et_comm_rank(comm) == 0 ? sent : pieces + PIECE_BYTES;
    for (size_t at = 0, bytes = et_buffer_bytes(buffer); at < bytes; at += PIECE_BYTES) {
        size_t piece = ET_MIN(bytes - at, PIECE_BYTES);
        et_buffer_read(buffer, at, own, piece);
        ET_TRY(et_broadcast(comm, sent, piece, err));
        if (memcmp(own, sent, piece) != 0) et_buffer_write(buffer, at, sent, piece);
    }
    return ET_OK;
}

/* Gives every worker the coordinator's. */
static et_status share_buffers(et_comm *comm, et_buffer *const buffers[ET_SAVED_BUFFERS], et_error *err) {
    char *pieces;
    if (!comm) return ET_OK;
    ET_ALLOC(pieces, malloc(2 * (size_t)PIECE_BYTES), err);
    et_status status = ET_OK;
    for (int i = 0; i < ET_SAVED_BUFFERS && status == ET_OK; i++)
        status = share_buffer(comm, buffers[i], pieces, err);
    free(pieces);
    return status;
}

et_status et_trainer_open(et_trainer *trainer, et_error *err) {
    const et_training *job = trainer->job;
    bool coordinates = et_comm_rank(job->comm) == 0;
    ET_TRY(et_comm_agree(job->comm, et_trainer_allocate(trainer, err), err));
    if (coordinates) ET_TRY(et_saver_open(&trainer->saver, job->checkpoint_path, job->identity, err));
    const json_t *position = job->resumed ? job->resumed->position : NULL;
    trainer->result->progress = (et_progress){.learning_rate = et_get_real(position, "learning_rate"),
                                              .epoch_loss = et_get_real(position, "training_loss"),
                                              .parameters = job->executor->model->weights.parameters,
                                              .output_losses = trainer->stepper.losses,
                                              .score_output = trainer->objective.output,
                                              .score_metric = trainer->objective.metric->name};
    trainer->saved_at = et_now();
    et_event start = {.kind = ET_EVENT_RUN_START, .memos = json_object_get(position, "memos")};
    et_buffer *buffers[ET_SAVED_BUFFERS];
    list_saved_buffers(trainer, buffers);
    if (job->resumed && coordinates) ET_TRY(et_checkpoint_restore(job->resumed, buffers, err));
    ET_TRY(et_comm_agree(job->comm, et_trainer_emit(trainer, start, err), err));
    ET_TRY(share_buffers(job->comm, buffers, err));
    if (job->resumed) et_checkpoint_close(job->resumed);
    return job->debug_path ? et_debugger_open(&trainer->debugger, job->executor->device, job->debug_path, err)
                           : ET_OK;
}

void et_trainer_close(et_trainer *trainer) {
    trainer->result->progress.output_losses = NULL;
    et_saver_close(&trainer->saver);
    et_debugger_close(&trainer->debugger);
    et_buffer_free(trainer->best);
    et_evaluator_close(&trainer->evaluator);
    et_stepper_close(&trainer->stepper);
    et_pipeline_free(trainer->order);
    et_pool_free(&trainer->pool);
}
