/* What a coordinator and its workers say to each other, and the worker's end of it. Each message has a
 * `type`.
 *
 *   to a new worker   any map, its greeting
 *   to a worker       {trial, params, from, to}: an et_job
 *   planned           {facts, bytes, idle_bytes}; answered with {go: true} once there is room
 *   score             {epoch, score}; answered with {go}
 *   ended             {outcome, reason, facts, spent}
 *
 * A worker waits for each answer, so a trial's checkpoint is never ahead of what the study knows. */
#ifndef ET_TUNE_LINK_H
#define ET_TUNE_LINK_H

#include "tune/channel.h"

#include <stdint.h>

typedef enum {
    ET_JOB_DONE,
    ET_JOB_FAILED,
    ET_JOB_INTERRUPTED,
    ET_JOB_IMPOSSIBLE /* through no fault of the trial's, as with a full disk: the study must stop */
} et_job_outcome;

typedef struct {
    size_t bytes, idle_bytes; /* of memory that is the worker's own, during the job and between jobs */
} et_job_memory;

/* Whether a worker's message is one of the three above. */
bool et_link_understands(const json_t *message);

/* Each takes `facts`, which is NULL if making it ran out of memory. A coordinator that has gone is
 * ET_CANCELLED. */
et_status et_link_ask_for_room(et_channel *link, json_t *facts, et_job_memory memory, et_error *err);
et_status et_link_tell(et_channel *link, int64_t epoch, double score, bool *go_on, et_error *err);
/* A worker that is `spent` is killed, with its children, and replaced. */
et_status et_link_end(const et_channel *link, et_job_outcome outcome, const char *reason, json_t *facts,
                      bool spent, et_error *err);

#endif
