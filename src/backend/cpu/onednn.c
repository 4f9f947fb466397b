#include "backend/cpu/onednn.h"

#include "backend/cpu/cpu.h"
#include "backend/cpu/processor.h"
#include "graph/planner.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#if DNNL_CPU_RUNTIME != DNNL_RUNTIME_OMP
#error "Etude needs a oneDNN that was built for OpenMP"
#endif

struct et_onednn {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    int threads, granted;
    LIST_HEAD(, et_onednn_primitive) products; /* those that some plan holds */
    uint64_t float_modes[];                    /* each thread's own, while a primitive runs */
};

/* Where an argument's memory is. */
typedef enum {
    A,
    B,
    C,
    BLOCKED, /* a convolution's weights in the layout that oneDNN chose, at the start of the scratch */
    SCRATCH,
    PLACES
} place;

enum {
    MOST_ARGUMENTS = 4,
    MOST_STAGES = 2
};

typedef struct {
    dnnl_primitive_t primitive;
    int count;
    dnnl_exec_arg_t arguments[MOST_ARGUMENTS];
    place places[MOST_ARGUMENTS];
} stage;

struct et_onednn_primitive {
    et_onednn *library;
    int holders;
    LIST_ENTRY(et_onednn_primitive) link; /* a product's, as are the next two */
    et_product product;
    et_dtype operands;
    stage stages[MOST_STAGES];
    int stage_count;
    size_t blocked_bytes, scratch_bytes;      /* the former are part of the latter */
    int64_t members, member_strides[BLOCKED]; /* the stages run for each member */
};

/* A convolution's tensors, and how its kernel moves, in oneDNN's terms. */
enum {
    X,
    W,
    Y
};

typedef struct {
    dnnl_dims_t strides, gaps, before, after;
} movement;

#define DNNL_TRY(call)                                                                                       \
    do {                                                                                                     \
        dnnl_status_t dnnl_result = (call);                                                                  \
        if (dnnl_result != dnnl_success) return dnnl_result;                                                 \
    } while (0)

/* ---- What differs between the major versions ---- */

#if DNNL_VERSION_MAJOR >= 3
#define DESCRIPTOR(held) (held)
#define descriptor_new dnnl_memory_desc_create_with_strides
#define descriptor_by_tag dnnl_memory_desc_create_with_tag
#define descriptor_free dnnl_memory_desc_destroy

static dnnl_status_t describe_matmul(dnnl_primitive_desc_t *out, dnnl_engine_t engine,
                                     const dnnl_memory_desc_t *matrices,
                                     const_dnnl_primitive_attr_t attributes) {
    return dnnl_matmul_primitive_desc_create(out, engine, matrices[A], matrices[B], NULL, matrices[C],
                                             attributes);
}

static dnnl_status_t describe_convolution(dnnl_primitive_desc_t *out, dnnl_engine_t engine, int result,
                                          const dnnl_memory_desc_t *t, const movement *m,
                                          const_dnnl_primitive_desc_t forward,
                                          const_dnnl_primitive_attr_t attributes) {
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
    if (result == ET_COMPUTES_Y)
        return dnnl_convolution_forward_primitive_desc_create(out, engine, dnnl_forward_training, direct,
                                                              t[X], t[W], NULL, t[Y], m->strides, m->gaps,
                                                              m->before, m->after, attributes);
    if (result == ET_COMPUTES_X)
        return dnnl_convolution_backward_data_primitive_desc_create(out, engine, direct, t[X], t[W], t[Y],
                                                                    m->strides, m->gaps, m->before, m->after,
                                                                    forward, attributes);
    return dnnl_convolution_backward_weights_primitive_desc_create(out, engine, direct, t[X], t[W], NULL,
                                                                   t[Y], m->strides, m->gaps, m->before,
                                                                   m->after, forward, attributes);
}
#else
#define DESCRIPTOR(held) (&(held))
#define descriptor_new dnnl_memory_desc_init_by_strides
#define descriptor_by_tag dnnl_memory_desc_init_by_tag
#define descriptor_free(held) ((void)(held))

static dnnl_status_t describe_matmul(dnnl_primitive_desc_t *out, dnnl_engine_t engine,
                                     const dnnl_memory_desc_t *matrices,
                                     const_dnnl_primitive_attr_t attributes) {
    dnnl_matmul_desc_t matmul;
    DNNL_TRY(dnnl_matmul_desc_init(&matmul, &matrices[A], &matrices[B], NULL, &matrices[C]));
    return dnnl_primitive_desc_create(out, &matmul, attributes, engine, NULL);
}

