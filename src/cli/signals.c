#include "cli/signals.h"

#include "cli/console.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

/* `timeout` and job managers signal a process and then its group: such an echo is not a second request. */
enum {
    ECHO_MILLISECONDS = 100
};

/* A handler has no other way to reach them, and it may run on any thread. */
static _Atomic(etude_context *) running;
static atomic_int caught;
static atomic_llong caught_at;

static void on_stop_signal(int number) {
    struct timespec clock = {0};
    clock_gettime(CLOCK_MONOTONIC, &clock);
    long long now = clock.tv_sec * 1000LL + clock.tv_nsec / 1000000 + 1, first = 0;
    if (atomic_compare_exchange_strong(&caught_at, &first, now)) {
        caught = number;
        etude_context *context = running;
        if (context) etude_cancel(context);
    } else if (now - first > ECHO_MILLISECONDS) {
        _exit(CLI_AFTER_SIGNAL + number);
    }
}

static void on_checkpoint_signal(int number) {
    (void)number;
    etude_context *context = running;
    if (context) etude_request_checkpoint(context);
}

void cli_forward_signals(etude_context *context) {
    running = context;
    struct sigaction action = {.sa_handler = on_stop_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    action.sa_handler = on_checkpoint_signal;
    sigaction(SIGUSR1, &action, NULL);
}

int cli_caught_signal(void) {
    return caught;
}
