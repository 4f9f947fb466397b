/* What a launcher, such as mpirun or srun, has told this process. */
#ifndef ET_COMM_LAUNCHER_H
#define ET_COMM_LAUNCHER_H

#include "comm/comm.h"

/* 1 without a launcher. */
int et_launched_workers(void);
/* Whether it is the first of them, or alone. */
bool et_launched_first(void);
/* For a child of a worker: it, and its own children, then count as alone. */
void et_forget_launcher(void);

/* Loads the launcher's MPI module and meets the other workers. For a process that is alone it loads nothing,
 * and `*out` is NULL. Close it also after a failure. */
et_status et_comm_join(et_comm **out, et_error *err);

#endif
