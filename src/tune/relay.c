/* A letter has a `kind`, and most have a `place`, a `life` and a `message`. A place's life counts the deaths
 * in it, so both sides can drop what crossed the news of one. */
#include "tune/relay.h"

#include "base/machine.h"
#include "base/pool.h"
#include "comm/collectives.h"
#include "config/config.h"

#include <string.h>

typedef enum {
    MESSAGE,
    INTERRUPT,
    KILL,
    CANCEL, /* to the coordinator */
    END
} letter_kind;

/* Children and letters cannot be awaited together, so they take turns. */
static const double TURN_SECONDS = 1e-3;

typedef struct {
    et_workers base;
    et_pool pool;
    et_comm *comm;
    et_workers *children;
    int *lives; /* [base.count] */
    atomic_bool *cancelled;
} relay;

static et_status post(const relay *self, int peer, letter_kind kind, int place, const json_t *message,
                      et_error *err) {
    json_t *letter;
    ET_ALLOC(letter,
             json_pack("{si si si sO*}", "kind", kind, "place", place, "life", self->lives[place], "message",
                       message),
             err);
    et_status status = et_comm_post(self->comm, peer, letter, err);
    json_decref(letter);
    return status;
}

/* Sets `*letter` to NULL if there is none that still applies. */
static et_status collect(const relay *self, json_t **letter, et_error *err) {
    for (int peer;; json_decref(*letter)) {
        ET_TRY(et_comm_collect(self->comm, &peer, letter, err));
        if (!*letter || et_get_int(*letter, "kind") >= CANCEL ||
            et_get_int(*letter, "life") == self->lives[et_get_int(*letter, "place")])
            return ET_OK;
    }
}

static int workers_of(const relay *self) {
    return et_comm_size(self->comm);
}

static et_status hear_children(relay *self, double seconds, int *place, json_t **message, et_error *err) {
    ET_TRY(self->children->receive(self->children, seconds, place, message, err));
    if (*message) *place = *place * workers_of(self) + et_comm_rank(self->comm);
    return ET_OK;
}

static et_status open_relay(relay *self, int count, et_error *err) {
    ET_TRY(et_comm_agree(self->comm, ET_OK, err));
    ET_TRY(et_broadcast(self->comm, &count, sizeof count, err));
    self->base.count = count;
    ET_NEW(&self->pool, self->lives, count, err);
    return et_local_workers(&self->children, (count - 1) / workers_of(self) + 1, err);
}

static void close_relay(relay *self) {
    if (self->children) self->children->close(self->children);
    et_pool_free(&self->pool);
}

/* ---- The coordinator ---- */

static et_status send_message(et_workers *base, int place, const json_t *message, et_error *err) {
    relay *self = (relay *)base;
    int rank = place % workers_of(self);
    return rank ? post(self, rank, MESSAGE, place, message, err)
                : self->children->send(self->children, place / workers_of(self), message, err);
}

static et_status hear_others(relay *self, int *place, json_t **message, et_error *err) {
    json_t *letter;
    ET_TRY(collect(self, &letter, err));
    if (!letter) return ET_OK;
    if (et_get_int(letter, "kind") == CANCEL) *self->cancelled = true;
    *place = (int)et_get_int(letter, "place");
    *message = json_incref(json_object_get(letter, "message"));
    self->lives[*place] += et_text_is(*message, "type", "died");
    json_decref(letter);
    return ET_OK;
}

static et_status receive_message(et_workers *base, double seconds, int *place, json_t **message,
                                 et_error *err) {
    relay *self = (relay *)base;
    double deadline = et_now() + seconds;
    ET_TRY(hear_children(self, 0, place, message, err));
    while (!*message) {
        ET_TRY(hear_others(self, place, message, err));
        if (*message || et_now() >= deadline) break;
        ET_TRY(hear_children(self, TURN_SECONDS, place, message, err));
    }
    return ET_OK;
}

/* A letter that is lost leaves a trial running, until the end. */
static void stop(et_workers *base, int place, et_worker_stop how) {
    relay *self = (relay *)base;
    int rank = place % workers_of(self);
    et_error ignored;
    if (rank == 0)
        self->children->stop(self->children, place / workers_of(self), how);
    else
        post(self, rank, how == ET_KILL_WORKER ? KILL : INTERRUPT, place, NULL, &ignored);
    self->lives[place] += how == ET_KILL_WORKER;
}

static void close_all(et_workers *base) {
    relay *self = (relay *)base;
    et_error ignored;
    for (int rank = 1; rank < workers_of(self); rank++) post(self, rank, END, 0, NULL, &ignored);
    close_relay(self);
}

/* A host's number is its first rank. */
static et_status number_hosts(relay *self, et_error *err) {
    int *hosts;
    ET_NEW(&self->pool, hosts, self->base.count, err);
    for (int place = 0; place < self->base.count; place++) {
        const char *own = et_comm_host(self->comm, place % workers_of(self));
        while (strcmp(et_comm_host(self->comm, hosts[place]), own) != 0) hosts[place]++;
    }
    self->base.hosts = hosts;
    return ET_OK;
}

et_status et_relayed_workers(et_workers **out, et_comm *comm, int count, atomic_bool *cancelled,
                             et_error *err) {
    et_pool pool = {0};
    relay *self;
    *out = NULL;
    ET_NEW(&pool, self, 1, err);
    *self = (relay){
        {0, NULL, send_message, receive_message, stop, close_all}, pool, comm, .cancelled = cancelled};
    et_status status = open_relay(self, count, err);
    if (status == ET_OK) status = number_hosts(self, err);
    if (status == ET_OK)
        *out = &self->base;
    else
        close_relay(self);
    return status;
}

/* ---- The others ---- */

static et_status obey(relay *self, const json_t *letter, bool *ended, et_error *err) {
    letter_kind kind = (letter_kind)et_get_int(letter, "kind");
    int place = (int)et_get_int(letter, "place"), child = place / workers_of(self);
    *ended = kind == END;
    if (kind == MESSAGE) return self->children->send(self->children, child, et_get(letter, "message"), err);
    if (kind != END)
        self->children->stop(self->children, child, kind == KILL ? ET_KILL_WORKER : ET_INTERRUPT_WORKER);
    self->lives[place] += kind == KILL;
    return ET_OK;
}

static et_status pass_on(relay *self, double seconds, et_error *err) {
    json_t *message;
    int place;
    ET_TRY(hear_children(self, seconds, &place, &message, err));
    if (!message) return ET_OK;
    et_status status = post(self, 0, MESSAGE, place, message, err);
    self->lives[place] += et_text_is(message, "type", "died");
    json_decref(message);
    return status;
}

static et_status serve(relay *self, et_error *err) {
    for (bool ended = false; !ended;) {
        json_t *letter;
        if (atomic_exchange(self->cancelled, false)) ET_TRY(post(self, 0, CANCEL, 0, NULL, err));
        ET_TRY(collect(self, &letter, err));
        et_status status = letter ? obey(self, letter, &ended, err) : pass_on(self, TURN_SECONDS, err);
        json_decref(letter);
        ET_TRY(status);
    }
    return ET_OK;
}

et_status et_relay(et_comm *comm, atomic_bool *cancelled, et_error *err) {
    relay self = {.comm = comm, .cancelled = cancelled};
    et_status status = open_relay(&self, 0, err);
    if (status == ET_OK) status = serve(&self, err);
    close_relay(&self);
    return status;
}
