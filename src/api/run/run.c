#include "api/run/run.h"

#include "api/cluster.h"
#include "api/run/profile_file.h"
#include "api/run/summary.h"
#include "base/json.h"
#include "comm/collectives.h"
#include "report/logs.h"

typedef struct {
    etude_context *context;
    et_comm *comm;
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
    et_monitor *monitor;
} run;

/* Only the coordinator touches the folder. */
static bool coordinates(const run *work) {
    return et_comm_rank(work->comm) == 0;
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
    et_ledger_enter(&work->ledger, ET_PHASE_LOGGING);
    return ET_OK;
}

static et_status train(run *work, const et_callbacks *callbacks, et_error *err) {
    et_training training = et_training_of(&work->prepared, &work->engine);
    training.checkpoint_path = work->folder.checkpoint.text;
    training.identity = work->identity;
    training.resumed = work->prepared.resumed ? &work->checkpoint : NULL;
    training.debug_path = et_get_bool(work->options, "debug") ? work->folder.debug.text : NULL;
    training.deadline = work->deadline;
    training.cancelled = &work->context->cancelled;
    training.checkpoint_requested = &work->context->checkpoint_requested;
    training.stop_requested = &work->context->stop_requested;
    training.callbacks = callbacks;
    training.notices = &work->context->notices;
    training.ledger = &work->ledger;
    training.mistakes = &work->mistakes;
    ET_TRY(et_mistakes_open(&work->mistakes, &work->prepared.pool, work->prepared.model, err));
    return et_train(&training, &work->trained, err);
}

static et_status train_with_reporters(run *work, et_error *err) {
    et_callbacks callbacks = {0};
    if (work->listener) ET_TRY(et_callbacks_add(&callbacks, *work->listener, err));
    ET_TRY(et_callbacks_add(&callbacks, (et_callback){ET_EVENT_RUN_START, claim_folder, work}, err));
    ET_TRY(et_callbacks_add_all(&callbacks, &work->context->callbacks, err));
    et_logs logs;
    et_status status = et_logs_open(&logs, work->folder.path, work->prepared.features, &callbacks, err);
    et_monitor_options watching = {&work->ledger, &work->context->notices,
                                   et_device_describe(work->engine.device)->threads, 0};
    if (status == ET_OK) status = et_monitor_attach(&work->monitor, watching, &callbacks, err);
    if (status == ET_OK) status = train(work, &callbacks, err);
    et_ledger_enter(&work->ledger, ET_PHASE_CHECKPOINTS);
    return et_logs_close(&logs, true, status, err);
}

static et_status deliver(run *work, json_t **summary, et_error *err) {
    et_provenance provenance = {work->prepared.tables[ET_TRAINING]->digest, work->prepared.files};
    ET_TRY(et_model_save(work->prepared.model, work->engine.executor.weights, &provenance,
                         work->folder.model.text, err));
    ET_TRY(et_mistakes_save(&work->mistakes, work->folder.path, err));
    ET_ALLOC(*summary,
             et_summary_of(work->folder.path, &work->prepared, &work->engine, &work->trained, &work->ledger),
             err);
    if (work->trained.workers)
        ET_TRY(et_json_set(*summary, "workers", json_incref(work->trained.workers), err));
    ET_TRY(
        et_save_profile(NULL, work->folder.path, "run", work->monitor, work->prepared.config, *summary, err));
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

static et_status open_folder(run *work, et_error *err) {
    const json_t *options = work->options;
    if (work->comm && et_get_bool(options, "debug"))
        return et_fail(err, ET_INVALID,
                       "--debug needs one process; with this run's config.yaml it computes the same");
    const char *stream = work->comm ? et_find_stream(options) : NULL;
    if (stream)
        return et_fail(err, ET_INVALID,
                       "every worker reads the data, so it needs a file, and %s can be read only once",
                       stream);
    ET_TRY(et_run_folder_open(&work->folder, et_get_text(options, "output"), et_old_run_of(options), false,
                              &work->context->notices, err));
    return work->folder.resumes ? et_checkpoint_open(&work->checkpoint, work->folder.checkpoint.text, err)
                                : ET_OK;
}

static void notice_idle_workers(const run *work) {
    const et_forecast *forecast = &work->engine.forecast;
    int64_t shards = (forecast->step_rows - 1) / forecast->shard_rows + 1;
    if (shards < et_comm_size(work->comm))
        et_notice(&work->context->notices,
                  "a step has shards for only %lld of the %d workers; the others just help to add",
                  (long long)shards, et_comm_size(work->comm));
}

static et_status prepare(run *work, et_error *err) {
    const json_t *options = work->options;
    const et_notices *notices = &work->context->notices;
    work->prepared.comm = work->comm;
    ET_TRY(et_share_checkpoint(work->comm, &work->checkpoint, err));
    et_comm_step_out(work->comm, &work->context->cancelled);
    if (work->checkpoint.identity) work->prepared.resumed = &work->checkpoint;
    ET_TRY(et_prepare_config(&work->prepared, options, notices, err));
    ET_TRY(et_prepare_model(&work->prepared, options, notices, err));
    ET_TRY(et_engine_open(&work->engine, &work->prepared, options, notices, err));
    ET_TRY(et_preparation_identity(&work->prepared, &work->identity, err));
    return work->context->cancelled ? et_fail(err, ET_CANCELLED, "interrupted before training began") : ET_OK;
}

static et_status train_and_deliver(run *work, json_t **summary, et_error *err) {
    if (!coordinates(work)) return train(work, &(et_callbacks){0}, err);
    notice_idle_workers(work);
    ET_TRY(train_with_reporters(work, err));
    et_comm_step_out(work->comm, &work->context->cancelled);
    return work->trained.has_model ? deliver(work, summary, err) : ET_OK;
}

static et_status run_stages(run *work, json_t **summary, et_error *err) {
    et_comm *comm = work->comm;
    ET_TRY(et_comm_agree(comm, coordinates(work) ? open_folder(work, err) : ET_OK, err));
    ET_TRY(et_comm_agree(comm, prepare(work, err), err));
    et_arithmetic own = et_arithmetic_of(work->engine.device, work->engine.executor.precision);
    ET_TRY(et_check_same_run(comm, work->identity, own.text, err));
    ET_TRY(et_comm_agree(comm, train_and_deliver(work, summary, err), err));
    ET_TRY(et_comm_agree(comm, et_broadcast_json(comm, summary, err), err));
    return explain_ending(&work->trained, err);
}

et_status et_run(etude_context *context, const json_t *options, const et_callback *listener, json_t **summary,
                 et_error *err) {
    run work = {.context = context, .comm = context->comm, .options = options, .listener = listener};
    et_ledger_start(&work.ledger);
    work.deadline = work.ledger.since + et_seconds_allowed(options, NULL);
    et_status status = run_stages(&work, summary, err);
    json_decref(work.trained.metrics);
    json_decref(work.trained.workers);
    et_monitor_free(work.monitor);
    json_decref(work.identity);
    et_engine_close(&work.engine);
    et_preparation_free(&work.prepared);
    et_checkpoint_close(&work.checkpoint);
    et_run_folder_close(&work.folder);
    return status;
}
