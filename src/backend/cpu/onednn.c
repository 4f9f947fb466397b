#include "backend/cpu/onednn.h"

#include "backend/cpu/processor.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdlib.h>

#if DNNL_CPU_RUNTIME != DNNL_RUNTIME_OMP
#error "Etude needs a oneDNN that was built for OpenMP"
#endif

struct et_onednn {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    int threads, granted;
    uint64_t float_modes[]; /* each thread's own, while a primitive runs */
};

enum {
    A,
    B,
    C,
    SCRATCH,
    ARGUMENTS
};

struct et_onednn_product {
    et_onednn *library;
    et_product sizes;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[ARGUMENTS];
};

#define DNNL_TRY(call)                                                                                       \
    do {                                                                                                     \
        dnnl_status_t dnnl_result = (call);                                                                  \
        if (dnnl_result != dnnl_success) return dnnl_result;                                                 \
    } while (0)

/* ---- What differs between the major versions ---- */

#if DNNL_VERSION_MAJOR >= 3
#define DESCRIPTOR(held) (held)
#define descriptor_new dnnl_memory_desc_create_with_strides
#define descriptor_free dnnl_memory_desc_destroy

static dnnl_status_t describe_matmul(dnnl_primitive_desc_t *out, dnnl_engine_t engine,
                                     const dnnl_memory_desc_t *matrices,
                                     const_dnnl_primitive_attr_t attributes) {
    return dnnl_matmul_primitive_desc_create(out, engine, matrices[A], matrices[B], NULL, matrices[C],
                                             attributes);
}
#else
#define DESCRIPTOR(held) (&(held))
#define descriptor_new dnnl_memory_desc_init_by_strides
#define descriptor_free(held) ((void)(held))

static dnnl_status_t describe_matmul(dnnl_primitive_desc_t *out, dnnl_engine_t engine,
                                     const dnnl_memory_desc_t *matrices,
                                     const_dnnl_primitive_attr_t attributes) {
    dnnl_matmul_desc_t matmul;
    DNNL_TRY(dnnl_matmul_desc_init(&matmul, &matrices[A], &matrices[B], NULL, &matrices[C]));
    return dnnl_primitive_desc_create(out, &matmul, attributes, engine, NULL);
}
#endif

/* ---- The library ---- */

static et_status check(dnnl_status_t status, const char *action, et_error *err) {
    if (status == dnnl_success) return ET_OK;
    return et_fail(err, ET_FAILED, "oneDNN could not %s: %s", action, dnnl_status2str(status));
}

static dnnl_status_t start(et_onednn *library) {
    int capacity;
    DNNL_TRY(dnnl_get_primitive_cache_capacity(&capacity));
    if (capacity > ET_ONEDNN_CACHED_PRIMITIVES)
        DNNL_TRY(dnnl_set_primitive_cache_capacity(ET_ONEDNN_CACHED_PRIMITIVES));
    DNNL_TRY(dnnl_engine_create(&library->engine, dnnl_cpu, 0));
    return dnnl_stream_create(&library->stream, library->engine, dnnl_stream_default_flags);
}

et_status et_onednn_open(et_onednn **out, int threads, et_error *err) {
    ET_ALLOC(*out, calloc(1, sizeof **out + (size_t)threads * sizeof(uint64_t)), err);
    (*out)->threads = threads;
    et_status status = check(start(*out), "start", err);
    if (status != ET_OK) {
        et_onednn_close(*out);
        *out = NULL;
    }
    return status;
}

void et_onednn_close(et_onednn *library) {
    if (!library) return;
    if (library->stream) dnnl_stream_destroy(library->stream);
    if (library->engine) dnnl_engine_destroy(library->engine);
    free(library);
}

/* oneDNN opens its own parallel regions, so the pool's threads are prepared before and put back after. */
static void prepare_thread(void *user, et_worker worker) {
    et_onednn *library = user;
    library->float_modes[worker.index] = et_flush_denormals();
    if (worker.index == 0) library->granted = worker.count;
}

static void restore_thread(void *user, et_worker worker) {
    et_restore_float_mode(((const et_onednn *)user)->float_modes[worker.index]);
}

/* Calls oneDNN with exactly its own team, and leaves the caller's OpenMP settings as they were. */
static et_status with_team(et_onednn *library, dnnl_status_t (*job)(void *), void *argument,
                           const char *action, et_error *err) {
    int callers_threads = omp_get_max_threads(), callers_dynamic = omp_get_dynamic();
    omp_set_num_threads(library->threads);
    omp_set_dynamic(0);
    et_team_run(library->threads, prepare_thread, library);
    int usable = omp_in_parallel() ? 1 : library->granted;
    et_status status = usable == library->threads
                           ? check(job(argument), action, err)
                           : et_fail(err, ET_FAILED,
                                     "this work was planned for %d threads but gets %d; inside a parallel "
                                     "region, ask for one thread",
                                     library->threads, usable);
    et_team_run(library->granted, restore_thread, library);
    omp_set_dynamic(callers_dynamic);
    omp_set_num_threads(callers_threads);
    return status;
}

