#include "comm/comm.h"

#include "base/json.h"
#include "base/machine.h"
#include "base/pool.h"
#include "comm/collectives.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef enum {
    ROLL_CALL,
    PRESENT,
    ALARM,  /* from the coordinator: stop waiting, and report */
    REPORT, /* to the coordinator */
    VERDICT /* from the coordinator, once it has the reports */
} signal_kind;

typedef struct {
    signal_kind kind;
    et_status status;
    bool sound; /* no transfer was cut short, and nobody is lost */
    bool busy;  /* the sender has stepped out */
    et_error error;
} signal_letter;

typedef struct {
    char name[64];
} host;

typedef struct {
    bool answered, lost;
    bool reported; /* or for the coordinator, gave its verdict */
} peer_state;

/* Has the comm to itself while the worker has stepped out. */
typedef struct {
    pthread_t thread;
    atomic_bool *cancelled; /* NULL while there is none */
    atomic_bool relieved;
} deputy;

struct et_comm {
    et_pool pool;
    et_transport *transport;
    double timeout;
    host *hosts;
    peer_state *peers;
    size_t transfers; /* under way */
    double called;    /* when the roll call under way began, or 0 */
    bool any_busy;    /* of those who have answered it */
    deputy deputy;
    bool agreeing, settled; /* the latter once a failure has been agreed on */
    bool sound;
    et_status status;
    et_error error;
};

int et_comm_rank(const et_comm *comm) {
    return comm ? comm->transport->rank : 0;
}

int et_comm_size(const et_comm *comm) {
    return comm ? comm->transport->size : 1;
}

const char *et_comm_host(const et_comm *comm, int rank) {
    return comm->hosts[rank].name[0] ? comm->hosts[rank].name : "an unknown host";
}

static bool is_connected(const et_comm *comm) {
    return !comm->transport->failure.message[0];
}

bool et_comm_speaks(const et_comm *comm) {
    for (int rank = 0; rank < et_comm_rank(comm); rank++)
        if (is_connected(comm) && !comm->peers[rank].lost) return false;
    return true;
}

static void nap(double seconds) {
    nanosleep(&(struct timespec){(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)}, NULL);
}

/* ---- Signals ---- */

static void note_failure(et_comm *comm, et_status status, const et_error *error) {
    if (comm->status != ET_OK) return;
    comm->status = status;
    if (status != ET_OK) comm->error = *error;
}

static void signal_to(et_comm *comm, int peer, signal_kind kind) {
    signal_letter letter = {kind, comm->status, comm->sound, comm->deputy.cancelled != NULL, comm->error};
    if (is_connected(comm) && !comm->peers[peer].lost)
        comm->transport->post(comm->transport, peer, ET_TAG_SIGNAL, &letter, sizeof letter);
}

static void signal_to_all(et_comm *comm, signal_kind kind) {
    for (int peer = 0; peer < et_comm_size(comm); peer++)
        if (peer != et_comm_rank(comm)) signal_to(comm, peer, kind);
}

static void heed(et_comm *comm, int peer, const signal_letter *letter) {
    comm->peers[peer].answered = true;
    comm->any_busy |= letter->busy;
    if (letter->kind == ROLL_CALL) signal_to(comm, peer, PRESENT);
    if (letter->kind == ROLL_CALL || letter->kind == PRESENT) return;
    if (letter->kind != ALARM) comm->peers[peer].reported = true;
    if (letter->kind == VERDICT) comm->status = ET_OK; /* it replaces the worker's own */
    comm->sound &= letter->sound;
    note_failure(comm, letter->status, &letter->error);
}

/* What follows a verdict belongs to the next agreement. */
static void read_signals(et_comm *comm) {
    int peer;
    size_t bytes;
    while (is_connected(comm) && !comm->peers[0].reported) {
        signal_letter *letter = comm->transport->collect(comm->transport, ET_TAG_SIGNAL, &peer, &bytes);
        if (!letter) break;
        if (bytes == sizeof *letter) heed(comm, peer, letter);
        free(letter);
    }
    if (is_connected(comm)) return;
    comm->sound = false;
    note_failure(comm, ET_FAILED, &comm->transport->failure);
}

/* ---- The roll ---- */

static void start_roll_call(et_comm *comm, double now) {
    for (int peer = 0; peer < et_comm_size(comm); peer++)
        comm->peers[peer].answered = peer == et_comm_rank(comm);
    signal_to_all(comm, ROLL_CALL);
    comm->called = now;
    comm->any_busy = comm->deputy.cancelled != NULL;
}

