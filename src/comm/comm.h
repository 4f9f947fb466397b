/* The workers of one job. Worker 0 is the coordinator, and a NULL comm is a process that works alone.
 *
 * A wait that reaches the timeout calls the roll, and fails with the names of those who do not answer. A
 * worker that fails tells the others through et_comm_agree, which ends their waits too. After a failure
 * nothing more is sent, and every wait returns it. */
#ifndef ET_COMM_COMM_H
#define ET_COMM_COMM_H

#include "comm/transport.h"

#include <jansson.h>
#include <stdatomic.h>

typedef struct et_comm et_comm;

/* Takes the transport, also on failure. `timeout` is in seconds. Close it also after a failure. */
et_status et_comm_open(et_comm **out, et_transport *transport, double timeout, et_error *err);
void et_comm_close(et_comm *comm);

int et_comm_rank(const et_comm *comm);
int et_comm_size(const et_comm *comm);
const char *et_comm_host(const et_comm *comm, int rank);
/* Whether this worker is the one to report: the coordinator, or if that is lost, the first who is not. */
bool et_comm_speaks(const et_comm *comm);

/* Every worker brings its status, and all leave with the same: the first failure, if there is one. A worker
 * that fails with transfers under way calls it before it frees their memory; a wait that fails has. */
et_status et_comm_agree(et_comm *comm, et_status status, et_error *err);

/* For work that may outlast the timeout. Until et_comm_agree, which must be the next use of the comm, a
 * thread answers the roll and calls it, and sets `cancelled` if another worker is lost or fails. */
void et_comm_step_out(et_comm *comm, atomic_bool *cancelled);

/* ---- Transfers, between workers that both expect them ---- */

enum {
    ET_TAG_SIGNAL,
    ET_TAG_LETTER,
    ET_TAG_COLLECTIVE,
    ET_TAG_FIRST_FREE,
    ET_TAG_COUNT = 32768 /* the least that MPI promises */
};

/* Transfers that are awaited together. The owner provides enough tickets. */
typedef struct {
    et_ticket *tickets;
    size_t count;
} et_flight;

void et_comm_send(et_comm *comm, et_flight *flight, int peer, int tag, const void *data, size_t bytes);
void et_comm_receive(et_comm *comm, et_flight *flight, int peer, int tag, void *data, size_t bytes);
/* Whether all are done, which leaves the flight empty. Asking is also what moves them along. */
bool et_comm_has_landed(et_comm *comm, et_flight *flight);

/* Asks `is_over` until it is, giving way to other processes. */
et_status et_comm_wait(et_comm *comm, bool (*is_over)(void *user), void *user, et_error *err);
et_status et_comm_land(et_comm *comm, et_flight *flight, et_error *err);

/* ---- Letters, which come at any time ---- */

et_status et_comm_post(et_comm *comm, int peer, const json_t *letter, et_error *err);
/* Anybody's next letter, for the caller to free, or NULL; it never waits. Those who poll this instead of
 * waiting stay in touch too: each calls the roll now and then, and answers. */
et_status et_comm_collect(et_comm *comm, int *peer, json_t **letter, et_error *err);

#endif
