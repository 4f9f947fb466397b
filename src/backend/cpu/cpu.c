/* The tuned back end. A run of vector kernels shares one parallel region, in which threads meet only where
 * the plan says so; oneDNN's products run between such regions, never inside one. */
#include "backend/cpu/cpu.h"

#include "backend/backend.h"
#include "backend/cpu/onednn.h"
#include "backend/cpu/processor.h"
#include "base/machine.h"
#include "ledger/op_table.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    et_device device;
    et_isa isa, narrow_isa;
    et_products products;
    et_onednn *onednn; /* opened by the first product that needs it */
    bool idle;
} cpu_device;

/* Threads follow from a step's cost, never from a timing: each must get a few microseconds of work. */
static int threads_for(et_cost cost, int available) {
    const double flops_per_thread = 256e3, bytes_per_thread = 24e3;
    double deserved = cost.flops / flops_per_thread + cost.bytes / bytes_per_thread;
    return (int)ET_MAX(1, ET_MIN(deserved, available));
}

static bool wants_onednn(const cpu_device *cpu, const et_kernel_entry *entry, const et_call *call) {
    if (!entry->product && !entry->convolution) return false;
    return call->in[0].shape.dtype == ET_BF16 || cpu->products == ET_PRODUCTS_ONEDNN;
}

static et_status lower_to_onednn(cpu_device *cpu, et_step *step, const et_kernel_entry *entry,
                                 et_error *err) {
    int threads = cpu->device.info.threads;
    if (!cpu->onednn) ET_TRY(et_onednn_open(&cpu->onednn, cpu->device.library_threads, err));
    cpu->device.opens_regions = true;
    et_dtype operands = step->call.in[0].shape.dtype;
    et_onednn_primitive *primitive;
    if (entry->product) {
        et_product sizes = entry->product(&step->call);
        ET_TRY(et_onednn_product_new(&primitive, cpu->onednn, &sizes, operands, err));
    } else {
        et_convolution sizes = entry->convolution(&step->call);
        ET_TRY(et_onednn_convolution_new(&primitive, cpu->onednn, &sizes, operands, err));
    }
    step->primitive = primitive;
    step->kernel_name = "onednn";
    step->kernel = entry->finish;
    step->scratch_bytes = (et_onednn_scratch_bytes(primitive) + (size_t)threads - 1) / (size_t)threads;
    return ET_OK;
}

/* Rows that fill at most half of an AVX-512 vector are faster on AVX2, with fewer masks and split lines. */
static const et_isa *isa_for(const cpu_device *cpu, const et_op *op, const et_call *call) {
    const int64_t narrow = 8;
    const et_shape *x = &call->in[0].shape, *y = &call->out[0].shape;
    bool is_narrow = x->rank > 1 && y->rank > 1 && et_width(x) <= narrow && et_width(y) <= narrow;
    const et_kernel_entry *entry = et_find_kernel(cpu->isa.kernels, op);
    return is_narrow && entry && !entry->is_flat ? &cpu->narrow_isa : &cpu->isa;
}

static et_status lower(et_device *device, et_step *step, et_error *err) {
    cpu_device *cpu = (cpu_device *)device;
    const et_op *op = step->node->op;
    const et_isa *isa = isa_for(cpu, op, &step->call);
    const et_kernel_entry *entry = et_find_kernel(isa->kernels, op);
    if (!entry) {
        step->kernel_name = "reference";
        step->threads = 1;
        return ET_OK;
    }
    step->threads = threads_for(et_call_cost(op, &step->call), device->info.threads);
    if (wants_onednn(cpu, entry, &step->call)) return lower_to_onednn(cpu, step, entry, err);
    step->kernel = entry->run;
    step->kernel_name = entry->method ? entry->method(&step->call) : isa->name;
    step->saving = entry->saving ? entry->saving(&step->call) : 0;
    step->scratch_bytes = entry->scratch_floats ? entry->scratch_floats(&step->call) * sizeof(float) : 0;
    if (entry->workspace_floats) {
        step->workspace_bytes = ET_MAX(entry->workspace_floats(&step->call), 1) * sizeof(float);
        if (step->threads > 1) step->threads = device->info.threads; /* a barrier is for the whole team */
    }
    return ET_OK;
}

/* Vectors of bfloat16 double the rate of multiplications, and Winograd's method needs a quarter of them. */
static bool prefers_float32(const et_device *device, const et_op *op, const et_call *call) {
    const et_kernel_entry *entry = et_find_kernel(((const cpu_device *)device)->isa.kernels, op);
    return !device->info.amx && entry && entry->method && strcmp(entry->method(call), ET_WINOGRAD) == 0;
}

typedef struct {
    const et_plan *plan;
    const et_step *first, *end;
    et_ledger *ledger;
    bool timed;
    double started; /* the step in progress, if steps are timed */
} region;