/* Gives whether all have answered. */
static bool end_roll_call(et_comm *comm) {
    const int most_named = 8;
    et_error names = {0};
    int silent = 0;
    for (int peer = 0; peer < et_comm_size(comm); peer++) {
        if (comm->peers[peer].answered) continue;
        comm->peers[peer].lost = true;
        if (silent++ < most_named)
            et_error_set(&names, "%s%sworker %d on %s", names.message, silent > 1 ? ", " : "", peer,
                         et_comm_host(comm, peer));
    }
    comm->called = 0;
    if (!silent) return true;
    if (silent > most_named) et_error_set(&names, "%s and %d more", names.message, silent - most_named);
    et_error_set(
        &names,
        "%s %s not answered for %g s: dead, frozen, cut off, or slower than ETUDE_WORKER_TIMEOUT allows",
        names.message, silent > 1 ? "have" : "has", comm->timeout);
    comm->sound = false;
    note_failure(comm, ET_FAILED, &names);
    return false;
}

/* ---- Waiting ---- */

static et_status outcome(const et_comm *comm, et_error *err) {
    if (comm->status != ET_OK) *err = comm->error;
    return comm->status;
}

/* Those who are waiting too answer at once. */
static void check_roll(et_comm *comm, double now, double *start, int *calls) {
    if (!comm->called && now - *start > comm->timeout) start_roll_call(comm, now);
    if (!comm->called || now - comm->called < fmin(comm->timeout / 2, 5)) return;
    *start = now;
    if (!end_roll_call(comm) || comm->any_busy || ++*calls < 2) return;
    comm->sound = false;
    note_failure(comm, ET_FAILED, &(et_error){"the workers are waiting for each other"});
    if (comm->agreeing) comm->peers[0].lost = et_comm_rank(comm) > 0;
}

static et_status wait_until(et_comm *comm, bool (*is_over)(void *user), void *user, et_error *err) {
    const double brief = 2e-3; /* a longer wait can spare the time of a nap */
    double began = 0, start = 0;
    int calls = 0;
    comm->called = 0;
    while (is_connected(comm) && (comm->status == ET_OK || comm->agreeing) && !is_over(user)) {
        double now = et_now();
        if (began == 0) began = start = now;
        if (now - began < brief) {
            sched_yield();
            continue;
        }
        nap(fmin((now - began) / 100, 1e-3));
        read_signals(comm);
        check_roll(comm, now, &start, &calls);
    }
    comm->called = 0;
    if (!is_connected(comm)) read_signals(comm);
    return outcome(comm, err);
}

/* ---- Stepping out ---- */

static bool is_relieved(void *user) {
    const et_comm *comm = user;
    return comm->deputy.relieved;
}

static void *stand_in(void *user) {
    et_comm *comm = user;
    et_error ignored;
    if (wait_until(comm, is_relieved, comm, &ignored) != ET_OK) *comm->deputy.cancelled = true;
    return NULL;
}

/* Without a thread, the work only has less time. */
void et_comm_step_out(et_comm *comm, atomic_bool *cancelled) {
    if (!comm) return;
    comm->deputy.cancelled = cancelled;
    comm->deputy.relieved = false;
    if (pthread_create(&comm->deputy.thread, NULL, stand_in, comm) != 0) comm->deputy.cancelled = NULL;
}

static void step_in(et_comm *comm) {
    if (!comm->deputy.cancelled) return;
    comm->deputy.relieved = true;
    pthread_join(comm->deputy.thread, NULL);
    comm->deputy.cancelled = NULL;
}

/* ---- Agreeing ---- */

static bool has_verdict(void *user) {
    et_comm *comm = user;
    read_signals(comm);
    return comm->peers[0].reported || comm->peers[0].lost;
}

/* Once anything is lost, the other reports can change nothing. */
static bool has_reports(void *user) {
    et_comm *comm = user;
    int missing = 0;
    read_signals(comm);
    for (int peer = 1; peer < et_comm_size(comm); peer++) missing += !comm->peers[peer].reported;
    if (missing && comm->status != ET_OK && !comm->settled) {
        signal_to_all(comm, ALARM);
        comm->settled = true;
    }
    return !missing || !comm->sound;
}

et_status et_comm_agree(et_comm *comm, et_status status, et_error *err) {
    if (!comm) return status;
    step_in(comm);
    if (comm->settled) return outcome(comm, err);
    int rank = et_comm_rank(comm);
    if (status != ET_OK && rank > 0) et_error_prefix(err, "worker %d on %s", rank, et_comm_host(comm, rank));
    note_failure(comm, status, err);
    comm->sound &= comm->transfers == 0;
    if (rank > 0) signal_to(comm, 0, REPORT);
    comm->agreeing = true;
    status = wait_until(comm, rank > 0 ? has_verdict : has_reports, comm, err);
    comm->agreeing = false;
    comm->settled = status != ET_OK;
    for (int peer = 0; peer < et_comm_size(comm); peer++) comm->peers[peer].reported = false;
    if (rank == 0) signal_to_all(comm, VERDICT);
    return status;
}

