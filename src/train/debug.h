/* --debug: watches every tensor of every training step, and names the first that is not finite. */
#ifndef ET_TRAIN_DEBUG_H
#define ET_TRAIN_DEBUG_H

#include "backend/device.h"
#include "base/text.h"

typedef struct {
    et_device *device; /* NULL while it is closed */
    const char *path;  /* lent */
    int fd;
    int64_t step;
    et_text lines;    /* the latest step's records */
    et_error culprit; /* empty while everything was finite */
} et_debugger;

/* The records go to `path` as JSON lines, after those that it holds. */
et_status et_debugger_open(et_debugger *debugger, et_device *device, const char *path, et_error *err);
void et_debugger_close(et_debugger *debugger); /* accepts a zeroed debugger */

/* These enclose a step, numbered from 1. Its records are written if `keep`, or if it found a culprit. */
void et_debugger_begin(et_debugger *debugger, int64_t step);
et_status et_debugger_end(et_debugger *debugger, bool keep, et_error *err);

#endif
