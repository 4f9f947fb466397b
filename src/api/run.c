#include "api/run.h"

#include "api/prepare.h"
#include "base/json.h"
#include "base/machine.h"
#include "base/team.h"
#include "model/token_outputs.h"
#include "report/history.h"
#include "report/tensorboard.h"
#include "train/settings.h"

#include <math.h>
#include <stdlib.h>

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
    et_device *device;
    et_executor executor;
    et_trained trained;
} run;

et_old_run et_old_run_of(const json_t *options) {
    if (et_get_bool(options, "resume")) return ET_RESUME_OLD_RUN;
    return et_get_bool(options, "overwrite") ? ET_OVERWRITE_OLD_RUN : ET_REFUSE_OLD_RUN;
}

static et_precision choose_precision(const run *work, const json_t *trainer) {
    const char *request = getenv("ETUDE_BFLOAT16");
    if (!et_get_bool(trainer, "use_mixed_precision")) return ET_FLOAT32;
    if (request && strcmp(request, "simulate") == 0) return ET_SIMULATED_BFLOAT16;
    if (et_device_describe(work->device)->bfloat16) return ET_BFLOAT16;
    et_notice(&work->context->notices,
              "this processor has no bfloat16 instructions, so training uses float32");
    return ET_FLOAT32;
}

/* A config's threads are kept even on fewer cores, because they can change bits. Only the option, or OpenMP's
 * own limit, lowers them. */
static et_status open_device(run *work, json_t *trainer, et_error *err) {
    int wanted = (int)et_get_int(trainer, "threads"), budget = et_core_budget(work->options);
    int per_shard = et_team_granted(et_is_chosen(work->options, "threads") ? ET_MIN(wanted, budget) : wanted);
    if (per_shard != wanted) {
        et_notice(&work->context->notices,
                  "trainer.threads is lowered from %d to the %d allowed, which can change rounding", wanted,
                  per_shard);
        json_integer_set(json_object_get(trainer, "threads"), per_shard);
    }
    if (per_shard > 1) return et_open_device(&work->device, per_shard, ET_PRODUCTS_BY_COST, err);
    /* Our own products give the same bits on any number of threads, so then the cores change nothing. */
    return et_open_device(&work->device, (int)ET_MIN(budget, et_shards_per_step(trainer)), ET_PRODUCTS_OWN,
                          err);
}

static et_status open_engine(run *work, et_error *err) {
    const et_preparation *prepared = &work->prepared;
    json_t *config = et_config_root(prepared->config), *trainer = json_object_get(config, "trainer");
    ET_TRY(open_device(work, trainer, err));
    ET_TRY(et_executor_open(&work->executor, prepared->model, work->device, choose_precision(work, trainer),
                            err));
    if (prepared->initial.model)
        return et_weights_load(&prepared->model->weights, work->executor.weights,
                               prepared->initial.weights_path.text, err);
    if (!prepared->resumed)
        et_weights_initialise(&prepared->model->weights, (uint64_t)et_get_int(config, "seed"),
                              work->executor.weights);
    return ET_OK;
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
    et_training training = {.config = work->prepared.config,
                            .epoch_rows = work->prepared.epoch_rows,
                            .sample_weights = work->prepared.sample_weights,
                            .executor = &work->executor,
                            .checkpoint_path = work->folder.checkpoint.text,
                            .identity = work->identity,
                            .resumed = work->folder.resumes ? &work->checkpoint : NULL,
                            .debug_path =
                                et_get_bool(work->options, "debug") ? work->folder.debug.text : NULL,
                            .deadline = work->deadline,
                            .cancelled = &work->context->cancelled,
                            .checkpoint_requested = &work->context->checkpoint_requested,
                            .callbacks = callbacks,
                            .notices = &work->context->notices,
                            .ledger = &work->ledger};
    memcpy(training.splits, work->prepared.splits, sizeof training.splits);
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

static json_t *seconds_of(et_ledger *ledger) {
    et_error ignored;
    json_t *seconds = json_object();
    et_ledger_enter(ledger, ledger->current);
    for (et_phase phase = 0; phase <= ET_PHASE_COUNT; phase++) {
        bool total = phase == ET_PHASE_COUNT;
        json_t *value = json_real(total ? et_ledger_total(ledger) : ledger->seconds[phase]);
        if (et_json_set(seconds, total ? "total" : et_phase_name(phase), value, &ignored) != ET_OK) {
            json_decref(seconds);
            return NULL;
        }
    }
    return seconds;
}

static json_t *summary_of(run *work) {
    static const char *const endings[] = {[ET_COMPLETED] = "completed",
                                          [ET_STOPPED_EARLY] = "stopped_early",
                                          [ET_OUT_OF_TIME] = "time_limit",
                                          [ET_INTERRUPTED] = "interrupted",
                                          [ET_DIVERGED] = "diverged"};
    static const char *const precisions[] = {"float32", "bfloat16", "simulated_bfloat16"};
    const et_trained *trained = &work->trained;
    const et_progress *at = &trained->progress;
    const et_dataset *splits = work->prepared.splits;
    const et_device_info *device = et_device_describe(work->device);
    json_t *rows = json_pack("{sI sI sI}", "training", (json_int_t)splits[ET_TRAINING].rows.count,
                             "validation", (json_int_t)splits[ET_VALIDATION].rows.count, "test",
                             (json_int_t)splits[ET_TEST].rows.count);
    json_t *memory = json_pack("{sI sI}", "planned_bytes", (json_int_t)trained->planned_bytes, "peak_bytes",
                               (json_int_t)et_peak_resident_bytes());
    json_t *engine = json_pack("{ss si ss}", "isa", device->isa, "threads", device->threads, "precision",
                               precisions[work->executor.precision]);
    return json_pack("{ss so sI sI sI sI so sO so so so}", "status", endings[trained->ending], "run",
                     et_json_text(work->folder.path), "steps", (json_int_t)at->step, "epochs",
                     (json_int_t)at->epoch, "best_epoch", (json_int_t)at->best_epoch, "parameters",
                     (json_int_t)at->parameters, "rows", rows, "metrics", trained->metrics, "seconds",
                     seconds_of(&work->ledger), "memory", memory, "engine", engine);
}

et_status et_save_summary(const et_run_folder *folder, const json_t *summary, et_error *err) {
    et_text text = {0};
    et_json_write(&text, summary, ET_RESULT_FORMAT);
    et_text_puts(&text, "\n");
    et_status status =
        text.failed ? et_fail_memory(err) : et_write_file(folder->summary.text, text.data, text.length, err);
    et_text_free(&text);
    return status;
}

static et_status deliver(run *work, json_t **summary, et_error *err) {
    et_provenance provenance = {work->prepared.tables[ET_TRAINING]->digest, work->prepared.files};
    ET_TRY(et_model_save(work->prepared.model, work->executor.weights, &provenance, work->folder.model.text,
                         err));
    ET_ALLOC(*summary, summary_of(work), err);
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
    ET_TRY(open_engine(work, err));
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
    et_executor_close(&work.executor);
    et_device_free(work.device);
    et_preparation_free(&work.prepared);
    et_checkpoint_close(&work.checkpoint);
    et_run_folder_close(&work.folder);
    return status;
}
