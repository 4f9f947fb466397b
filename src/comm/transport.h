/* What carries bytes between workers: the whole interface of an MPI module. No call waits for another worker.
 * Messages between two workers arrive in order, tag by tag. */
#ifndef ET_COMM_TRANSPORT_H
#define ET_COMM_TRANSPORT_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The transport's own name for a transfer under way. */
typedef uint64_t et_ticket;

typedef struct et_transport et_transport;
struct et_transport {
    int rank, size;
    et_error failure; /* empty until a call has failed */

    /* Transfers borrow their memory until they are done. One may bring fewer bytes than it has room for. */
    et_ticket (*send)(et_transport *self, int peer, int tag, const void *data, size_t bytes);
    et_ticket (*receive)(et_transport *self, int peer, int tag, void *data, size_t bytes);
    /* True once for each ticket, which is then spent. */
    bool (*is_done)(et_transport *self, et_ticket ticket);

    /* Letters are copied, and need nobody to expect them. */
    void (*post)(et_transport *self, int peer, int tag, const void *data, size_t bytes);
    /* Anybody's next letter, for the caller to free, or NULL. */
    void *(*collect)(et_transport *self, int tag, int *peer, size_t *bytes);

    /* Frees `self`. Unless it is `sound`, transfers or workers were lost, and it never communicates again. */
    void (*close)(et_transport *self, bool sound);
};

/* A module exports one of these. `version` is the caller's, and must be the module's. */
typedef et_status et_transport_opener(et_transport **out, const char *version, double timeout, et_error *err);
#define ET_TRANSPORT_OPENER "etude_open_transport"

#endif
