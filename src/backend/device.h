/* The device interface: buffers, and plans that run graphs. Outside this folder, memory on a device is a
 * buffer and an offset, and is only reached through explicit copies. */
#ifndef ET_BACKEND_DEVICE_H
#define ET_BACKEND_DEVICE_H

#include "graph/op.h"
#include "ledger/ledger.h"

/* ---- Devices. One thread drives a device at a time; its plans share one arena. ---- */

typedef struct et_device et_device;

typedef struct {
    const char *isa;  /* "reference", "portable", "avx2" or "avx512" */
    int threads;      /* as granted, which may be fewer than asked for */
    bool bfloat16;    /* whether products in bfloat16 are faster than in float32 */
    bool skips_zeros; /* whether a dense layer saves the time of its input's zeros */
    bool amx;         /* whether a matrix unit computes bfloat16, several times faster than vectors do */
} et_device_info;

/* Who computes float32 products and convolutions. Those of bfloat16 are always oneDNN's; giving it these too
 * lets that path be tested on any processor. */
typedef enum {
    ET_PRODUCTS_OWN,
    ET_PRODUCTS_ONEDNN
} et_products;

typedef struct {
    int threads;
    const char *isa; /* the widest instruction set allowed, or NULL for any */
    et_products products;
    bool serial_library; /* oneDNN gets one of the threads, and so gives the bits that it does on a lane */
} et_cpu_options;

et_status et_cpu_device_new(et_device **out, const et_cpu_options *options, et_error *err);
/* Runs each op's reference kernel: slow, and the tests' oracle. */
et_status et_reference_device_new(et_device **out, et_error *err);
void et_device_free(et_device *device); /* accepts NULL; its plans must be freed first */

/* A device of the same kind with one thread and an arena of its own, for running plans beside other lanes. */
et_status et_device_new_lane(et_device **out, const et_device *parent, et_error *err);
/* Runs `body`, which may run plans that exist already or are no larger, with the device's threads kept ready.
 */
et_status et_device_hold(et_device *device, et_status (*body)(void *user, et_error *err), void *user,
                         et_error *err);

/* Says that plans in bfloat16 will be made while the device is held. Call it before the first. */
void et_device_expect_bfloat16(et_device *device);
/* Whether it has a method for this call that beats rounding the operands to bfloat16. */
bool et_device_prefers_float32(const et_device *device, const et_op *op, const et_call *call);

/* Turns a new device, and its later lanes, into a dry one: its buffers have a size and no memory, reads give
 * zeros, and its plans are made but not run. Any set-up code can so be asked what it would take. */
void et_device_make_dry(et_device *device);
/* Of all the buffers that a dry device and its lanes hold now, arenas included. */
size_t et_device_dry_bytes(const et_device *device);

const et_device_info *et_device_describe(const et_device *device);
size_t et_device_arena_bytes(const et_device *device);
void et_device_vacate_arena(et_device *device); /* see et_buffer_vacate */

/* ---- Buffers ---- */

typedef struct et_buffer et_buffer;

/* The memory is zeroed. */
et_status et_buffer_new(et_buffer **out, et_device *device, size_t bytes, et_error *err);
/* The same for a buffer that is only copied, and seldom. A large one lies in a temporary file. */
et_status et_buffer_new_seldom_used(et_buffer **out, et_device *device, size_t bytes, et_error *err);
size_t et_buffer_held_bytes(const et_buffer *buffer); /* 0 for one in a file */
void et_buffer_free(et_buffer *buffer);               /* accepts NULL */
size_t et_buffer_bytes(const et_buffer *buffer);      /* 0 for NULL */
/* Lets the system have a large buffer's memory until it is written again. Its content is lost. */
void et_buffer_vacate(et_buffer *buffer); /* accepts NULL */
/* Replaces a buffer that is NULL or too small. Its content is then lost, and a failure leaves NULL. */
et_status et_buffer_reserve(et_buffer **buffer, et_device *device, size_t bytes, et_error *err);

void et_buffer_write(et_buffer *buffer, size_t offset, const void *source, size_t bytes);
void et_buffer_read(const et_buffer *buffer, size_t offset, void *destination, size_t bytes);
void et_buffer_copy(et_buffer *to, const et_buffer *from); /* of the same size */
/* A write whose bytes `fill` produces in host memory, which on a CPU is the buffer itself. */
void et_buffer_fill(et_buffer *buffer, void (*fill)(void *user, char *host), void *user);

/* ---- Plans: a flat list of steps over the arena. Running one allocates nothing. ---- */

typedef struct et_plan et_plan;

/* Takes the graph, also on failure. Reports the graph's own error if it has one. */
et_status et_plan_new(et_plan **out, et_device *device, et_graph *graph, et_error *err);
void et_plan_free(et_plan *plan); /* accepts NULL */

/* `slots` has a buffer for each slot that the graph uses; entry 0, the arena, is not read. The ledger, if
 * given, enters the backward phase when the first backward step starts. */
et_status et_plan_run(et_plan *plan, et_buffer *const slots[ET_MAX_SLOTS], et_ledger *ledger, et_error *err);

/* Has the thread that runs the device's plans call `errand` after each of their steps, until NULL ends that.
 * Memory that it asks for a little at a time arrives while the next step computes. A back end may skip it. */
void et_device_set_errand(et_device *device, void (*errand)(void *user, size_t step, size_t steps),
                          void *user);

/* ---- What a plan is made of ---- */

typedef struct {
    const et_node *node;
    const et_call *call; /* its shapes */
    const char *kernel;  /* who computes it: "onednn", or the instruction set of our own kernel */
    int threads;
    et_cost cost;
    double saving;          /* the share of its arithmetic's time that skipping zeros is expected to save */
    size_t written_bytes;   /* its results, wherever they lie */
    size_t workspace_bytes; /* in the arena, during this step alone */
    size_t alive_bytes;     /* all that the arena must hold during it, scratch and workspace included */
} et_step_facts;

typedef struct {
    int steps;
    int peak_step;          /* the first with the most bytes alive */
    size_t arena_bytes;     /* as packed */
    size_t scratch_bytes;   /* of that, the threads' own */
    size_t host_bytes;      /* of the plan itself */
    size_t library_bytes;   /* what a library that it calls takes for code and buffers, once for all plans */
    size_t generated_bytes; /* the library's code for this plan's shapes, which other plans of them share */
} et_plan_facts;

et_plan_facts et_plan_describe(const et_plan *plan);
et_step_facts et_plan_step(const et_plan *plan, int step);
/* The bytes of the results of step `maker` that are still in the arena during `step`. */
size_t et_plan_kept_bytes(const et_plan *plan, int maker, int step);

/* ---- Debugging ---- */

/* Of a float32 tensor that a step wrote. The range and the mean cover its finite values, and are NaN if
 * there are none. */
typedef struct {
    const et_node *node;
    int index; /* among the tensors that the node writes */
    et_shape shape;
    double lowest, highest, mean;
    int64_t nans, infinities;
} et_health;

/* From now on plans run one step at a time, with the same results, and report on each. NULL ends that. */
void et_device_inspect(et_device *device, void (*report)(void *user, const et_health *health), void *user);

#endif