static dnnl_status_t describe_convolution(dnnl_primitive_desc_t *out, dnnl_engine_t engine, int result,
                                          const dnnl_memory_desc_t *t, const movement *m,
                                          const_dnnl_primitive_desc_t forward,
                                          const_dnnl_primitive_attr_t attributes) {
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
    dnnl_convolution_desc_t pass;
    if (result == ET_COMPUTES_Y)
        DNNL_TRY(dnnl_dilated_convolution_forward_desc_init(&pass, dnnl_forward_training, direct, &t[X],
                                                            &t[W], NULL, &t[Y], m->strides, m->gaps,
                                                            m->before, m->after));
    else if (result == ET_COMPUTES_X)
        DNNL_TRY(dnnl_dilated_convolution_backward_data_desc_init(&pass, direct, &t[X], &t[W], &t[Y],
                                                                  m->strides, m->gaps, m->before, m->after));
    else
        DNNL_TRY(dnnl_dilated_convolution_backward_weights_desc_init(
            &pass, direct, &t[X], &t[W], NULL, &t[Y], m->strides, m->gaps, m->before, m->after));
    return dnnl_primitive_desc_create(out, &pass, attributes, engine, forward);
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
static et_status with_team(et_onednn *library, dnnl_status_t (*job)(void *), void *user, const char *action,
                           et_error *err) {
    int callers_threads = omp_get_max_threads(), callers_dynamic = omp_get_dynamic();
    omp_set_num_threads(library->threads);
    omp_set_dynamic(0);
    et_team_run(library->threads, prepare_thread, library);
    int usable = omp_in_parallel() ? 1 : library->granted;
    et_status status = usable == library->threads
                           ? check(job(user), action, err)
                           : et_fail(err, ET_FAILED,
                                     "this work was planned for %d threads but gets %d; inside a parallel "
                                     "region, ask for one thread",
                                     library->threads, usable);
    et_team_run(library->granted, restore_thread, library);
    omp_set_dynamic(callers_dynamic);
    omp_set_num_threads(callers_threads);
    return status;
}

/* ---- Making primitives ---- */

/* It owns the descriptors, which are needed only until the primitive exists. */
typedef struct construction {
    dnnl_status_t (*add_stages)(struct construction *work);
    const void *sizes;
    et_dtype operands;
    et_onednn_primitive *primitive;
    dnnl_memory_desc_t tensors[3], operand_tensors[3], plain_weights;
    dnnl_primitive_attr_t attributes;
    dnnl_primitive_desc_t main, forward, reorder;
    size_t scratch_bytes;
} construction;

typedef struct {
    int role; /* 0 ends a list */
    place place;
} argument;

static const void *layout_of(const_dnnl_primitive_desc_t description, int role) {
    return dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, role);
}

static dnnl_status_t add_argument(stage *to, const_dnnl_primitive_desc_t description, argument one,
                                  dnnl_engine_t engine) {
    dnnl_exec_arg_t *added = &to->arguments[to->count];
    added->arg = one.role;
    to->places[to->count++] = one.place;
    return dnnl_memory_create(&added->memory, layout_of(description, one.role), engine, DNNL_MEMORY_NONE);
}

static dnnl_status_t add_stage(construction *work, const_dnnl_primitive_desc_t description,
                               const argument *arguments) {
    stage *added = &work->primitive->stages[work->primitive->stage_count++];
    dnnl_engine_t engine = work->primitive->library->engine;
    for (; arguments->role; arguments++) DNNL_TRY(add_argument(added, description, *arguments, engine));
    DNNL_TRY(add_argument(added, description, (argument){DNNL_ARG_SCRATCHPAD, SCRATCH}, engine));
    size_t scratch_bytes = dnnl_memory_desc_get_size(layout_of(description, DNNL_ARG_SCRATCHPAD));
    work->scratch_bytes = ET_MAX(work->scratch_bytes, scratch_bytes);
    return dnnl_primitive_create(&added->primitive, description);
}

static dnnl_data_type_t type_for(const construction *work, bool is_result) {
    return work->operands == ET_BF16 && !is_result ? dnnl_bf16 : dnnl_f32;
}

static dnnl_status_t construct(void *user) {
    construction *work = user;
    DNNL_TRY(dnnl_primitive_attr_create(&work->attributes));
    DNNL_TRY(dnnl_primitive_attr_set_scratchpad_mode(work->attributes, dnnl_scratchpad_mode_user));
    return work->add_stages(work);
}

