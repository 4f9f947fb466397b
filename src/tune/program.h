/* Any program as a trial. Its arguments hold placeholders, and it prints its metric once for each epoch. */
#ifndef ET_TUNE_PROGRAM_H
#define ET_TUNE_PROGRAM_H

#include "tune/link.h"
#include "tune/study.h"

#include <stdatomic.h>

/* Refuses a placeholder that stands for nothing, and a parameter that the program would never see. `command`
 * is a list of texts. */
et_status et_program_check(const json_t *command, const json_t *search, et_error *err);

typedef struct {
    const json_t *command, *search;
    const char *folder;       /* the program's own */
    const char *log, *errors; /* files for its standard output and standard error */
    int threads;
    et_channel *link;
    const atomic_bool *cancelled;
} et_program;

/* Runs it in this process's group, and tells its scores. It may be running still on return, so the caller is
 * spent. ET_INVALID is the trial's failure. */
et_status et_program_run(const et_program *program, const et_job *job, et_error *err);

/* The value after the last `NAME=` or `NAME:` in a line. */
bool et_find_metric(const char *line, const char *name, double *value);

#endif
