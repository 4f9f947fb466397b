#include "tune/workers.h"

#include "base/file.h"
#include "base/pool.h"
#include "tune/channel.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    pid_t pid; /* also its process group; 0 for an empty place */
    et_channel channel;
} child;

typedef struct {
    et_workers base;
    et_pool pool;
    et_path program;
    child *children;
    struct pollfd *waits;
    int turn; /* the place that is heard first next time */
} local_workers;

/* The command holds this code itself. A library has the command beside it, or in ../bin. */
static et_status find_program(et_path *out, et_error *err) {
    static const char *const places[] = {"etude", "../bin/etude", "../../bin/etude"};
    Dl_info own, main;
    et_path library;
    if (!dladdr(places, &own)) return et_fail(err, ET_FAILED, "cannot tell where Etude is installed");
    const void *headers = (const void *)getauxval(AT_PHDR); // NOLINT(performance-no-int-to-ptr)
    if (dladdr(headers, &main) && main.dli_fbase == own.dli_fbase)
        return et_path_join(out, "", "/proc/self/exe", err);
    if (!realpath(own.dli_fname, library.text)) return et_fail_errno(err, ET_FAILED, "find", own.dli_fname);
    const char *folder = dirname(library.text);
    for (size_t i = 0; i < ET_COUNT(places); i++) {
        ET_TRY(et_path_join(out, folder, places[i], err));
        if (access(out->text, X_OK) == 0) return ET_OK;
    }
    return et_fail(err, ET_FAILED, "trials are run by the program `etude`, which is not in %s or in ../bin",
                   folder);
}

/* A group of its own keeps the terminal's signals from a worker, and lets its children be killed with it. */
static int spawn_with(pid_t *pid, const char *program, int socket, posix_spawn_file_actions_t *files) {
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &none);
    int problem = posix_spawn_file_actions_adddup2(files, socket, STDIN_FILENO);
    if (!problem) problem = posix_spawn_file_actions_addopen(files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    if (!problem)
        problem = posix_spawn(pid, program, files, &attributes, (char *[]){"etude", "worker", NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    return problem;
}

static et_status spawn(child *worker, const char *program, et_error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return et_fail_errno(err, ET_FAILED, "open", "a worker's socket");
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    pid_t pid = 0;
    int problem = spawn_with(&pid, program, ends[1], &files);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    if (problem) {
        close(ends[0]);
        errno = problem;
        return et_fail_errno(err, ET_FAILED, "start the worker", program);
    }
    *worker = (child){pid, {.fd = ends[0]}};
    return ET_OK;
}

/* Returns its wait status. */
static int bury(child *worker) {
    int status = 0;
    kill(-worker->pid, SIGKILL);
    while (waitpid(worker->pid, &status, 0) < 0 && errno == EINTR) {
    }
    close(worker->channel.fd);
    et_text_free(&worker->channel.inbox);
    *worker = (child){0};
    return status;
}

static et_status send_message(et_workers *self, int place, const json_t *message, et_error *err) {
    local_workers *all = (local_workers *)self;
    child *worker = &all->children[place];
    if (!worker->pid) ET_TRY(spawn(worker, all->program.text, err));
    return et_channel_send(&worker->channel, message, err);
}

void et_describe_exit(et_error *out, const char *who, int status) {
    if (WIFSIGNALED(status))
        et_error_set(out, "%s was ended by signal %d (%s)", who, WTERMSIG(status),
                     strsignal(WTERMSIG(status)));
    else
        et_error_set(out, "%s ended with status %d", who, WEXITSTATUS(status));
}

/* A worker's last messages come before its death. */
static et_status take_next(local_workers *all, int *place, json_t **message, et_error *err) {
    for (int i = 0; i < all->base.count && !*message; i++) {
        *place = all->turn;
        all->turn = (all->turn + 1) % all->base.count;
        child *worker = &all->children[*place];
        ET_TRY(et_channel_take(&worker->channel, message, err));
        if (*message || !worker->channel.ended) continue;
        et_error reason;
        et_describe_exit(&reason, "its worker", bury(worker));
        ET_ALLOC(*message, json_pack("{ss ss}", "type", "died", "reason", reason.message), err);
    }
    return ET_OK;
}

static et_status receive_message(et_workers *self, double seconds, int *place, json_t **message,
                                 et_error *err) {
    local_workers *all = (local_workers *)self;
    *message = NULL;
    ET_TRY(take_next(all, place, message, err));
    if (*message) return ET_OK;
    for (int i = 0; i < self->count; i++)
        all->waits[i] = (struct pollfd){all->children[i].pid ? all->children[i].channel.fd : -1, POLLIN, 0};
    if (poll(all->waits, (nfds_t)self->count, (int)ceil(1000 * fmax(0, seconds))) < 0)
        return errno == EINTR ? ET_OK : et_fail_errno(err, ET_FAILED, "wait for", "the workers");
    for (int i = 0; i < self->count; i++)
        if (all->waits[i].revents) ET_TRY(et_channel_fill(&all->children[i].channel, err));
    return take_next(all, place, message, err);
}

static void stop(et_workers *self, int place, et_worker_stop how) {
    child *worker = &((local_workers *)self)->children[place];
    if (worker->pid && how == ET_KILL_WORKER) bury(worker);
    if (worker->pid) kill(worker->pid, SIGTERM);
}

static void close_all(et_workers *self) {
    for (int place = 0; place < self->count; place++) stop(self, place, ET_KILL_WORKER);
    et_pool_free(&((local_workers *)self)->pool);
}

static et_status equip(local_workers *all, et_error *err) {
    ET_NEW(&all->pool, all->children, all->base.count, err);
    ET_NEW(&all->pool, all->waits, all->base.count, err);
    return find_program(&all->program, err);
}

et_status et_local_workers(et_workers **out, int count, et_error *err) {
    et_pool pool = {0};
    local_workers *all;
    ET_NEW(&pool, all, 1, err);
    all->base = (et_workers){count, NULL, send_message, receive_message, stop, close_all};
    all->pool = pool;
    et_status status = equip(all, err);
    *out = status == ET_OK ? &all->base : NULL;
    if (status != ET_OK) et_pool_free(&all->pool);
    return status;
}
