/* etude_profile: the first steps of a run, with every op timed. */
#include "api/context.h"
#include "api/run/profile_file.h"
#include "api/run/summary.h"
#include "backend/cpu/cpu.h"
#include "base/json.h"
#include "report/profile_tables.h"
#include "report/tables.h"
#include "report/trace.h"
#include "train/speed.h"
#include "tune/logbook.h"

#include <math.h>
#include <unistd.h>

enum {
    TRACED_SPANS = 20000
};

static const et_schema profile_options = {
    .name = "options",
    .keys = (const et_key[]){{"output", ET_KEY_TEXT, .fallback = "profile"},
                             {"steps", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1e9},
                             {"input_only", ET_KEY_BOOL, .fallback = "false"},
                             {0}},
    .includes = ET_SCHEMAS(&et_run_options),
};

typedef struct {
    etude_context *context;
    const json_t *options;
    const char *folder;
    bool input_only;
    et_ledger ledger;
    et_preparation prepared;
    et_engine engine;
    et_config *asked; /* the config as the user would train it */
    et_monitor *monitor;
    et_trained trained;
    json_t *identity, *summary, *profile;
} profiling;

/* A few seconds' worth. It follows from shapes, so that two profiles of one config meet the same batches. */
static int64_t steps_to_measure(const profiling *work) {
    const et_speeds nominal = {50e9, 20e9, 1e-6};
    const double seconds = 5, fewest = 10, most = 20000;
    if (et_is_chosen(work->options, "steps")) return et_get_int(work->options, "steps");
    return (int64_t)fmin(fmax(seconds / et_step_seconds(&work->engine.forecast, &nominal), fewest), most);
}

/* The run ends by steps alone, one of which warms it up. Without a model there is nothing to evaluate. */
static et_status shorten_run(profiling *work, et_error *err) {
    json_t *config = et_config_root(work->prepared.config), *trainer = json_object_get(config, "trainer");
    int64_t steps = steps_to_measure(work) + 1;
    ET_TRY(et_config_from_json(&work->asked, config, "config", err));
    ET_TRY(et_json_set(trainer, "train_steps", json_integer(steps), err));
    ET_TRY(et_json_set(trainer, "early_stop", json_integer(-1), err));
    return work->input_only ? et_json_set(trainer, "steps_per_checkpoint", json_integer(steps + 1), err)
                            : ET_OK;
}

/* A config.yaml alone may be the user's own. */
static et_status check_folder(const char *folder, et_error *err) {
    static const char *const results[] = {"summary.json", "metrics.jsonl", "folds.json", ET_STUDY_FILE};
    if (!*folder) return et_fail(err, ET_INVALID, "the profile's folder has an empty name");
    for (size_t i = 0; i < ET_COUNT(results); i++)
        if (et_folder_holds(folder, results[i]))
            return et_fail(err, ET_INVALID, "%s holds a run or a study (%s); choose another folder with -o",
                           folder, results[i]);
    return ET_OK;
}

static et_status prepare(profiling *work, et_error *err) {
    const et_notices *notices = &work->context->notices;
    ET_TRY(check_folder(work->folder, err));
    ET_TRY(et_prepare_config(&work->prepared, work->options, notices, err));
    ET_TRY(et_prepare_model(&work->prepared, work->options, notices, err));
    ET_TRY(et_engine_open(&work->engine, &work->prepared, work->options, notices, err));
    ET_TRY(et_preparation_identity(&work->prepared, &work->identity, err));
    if (work->input_only) et_cpu_device_idle(work->engine.device);
    ET_TRY(shorten_run(work, err));
    return et_make_folders(work->folder, err);
}

/* Leaves the loop by failing, which spares the closing checkpoint and evaluation. */
static et_status leave_when_done(void *user, const et_event *event, et_error *err) {
    profiling *work = user;
    if (work->context->cancelled)
        return et_fail(err, ET_CANCELLED, "interrupted after step %lld; no profile was written",
                       (long long)event->progress->step);
    if (event->progress->step < event->progress->steps) return ET_OK;
    ET_TRY(et_monitor_finish(work->monitor, event->progress, err));
    work->trained.ending = ET_COMPLETED;
    return ET_CANCELLED;
}

/* The checkpoints that fall due are written, since they are part of the cost, and then removed. */
static et_status take_steps(profiling *work, et_error *err) {
    etude_context *context = work->context;
    et_callbacks callbacks = context->callbacks;
    et_monitor_options watching = {&work->ledger, &context->notices,
                                   et_device_describe(work->engine.device)->threads, TRACED_SPANS};
    et_path checkpoint;
    ET_TRY(et_path_join(&checkpoint, work->folder, "profile.ckpt", err));
    for (int i = 0; i < callbacks.count; i++)
        if (!callbacks.names[i])
            callbacks.items[i].events = 0; /* progress by epochs and scores would mislead */
    ET_TRY(et_monitor_attach(&work->monitor, watching, &callbacks, err));
    ET_TRY(et_callbacks_add(&callbacks, (et_callback){ET_EVENT_STEP, leave_when_done, work}, err));
    et_training training = et_training_of(&work->prepared, &work->engine);
    training.checkpoint_path = checkpoint.text;
    training.identity = work->identity;
    atomic_bool never = false;
    training.cancelled = training.checkpoint_requested = &never;
    training.callbacks = &callbacks;
    training.notices = &context->notices;
    training.ledger = &work->ledger;
    et_status status = et_train(&training, &work->trained, err);
    unlink(checkpoint.text);
    if (work->trained.ending == ET_DIVERGED)
        return et_fail(err, ET_FAILED,
                       "training diverged at step %lld; try a lower trainer.learning_rate, or fewer --steps",
                       (long long)work->trained.progress.step);
    return work->trained.ending == ET_COMPLETED ? ET_OK : status;
}

static et_status save_trace(const profiling *work, et_error *err) {
    et_path path;
    ET_TRY(et_path_join(&path, work->folder, "trace.json", err));
    et_text text = {0};
    et_trace_write(&text, work->monitor);
    et_status status =
        text.failed ? et_fail_memory(err) : et_write_file(path.text, text.data, text.length, err);
    et_text_free(&text);
    return status;
}

static et_status deliver(profiling *work, et_error *err) {
    et_text *text = &work->context->result_text;
    ET_ALLOC(work->summary,
             et_summary_of(work->folder, &work->prepared, &work->engine, &work->trained, &work->ledger), err);
    ET_TRY(save_trace(work, err));
    ET_TRY(et_save_profile(&work->profile, work->folder, work->input_only ? "input" : "profile",
                           work->monitor, work->asked, work->summary, err));
    et_deliver(work->context, work->profile);
    et_report_profile(text, work->profile);
    et_report_costs(text, work->profile);
    et_report_folder(text, "Profile:", work->folder);
    return ET_OK;
}

static et_status profile(etude_context *context, const json_t *options, et_error *err) {
    profiling work = {context, options, et_get_text(options, "output"),
                      .input_only = et_get_bool(options, "input_only")};
    et_ledger_start(&work.ledger);
    et_status status = prepare(&work, err);
    if (status == ET_OK) status = take_steps(&work, err);
    if (status == ET_OK) status = deliver(&work, err);
    json_decref(work.profile);
    json_decref(work.summary);
    json_decref(work.identity);
    json_decref(work.trained.metrics);
    et_monitor_free(work.monitor);
    et_config_free(work.asked);
    et_engine_close(&work.engine);
    et_preparation_free(&work.prepared);
    return status;
}

etude_status etude_profile(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&profile_options, profile}, options);
}
