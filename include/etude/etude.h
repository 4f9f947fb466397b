/* Etude's contexts and commands. Options and results are JSON documents; docs/library.md lists their fields.
 */
#ifndef ETUDE_ETUDE_H
#define ETUDE_ETUDE_H

#ifdef __cplusplus
extern "C" {
#endif

#define ETUDE_API __attribute__((visibility("default")))

typedef enum {
    ETUDE_OK = 0,
    ETUDE_FAILED = 1,  /* something went wrong while running */
    ETUDE_INVALID = 2, /* wrong options, config or data */
    ETUDE_CANCELLED = 3
} etude_status;

ETUDE_API const char *etude_version(void);

/* A context holds callbacks and the outcome of its latest call. One thread uses it at a time. */
typedef struct etude_context etude_context;

ETUDE_API etude_context *etude_context_new(void); /* NULL when memory runs out */
ETUDE_API void etude_context_free(etude_context *context);

/* Each is lent until the next call with the context, and is "" when there is none. A run that was cancelled
 * or diverged has both an error and, if it delivered a model, a result. */
ETUDE_API const char *etude_error(const etude_context *context);
ETUDE_API const char *etude_result(const etude_context *context);      /* one JSON document */
ETUDE_API const char *etude_result_text(const etude_context *context); /* the same, laid out for people */

/* Asks the running command, or else the next one, to stop. Safe in a signal handler or another thread. */
ETUDE_API void etude_cancel(etude_context *context);
/* Asks a running etude_train to save its state after the current step, and go on. Safe in the same places. */
ETUDE_API void etude_request_checkpoint(etude_context *context);
/* Asks it to stop early after the current step, and succeed with its best model. Likewise safe. */
ETUDE_API void etude_request_stop(etude_context *context);

enum {
    ETUDE_EVENT_NOTICE = 1 << 0,
    ETUDE_EVENT_RUN_START = 1 << 1,
    ETUDE_EVENT_STEP = 1 << 2,
    ETUDE_EVENT_EVALUATION = 1 << 3,
    ETUDE_EVENT_EPOCH = 1 << 4,
    ETUDE_EVENT_RUN_END = 1 << 5,
    ETUDE_EVENT_CHECKPOINT = 1 << 6
};

/* Called on the command's thread with one ETUDE_EVENT_ value and a JSON object that is lent for the call.
 * It returns ETUDE_OK to go on. ETUDE_CANCELLED acts as etude_cancel; so does any other status, but then the
 * command fails. */
typedef etude_status (*etude_callback)(void *user, unsigned event, const char *json);

/* Calls `callback` for each event in the mask `events`, in every later command. A run accounts for its time
 * under `name`, which is copied. */
ETUDE_API etude_status etude_add_callback(etude_context *context, const char *name, unsigned events,
                                          etude_callback callback, void *user);
/* Writes notices and progress to a file descriptor: a bar on a terminal, plain lines elsewhere. */
ETUDE_API etude_status etude_show_progress(etude_context *context, int fd);

/* The processes that a launcher, such as mpirun, has started; 1 without one. They do each etude_train and
 * etude_tune together, and only the first calls its callbacks. */
ETUDE_API int etude_workers(void);
/* Whether another of them reports the latest command's result or error, so that this one should not print it.
 * For NULL, whether this is any but the first of them. */
ETUDE_API int etude_follows(const etude_context *context);

/* The commands. `options` is a JSON object; an unknown field is an error. */
ETUDE_API etude_status etude_init(etude_context *context, const char *options);
ETUDE_API etude_status etude_train(etude_context *context, const char *options);
ETUDE_API etude_status etude_evaluate(etude_context *context, const char *options);
ETUDE_API etude_status etude_predict(etude_context *context, const char *options);
ETUDE_API etude_status etude_tune(etude_context *context, const char *options);
/* Runs the trials that etude_tune sends to standard input, a socket. It is the command `etude worker`, which
 * etude_tune starts. */
ETUDE_API etude_status etude_worker(etude_context *context, const char *options);
ETUDE_API etude_status etude_trials(etude_context *context, const char *options);
ETUDE_API etude_status etude_plan(etude_context *context, const char *options);
ETUDE_API etude_status etude_profile(etude_context *context, const char *options);
ETUDE_API etude_status etude_compare(etude_context *context, const char *options);
ETUDE_API etude_status etude_report(etude_context *context, const char *options);
ETUDE_API etude_status etude_download(etude_context *context, const char *options);
ETUDE_API etude_status etude_export(etude_context *context, const char *options);
/* Lists the prepared data that is kept between runs. With {"clear": true}, removes all that is not in use. */
ETUDE_API etude_status etude_cache(etude_context *context, const char *options);
/* Describes every config key: the result's text is the reference page, in Markdown. */
ETUDE_API etude_status etude_keys(etude_context *context, const char *options);

#ifdef __cplusplus
}
#endif

#endif
