/* TensorBoard's event files, in a run's logs/training, logs/validation and logs/test: the losses, rate and
 * batch size of every step, and every metric of every evaluation. */
#ifndef ET_REPORT_TENSORBOARD_H
#define ET_REPORT_TENSORBOARD_H

#include "train/callbacks.h"

typedef struct et_tensorboard et_tensorboard;

/* `outputs` names the entries of et_progress.output_losses, and is copied. No file is touched until the run
 * starts: then a fresh run removes older event files, and a resumed one cuts them back to its checkpoint. */
et_status et_tensorboard_open(et_tensorboard **out, const char *run_folder, const char *const *outputs,
                              int output_count, et_error *err);
/* The callback must not be used after et_tensorboard_close. */
et_callback et_tensorboard_callback(et_tensorboard *board);
/* Writes what is buffered and frees `board`, which may be NULL. Returns `status`, or if that is ET_OK, the
 * failure that writing met. */
et_status et_tensorboard_close(et_tensorboard *board, et_status status, et_error *err);

#endif
