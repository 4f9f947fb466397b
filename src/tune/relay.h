/* Trials on every worker of a launcher. Each runs them in children of its own, so that a crash is one
 * trial's, and passes their messages on unread. Place P is child P / workers of worker P % workers. */
#ifndef ET_TUNE_RELAY_H
#define ET_TUNE_RELAY_H

#include "comm/comm.h"
#include "tune/workers.h"

#include <stdatomic.h>

/* On the coordinator: `count` places over all workers. `cancelled` is set when any worker is. */
et_status et_relayed_workers(et_workers **out, et_comm *comm, int count, atomic_bool *cancelled,
                             et_error *err);

/* On the others: serves until the coordinator closes those places. */
et_status et_relay(et_comm *comm, atomic_bool *cancelled, et_error *err);

#endif
