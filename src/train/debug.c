#include "train/debug.h"

#include "base/file.h"
#include "base/json.h"

#include <fcntl.h>
#include <unistd.h>

static void record(void *user, const et_health *health) {
    et_debugger *debugger = user;
    const et_node *node = health->node;
    if (health->nans + health->infinities > 0 && !debugger->culprit.message[0])
        et_error_set(&debugger->culprit, "layer %s, op %s, made the first %s (%lld of %lld values)",
                     node->layer, node->op->name, health->infinities ? "infinity" : "NaN",
                     (long long)health->nans + health->infinities, (long long)et_elements(&health->shape));
    json_t *line = json_pack("{sI ss ss si sI so so so sI sI}", "step", (json_int_t)debugger->step, "layer",
                             node->layer, "op", node->op->name, "tensor", health->index, "values",
                             (json_int_t)et_elements(&health->shape), "min", et_json_number(health->lowest),
                             "max", et_json_number(health->highest), "mean", et_json_number(health->mean),
                             "nans", (json_int_t)health->nans, "infinities", (json_int_t)health->infinities);
    et_json_write(&debugger->lines, line, JSON_COMPACT | JSON_REAL_PRECISION(7));
    et_text_puts(&debugger->lines, "\n");
    json_decref(line);
}

et_status et_debugger_open(et_debugger *debugger, et_device *device, const char *path, et_error *err) {
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0) return et_fail_errno(err, ET_FAILED, "write", path);
    *debugger = (et_debugger){.device = device, .path = path, .fd = fd};
    return ET_OK;
}

void et_debugger_close(et_debugger *debugger) {
    if (!debugger->device) return;
    et_device_inspect(debugger->device, NULL, NULL);
    close(debugger->fd);
    et_text_free(&debugger->lines);
    debugger->device = NULL;
}

void et_debugger_begin(et_debugger *debugger, int64_t step) {
    debugger->step = step;
    debugger->lines.length = 0;
    et_device_inspect(debugger->device, record, debugger);
}

et_status et_debugger_end(et_debugger *debugger, bool keep, et_error *err) {
    et_device_inspect(debugger->device, NULL, NULL);
    if (debugger->lines.failed) return et_fail_memory(err);
    if (!keep && !debugger->culprit.message[0]) return ET_OK;
    return et_write_all(debugger->fd, debugger->path, debugger->lines.data, debugger->lines.length, err);
}
