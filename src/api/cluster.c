#include "api/cluster.h"

#include "api/device.h"
#include "api/options.h"
#include "base/json.h"
#include "base/machine.h"
#include "base/memory.h"
#include "comm/collectives.h"
#include "comm/launcher.h"
#include "tune/logbook.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

int etude_workers(void) {
    return et_launched_workers();
}

int etude_follows(const etude_context *context) {
    return context ? context->follows : !et_launched_first();
}

/* ---- What each worker was given ---- */

static et_status find_least(et_comm *comm, size_t *value, et_error *err) {
    size_t *all;
    ET_ALLOC(all, calloc((size_t)et_comm_size(comm), sizeof *all), err);
    all[et_comm_rank(comm)] = *value;
    et_status status = et_gather_to_all(comm, all, sizeof *all, err);
    for (int rank = 0; rank < et_comm_size(comm); rank++) *value = ET_MIN(*value, all[rank]);
    free(all);
    return status;
}

/* Counts the workers on this host, and those of them that may run where this one does. */
static et_status count_neighbours(et_comm *comm, int *on_host, int *on_cores, et_error *err) {
    int own = et_comm_rank(comm);
    cpu_set_t *allowed, both;
    ET_ALLOC(allowed, calloc((size_t)et_comm_size(comm), sizeof *allowed), err);
    sched_getaffinity(0, sizeof *allowed, &allowed[own]);
    et_status status = et_gather_to_all(comm, allowed, sizeof *allowed, err);
    *on_host = *on_cores = 1;
    for (int rank = 0; rank < et_comm_size(comm); rank++) {
        if (rank == own || strcmp(et_comm_host(comm, rank), et_comm_host(comm, own)) != 0) continue;
        CPU_AND(&both, &allowed[rank], &allowed[own]);
        *on_host += 1;
        *on_cores += CPU_COUNT(&both) > 0;
    }
    free(allowed);
    return status;
}

/* Workers that the launcher did not bind share their cores out, unless OMP_NUM_THREADS has done that. */
static et_status describe_share(et_comm *comm, json_t *options, et_error *err) {
    int on_host, on_cores;
    ET_TRY(count_neighbours(comm, &on_host, &on_cores, err));
    size_t cores = (size_t)ET_MAX(1, et_machine_cores() / (getenv("OMP_NUM_THREADS") ? 1 : on_cores));
    ET_TRY(find_least(comm, &cores, err));
    ET_TRY(et_json_set(options, "worker_cores", json_integer((json_int_t)cores), err));
    ET_TRY(et_json_set(options, "worker_count", json_integer(et_comm_size(comm)), err));
    return et_json_set(options, "host_workers", json_integer(on_host), err);
}

et_status et_share_memory(et_comm *comm, json_t *options, et_error *err) {
    if (!comm) return ET_OK;
    size_t bytes = et_allowed_bytes() / (size_t)et_get_int(options, "host_workers");
    ET_TRY(find_least(comm, &bytes, err));
    if (et_is_chosen(options, "memory_limit")) return ET_OK;
    return et_json_set(options, "memory_limit", json_sprintf("%zu", ET_MIN(bytes, (size_t)1 << 50)), err);
}

/* Workers meet before they read their options, so that one reports a wrong option for all. */
static et_status invoke_on_all(etude_context *context, void *user, et_error *err) {
    const et_invocation *call = user;
    et_config *options = NULL;
    et_callbacks callbacks = context->callbacks;
    et_status status = et_comm_join(&context->comm, err);
    bool follows = et_comm_rank(context->comm) > 0;
    if (follows) context->callbacks = (et_callbacks){0};
    if (status == ET_OK) status = et_read_options(&options, call->command->options, call->options, err);
    if (status == ET_OK && context->comm)
        status = describe_share(context->comm, et_config_root(options), err);
    if (status == ET_OK) status = call->command->run(context, et_config_root(options), err);
    if (context->comm) status = et_leave_workers(context, status, err);
    et_config_free(options);
    if (follows) context->callbacks = callbacks;
    return status;
}

etude_status et_run_on_workers(etude_context *context, const et_command *command, const char *options) {
    return et_end_command(context, et_run_call(context, invoke_on_all, &(et_invocation){command, options}));
}

