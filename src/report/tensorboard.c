#include "report/tensorboard.h"

#include "base/json.h"
#include "base/pool.h"
#include "report/event_file.h"

#include <math.h>
#include <time.h>

static const char MEMO[] = "tensorboard";
static const char *const SPLITS[] = {"training", "validation", "test"};
static const double SECONDS_PER_FLUSH = 1;

enum {
    TRAINING,
    SPLIT_COUNT = ET_COUNT(SPLITS)
};

/* The scalars of a step, in order. A loss for each output follows. */
enum {
    STEP_LOSS,
    STEP_RATE,
    STEP_BATCH_SIZE,
    STEP_OUTPUTS
};

struct et_tensorboard {
    et_pool pool;
    et_text step;      /* encoded once; each step only replaces the values */
    size_t *step_ends; /* [STEP_OUTPUTS + output_count]: where each scalar ends in it */
    int output_count;
    double flushed_at;
    et_event_file files[SPLIT_COUNT];
};

static double time_of_day(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static et_status encode_step(et_tensorboard *board, const char *const *outputs, et_error *err) {
    static const char *const tags[STEP_OUTPUTS][2] = {
        {"combined", "step_loss"}, {"trainer", "learning_rate"}, {"trainer", "batch_size"}};
    ET_NEW(&board->pool, board->step_ends, STEP_OUTPUTS + board->output_count, err);
    for (int i = 0; i < STEP_OUTPUTS + board->output_count; i++) {
        if (i < STEP_OUTPUTS)
            et_summary_add(&board->step, tags[i][0], tags[i][1], 0);
        else
            et_summary_add(&board->step, outputs[i - STEP_OUTPUTS], "step_loss", 0);
        board->step_ends[i] = board->step.length;
    }
    return board->step.failed ? et_fail_memory(err) : ET_OK;
}

et_status et_tensorboard_open(et_tensorboard **out, const char *run_folder, const char *const *outputs,
                              int output_count, et_error *err) {
    *out = NULL;
    et_path logs;
    ET_TRY(et_path_join(&logs, run_folder, "logs", err));
    et_pool pool = {0};
    et_tensorboard *board;
    ET_NEW(&pool, board, 1, err);
    board->pool = pool;
    board->output_count = output_count;
    et_status status = encode_step(board, outputs, err);
    for (int split = 0; split < SPLIT_COUNT; split++) {
        board->files[split].fd = -1;
        if (status == ET_OK) status = et_event_file_init(&board->files[split], logs.text, SPLITS[split], err);
    }
    if (status != ET_OK) return et_tensorboard_close(board, status, err);
    *out = board;
    return ET_OK;
}

static et_status flush(et_tensorboard *board, double now, et_error *err) {
    board->flushed_at = now;
    for (int split = 0; split < SPLIT_COUNT; split++) ET_TRY(et_event_file_flush(&board->files[split], err));
    return ET_OK;
}

static et_status start(et_tensorboard *board, const et_event *event, et_error *err) {
    const json_t *lengths = json_object_get(event->memos, MEMO);
    for (int split = 0; split < SPLIT_COUNT; split++) {
        int64_t length = json_integer_value(json_object_get(lengths, SPLITS[split]));
        ET_TRY(et_event_file_rewind(&board->files[split], length, event->progress->step, err));
    }
    return ET_OK;
}

static et_status remember(const et_tensorboard *board, json_t *memos, et_error *err) {
    json_t *lengths = json_object();
    ET_TRY(et_json_set(memos, MEMO, lengths, err));
    for (int split = 0; split < SPLIT_COUNT; split++)
        ET_TRY(et_json_set(lengths, SPLITS[split], json_integer(board->files[split].length), err));
    return ET_OK;
}

static et_status log_step(et_tensorboard *board, const et_progress *at, double now, et_error *err) {
    const size_t *ends = board->step_ends;
    et_summary_set(&board->step, ends[STEP_LOSS], (float)at->loss);
    et_summary_set(&board->step, ends[STEP_RATE], (float)at->learning_rate);
    et_summary_set(&board->step, ends[STEP_BATCH_SIZE], (float)at->batch_size);
    for (int i = 0; i < board->output_count; i++)
        et_summary_set(&board->step, ends[STEP_OUTPUTS + i], at->output_losses[i]);
    return et_event_file_add(&board->files[TRAINING], now, at->step, &board->step, err);
}

/* Row counts are integers and undefined metrics are null: neither is a point. */
static void add_metrics(et_text *summary, json_t *outputs) {
    const char *output, *metric;
    json_t *scores, *score;
    json_object_foreach(outputs, output, scores) {
        json_object_foreach(scores, metric, score) {
            if (json_is_real(score)) et_summary_add(summary, output, metric, (float)json_real_value(score));
        }
    }
}

static et_status log_split(et_tensorboard *board, int split, const et_event *event, double now,
                           et_error *err) {
    et_text summary = {0};
    json_t *outputs = json_object_get(event->metrics, SPLITS[split]);
    add_metrics(&summary, outputs);
    /* Where the training rows are not scored, their running loss gives the other curves a companion. */
    if (split == TRAINING && !outputs)
        et_summary_add(&summary, "combined", "loss", (float)event->progress->epoch_loss);
    et_status status = summary.failed ? et_fail_memory(err) : ET_OK;
    if (status == ET_OK && summary.length)
        status = et_event_file_add(&board->files[split], now, event->progress->step, &summary, err);
    et_text_free(&summary);
    return status;
}

static et_status receive(void *user, const et_event *event, et_error *err) {
    et_tensorboard *board = user;
    double now = time_of_day();
    switch (event->kind) {
    case ET_EVENT_RUN_START: return start(board, event, err);
    case ET_EVENT_CHECKPOINT: ET_TRY(flush(board, now, err)); return remember(board, event->memos, err);
    case ET_EVENT_EVALUATION:
        for (int split = 0; split < SPLIT_COUNT; split++) ET_TRY(log_split(board, split, event, now, err));
        break;
    default: ET_TRY(log_step(board, event->progress, now, err));
    }
    /* The time of day may be set back. */
    return fabs(now - board->flushed_at) >= SECONDS_PER_FLUSH ? flush(board, now, err) : ET_OK;
}

et_callback et_tensorboard_callback(et_tensorboard *board) {
    return (et_callback){ET_EVENT_RUN_START | ET_EVENT_STEP | ET_EVENT_EVALUATION | ET_EVENT_CHECKPOINT,
                         receive, board};
}

et_status et_tensorboard_close(et_tensorboard *board, et_status status, et_error *err) {
    if (!board) return status;
    for (int split = 0; split < SPLIT_COUNT; split++)
        status = et_event_file_close(&board->files[split], status, err);
    et_text_free(&board->step);
    et_pool_free(&board->pool);
    return status;
}
