/* Fails each allocation and each write of a small run in turn, once and lastingly. Every fault must give a
 * clear error or do no harm, leak nothing, and leave a run that resumes to the same bits.
 *
 * Usage: faults WORK WRITE_STRIDE ALLOCATION_STRIDE FIRST
 * tries the calls FIRST, FIRST + STRIDE and so on; `faults table 1 1 1` tries them all. */
#include "base/file.h"
#include "config/words.h"
#include "faults/inspection.h"
#include "faults/pretrained.h"
#include "faults/serving.h"
#include "faults/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const KIND_NAMES[FAULT_KINDS] = {"allocation", "write"};

enum {
    SECONDS_UNTIL_HUNG = 60,
    MOST_FAILURES = 20,
    LASTING_SPACING = 16 /* neighbouring allocations share their clean-up, so few of them fail lastingly */
};

typedef bool work(fault chosen, trial_outcome *outcome);

#define WORK_NAMES "table images inspection serving download pretrained"
static work *const works[] = {trial_run,   trial_run,    inspection_run,
                              serving_run, download_run, pretrained_run};

/* Each trial is a process, so that a crash is one more finding and the leak check sees that trial alone. */
static bool run_apart(work *run, fault chosen, trial_outcome *outcome) {
    int channel[2], status = -1;
    if (pipe(channel) != 0) return false;
    pid_t child = fork();
    if (child == 0) {
        alarm(SECONDS_UNTIL_HUNG);
        bool right = run(chosen, outcome);
        exit(right && write(channel[1], outcome, sizeof *outcome) == sizeof *outcome ? 0 : 1);
    }
    close(channel[1]);
    bool told = read(channel[0], outcome, sizeof *outcome) == sizeof *outcome;
    close(channel[0]);
    if (child > 0) waitpid(child, &status, 0);
    if (child > 0 && WIFSIGNALED(status)) fprintf(stderr, "ended by signal %d\n", WTERMSIG(status));
    return told && status == 0;
}

typedef struct {
    long calls, tried, trials, noticed, failures;
} tally;

static void try_fault(work *run, fault chosen, uint64_t expected, tally *count) {
    trial_outcome outcome = {0};
    bool ended = run_apart(run, chosen, &outcome);
    count->trials++;
    count->noticed += outcome.noticed;
    if (ended && outcome.digest == expected) return;
    count->failures++;
    fprintf(stderr, "FAILED: %s %ld, %s%s\n", KIND_NAMES[chosen.kind], chosen.call,
            chosen.lasting ? "and all after it" : "once", ended ? ": the results differ" : "");
    chosen.traced = true;
    run_apart(run, chosen, &outcome);
}

static tally sweep(work *run, fault_kind kind, long stride, long first) {
    trial_outcome unharmed = {0};
    if (!run_apart(run, (fault){.kind = kind}, &unharmed) || unharmed.noticed) return (tally){.failures = 1};
    tally count = {.calls = unharmed.calls};
    long lasting_due = 0, spacing = kind == FAULT_ALLOCATION ? LASTING_SPACING : 1;
    for (long call = first; call <= count.calls && count.failures < MOST_FAILURES; call += stride) {
        try_fault(run, (fault){.kind = kind, .call = call}, unharmed.digest, &count);
        count.tried++;
        if (call < lasting_due) continue;
        lasting_due = call + spacing;
        try_fault(run, (fault){.kind = kind, .call = call, .lasting = true}, unharmed.digest, &count);
    }
    if (!count.noticed) count.failures++; /* nothing is wrapped */
    return count;
}

int main(int argc, char **argv) {
    long numbers[3] = {0};
    for (int i = 0; i < 3 && argc == 5; i++) numbers[i] = strtol(argv[2 + i], NULL, 10);
    long write_stride = numbers[0], allocation_stride = numbers[1], first = numbers[2];
    int chosen = argc == 5 ? et_words_index(WORK_NAMES, argv[1]) : -1;
    if (chosen < 0 || write_stride < 1 || allocation_stride < 1 || first < 1) {
        fputs("Usage: faults WORK WRITE_STRIDE ALLOCATION_STRIDE FIRST\nWORK is one of: " WORK_NAMES "\n",
              stderr);
        return 2;
    }
    char folder[] = "/tmp/etude-faults-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0 || !trial_prepare(strcmp(argv[1], "images") == 0)) return 1;
    tally counts[FAULT_KINDS];
    counts[FAULT_WRITE] = sweep(works[chosen], FAULT_WRITE, write_stride, first);
    counts[FAULT_ALLOCATION] = sweep(works[chosen], FAULT_ALLOCATION, allocation_stride, first);
    for (int kind = 0; kind < FAULT_KINDS; kind++)
        printf(
            "%s\"%s\": {\"calls\": %ld, \"tried\": %ld, \"trials\": %ld, \"errors\": %ld, \"failures\": %ld}",
            kind ? ", " : "{", KIND_NAMES[kind], counts[kind].calls, counts[kind].tried, counts[kind].trials,
            counts[kind].noticed, counts[kind].failures);
    puts("}");
    et_error err;
    return et_remove_tree(folder, &err) != ET_OK || counts[FAULT_WRITE].failures ||
           counts[FAULT_ALLOCATION].failures;
}