static void note_phase(et_ledger *ledger, const et_step *step) {
    if (ledger && step->node->backward && ledger->current != ET_PHASE_BACKWARD)
        et_ledger_enter(ledger, ET_PHASE_BACKWARD);
}

static void record_time(const region *work, const et_step *step) {
    double now = et_now();
    et_step_facts facts = et_plan_step(work->plan, (int)(step - work->plan->steps));
    et_op_facts op = {step->node->op->name,
                      facts.kernel,
                      work->ledger->current,
                      facts.threads,
                      facts.cost.flops,
                      facts.cost.bytes,
                      facts.written_bytes + facts.workspace_bytes,
                      facts.alive_bytes};
    et_op_table_add(work->ledger->ops, step->node->layer, &op, work->started, now);
}

/* What the first thread does for the team between a step and the next. */
static void follow_step(region *work, const et_step *step) {
    const et_plan *plan = work->plan;
    if (work->timed) record_time(work, step);
    if (plan->device->errand)
        plan->device->errand(plan->device->errand_user, (size_t)(step - plan->steps),
                             (size_t)plan->step_count);
}

static void begin_step(region *work, const et_step *step) {
    note_phase(work->ledger, step);
    if (work->timed) work->started = et_now();
}

/* A timed step is enclosed by waits, so that it overlaps no other. Its clock starts before the first, or the
 * others could do its work while the first thread is off its core. */
static void run_kernels(void *user, et_worker worker) {
    region *work = user;
    const bool timed = work->timed;
    char *scratch = work->plan->bound[ET_SLOT_ARENA] + (size_t)worker.index * work->plan->scratch_stride;
    uint64_t float_mode = et_flush_denormals();
    for (const et_step *step = work->first; step < work->end; step++) {
        if (step != work->first) {
            if (worker.index == 0) begin_step(work, step);
            if (step->waits || timed) et_team_wait(worker);
        }
        et_worker part = {worker.index, ET_MIN(step->threads, worker.count), worker.barrier};
        if (step->kernel && part.index < part.count) step->kernel(&step->call, part, (float *)scratch);
        if (!step->kernel && !step->primitive && worker.index == 0) step->node->op->reference(&step->call);
        if (timed) et_team_wait(worker);
        if (worker.index == 0) follow_step(work, step);
    }
    et_restore_float_mode(float_mode);
}

static et_status run(const et_plan *plan, et_ledger *ledger, et_error *err) {
    if (((const cpu_device *)plan->device)->idle) return ET_OK;
    const et_step *last = plan->steps + plan->step_count;
    region work = {plan, plan->steps, plan->steps, ledger, ledger && ledger->ops, 0};
    for (; work.first < last; work.first = work.end) {
        begin_step(&work, work.first);
        if (work.first->primitive)
            ET_TRY(et_onednn_primitive_run(work.first->primitive, &work.first->call,
                                           plan->bound[ET_SLOT_ARENA], err));
        /* The team is whole or absent: libgomp ends and restarts threads whenever its size changes. */
        bool parallel = false;
        do {
            parallel |= work.end->kernel && work.end->threads > 1;
        } while (++work.end < last && !work.end->primitive);
        et_team_run(parallel ? plan->device->info.threads : 1, run_kernels, &work);
    }
    return ET_OK;
}

static et_status new_lane(et_device **out, const et_device *parent, et_error *err) {
    const cpu_device *cpu = (const cpu_device *)parent;
    ET_TRY(et_cpu_device_new(out, &(et_cpu_options){1, cpu->isa.name, .products = cpu->products}, err));
    ((cpu_device *)*out)->idle = cpu->idle;
    return ET_OK;
}

static void free_primitive(void *primitive) {
    et_onednn_primitive_free(primitive);
}

static void close_device(et_device *device) {
    et_onednn_close(((cpu_device *)device)->onednn);
}

et_status et_cpu_device_new(et_device **out, const et_cpu_options *options, et_error *err) {
    static const et_backend backend = {lower, run, new_lane, free_primitive, close_device, prefers_float32};
    *out = NULL;
    et_isa isa, narrow_isa;
    ET_TRY(et_choose_isa(&isa, options->isa, err));
    ET_TRY(et_choose_isa(&narrow_isa, strcmp(isa.name, "avx512") == 0 ? "avx2" : isa.name, err));
    cpu_device *cpu;
    ET_ALLOC(cpu, calloc(1, sizeof *cpu), err);
    et_device_info info = {isa.name, et_team_granted(options->threads), isa.bfloat16, isa.skips_zeros,
                           isa.amx};
    *cpu = (cpu_device){.device = {.backend = &backend,
                                   .info = info,
                                   .library_threads = options->serial_library ? 1 : info.threads},
                        .isa = isa,
                        .narrow_isa = narrow_isa,
                        .products = options->products};
    *out = &cpu->device;
    return ET_OK;
}

void et_cpu_device_idle(et_device *device) {
    ((cpu_device *)device)->idle = true;
}
