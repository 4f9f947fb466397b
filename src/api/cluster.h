/* Commands that a launcher's workers carry out together. */
#ifndef ET_API_CLUSTER_H
#define ET_API_CLUSTER_H

#include "api/context.h"
#include "comm/comm.h"
#include "train/checkpoint.h"

/* Runs a command on every worker, with the context's `comm` set, and gives all the same outcome. Only the
 * coordinator's callbacks are called. The options gain `worker_count`, `worker_cores`, the fewest that a
 * worker was given, and `host_workers`, the workers on this host. Without a launcher it is et_run_command. */
etude_status et_run_on_workers(etude_context *context, const et_command *command, const char *options);
/* Agrees on the outcome early, for a command whose coordinator goes on alone. */
et_status et_leave_workers(etude_context *context, et_status status, et_error *err);

/* Sets `memory_limit`, if it is open, to the least that a worker's share of its host comes to. Workers that
 * fit a run under it then do so alike. */
et_status et_share_memory(et_comm *comm, json_t *options, et_error *err);

/* Gives the others what the coordinator's checkpoint holds besides its buffers. If that is not open, theirs
 * stay closed too. */
et_status et_share_checkpoint(et_comm *comm, et_checkpoint *checkpoint, et_error *err);

/* Refuses workers whose run has another identity than the coordinator's, or whose kernels would round
 * otherwise. */
et_status et_check_same_run(et_comm *comm, json_t *identity, const char *kernels, et_error *err);

/* Once the coordinator has made the study: refuses workers that do not see it, or whose trials would round
 * otherwise. `options` are etude_tune's. Only the coordinator's `may_mix_precision` counts. */
et_status et_check_same_study(et_comm *comm, const json_t *options, bool may_mix_precision, et_error *err);

#endif
