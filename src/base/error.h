/* Errors are values: a function returns a status and leaves its message in the caller's et_error. */
#ifndef ET_BASE_ERROR_H
#define ET_BASE_ERROR_H

#define ET_PRINTF(format_at, first_argument) __attribute__((format(printf, format_at, first_argument)))
#define ET_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define ET_MIN(a, b) ((a) < (b) ? (a) : (b))
#define ET_MAX(a, b) ((a) > (b) ? (a) : (b))

typedef enum {
    ET_OK = 0,
    ET_FAILED,  /* went wrong while running: memory, a write, divergence */
    ET_INVALID, /* the user's options, config or data are wrong */
    ET_CANCELLED
} et_status;

typedef struct {
    char message[1024];
} et_error;

void et_error_set(et_error *err, const char *format, ...) ET_PRINTF(2, 3);
/* Puts "PREFIX: " before the message. */
void et_error_prefix(et_error *err, const char *format, ...) ET_PRINTF(2, 3);
/* Sets "cannot ACTION PATH: REASON", with the reason from errno. */
void et_error_from_errno(et_error *err, const char *action, const char *path);

/* Macros, so that the static analyser sees which status comes back. */
#define et_fail(err, status, ...) (et_error_set(err, __VA_ARGS__), (et_status)(status))
#define et_fail_errno(err, status, action, path) (et_error_from_errno(err, action, path), (et_status)(status))
#define et_fail_memory(err) et_fail(err, ET_FAILED, "out of memory")

#define ET_TRY(call)                                                                                         \
    do {                                                                                                     \
        et_status try_status = (call);                                                                       \
        if (try_status != ET_OK) return try_status;                                                          \
    } while (0)

#endif
