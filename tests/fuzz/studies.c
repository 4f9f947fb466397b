/* The readers of search spaces, of a study's rows and of its workers' messages. */
#include "base/json.h"
#include "config/config.h"
#include "fuzz/fuzz.h"
#include "tune/coordinator.h"
#include "tune/hyperopt.h"

/* Workers that say each line of a text in turn, whatever they are asked. */
typedef struct {
    et_workers workers;
    et_channel script;
    int turns;
} actors;

static et_status hear(et_workers *self, int place, const json_t *message, et_error *err) {
    (void)self, (void)place, (void)message, (void)err;
    return ET_OK;
}

static et_status speak(et_workers *self, double seconds, int *place, json_t **message, et_error *err) {
    (void)seconds;
    actors *cast = (actors *)self;
    *place = cast->turns++ % self->count;
    ET_TRY(et_channel_take(&cast->script, message, err));
    return *message ? ET_OK : et_fail(err, ET_INVALID, "the script has ended");
}

static void dismiss(et_workers *self, int place, et_worker_stop how) {
    (void)self, (void)place, (void)how;
}

static et_status watch(void *user, bool *stop, et_error *err) {
    (void)user, (void)err;
    *stop = false;
    return ET_OK;
}

/* A worker may end the study, with a reason of its own. */
static void coordinate(et_study *study, et_span messages) {
    actors cast = {.workers = {2, NULL, hear, speak, dismiss, NULL}};
    et_text_append(&cast.script.inbox, messages.text, messages.length);
    atomic_bool cancelled = false;
    json_t *greeting = json_object();
    et_coordination plan = {study, &cast.workers, greeting, 1 << 20, .cancelled = &cancelled, .watch = watch};
    et_error err = {""};
    if (et_coordinate(&plan, &(bool){0}, &err) == ET_FAILED)
        require(strcmp(err.message, "out of memory") != 0);
    json_decref(greeting);
    et_text_free(&cast.script.inbox);
}

static et_status run_jobs(et_study *study, et_error *err) {
    for (int turn = 0; turn < 14; turn++) {
        et_job job;
        ET_TRY(et_study_ask(study, &job, err));
        if (job.answer != ET_STUDY_JOB) break;
        json_decref(job.params);
        for (int64_t more = 1; more <= 3; more++)
            ET_TRY(et_study_tell(study, job.trial, job.from + more, (double)((job.trial * 7 + more) % 5),
                                 &(bool){0}, err));
        ET_TRY(et_study_end(study, job.trial, err));
    }
    return ET_OK;
}

static et_status open_study(et_study **out, et_error *err) {
    et_config *config;
    json_t *search = NULL;
    require(et_config_new(&config, err) == ET_OK);
    et_status status = et_config_read_file(config, "config.yaml", err);
    if (status == ET_OK) status = et_hyperopt_resolve(&search, config, err);
    if (status == ET_OK) status = et_hyperopt_choose(search, 0, err);
    if (status == ET_OK)
        status = et_study_open(out, "run/" ET_STUDY_FILE, &(et_study_options){search, .trials = 99}, err);
    json_decref(search);
    et_config_free(config);
    return status;
}

/* Each line is a row, of the table that has as many columns. What SQLite refuses is passed over. */
static void replace_rows(const char *path, et_span lines) {
    static const char *const inserts[] = {[2] = "REPLACE INTO about VALUES (?, ?)",
                                          [3] = "REPLACE INTO scores VALUES (?, ?, ?)",
                                          [12] = "REPLACE INTO trials VALUES (?,?,?,?,?,?,?,?,?,?,?,?)"};
    et_logbook *book;
    et_error err;
    require(remove(path) == 0 && et_logbook_create(&book, path, &err) == ET_OK &&
            et_logbook_begin(book, &err) == ET_OK);
    while (lines.length) {
        et_span line = cut_at(&lines, '\n');
        json_t *row = NULL;
        size_t size = et_json_parse(&row, line.text, line.length, &err) == ET_OK ? json_array_size(row) : 0;
        if (size < ET_COUNT(inserts) && inserts[size])
            et_logbook_run(book, inserts[size], json_incref(row), NULL, NULL, &err);
        json_decref(row);
    }
    require(et_logbook_commit(book, ET_OK, &err) == ET_OK);
    et_logbook_close(book);
}

static void list_trials(etude_context *context) {
    succeeded(etude_trials(context, "{\"study\": \"run\"}"), context);
    succeeded(etude_trials(context, "{\"study\": \"run\", \"csv\": true}"), context);
    succeeded(etude_report(context, "{\"folder\": \"run\"}"), context);
}

/* A study's rows are resumed. A config, or messages, begin another study. */
static void use_study(etude_context *context, const char *file, et_span content) {
    if (strstr(file, ET_STUDY_FILE)) {
        replace_rows(file, content);
    } else {
        write_file(file, content);
        remove("run/" ET_STUDY_FILE);
    }
    et_study *study;
    et_error err = {""};
    if (accepted(open_study(&study, &err), &err)) {
        if (strstr(file, "messages"))
            coordinate(study, content);
        else
            accepted(run_jobs(study, &err), &err);
        et_study_close(study);
    }
    list_trials(context);
}

void fuzz_study(et_span input) {
    with_sample(input, use_study);
}
