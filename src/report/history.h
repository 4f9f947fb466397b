/* A run's history, metrics.jsonl: a line of JSON for each evaluation. Nothing in it comes from a clock. */
#ifndef ET_REPORT_HISTORY_H
#define ET_REPORT_HISTORY_H

#include "base/file.h"
#include "base/text.h"
#include "train/callbacks.h"

typedef struct {
    int fd;
    et_path path;
    int64_t settled; /* bytes at the file's start that are known to be on the disk */
    et_text lines;   /* the rest, which each checkpoint keeps */
} et_history;

/* `folder` must exist. The file is not touched until the run starts: then a fresh run empties it, and a
 * resumed one cuts it to what was settled and adds the lines that its checkpoint holds. */
et_status et_history_open(et_history *history, const char *folder, et_error *err);
/* `history` must outlive the callback. */
et_callback et_history_callback(et_history *history);
/* Ends an open history. Returns `status`, or if that is ET_OK, the failure that syncing the file met. */
et_status et_history_close(et_history *history, et_status status, et_error *err);

#endif
