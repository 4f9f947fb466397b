#include "cli/console.h"

#include "etude/etude.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void cli_console_prepare(void) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* A closed stream's number would go to the next file opened. Read-only, so that writes still fail. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0) break;
    setvbuf(stderr, NULL, _IOLBF, 0);
}

void cli_complain(const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    fputs("etude: ", stderr);
    for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            fprintf(stderr, "\\x%02x", *c);
        else if (*c == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) /* the C1 controls, in UTF-8 */
            fprintf(stderr, "\\u%04x", *++c);
        else
            fputc(*c, stderr);
    }
    fputc('\n', stderr);
}

/* A launcher ends all processes once one has failed, so the others give the first time to speak. */
bool cli_defers(void) {
    if (!etude_follows(NULL)) return false;
    sleep(2);
    return true;
}

bool cli_reader_left(void) {
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) > 0 && (output.revents & (POLLERR | POLLHUP));
}

int cli_console_finish(int status) {
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    int reason = errno;
    if (cli_reader_left()) return status == CLI_DONE ? CLI_AFTER_SIGNAL + SIGPIPE : status;
    cli_complain("cannot write standard output: %s", strerror(reason));
    return status == CLI_DONE ? CLI_FAILED : status;
}