/* Agreeing moves transfers along, so it comes at once, while the memory that they borrowed is still there. */
et_status et_comm_wait(et_comm *comm, bool (*is_over)(void *user), void *user, et_error *err) {
    et_status status = wait_until(comm, is_over, user, err);
    return status == ET_OK ? ET_OK : et_comm_agree(comm, status, err);
}

/* ---- Transfers ---- */

static bool is_usable(const et_comm *comm) {
    return comm->status == ET_OK && is_connected(comm);
}

void et_comm_send(et_comm *comm, et_flight *flight, int peer, int tag, const void *data, size_t bytes) {
    if (!is_usable(comm)) return;
    flight->tickets[flight->count++] = comm->transport->send(comm->transport, peer, tag, data, bytes);
    comm->transfers++;
}

void et_comm_receive(et_comm *comm, et_flight *flight, int peer, int tag, void *data, size_t bytes) {
    if (!is_usable(comm)) return;
    flight->tickets[flight->count++] = comm->transport->receive(comm->transport, peer, tag, data, bytes);
    comm->transfers++;
}

bool et_comm_has_landed(et_comm *comm, et_flight *flight) {
    for (; flight->count && is_usable(comm); flight->count--, comm->transfers--)
        if (!comm->transport->is_done(comm->transport, flight->tickets[flight->count - 1])) return false;
    return is_usable(comm);
}

typedef struct {
    et_comm *comm;
    et_flight *flight;
} landing;

static bool has_landed(void *user) {
    const landing *awaited = user;
    return et_comm_has_landed(awaited->comm, awaited->flight);
}

et_status et_comm_land(et_comm *comm, et_flight *flight, et_error *err) {
    return et_comm_wait(comm, has_landed, &(landing){comm, flight}, err);
}

/* ---- Letters ---- */

et_status et_comm_post(et_comm *comm, int peer, const json_t *letter, et_error *err) {
    et_text text = {0};
    et_json_write(&text, letter, JSON_COMPACT);
    if (!text.failed && is_usable(comm))
        comm->transport->post(comm->transport, peer, ET_TAG_LETTER, text.data, text.length);
    et_status status = text.failed ? et_fail_memory(err) : outcome(comm, err);
    et_text_free(&text);
    return status;
}

/* Here others may be busy, so they have the whole timeout to answer. */
static void keep_in_touch(et_comm *comm) {
    double now = et_now();
    read_signals(comm);
    if (comm->called && now - comm->called > comm->timeout) end_roll_call(comm);
    if (!comm->called && is_usable(comm)) start_roll_call(comm, now);
}

et_status et_comm_collect(et_comm *comm, int *peer, json_t **letter, et_error *err) {
    size_t bytes;
    *letter = NULL;
    if (is_usable(comm)) keep_in_touch(comm);
    if (comm->status != ET_OK) return outcome(comm, err);
    char *text = comm->transport->collect(comm->transport, ET_TAG_LETTER, peer, &bytes);
    et_status status = text ? et_json_parse(letter, text, bytes, err) : ET_OK;
    free(text);
    return status;
}

/* ---- Opening and closing ---- */

static et_comm *new_comm(et_transport *transport, double timeout) {
    et_pool pool = {0};
    et_comm *comm = et_pool_alloc(&pool, 1, sizeof *comm);
    host *hosts = et_pool_alloc(&pool, (size_t)transport->size, sizeof *hosts);
    peer_state *peers = et_pool_alloc(&pool, (size_t)transport->size, sizeof *peers);
    if (comm && hosts && peers) {
        *comm = (et_comm){pool, transport, timeout, hosts, peers, .sound = true};
        return comm;
    }
    et_pool_free(&pool);
    transport->close(transport, false);
    return NULL;
}

et_status et_comm_open(et_comm **out, et_transport *transport, double timeout, et_error *err) {
    ET_ALLOC(*out, new_comm(transport, timeout), err);
    host *own = &(*out)->hosts[transport->rank];
    gethostname(own->name, sizeof own->name - 1);
    return et_gather_to_all(*out, (*out)->hosts, sizeof *own, err);
}

/* A launcher kills the job when a worker ends without MPI's consent, so the one who speaks must end first. */
void et_comm_close(et_comm *comm) {
    if (!comm) return;
    bool sound = comm->sound && comm->transfers == 0;
    bool lingers = !sound && !et_comm_speaks(comm);
    double grace = fmin(comm->timeout, 30);
    comm->transport->close(comm->transport, sound);
    et_pool_free(&comm->pool);
    if (lingers) nap(grace);
}
