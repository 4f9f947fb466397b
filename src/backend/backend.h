/* What a back end implements. Private to this folder. */
#ifndef ET_BACKEND_BACKEND_H
#define ET_BACKEND_BACKEND_H

#include "backend/device.h"
#include "backend/kernel.h"
#include "graph/planner.h"

typedef struct {
    const et_node *node;
    et_call call;
    bool waits; /* it touches memory that steps since the last wait touch too, so they must finish first */

    /* Chosen by the back end: */
    const char *kernel_name; /* NULL for the device's instruction set */
    void *primitive;         /* a library's part of the step, which runs before the kernel; may be NULL */
    et_kernel *kernel;       /* may be NULL; without a primitive either, the op's reference runs */
    int threads;
    double saving;           /* as in et_step_facts */
    size_t scratch_bytes;    /* for each of the device's threads */
    size_t workspace_bytes;  /* for all of them together, during this step alone */
    size_t workspace_offset; /* in the arena; the planner chooses it */
    size_t alive_bytes;      /* in the arena, without the threads' scratch */
} et_step;

struct et_plan {
    et_device *device;
    et_graph *graph; /* owns the plan's memory too */
    et_step *steps;
    int step_count;
    const et_block *blocks;          /* each value's; empty if it lies in another's, or outside the arena */
    size_t scratch_stride;           /* the arena starts with this much scratch for each thread */
    size_t slot_bytes[ET_MAX_SLOTS]; /* what each buffer must hold */
    char *bound[ET_MAX_SLOTS];       /* the memory that the steps' tensors point into */
};

typedef struct {
    et_status (*lower)(et_device *device, et_step *step, et_error *err);
    et_status (*run)(const et_plan *plan, et_ledger *ledger, et_error *err);
    et_status (*new_lane)(et_device **out, const et_device *parent, et_error *err);
    void (*free_primitive)(void *primitive);
    void (*close)(et_device *device); /* releases what the back end added to the device; may be NULL */
    bool (*prefers_float32)(const et_device *device, const et_op *op, const et_call *call); /* may be NULL */
} et_backend;

/* A back end's own state may follow this struct in the same allocation. */
struct et_device {
    const et_backend *backend;
    et_device_info info;
    et_buffer *arena;
    void (*report)(void *user, const et_health *health); /* NULL unless it is being inspected */
    void *report_user;
    void (*errand)(void *user, size_t step, size_t steps); /* may be NULL */
    void *errand_user;
    bool opens_regions; /* a library that it calls starts parallel regions of its own */
    int library_threads;
    size_t *tally; /* a dry device's: its own `dry_bytes`, or its parent's; else NULL */
    size_t dry_bytes;
};

/* Runs a bound plan step by step, and tells the device's `report` about each. */
et_status et_run_inspected(const et_plan *plan, et_ledger *ledger, et_error *err);

struct et_buffer {
    char *data;
    size_t bytes;
    void *mapping; /* for a large buffer; NULL if `data` came from the heap */
    size_t *tally; /* a dry device's; then there is no `data` */
    bool is_filed; /* `data` maps a file, and stays in memory only during a copy */
};

#endif
