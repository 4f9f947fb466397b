/* What all workers do together, in the same order. Alone, each of these does nothing. */
#ifndef ET_COMM_COLLECTIVES_H
#define ET_COMM_COLLECTIVES_H

#include "comm/comm.h"

/* One transfer of any size, and the wait for it. The two sides give the same size. */
et_status et_send_to(et_comm *comm, int peer, const void *data, size_t bytes, et_error *err);
et_status et_receive_from(et_comm *comm, int peer, void *data, size_t bytes, et_error *err);

/* From the coordinator to the others. */
et_status et_broadcast(et_comm *comm, void *data, size_t bytes, et_error *err);
/* The others' `*value` is set, for them to free. The coordinator's may be NULL. */
et_status et_broadcast_json(et_comm *comm, json_t **value, et_error *err);

/* `items` is [workers][bytes], and each worker has filled its own. */
et_status et_gather_to_all(et_comm *comm, void *items, size_t bytes, et_error *err);

/* Sets each bit that any worker has set. Nobody leaves before all have come. `errand`, if given, is run again
 * and again meanwhile. */
et_status et_vote(et_comm *comm, unsigned *bits, void (*errand)(void *user), void *user, et_error *err);

#endif
