#include "api/run.h"

#include "api/summary.h"
#include "model/token_outputs.h"
#include "report/history.h"
#include "report/tensorboard.h"

#include <math.h>

typedef struct {
    etude_context *context;
    const json_t *options;
    const et_callback *listener;
    et_ledger ledger;
    double deadline;
    et_run_folder folder;
    et_checkpoint checkpoint;
    et_preparation prepared;
    json_t *identity;
    et_engine engine;
    et_trained trained;
    et_mistakes mistakes;
} run;

et_old_run et_old_run_of(const json_t *options) {
    if (et_get_bool(options, "resume")) return ET_RESUME_OLD_RUN;
    return et_get_bool(options, "overwrite") ? ET_OVERWRITE_OLD_RUN : ET_REFUSE_OLD_RUN;
}

static et_status save_config(const run *work, et_error *err) {
    et_text yaml = {0};
    et_yaml_write(&yaml, et_config_root(work->prepared.config));
    et_status status = yaml.failed ? et_fail_memory(err)
                                   : et_write_file(work->folder.config.text, yaml.data, yaml.length, err);
    et_text_free(&yaml);
    return status;
}

/* An old run goes only now, when the new one is valid and has its memory. */
static et_status claim_folder(void *user, const et_event *start, et_error *err) {
    (void)start;
    run *work = user;
    et_path checkpoints;
    et_ledger_enter(&work->ledger, ET_PHASE_PREPARATION);
    ET_TRY(et_path_join(&checkpoints, work->folder.path, "checkpoints", err));
    ET_TRY(et_run_folder_claim(&work->folder, err));
    ET_TRY(et_make_folders(checkpoints.text, err));
    ET_TRY(save_config(work, err));
    et_ledger_enter(&work->ledger, ET_PHASE_CALLBACKS);
    return ET_OK;
}

static et_status train(run *work, const et_callbacks *callbacks, et_error *err) {
    et_training training = et_training_of(&work->prepared, &work->engine);
    training.checkpoint_path = work->folder.checkpoint.text;
    training.identity = work->identity;
    training.resumed = work->folder.resumes ? &work->checkpoint : NULL;
    training.debug_path = et_get_bool(work->options, "debug") ? work->folder.debug.text : NULL;
    training.deadline = work->deadline;
    training.cancelled = &work->context->cancelled;
    training.checkpoint_requested = &work->context->checkpoint_requested;
    training.callbacks = callbacks;
    training.notices = &work->context->notices;
    training.ledger = &work->ledger;
    training.mistakes = &work->mistakes;
    ET_TRY(et_mistakes_open(&work->mistakes, &work->prepared.pool, work->prepared.model, err));
    return et_train(&training, &work->trained, err);
}

static et_status train_with_reporters(run *work, et_error *err) {
    const et_features *features = work->prepared.features;
    const char **outputs;
    ET_NEW(&work->prepared.pool, outputs, features->output_count, err);
    for (int o = 0; o < features->output_count; o++) outputs[o] = features->outputs[o].name;
    et_callbacks callbacks = {0};
    if (work->listener) ET_TRY(et_callbacks_add(&callbacks, *work->listener, err));
    ET_TRY(et_callbacks_add(&callbacks, (et_callback){ET_EVENT_RUN_START, claim_folder, work}, err));
    for (int i = 0; i < work->context->callbacks.count; i++)
        ET_TRY(et_callbacks_add(&callbacks, work->context->callbacks.items[i], err));
    et_history history;
    et_tensorboard *board = NULL;
    ET_TRY(et_history_open(&history, work->folder.path, err));
    et_status status = et_tensorboard_open(&board, work->folder.path, outputs, features->output_count, err);
    if (status == ET_OK) status = et_callbacks_add(&callbacks, et_history_callback(&history), err);
    if (status == ET_OK) status = et_callbacks_add(&callbacks, et_tensorboard_callback(board), err);
    if (status == ET_OK) status = train(work, &callbacks, err);
    et_ledger_enter(&work->ledger, ET_PHASE_CHECKPOINTS);
    return et_history_close(&history, et_tensorboard_close(board, status, err), err);
}

static et_status deliver(run *work, json_t **summary, et_error *err) {
    et_provenance provenance = {work->prepared.tables[ET_TRAINING]->digest, work->prepared.files};
    ET_TRY(et_model_save(work->prepared.model, work->engine.executor.weights, &provenance,
                         work->folder.model.text, err));
    ET_TRY(et_mistakes_save(&work->mistakes, work->folder.path, err));
    ET_ALLOC(*summary,
             et_summary_of(work->folder.path, &work->prepared, &work->engine, &work->trained, &work->ledger),
             err);
    return et_save_summary(&work->folder, *summary, err);
}

static et_status explain_ending(const et_trained *trained, et_error *err) {
    long long step = trained->progress.step, epoch = trained->progress.epoch;
    const char *kept = trained->has_model ? "the best model before that is saved" : "no model was saved";
    if (trained->ending == ET_INTERRUPTED)
        return et_fail(err, ET_CANCELLED, "interrupted after step %lld; %s, and --resume goes on from here",
                       step, kept);
    if (trained->ending != ET_DIVERGED) return ET_OK;
    bool located = trained->culprit.message[0] != '\0';
    return et_fail(
        err, ET_FAILED,
        "training diverged at step %lld, in epoch %lld: %s; %s. Try a lower trainer.learning_rate%s", step,
        epoch, located ? trained->culprit.message : "a loss or a weight is no longer finite", kept,
        located ? "" : ", or --debug to find the layer");
}

static et_status prepare(run *work, et_error *err) {
    const json_t *options = work->options;
    const et_notices *notices = &work->context->notices;
    ET_TRY(et_run_folder_open(&work->folder, et_get_text(options, "output"), et_old_run_of(options), false,
                              notices, err));
    if (work->folder.resumes) {
        ET_TRY(et_checkpoint_open(&work->checkpoint, work->folder.checkpoint.text, err));
        work->prepared.resumed = &work->checkpoint;
    }
    ET_TRY(et_prepare_config(&work->prepared, options, notices, err));
    ET_TRY(et_prepare_model(&work->prepared, options, notices, err));
    for (const et_dataset *data = work->prepared.splits; data < work->prepared.splits + ET_SPLIT_COUNT;
         data++)
        ET_TRY(et_check_tags(work->prepared.model, data->source, data->rows, err));
    ET_TRY(et_engine_open(&work->engine, &work->prepared, options, notices, err));
    return et_preparation_identity(&work->prepared, &work->identity, err);
}

static et_status run_stages(run *work, json_t **summary, et_error *err) {
    ET_TRY(prepare(work, err));
    if (work->context->cancelled) return et_fail(err, ET_CANCELLED, "interrupted before training began");
    ET_TRY(train_with_reporters(work, err));
    if (work->trained.has_model) ET_TRY(deliver(work, summary, err));
    return explain_ending(&work->trained, err);
}

et_status et_run(etude_context *context, const json_t *options, const et_callback *listener, json_t **summary,
                 et_error *err) {
    run work = {.context = context, .options = options, .listener = listener};
    et_ledger_start(&work.ledger);
    work.deadline = et_is_chosen(options, "time_limit")
                        ? work.ledger.since + et_get_real(options, "time_limit")
                        : INFINITY;
    et_status status = run_stages(&work, summary, err);
    json_decref(work.trained.metrics);
    json_decref(work.identity);
    et_engine_close(&work.engine);
    et_preparation_free(&work.prepared);
    et_checkpoint_close(&work.checkpoint);
    et_run_folder_close(&work.folder);
    return status;
}
