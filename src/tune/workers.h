/* The processes that run trials, as a coordinator sees them: numbered places that take and give JSON maps.
 * What the messages mean is in link.h, so they can be relayed unread. */
#ifndef ET_TUNE_WORKERS_H
#define ET_TUNE_WORKERS_H

#include "base/error.h"

#include <jansson.h>

typedef enum {
    ET_INTERRUPT_WORKER, /* it saves its trial and answers; it is good for nothing afterwards */
    ET_KILL_WORKER       /* with its children, at once; no more is heard of it, and its place is empty */
} et_worker_stop;

typedef struct et_workers et_workers;
struct et_workers {
    int count;
    const int *hosts; /* [count]: places with equal numbers share memory. NULL if all do. */

    /* Starts a process if the place is empty. That a process has died is no failure here. */
    et_status (*send)(et_workers *self, int place, const json_t *message, et_error *err);
    /* Waits up to `seconds` for any place's next message, which the caller frees; NULL if none came. A death
     * is the message {"type": "died", "reason": TEXT}, and empties the place. */
    et_status (*receive)(et_workers *self, double seconds, int *place, json_t **message, et_error *err);
    void (*stop)(et_workers *self, int place, et_worker_stop how);
    /* Kills what is left, and frees `self`. */
    void (*close)(et_workers *self);
};

/* Children of this thread, which end with it: the command `etude worker`, with a socket as its input. */
et_status et_local_workers(et_workers **out, int count, et_error *err);

/* Says how a process ended, from its wait status. */
void et_describe_exit(et_error *out, const char *who, int status);

#endif
