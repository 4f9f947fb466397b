#include "threads.h"

#include "support/check.h"

#include <pthread.h>

typedef struct parcel {
    struct parcel *next;
    enum {
        SEND,
        RECEIVE,
        LETTER
    } kind;
    int from, to, tag;
    void *data; /* a letter's is its own */
    size_t bytes;
    bool done;
    et_ticket ticket;
} parcel;

typedef struct {
    pthread_mutex_t lock;
    parcel *parcels; /* oldest first */
    et_ticket tickets;
    double timeout;
    et_status (*body)(et_comm *comm, void *user, et_error *err);
    void *user;
} network;

typedef struct {
    et_transport transport;
    network *net;
    worker_report *report;
    pthread_t thread;
} endpoint;

static et_ticket add(et_transport *self, parcel item) {
    network *net = ((endpoint *)self)->net;
    pthread_mutex_lock(&net->lock);
    parcel **end = &net->parcels;
    while (*end) end = &(*end)->next;
    item.ticket = ++net->tickets;
    if (!(*end = malloc(sizeof item))) abort();
    **end = item;
    pthread_mutex_unlock(&net->lock);
    return item.ticket;
}

static et_ticket start_send(et_transport *self, int peer, int tag, const void *data, size_t bytes) {
    ((endpoint *)self)->report->sent_bytes += bytes;
    return add(self, (parcel){.kind = SEND, self->rank, peer, tag, (void *)data, .bytes = bytes});
}

static et_ticket start_receive(et_transport *self, int peer, int tag, void *data, size_t bytes) {
    return add(self, (parcel){.kind = RECEIVE, peer, self->rank, tag, data, .bytes = bytes});
}

static void post(et_transport *self, int peer, int tag, const void *data, size_t bytes) {
    void *copy = malloc(bytes);
    if (!copy) abort();
    add(self, (parcel){.kind = LETTER, self->rank, peer, tag, memcpy(copy, data, bytes), .bytes = bytes});
}

static parcel *oldest_open(const network *net, const parcel *like, bool sends) {
    parcel *item = net->parcels;
    while (item && (item->done || item->kind != (sends ? SEND : RECEIVE) || item->from != like->from ||
                    item->to != like->to || item->tag != like->tag))
        item = item->next;
    return item;
}

static void drop(parcel **link) {
    parcel *item = *link;
    *link = item->next;
    free(item);
}

static bool is_done(et_transport *self, et_ticket ticket) {
    network *net = ((endpoint *)self)->net;
    pthread_mutex_lock(&net->lock);
    parcel **link = &net->parcels;
    while ((*link)->ticket != ticket) link = &(*link)->next;
    parcel *sent = oldest_open(net, *link, true), *room = oldest_open(net, *link, false);
    if (!(*link)->done && sent && room) {
        if (sent->bytes > room->bytes) abort();
        memcpy(room->data, sent->data, sent->bytes);
        sent->done = room->done = true;
    }
    bool done = (*link)->done;
    if (done) drop(link);
    pthread_mutex_unlock(&net->lock);
    return done;
}

static void *collect(et_transport *self, int tag, int *peer, size_t *bytes) {
    network *net = ((endpoint *)self)->net;
    void *data = NULL;
    pthread_mutex_lock(&net->lock);
    parcel **link = &net->parcels;
    while (*link && ((*link)->kind != LETTER || (*link)->to != self->rank || (*link)->tag != tag))
        link = &(*link)->next;
    if (*link) {
        *peer = (*link)->from;
        *bytes = (*link)->bytes;
        data = (*link)->data;
        drop(link);
    }
    pthread_mutex_unlock(&net->lock);
    return data;
}

static void close_nothing(et_transport *self, bool sound) {
    (void)self;
    (void)sound;
}

static void *work(void *user) {
    endpoint *self = user;
    worker_report *report = self->report;
    et_comm *comm;
    et_status status = et_comm_open(&comm, &self->transport, self->net->timeout, &report->error);
    if (status == ET_OK) status = self->net->body(comm, self->net->user, &report->error);
    report->status = et_comm_agree(comm, status, &report->error);
    report->speaks = et_comm_speaks(comm);
    et_comm_close(comm);
    return NULL;
}

void run_workers(int count, double timeout, et_status (*body)(et_comm *comm, void *user, et_error *err),
                 void *user, worker_report *reports) {
    network net = {PTHREAD_MUTEX_INITIALIZER, .timeout = timeout, body, user};
    endpoint ends[MOST_WORKERS];
    for (int rank = 0; rank < count; rank++) {
        reports[rank] = (worker_report){0};
        ends[rank] = (endpoint){
            {rank, count, .send = start_send, start_receive, is_done, post, collect, close_nothing},
            &net,
            .report = &reports[rank]};
        assert_int_equal(pthread_create(&ends[rank].thread, NULL, work, &ends[rank]), 0);
    }
    for (int rank = 0; rank < count; rank++) pthread_join(ends[rank].thread, NULL);
    while (net.parcels) {
        if (net.parcels->kind == LETTER) free(net.parcels->data);
        drop(&net.parcels);
    }
}
