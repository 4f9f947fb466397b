/* The options that several commands share, and what they come to. */
#ifndef ET_API_OPTIONS_H
#define ET_API_OPTIONS_H

#include "config/config.h"

/* data, targets, config, set, seed, threads and memory_limit; and those with validation, test and
 * initial_model. */
extern const et_schema et_preparation_options, et_run_options;

/* The option `threads`, or else this machine's cores. */
int et_core_budget(const json_t *options);
/* The option `memory_limit`, or else what the machine and the container allow now. */
et_status et_memory_limit(size_t *out, const json_t *options, et_error *err);
/* The option `time_limit`, or else the budget of a study's `executor`, which may be NULL; or else INFINITY.
 */
double et_seconds_allowed(const json_t *options, const json_t *executor);

/* One of an option's files, which are a name or a list of names. NULL follows the last. */
const char *et_file_at(const json_t *names, size_t index);
/* The first file of `data`, `validation` or `test` that passes the test, or NULL. */
const char *et_find_file(const json_t *options, bool (*test)(const char *name));
/* Whether it can be read only once, like a pipe. */
bool et_is_stream(const char *name);
/* What a message calls the first such file, or NULL. */
const char *et_find_stream(const json_t *options);
/* Whether the files, patterns aside, are there. */
bool et_has_all_files(const json_t *options);

#endif
