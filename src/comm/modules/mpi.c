/* The transport over MPI. This file alone is built once for each MPI, whose binary interfaces differ. */
#include "base/pool.h"
#include "comm/transport.h"

#include <errno.h>
#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define LATE "not every worker has started after %g s (ETUDE_WORKER_TIMEOUT)"

/* MPI starts once in a process and ends with it, on the same thread. That is a thread of its own, because
 * MPI_Init waits for ever for a worker that never starts. */
static struct {
    pthread_t thread;
    pid_t process;
    sem_t started, dismissed, leaving;
    bool broken;
    int status; /* of the process, once it is ending */
} keeper;

static struct timespec after(double seconds) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += (time_t)seconds + 1;
    return deadline;
}

/* MPI_Finalize may spin while it waits for the others. And MPICH's, over TCP, hangs in a worker that comes
 * to it after answering another's farewell, so all stop listening first. */
static void wait_for_the_others(void) {
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;) usleep(1000);
#ifdef MPICH_VERSION
    usleep(50000);
#endif
}

static void *keep_mpi(void *unused) {
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
    sem_post(&keeper.started);
    while (sem_wait(&keeper.dismissed) != 0) continue;
    if (keeper.broken) MPI_Abort(MPI_COMM_WORLD, keeper.status);
    int finalized;
    MPI_Finalized(&finalized);
    if (!finalized) wait_for_the_others();
    sem_post(&keeper.leaving);
    if (!finalized) MPI_Finalize();
    return unused;
}

static bool is_unread_pipe(int file) {
    struct stat about;
    int bytes;
    return fstat(file, &about) == 0 && S_ISFIFO(about.st_mode) && ioctl(file, FIONREAD, &bytes) == 0 && bytes;
}

/* MPICH's launcher drops the output that it has not read when it hears of an abort, the error included. */
static void wait_to_be_heard(void) {
    const int most_milliseconds = 5000;
    for (int waited = 0; waited < most_milliseconds; waited++) {
        if (!is_unread_pipe(STDOUT_FILENO) && !is_unread_pipe(STDERR_FILENO)) return;
        usleep(1000);
    }
}

/* Unless it is aborted, a launcher may wait for ever for a host that is cut off. On that host, aborting waits
 * for ever for the launcher. */
static void end_mpi(int status, void *unused) {
    const double longest_abort = 2, longest_farewell = 30;
    (void)unused;
    if (keeper.process != getpid()) return;
    fflush(NULL);
    if (keeper.broken) wait_to_be_heard();
    keeper.status = status ? status : EXIT_FAILURE;
    sem_post(&keeper.dismissed);
    while (!keeper.broken && sem_wait(&keeper.leaving) != 0) continue;
    struct timespec deadline = after(keeper.broken ? longest_abort : longest_farewell);
    pthread_timedjoin_np(keeper.thread, NULL, &deadline);
}

static et_status start_mpi(double timeout, et_error *err) {
    struct timespec deadline = after(timeout);
    sem_init(&keeper.leaving, 0, 0);
    sem_init(&keeper.started, 0, 0);
    sem_init(&keeper.dismissed, 0, 0);
    if (pthread_create(&keeper.thread, NULL, keep_mpi, NULL) != 0)
        return et_fail(err, ET_FAILED, "cannot start a thread for MPI");
    while (sem_timedwait(&keeper.started, &deadline) != 0) {
        if (errno == EINTR) continue;
        keeper.broken = true;
        return et_fail(err, ET_FAILED, LATE, timeout);
    }
    keeper.process = getpid();
    on_exit(end_mpi, NULL);
    return ET_OK;
}

typedef struct letter {
    struct letter *next;
    MPI_Request request;
    char data[];
} letter;

typedef struct {
    et_transport transport;
    MPI_Comm world;
    double timeout;
    letter *outbox;
} mpi_transport;

typedef union {
    et_ticket ticket;
    MPI_Request request;
} handle;

static MPI_Comm world_of(et_transport *self) {
    return ((mpi_transport *)self)->world;
}

static bool succeeds(et_transport *self, int code) {
    if (code == MPI_SUCCESS) return true;
    char reason[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, reason, &length);
    et_error_set(&self->failure, "MPI failed: %.*s", (int)strcspn(reason, "\n"), reason);
    return false;
}

static int count_of(size_t bytes) {
    return bytes <= INT_MAX ? (int)bytes : -1; /* which MPI refuses */
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): requests outlive the functions that make them */
static et_ticket start_send(et_transport *self, int peer, int tag, const void *data, size_t bytes) {
    handle sent = {0};
    succeeds(self, MPI_Isend(data, count_of(bytes), MPI_BYTE, peer, tag, world_of(self), &sent.request));
    return sent.ticket;
}

