#include "comm/collectives.h"

#include "base/json.h"
#include "base/pool.h"

#include <stdlib.h>

enum {
    LARGEST_TRANSFER = 1 << 30
};

static et_status transfer(et_comm *comm, int peer, bool sends, char *data, size_t bytes, et_error *err) {
    for (size_t at = 0; at < bytes; at += LARGEST_TRANSFER) {
        et_flight flight = {&(et_ticket){0}, 0};
        size_t piece = ET_MIN(bytes - at, LARGEST_TRANSFER);
        if (sends)
            et_comm_send(comm, &flight, peer, ET_TAG_COLLECTIVE, data + at, piece);
        else
            et_comm_receive(comm, &flight, peer, ET_TAG_COLLECTIVE, data + at, piece);
        ET_TRY(et_comm_land(comm, &flight, err));
    }
    return ET_OK;
}

et_status et_send_to(et_comm *comm, int peer, const void *data, size_t bytes, et_error *err) {
    return transfer(comm, peer, true, (char *)data, bytes, err);
}

et_status et_receive_from(et_comm *comm, int peer, void *data, size_t bytes, et_error *err) {
    return transfer(comm, peer, false, data, bytes, err);
}

/* Each round doubles those who have it. */
et_status et_broadcast(et_comm *comm, void *data, size_t bytes, et_error *err) {
    int rank = et_comm_rank(comm), size = et_comm_size(comm);
    for (int having = 1; having < size; having *= 2) {
        if (rank < having && rank + having < size) ET_TRY(et_send_to(comm, rank + having, data, bytes, err));
        if (rank >= having && rank < 2 * having)
            ET_TRY(et_receive_from(comm, rank - having, data, bytes, err));
    }
    return ET_OK;
}

static et_status receive_json(et_comm *comm, json_t **value, et_error *err) {
    size_t length;
    char *text;
    *value = NULL;
    ET_TRY(et_broadcast(comm, &length, sizeof length, err));
    if (length == 0) return ET_OK;
    ET_ALLOC(text, malloc(length), err);
    et_status status = et_broadcast(comm, text, length, err);
    if (status == ET_OK) status = et_json_parse(value, text, length, err);
    free(text);
    return status;
}

et_status et_broadcast_json(et_comm *comm, json_t **value, et_error *err) {
    if (!comm) return ET_OK;
    if (et_comm_rank(comm) > 0) return receive_json(comm, value, err);
    et_text text = {0};
    if (*value) et_json_write(&text, *value, JSON_COMPACT);
    et_status status =
        text.failed ? et_fail_memory(err) : et_broadcast(comm, &text.length, sizeof text.length, err);
    if (status == ET_OK) status = et_broadcast(comm, text.data, text.length, err);
    et_text_free(&text);
    return status;
}

et_status et_gather_to_all(et_comm *comm, void *items, size_t bytes, et_error *err) {
    size_t rank = (size_t)et_comm_rank(comm), size = (size_t)et_comm_size(comm);
    if (rank > 0) ET_TRY(et_send_to(comm, 0, (char *)items + rank * bytes, bytes, err));
    for (size_t peer = 1; rank == 0 && peer < size; peer++)
        ET_TRY(et_receive_from(comm, (int)peer, (char *)items + peer * bytes, bytes, err));
    return et_broadcast(comm, items, size * bytes, err);
}

typedef struct {
    et_comm *comm;
    et_flight flight;
    void (*errand)(void *user);
    void *user;
} ballot;

static bool is_counted(void *user) {
    ballot *round = user;
    if (round->errand) round->errand(round->user);
    return et_comm_has_landed(round->comm, &round->flight);
}

/* Each round doubles the workers that one has heard from. */
et_status et_vote(et_comm *comm, unsigned *bits, void (*errand)(void *user), void *user, et_error *err) {
    int rank = et_comm_rank(comm), size = et_comm_size(comm);
    for (int distance = 1; distance < size; distance *= 2) {
        unsigned heard = 0;
        ballot round = {comm, {(et_ticket[2]){0}, 0}, errand, user};
        et_comm_receive(comm, &round.flight, (rank + size - distance) % size, ET_TAG_COLLECTIVE, &heard,
                        sizeof heard);
        et_comm_send(comm, &round.flight, (rank + distance) % size, ET_TAG_COLLECTIVE, bits, sizeof *bits);
        ET_TRY(et_comm_wait(comm, is_counted, &round, err));
        *bits |= heard;
    }
    return ET_OK;
}
