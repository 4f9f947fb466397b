/* Independent tasks that may fail, shared out among threads. */
#ifndef ET_DATA_TASKS_H
#define ET_DATA_TASKS_H

#include "base/error.h"

#include <stddef.h>

typedef et_status et_task(void *user, size_t index, et_error *err);

/* Runs tasks 0 to count - 1. The first failure is returned, and no task starts after it. */
et_status et_run_tasks(int threads, size_t count, et_task *task, void *user, et_error *err);

#endif