/* ---- Products ---- */

typedef struct {
    et_onednn_product *product;
    dnnl_data_type_t operands;
    dnnl_memory_desc_t matrices[SCRATCH];
    dnnl_primitive_attr_t attributes;
    dnnl_primitive_desc_t description;
    size_t scratch_bytes;
} construction;

static dnnl_status_t add_matrix(construction *work, int which, int64_t rows, int64_t columns,
                                et_strides strides) {
    static const int roles[] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
    dnnl_exec_arg_t *argument = &work->product->arguments[which];
    dnnl_dims_t dims = {rows, columns}, steps = {strides.row, strides.column};
    argument->arg = roles[which];
    DNNL_TRY(descriptor_new(&work->matrices[which], 2, dims, which == C ? dnnl_f32 : work->operands, steps));
    return dnnl_memory_create(&argument->memory, DESCRIPTOR(work->matrices[which]),
                              work->product->library->engine, DNNL_MEMORY_NONE);
}

static dnnl_status_t construct(void *argument) {
    construction *work = argument;
    et_onednn_product *product = work->product;
    const et_product *p = &product->sizes;
    dnnl_engine_t engine = product->library->engine;
    DNNL_TRY(add_matrix(work, A, p->m, p->k, p->a));
    DNNL_TRY(add_matrix(work, B, p->k, p->n, p->b));
    DNNL_TRY(add_matrix(work, C, p->m, p->n, p->c));
    DNNL_TRY(dnnl_primitive_attr_create(&work->attributes));
    DNNL_TRY(dnnl_primitive_attr_set_scratchpad_mode(work->attributes, dnnl_scratchpad_mode_user));
    DNNL_TRY(describe_matmul(&work->description, engine, work->matrices, work->attributes));
    const void *scratch = dnnl_primitive_desc_query_md(work->description, dnnl_query_scratchpad_md, 0);
    work->scratch_bytes = dnnl_memory_desc_get_size(scratch);
    product->arguments[SCRATCH].arg = DNNL_ARG_SCRATCHPAD;
    DNNL_TRY(dnnl_memory_create(&product->arguments[SCRATCH].memory, scratch, engine, DNNL_MEMORY_NONE));
    return dnnl_primitive_create(&product->primitive, work->description);
}

et_status et_onednn_product_new(et_onednn_product **out, et_onednn *library, const et_product *product,
                                et_dtype operands, size_t *scratch_bytes, et_error *err) {
    ET_ALLOC(*out, calloc(1, sizeof **out), err);
    **out = (et_onednn_product){.library = library, .sizes = *product};
    construction work = {.product = *out, .operands = operands == ET_BF16 ? dnnl_bf16 : dnnl_f32};
    et_status status = with_team(library, construct, &work, "make a matrix product", err);
    dnnl_primitive_desc_destroy(work.description);
    dnnl_primitive_attr_destroy(work.attributes);
    for (int which = A; which <= C; which++) descriptor_free(work.matrices[which]);
    *scratch_bytes = work.scratch_bytes;
    if (status != ET_OK) {
        et_onednn_product_free(*out);
        *out = NULL;
    }
    return status;
}

void et_onednn_product_free(et_onednn_product *product) {
    if (!product) return;
    dnnl_primitive_destroy(product->primitive);
    for (int which = 0; which < ARGUMENTS; which++) dnnl_memory_destroy(product->arguments[which].memory);
    free(product);
}

typedef struct {
    const et_onednn_product *product;
    const et_call *call;
    void *scratch;
} execution;

static void *member_of(const et_tensor *tensor, et_strides strides, int64_t member) {
    return (char *)tensor->data + member * strides.member * (tensor->shape.dtype == ET_BF16 ? 2 : 4);
}

static dnnl_status_t execute(void *argument) {
    const execution *work = argument;
    const et_onednn_product *product = work->product;
    const et_product *p = &product->sizes;
    for (int64_t member = 0; member < p->members; member++) {
        void *data[ARGUMENTS] = {member_of(&work->call->in[0], p->a, member),
                                 member_of(&work->call->in[1], p->b, member),
                                 member_of(&work->call->out[0], p->c, member), work->scratch};
        for (int which = 0; which < ARGUMENTS; which++)
            DNNL_TRY(dnnl_memory_set_data_handle(product->arguments[which].memory, data[which]));
        DNNL_TRY(dnnl_primitive_execute(product->primitive, product->library->stream, ARGUMENTS,
                                        product->arguments));
    }
    return dnnl_stream_wait(product->library->stream);
}

et_status et_onednn_product_run(const et_onednn_product *product, const et_call *call, void *scratch,
                                et_error *err) {
    execution work = {product, call, scratch};
    return with_team(product->library, execute, &work, "run a matrix product", err);
}