static et_ticket start_receive(et_transport *self, int peer, int tag, void *data, size_t bytes) {
    handle awaited = {0};
    succeeds(self, MPI_Irecv(data, count_of(bytes), MPI_BYTE, peer, tag, world_of(self), &awaited.request));
    return awaited.ticket;
}

static bool is_done(et_transport *self, et_ticket ticket) {
    handle transfer = {ticket};
    int done;
    return succeeds(self, MPI_Test(&transfer.request, &done, MPI_STATUS_IGNORE)) && done;
}

/* For what takes no time unless a worker is lost. */
static bool finishes(mpi_transport *mpi, MPI_Request request) {
    time_t deadline = time(NULL) + (time_t)mpi->timeout + 1;
    while (!mpi->transport.failure.message[0] && time(NULL) <= deadline) {
        if (is_done(&mpi->transport, (handle){.request = request}.ticket)) return true;
        sched_yield();
    }
    return false;
}

/* Our messages then never meet a host program's, or an earlier command's. */
static bool copy_world(mpi_transport *mpi) {
    MPI_Request request;
    return MPI_Comm_idup(MPI_COMM_WORLD, &mpi->world, &request) == MPI_SUCCESS && finishes(mpi, request);
}

static void drop_sent_letters(mpi_transport *mpi) {
    for (letter **link = &mpi->outbox; *link;) {
        letter *item = *link;
        if (is_done(&mpi->transport, (handle){.request = item->request}.ticket)) {
            *link = item->next;
            free(item);
        } else {
            link = &item->next;
        }
    }
}

static void post(et_transport *self, int peer, int tag, const void *data, size_t bytes) {
    mpi_transport *mpi = (mpi_transport *)self;
    letter *item = malloc(sizeof *item + bytes);
    if (!item) {
        et_error_set(&self->failure, "out of memory");
        return;
    }
    memcpy(item->data, data, bytes);
    item->request = MPI_REQUEST_NULL;
    succeeds(self, MPI_Isend(item->data, count_of(bytes), MPI_BYTE, peer, tag, mpi->world, &item->request));
    item->next = mpi->outbox;
    mpi->outbox = item;
}

static void *collect(et_transport *self, int tag, int *peer, size_t *bytes) {
    MPI_Status status;
    int found, count;
    drop_sent_letters((mpi_transport *)self);
    if (!succeeds(self, MPI_Iprobe(MPI_ANY_SOURCE, tag, world_of(self), &found, &status)) || !found)
        return NULL;
    MPI_Get_count(&status, MPI_BYTE, &count);
    *peer = status.MPI_SOURCE;
    *bytes = (size_t)count;
    void *data = malloc(*bytes + 1);
    if (!data) {
        et_error_set(&self->failure, "out of memory");
        return NULL;
    }
    if (finishes((mpi_transport *)self, (handle){start_receive(self, *peer, tag, data, *bytes)}.request))
        return data;
    et_error_set(&self->failure, "worker %d broke off a message", *peer);
    free(data);
    return NULL;
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void close_transport(et_transport *self, bool sound) {
    mpi_transport *mpi = (mpi_transport *)self;
    while (mpi->outbox) {
        letter *item = mpi->outbox;
        mpi->outbox = item->next;
        sound = sound && finishes(mpi, item->request);
        free(item);
    }
    keeper.broken |= !sound;
    if (sound) MPI_Comm_free(&mpi->world);
    free(mpi);
}

__attribute__((visibility("default"))) et_transport_opener etude_open_transport;

/* A host program, such as one that uses mpi4py, may have started MPI already. */
et_status etude_open_transport(et_transport **out, const char *version, double timeout, et_error *err) {
    if (strcmp(version, ET_VERSION) != 0)
        return et_fail(err, ET_INVALID, "the MPI module is from Etude %s, not %s", ET_VERSION, version);
    if (keeper.broken) return et_fail(err, ET_FAILED, "the workers lost touch in an earlier command");
    int initialized, finalized;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    if (finalized) return et_fail(err, ET_FAILED, "this program has already ended MPI");
    if (!initialized) ET_TRY(start_mpi(timeout, err));
    mpi_transport *mpi;
    ET_ALLOC(mpi, calloc(1, sizeof *mpi), err);
    mpi->transport = (et_transport){.send = start_send,
                                    .receive = start_receive,
                                    .is_done = is_done,
                                    .post = post,
                                    .collect = collect,
                                    .close = close_transport};
    mpi->timeout = timeout;
    if (!copy_world(mpi)) {
        free(mpi);
        keeper.broken = true;
        return et_fail(err, ET_FAILED, LATE, timeout);
    }
    MPI_Comm_set_errhandler(mpi->world, MPI_ERRORS_RETURN);
    MPI_Comm_rank(mpi->world, &mpi->transport.rank);
    MPI_Comm_size(mpi->world, &mpi->transport.size);
    *out = &mpi->transport;
    return ET_OK;
}