static et_status primitive_new(et_onednn_primitive **out, et_onednn *library, construction work,
                               const char *action, et_error *err) {
    ET_ALLOC(*out, calloc(1, sizeof **out), err);
    **out = (et_onednn_primitive){.library = library, .holders = 1, .members = 1};
    work.primitive = *out;
    et_status status = with_team(library, construct, &work, action, err);
    dnnl_primitive_desc_destroy(work.reorder);
    dnnl_primitive_desc_destroy(work.main);
    dnnl_primitive_desc_destroy(work.forward);
    dnnl_primitive_attr_destroy(work.attributes);
    descriptor_free(work.plain_weights);
    for (size_t i = 0; i < ET_COUNT(work.tensors); i++) {
        descriptor_free(work.tensors[i]);
        descriptor_free(work.operand_tensors[i]);
    }
    (*out)->scratch_bytes = (*out)->blocked_bytes + work.scratch_bytes;
    if (status != ET_OK) {
        et_onednn_primitive_free(*out);
        *out = NULL;
    }
    return status;
}

void et_onednn_primitive_free(et_onednn_primitive *primitive) {
    if (!primitive || --primitive->holders > 0) return;
    if (primitive->product.members) LIST_REMOVE(primitive, link);
    for (stage *s = primitive->stages; s < primitive->stages + primitive->stage_count; s++) {
        dnnl_primitive_destroy(s->primitive);
        for (int i = 0; i < s->count; i++) dnnl_memory_destroy(s->arguments[i].memory);
    }
    free(primitive);
}

size_t et_onednn_scratch_bytes(const et_onednn_primitive *primitive) {
    return primitive->scratch_bytes;
}

/* ---- Products ---- */

static dnnl_status_t add_matrix(construction *work, place which, int64_t rows, int64_t columns,
                                et_strides strides) {
    dnnl_dims_t dims = {rows, columns}, steps = {strides.row, strides.column};
    work->primitive->member_strides[which] = strides.member;
    return descriptor_new(&work->tensors[which], 2, dims, type_for(work, which == C), steps);
}

static dnnl_status_t add_product(construction *work) {
    static const argument arguments[] = {{DNNL_ARG_SRC, A}, {DNNL_ARG_WEIGHTS, B}, {DNNL_ARG_DST, C}, {0}};
    const et_product *p = work->sizes;
    work->primitive->members = p->members;
    DNNL_TRY(add_matrix(work, A, p->m, p->k, p->a));
    DNNL_TRY(add_matrix(work, B, p->k, p->n, p->b));
    DNNL_TRY(add_matrix(work, C, p->m, p->n, p->c));
    DNNL_TRY(describe_matmul(&work->main, work->primitive->library->engine, work->tensors, work->attributes));
    return add_stage(work, work->main, arguments);
}

et_status et_onednn_product_new(et_onednn_primitive **out, et_onednn *library, const et_product *product,
                                et_dtype operands, et_error *err) {
    LIST_FOREACH(*out, &library->products, link) {
        if ((*out)->operands != operands || memcmp(&(*out)->product, product, sizeof *product) != 0) continue;
        (*out)->holders++;
        return ET_OK;
    }
    construction work = {add_product, product, .operands = operands};
    ET_TRY(primitive_new(out, library, work, "make a matrix product", err));
    (*out)->product = *product;
    (*out)->operands = operands;
    LIST_INSERT_HEAD(&library->products, *out, link);
    return ET_OK;
}

/* ---- Convolutions. Images are used where they lie; only the weights change their layout. ---- */

static dnnl_status_t describe_tensor(dnnl_memory_desc_t *out, const et_convolution *c, int which,
                                     dnnl_data_type_t type, dnnl_format_tag_t layout) {
    const dnnl_dims_t dims[] = {[X] = {c->batch, c->channels, c->x_height, c->x_width},
                                [W] = {c->filters, c->channels, c->w_height, c->w_width},
                                [Y] = {c->batch, c->filters, c->y_height, c->y_width}};
    return descriptor_by_tag(out, 4, dims[which], type, layout);
}

/* A backward pass is described with the help of a forward one. */
static dnnl_status_t describe_pass(construction *work, int result) {
    const et_convolution *c = work->sizes;
    const movement m = {{c->down.stride, c->across.stride},
                        {c->down.dilation - 1, c->across.dilation - 1},
                        {c->down.before, c->across.before},
                        {c->down.after, c->across.after}};
    dnnl_engine_t engine = work->primitive->library->engine;
    for (int which = X; which <= Y; which++) {
        dnnl_format_tag_t layout = which == W ? dnnl_format_tag_any : dnnl_nhwc;
        DNNL_TRY(describe_tensor(&work->tensors[which], c, which, type_for(work, which == result), layout));
        DNNL_TRY(describe_tensor(&work->operand_tensors[which], c, which, type_for(work, false), layout));
    }
    if (result != Y)
        DNNL_TRY(describe_convolution(&work->forward, engine, ET_COMPUTES_Y, work->operand_tensors, &m, NULL,
                                      work->attributes));
    return describe_convolution(&work->main, engine, (int)c->result, work->tensors, &m, work->forward,
                                work->attributes);
}

