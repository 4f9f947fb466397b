#include "tune/program.h"

#include "base/file.h"
#include "base/json.h"
#include "config/config.h"
#include "tune/placeholders.h"
#include "tune/workers.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONGEST_LINE = 1 << 16, /* of a longer one only the end is read, where a progress bar has its result */
    TICK_MILLISECONDS = 50,
    CANNOT_RUN = 127
};

static json_t *own_values(const char *folder, const et_job *job) {
    return json_pack("{so sI sI}", "folder", et_json_text(folder), "done", (json_int_t)job->from, "epochs",
                     (json_int_t)job->to);
}

static et_status check_names(const json_t *command, const json_t *search, json_t *names, et_error *err) {
    const char *name;
    json_t *space;
    json_object_foreach((json_t *)et_get(search, "parameters"), name, space) {
        if (et_get(names, name))
            return et_fail(err, ET_INVALID,
                           "hyperopt.parameters.%s: a program's {%s} is Etude's own; choose another name",
                           name, name);
        ET_TRY(et_json_set(names, name, json_true(), err));
    }
    ET_TRY(et_check_placeholders(command, names, err));
    json_object_foreach((json_t *)et_get(search, "parameters"), name, space) {
        const json_t *keys = et_get(space, "keys");
        bool only_governs = json_is_array(keys) && json_array_size(keys) == 0;
        if (et_is_chosen(space, "keys") && !only_governs)
            return et_fail(err, ET_INVALID, "hyperopt.parameters.%s.keys: a program has no keys to set",
                           name);
        if (!only_governs && !et_command_uses(command, name))
            return et_fail(
                err, ET_INVALID,
                "hyperopt.parameters.%s: the program would never see it; put {%s} into an argument", name,
                name);
    }
    return ET_OK;
}

et_status et_program_check(const json_t *command, const json_t *search, et_error *err) {
    if (!json_object_size(et_get(search, "parameters")))
        return et_fail(err, ET_INVALID,
                       "a program needs a config with hyperopt.parameters; give one with -c");
    if (et_command_uses(command, "epochs") &&
        et_text_is(et_get(et_get(search, "executor"), "scheduler"), "type", "fifo"))
        return et_fail(
            err, ET_INVALID,
            "the program's {epochs} comes from a scheduler; choose one as hyperopt.executor.scheduler.type");
    json_t *names;
    ET_ALLOC(names, own_values("", &(et_job){0}), err);
    et_status status = check_names(command, search, names, err);
    json_decref(names);
    return status;
}

bool et_find_metric(const char *line, const char *name, double *value) {
    bool found = false;
    for (const char *at = line; *name && (at = strstr(at, name)); at++) {
        if (at > line && (isalnum((unsigned char)at[-1]) || strchr("_/-.", at[-1]))) continue;
        const char *sign = at + strlen(name);
        sign += strspn(sign, "\"' ");
        if (*sign != '=' && *sign != ':') continue;
        char *end;
        double number = strtod(sign + 1, &end);
        if (end == sign + 1) continue;
        *value = number;
        found = true;
    }
    return found;
}

/* ---- Running ---- */

typedef struct {
    const et_program *program;
    const et_job *job;
    et_pool pool;
    json_t *values;
    int log, errors, output[2];
    pid_t pid;
    int wait_status;
    bool exited, enough; /* the second: it need not be heard to its end */
    int64_t epoch;
    et_text line;
} run;

/* In the child. Unlike posix_spawn, this ties the program's life to its worker's. */
static void become_program(const run *self, char **arguments) {
    char threads[16];
    snprintf(threads, sizeof threads, "%d", self->program->threads);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    setenv("PYTHONUNBUFFERED", "1", 0);
    setenv("OMP_NUM_THREADS", threads, 1);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(self->output[1], STDOUT_FILENO);
    dup2(self->errors, STDERR_FILENO);
    execvp(arguments[0], arguments);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", arguments[0], strerror(errno));
    _exit(CANNOT_RUN);
}

static et_status open_log(int *fd, const char *path, et_error *err) {
    *fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    return *fd < 0 ? et_fail_errno(err, ET_FAILED, "write", path) : ET_OK;
}

static et_status start(run *self, et_error *err) {
    const et_program *program = self->program;
    char **arguments;
    ET_ALLOC(self->values, own_values(program->folder, self->job), err);
    if (json_object_update(self->values, self->job->params) != 0) return et_fail_memory(err);
    ET_TRY(et_fill_placeholders(&arguments, &self->pool, program->command, self->values, err));
    /* A program that is not told where it stands starts over. */
    self->epoch = et_command_uses(program->command, "done") ? self->job->from : 0;
    if (self->epoch == 0) ET_TRY(et_remove_tree(program->folder, err));
    ET_TRY(et_make_folders(program->folder, err));
    ET_TRY(open_log(&self->log, program->log, err));
    ET_TRY(open_log(&self->errors, program->errors, err));
    if (pipe2(self->output, O_CLOEXEC) != 0 || (self->pid = fork()) < 0)
        return et_fail_errno(err, ET_FAILED, "start", arguments[0]);
    if (self->pid == 0) become_program(self, arguments);
    close(self->output[1]);
    self->output[1] = -1;
    return ET_OK;
}