et_status et_leave_workers(etude_context *context, et_status status, et_error *err) {
    status = et_comm_agree(context->comm, status, err);
    context->follows = !et_comm_speaks(context->comm);
    et_comm_close(context->comm);
    context->comm = NULL;
    return status;
}

/* ---- One run on all ---- */

et_status et_share_checkpoint(et_comm *comm, et_checkpoint *checkpoint, et_error *err) {
    ET_TRY(et_broadcast(comm, &checkpoint->path, sizeof checkpoint->path, err));
    ET_TRY(et_broadcast_json(comm, &checkpoint->identity, err));
    return et_broadcast_json(comm, &checkpoint->position, err);
}

/* Appends the path to the first value that differs. */
static void locate(et_text *path, const json_t *own, const json_t *theirs) {
    const char *key;
    json_t *value;
    size_t i;
    json_object_foreach((json_t *)own, key, value) {
        if (json_equal(value, et_get(theirs, key))) continue;
        et_text_printf(path, "%s%s", path->length ? "." : "", key);
        locate(path, value, et_get(theirs, key));
        return;
    }
    json_array_foreach(own, i, value) {
        if (json_equal(value, json_array_get(theirs, i))) continue;
        et_text_printf(path, ".%zu", i);
        locate(path, value, json_array_get(theirs, i));
        return;
    }
}

static et_status compare_runs(const json_t *own, const json_t *theirs, et_error *err) {
    static const char *const parts[] = {"data", "config", "features", "tensors"};
    if (!json_equal(et_get(own, "kernels"), et_get(theirs, "kernels")))
        return et_fail(
            err, ET_INVALID,
            "its kernels are %s and the coordinator's %s, which round differently; set ETUDE_ISA to "
            "the narrower on all workers, and turn mixed precision off unless their processors are alike",
            et_get_text(own, "kernels"), et_get_text(theirs, "kernels"));
    for (size_t i = 0; i < ET_COUNT(parts); i++) {
        const json_t *mine = et_get(et_get(own, "run"), parts[i]),
                     *other = et_get(et_get(theirs, "run"), parts[i]);
        if (mine == other || json_equal(mine, other)) continue;
        et_text path = {0};
        locate(&path, mine, other);
        et_error_set(
            err,
            "it does not have the coordinator's %s (%s differs); all workers need the same files and options",
            parts[i], path.data && !path.failed ? path.data : "something");
        et_text_free(&path);
        return ET_INVALID;
    }
    return ET_OK;
}

et_status et_check_same_run(et_comm *comm, json_t *identity, const char *kernels, et_error *err) {
    json_t *own;
    if (!comm) return ET_OK;
    ET_ALLOC(own, json_pack("{sO? ss}", "run", identity, "kernels", kernels), err);
    json_t *theirs = et_comm_rank(comm) == 0 ? json_incref(own) : NULL;
    et_status status = et_broadcast_json(comm, &theirs, err);
    if (status == ET_OK) status = compare_runs(own, theirs, err);
    json_decref(theirs);
    json_decref(own);
    return et_comm_agree(comm, status, err);
}

/* ---- One study on all ---- */

static et_status find_study(const char *folder, et_error *err) {
    if (et_folder_holds(folder, ET_STUDY_FILE)) return ET_OK;
    return et_fail(err, ET_INVALID,
                   "it does not see the study in %s, where trials keep their checkpoints; name a folder that "
                   "all workers share with -o",
                   folder);
}

et_status et_check_same_study(et_comm *comm, const json_t *options, bool may_mix_precision, et_error *err) {
    if (!comm) return ET_OK;
    ET_TRY(et_comm_agree(comm, ET_OK, err));
    ET_TRY(et_comm_agree(comm, find_study(et_get_text(options, "output"), err), err));
    if (json_array_size(et_get(options, "program"))) return ET_OK;
    ET_TRY(et_broadcast(comm, &may_mix_precision, sizeof may_mix_precision, err));
    et_device *device;
    ET_TRY(et_open_device(&device, 1, err));
    et_arithmetic own = et_arithmetic_of(device, et_choose_precision(device, may_mix_precision, NULL));
    et_device_free(device);
    return et_check_same_run(comm, NULL, own.text, err);
}