static dnnl_status_t add_reorder(construction *work, const void *from, place source, const void *to,
                                 place destination) {
    dnnl_engine_t engine = work->primitive->library->engine;
    DNNL_TRY(dnnl_reorder_primitive_desc_create(&work->reorder, from, engine, to, engine, work->attributes));
    return add_stage(work, work->reorder,
                     (argument[]){{DNNL_ARG_FROM, source}, {DNNL_ARG_TO, destination}, {0}});
}

static dnnl_status_t add_convolution(construction *work) {
    static const struct {
        int result;
        argument arguments[MOST_ARGUMENTS]; /* the weights first */
    } passes[] = {
        [ET_COMPUTES_Y] = {Y, {{DNNL_ARG_WEIGHTS, BLOCKED}, {DNNL_ARG_SRC, A}, {DNNL_ARG_DST, C}}},
        [ET_COMPUTES_X] = {X, {{DNNL_ARG_WEIGHTS, BLOCKED}, {DNNL_ARG_DIFF_DST, A}, {DNNL_ARG_DIFF_SRC, C}}},
        [ET_COMPUTES_W] = {W, {{DNNL_ARG_DIFF_WEIGHTS, BLOCKED}, {DNNL_ARG_SRC, A}, {DNNL_ARG_DIFF_DST, B}}},
    };
    const et_convolution *c = work->sizes;
    const argument *arguments = passes[c->result].arguments;
    const int result = passes[c->result].result;
    DNNL_TRY(describe_pass(work, result));
    DNNL_TRY(describe_tensor(&work->plain_weights, c, W, type_for(work, result == W), dnnl_hwio));
    const void *blocked = layout_of(work->main, arguments[0].role), *plain = DESCRIPTOR(work->plain_weights);
    work->primitive->blocked_bytes = et_align(dnnl_memory_desc_get_size(blocked));
    if (result != W) DNNL_TRY(add_reorder(work, plain, B, blocked, BLOCKED));
    DNNL_TRY(add_stage(work, work->main, arguments));
    return result == W ? add_reorder(work, blocked, BLOCKED, plain, C) : dnnl_success;
}

et_status et_onednn_convolution_new(et_onednn_primitive **out, et_onednn *library,
                                    const et_convolution *convolution, et_dtype operands, et_error *err) {
    construction work = {add_convolution, convolution, .operands = operands};
    return primitive_new(out, library, work, "make a convolution", err);
}

/* ---- Running ---- */

typedef struct {
    const et_onednn_primitive *primitive;
    const et_call *call;
    char *scratch;
} execution;

static void *element_of(const et_tensor *tensor, int64_t index) {
    return (char *)tensor->data + index * (tensor->shape.dtype == ET_BF16 ? 2 : 4);
}

static dnnl_status_t execute(void *user) {
    const execution *work = user;
    const et_onednn_primitive *p = work->primitive;
    for (int64_t member = 0; member < p->members; member++) {
        void *data[PLACES] = {element_of(&work->call->in[0], member * p->member_strides[A]),
                              element_of(&work->call->in[1], member * p->member_strides[B]),
                              element_of(&work->call->out[0], member * p->member_strides[C]), work->scratch,
                              work->scratch + p->blocked_bytes};
        for (const stage *s = p->stages; s < p->stages + p->stage_count; s++) {
            for (int i = 0; i < s->count; i++)
                DNNL_TRY(dnnl_memory_set_data_handle(s->arguments[i].memory, data[s->places[i]]));
            DNNL_TRY(dnnl_primitive_execute(s->primitive, p->library->stream, s->count, s->arguments));
        }
    }
    return dnnl_stream_wait(p->library->stream);
}

et_status et_onednn_primitive_run(const et_onednn_primitive *primitive, const et_call *call, void *scratch,
                                  et_error *err) {
    execution work = {primitive, call, scratch};
    return with_team(primitive->library, execute, &work, "run a primitive", err);
}

et_library_version et_onednn_version(void) {
    const dnnl_version_t *loaded = dnnl_version();
    et_library_version version;
    snprintf(version.text, sizeof version.text, "%d.%d.%d", loaded->major, loaded->minor, loaded->patch);
    return version;
}