static et_status hear_line(run *self, et_error *err) {
    const char *metric = et_get_text(self->program->search, "metric");
    double score;
    bool go_on, is_score = self->line.length && et_find_metric(self->line.data, metric, &score);
    int64_t last = self->job->to;
    self->line.length = 0;
    if (!is_score || self->enough || (last && self->epoch >= last)) return ET_OK;
    self->epoch++;
    if (!isfinite(score))
        return et_fail(err, ET_INVALID, "diverged in epoch %lld: its %s is %g", (long long)self->epoch,
                       metric, score);
    ET_TRY(et_link_tell(self->program->link, self->epoch, score, &go_on, err));
    /* One that knows its budget is left to save, and to end by itself. */
    self->enough = self->epoch == last ? !et_command_uses(self->program->command, "epochs") : !go_on;
    return ET_OK;
}

static void keep_second_half(et_text *line) {
    size_t dropped = line->length / 2;
    line->length -= dropped;
    memmove(line->data, line->data + dropped, line->length + 1);
}

static et_status hear(run *self, const char *bytes, size_t size, et_error *err) {
    ET_TRY(et_write_all(self->log, self->program->log, bytes, size, err));
    for (const char *at = bytes; at < bytes + size; at++) {
        if (self->line.length == LONGEST_LINE) keep_second_half(&self->line);
        if (*at == '\n')
            ET_TRY(hear_line(self, err));
        else
            et_text_append(&self->line, *at ? at : " ", 1);
    }
    return self->line.failed ? et_fail_memory(err) : ET_OK;
}

/* Its children may keep the pipe open, so it is over when it has exited and the pipe is empty. */
static et_status follow(run *self, et_error *err) {
    struct pollfd waits[] = {{self->output[0], POLLIN, 0}, {self->program->link->fd, POLLIN, 0}};
    while (!self->enough) {
        self->exited = self->exited || waitpid(self->pid, &self->wait_status, WNOHANG) == self->pid;
        int ready = poll(waits, ET_COUNT(waits), self->exited ? 0 : waits[0].fd < 0 ? 2 : TICK_MILLISECONDS);
        if (*self->program->cancelled || (ready > 0 && waits[1].revents))
            return et_fail(err, ET_CANCELLED, "interrupted");
        if (ready == 0 && self->exited) return hear_line(self, err);
        if (ready <= 0) continue;
        char bytes[1 << 14];
        ssize_t got = read(waits[0].fd, bytes, sizeof bytes);
        if (got > 0) ET_TRY(hear(self, bytes, (size_t)got, err));
        if (got == 0) waits[0].fd = -1;
    }
    return ET_OK;
}

/* The last line of its standard error is most often the cause. */
static et_status explain_exit(const run *self, et_error *err) {
    char tail[300] = "";
    off_t size = lseek(self->errors, 0, SEEK_END);
    ssize_t length = pread(self->errors, tail, sizeof tail - 1, ET_MAX(0, size - (off_t)sizeof tail + 1));
    while (length > 0 && isspace((unsigned char)tail[length - 1])) tail[--length] = '\0';
    const char *line = strrchr(tail, '\n');
    et_describe_exit(err, "the program", self->wait_status);
    return length > 0 ? et_fail(err, ET_INVALID, "%s: %s", err->message, line ? line + 1 : tail) : ET_INVALID;
}

/* The study was killed right after the job's last score. Only a program that ends by itself may have more to
 * do. */
static bool has_nothing_left(const run *self) {
    const et_job *job = self->job;
    return job->to && job->from == job->to && !et_command_uses(self->program->command, "epochs");
}

static et_status run_to_end(run *self, et_error *err) {
    const char *metric = et_get_text(self->program->search, "metric");
    if (has_nothing_left(self)) return ET_OK;
    ET_TRY(start(self, err));
    ET_TRY(follow(self, err));
    if (self->enough) return ET_OK;
    if (self->wait_status != 0) return explain_exit(self, err);
    if (self->epoch > 0) return ET_OK;
    return et_fail(err, ET_INVALID,
                   "the program printed no line with %s=VALUE or %s: VALUE on its standard output; "
                   "hyperopt.metric names it",
                   metric, metric);
}

et_status et_program_run(const et_program *program, const et_job *job, et_error *err) {
    run self = {program, job, .log = -1, .errors = -1, .output = {-1, -1}};
    et_status status = et_link_ask_for_room(program->link, json_object(), (et_job_memory){0}, err);
    if (status == ET_OK) status = run_to_end(&self, err);
    const int files[] = {self.log, self.errors, self.output[0], self.output[1]};
    for (size_t i = 0; i < ET_COUNT(files); i++)
        if (files[i] >= 0) close(files[i]);
    et_text_free(&self.line);
    json_decref(self.values);
    et_pool_free(&self.pool);
    return status;
}
