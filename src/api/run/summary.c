#include "api/run/summary.h"

#include "api/context.h"
#include "base/json.h"
#include "base/machine.h"

enum {
    FORMAT_VERSION = 1
};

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

json_t *et_parts_of(const et_footprint *footprint) {
    json_t *parts = json_object();
    for (et_part part = 0; part < ET_PART_COUNT; part++) {
        if (json_object_set_new(parts, et_part_name(part),
                                json_integer((json_int_t)footprint->parts[part])) == 0)
            continue;
        json_decref(parts);
        return NULL;
    }
    return parts;
}

json_t *et_summary_of(const char *folder, const et_preparation *prepared, const et_engine *engine,
                      const et_trained *trained, et_ledger *ledger) {
    static const char *const endings[] = {[ET_COMPLETED] = "completed",
                                          [ET_STOPPED_EARLY] = "stopped_early",
                                          [ET_OUT_OF_TIME] = "time_limit",
                                          [ET_INTERRUPTED] = "interrupted",
                                          [ET_DIVERGED] = "diverged"};
    const et_progress *at = &trained->progress;
    const et_dataset *splits = prepared->splits;
    const et_device_info *device = et_device_describe(engine->device);
    json_t *rows = json_pack("{sI sI sI}", "training", (json_int_t)splits[ET_TRAINING].rows.count,
                             "validation", (json_int_t)splits[ET_VALIDATION].rows.count, "test",
                             (json_int_t)splits[ET_TEST].rows.count);
    json_t *memory =
        json_pack("{sI sI so}", "planned_bytes", (json_int_t)engine->planned_bytes, "peak_bytes",
                  (json_int_t)et_peak_resident_bytes(), "parts", et_parts_of(&engine->forecast.memory));
    json_t *machine = json_pack("{ss si ss}", "isa", device->isa, "threads", device->threads, "precision",
                                et_precision_name(engine->executor.precision));
    return json_pack("{si ss so sI sI sI sI so sO so so so}", "version", FORMAT_VERSION, "status",
                     endings[trained->ending], "run", et_json_text(folder), "steps", (json_int_t)at->step,
                     "epochs", (json_int_t)at->epoch, "best_epoch", (json_int_t)at->best_epoch, "parameters",
                     (json_int_t)at->parameters, "rows", rows, "metrics", trained->metrics, "seconds",
                     seconds_of(ledger), "memory", memory, "engine", machine);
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
