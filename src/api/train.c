/* etude_train: from a data file to a run folder. */
#include "api/context.h"
#include "api/prepare.h"
#include "api/run_folder.h"
#include "base/json.h"
#include "base/machine.h"
#include "model/saved.h"
#include "report/history.h"
#include "report/tables.h"

#include <stdlib.h>

static const et_schema train_options = {
    .name = "options",
    .keys = (const et_key[]){{"validation", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {"test", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {"output", ET_KEY_TEXT, .fallback = "run"},
                             {"overwrite", ET_KEY_BOOL, .fallback = "false"},
                             {0}},
    .includes = ET_SCHEMAS(&et_preparation_options),
};

typedef struct {
    etude_context *context;
    et_ledger ledger;
    et_run_folder folder;
    et_preparation prepared;
    et_device *device;
    et_executor executor;
    et_trained trained;
} run;

static et_precision choose_precision(const run *work, const json_t *trainer) {
    const char *request = getenv("ETUDE_BFLOAT16");
    if (!et_get_bool(trainer, "use_mixed_precision")) return ET_FLOAT32;
    if (request && strcmp(request, "simulate") == 0) return ET_SIMULATED_BFLOAT16;
    if (et_device_describe(work->device)->bfloat16) return ET_BFLOAT16;
    et_notice(&work->context->notices,
              "this processor has no bfloat16 instructions, so training uses float32");
    return ET_FLOAT32;
}

static et_status open_engine(run *work, et_error *err) {
    json_t *trainer = json_object_get(et_config_root(work->prepared.config), "trainer");
    int wanted = (int)et_get_int(trainer, "threads");
    ET_TRY(et_open_device(&work->device, wanted, err));
    int granted = et_device_describe(work->device)->threads;
    if (granted != wanted) {
        et_notice(&work->context->notices,
                  "OpenMP allows only %d of the %d threads, so trainer.threads is now %d", granted, wanted,
                  granted);
        json_integer_set(json_object_get(trainer, "threads"), granted);
    }
    return et_executor_open(&work->executor, work->prepared.model, work->device,
                            choose_precision(work, trainer), err);
}

static et_status save_config(const run *work, et_error *err) {
    et_text yaml = {0};
    et_yaml_write(&yaml, et_config_root(work->prepared.config));
    et_status status = yaml.failed ? et_fail_memory(err)
                                   : et_write_file(work->folder.config.text, yaml.data, yaml.length, err);
    et_text_free(&yaml);
    return status;
}

static et_status train_with_reporters(run *work, et_error *err) {
    et_callbacks callbacks = work->context->callbacks;
    et_training training = {.config = work->prepared.config,
                            .executor = &work->executor,
                            .callbacks = &callbacks,
                            .notices = &work->context->notices,
                            .ledger = &work->ledger,
                            .cancelled = &work->context->cancelled};
    memcpy(training.splits, work->prepared.splits, sizeof training.splits);
    et_history history;
    ET_TRY(et_history_open(&history, work->folder.path, err));
    et_status status = et_callbacks_add(&callbacks, et_history_callback(&history), err);
    if (status == ET_OK) status = et_train(&training, &work->trained, err);
    et_ledger_enter(&work->ledger, ET_PHASE_CHECKPOINTS);
    return et_history_close(&history, status, err);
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
    static const char *const endings[] = {"completed", "stopped_early", "interrupted", "diverged"};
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

static et_status deliver(run *work, et_error *err) {
    etude_context *context = work->context;
    et_provenance provenance = {work->prepared.tables[ET_TRAINING]->digest, work->prepared.files};
    ET_TRY(et_model_save(work->prepared.model, work->executor.weights, &provenance, work->folder.model.text,
                         err));
    json_t *summary;
    ET_ALLOC(summary, summary_of(work), err);
    et_deliver(context, summary);
    et_report_summary(&context->result_text, summary);
    json_decref(summary);
    if (context->result.failed) return et_fail_memory(err);
    return et_write_file(work->folder.summary.text, context->result.data, context->result.length, err);
}

static et_status explain_ending(const et_trained *trained, et_error *err) {
    long long step = trained->progress.step, epoch = trained->progress.epoch;
    const char *kept = trained->has_model ? "the best model before that is saved" : "no model was saved";
    if (trained->ending == ET_INTERRUPTED)
        return et_fail(err, ET_CANCELLED, "interrupted after step %lld; %s", step, kept);
    if (trained->ending != ET_DIVERGED) return ET_OK;
    return et_fail(
        err, ET_FAILED,
        "training diverged at step %lld, in epoch %lld: a loss or a weight is no longer finite; %s. "
        "Try a lower trainer.learning_rate",
        step, epoch, kept);
}

static et_status run_stages(run *work, const json_t *options, et_error *err) {
    const et_notices *notices = &work->context->notices;
    ET_TRY(et_run_folder_open(&work->folder, et_get_text(options, "output"),
                              et_get_bool(options, "overwrite"), err));
    ET_TRY(et_prepare_config(&work->prepared, options, notices, err));
    ET_TRY(et_prepare_model(&work->prepared, options, notices, err));
    ET_TRY(open_engine(work, err));
    if (work->context->cancelled) return et_fail(err, ET_CANCELLED, "interrupted before training began");
    ET_TRY(et_run_folder_claim(&work->folder, err));
    ET_TRY(save_config(work, err));
    ET_TRY(train_with_reporters(work, err));
    if (work->trained.has_model) ET_TRY(deliver(work, err));
    return explain_ending(&work->trained, err);
}

static et_status train(etude_context *context, const json_t *options, et_error *err) {
    run work = {.context = context};
    et_ledger_start(&work.ledger);
    et_status status = run_stages(&work, options, err);
    json_decref(work.trained.metrics);
    et_executor_close(&work.executor);
    et_device_free(work.device);
    et_preparation_free(&work.prepared);
    et_run_folder_close(&work.folder);
    return status;
}

etude_status etude_train(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&train_options, train}, options);
}
