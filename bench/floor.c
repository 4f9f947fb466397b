/* What a training step is measured against. Each form prints one JSON object.
 *
 *   floor peak                  the processor's multiply-add rate on one core and on two
 *   floor BATCH WIDTH WIDTH...  the time of an MLP step's bare oneDNN matrix products */
#include "base/machine.h"
#include "base/pool.h"
#include "base/random.h"
#include "base/team.h"

#include <math.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

enum {
    THREADS = 2,
    CHAINS = 12, /* independent sums: enough to fill the multiply-add units, few enough for the registers */
    TURNS = 1 << 20,
    MOST_WIDTHS = 16,
    ALIGNMENT = 64
};

static const double SECONDS_PER_CHOICE = 0.02, SECONDS_PER_FIGURE = 0.3;

static void require(bool condition, const char *message) {
    if (condition) return;
    fprintf(stderr, "floor: %s\n", message);
    exit(EXIT_FAILURE);
}

#define DNNL(call) require((call) == dnnl_success, #call " failed")

/* The mean time of `work`, after one call that warms it up. */
static double seconds_of(void (*work)(void *), void *user, double duration) {
    work(user);
    double start = et_now(), elapsed;
    int calls = 0;
    do {
        work(user);
        calls++;
        elapsed = et_now() - start;
    } while (elapsed < duration);
    return elapsed / calls;
}

#define DEFINE_SPINNER(name, vector, multiply_add)                                                           \
    static void name(void *user, et_worker worker) {                                                         \
        (void)user, (void)worker;                                                                            \
        volatile float opaque = 0.5F;                                                                        \
        __typeof__(vector) half = (vector) + opaque, sums[CHAINS];                                           \
        for (int i = 0; i < CHAINS; i++) sums[i] = half + opaque;                                            \
        for (int turn = 0; turn < TURNS; turn++) {                                                           \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) sums[i] =                              \
                multiply_add(sums[i], half, half);                                                           \
        }                                                                                                    \
        for (int i = 0; i < CHAINS; i++) opaque = opaque + sums[i][0];                                       \
    }

typedef float four_floats __attribute__((vector_size(16)));

static inline four_floats baseline_multiply_add(four_floats sum, four_floats a, four_floats b) {
#if defined(__aarch64__)
    return vfmaq_f32(sum, a, b);
#else
    return sum * a + b;
#endif
}

/* clang-format off */
DEFINE_SPINNER(spin_baseline, (four_floats){0}, baseline_multiply_add)
#if defined(__x86_64__)
__attribute__((target("avx2,fma"))) DEFINE_SPINNER(spin_avx2, _mm256_setzero_ps(), _mm256_fmadd_ps)
__attribute__((target("avx512f"))) DEFINE_SPINNER(spin_avx512, _mm512_setzero_ps(), _mm512_fmadd_ps)
#endif

typedef struct {
    const char *isa;
    int lanes;
    void (*spin)(void *user, et_worker worker);
    int threads;
} spinner;
/* clang-format on */

/* That ETUDE_ISA allows. */
static spinner widest_spinner(void) {
#if defined(__x86_64__)
    const char *cap = getenv("ETUDE_ISA");
    bool up_to_avx512 = !cap || !*cap || strcmp(cap, "avx512") == 0;
    bool up_to_avx2 = up_to_avx512 || strcmp(cap, "avx2") == 0;
    if (up_to_avx512 && __builtin_cpu_supports("avx512f")) return (spinner){"avx512", 16, spin_avx512, 1};
    if (up_to_avx2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return (spinner){"avx2", 8, spin_avx2, 1};
#endif
    return (spinner){"portable", 4, spin_baseline, 1};
}

static void spin(void *user) {
    const spinner *chosen = user;
    et_team_run(chosen->threads, chosen->spin, NULL);
}

static double peak_flops(spinner chosen, int threads) {
    chosen.threads = threads;
    return 2.0 * TURNS * CHAINS * chosen.lanes * threads / seconds_of(spin, &chosen, SECONDS_PER_FIGURE);
}

static void print_peak(void) {
    spinner chosen = widest_spinner();
    const dnnl_version_t *version = dnnl_version();
    double one = peak_flops(chosen, 1), two = peak_flops(chosen, THREADS);
    printf(
        "{\"isa\": \"%s\", \"onednn\": \"%d.%d.%d\", \"one_core_flops\": %.6g, \"two_core_flops\": %.6g}\n",
        chosen.isa, version->major, version->minor, version->patch, one, two);
}

typedef struct {
    float *data; /* row-major, before any transposition */
    int64_t rows, columns;
    bool transposed;
} matrix;

typedef struct {
    et_pool pool;
    dnnl_engine_t engine;
    dnnl_stream_t stream;
} workspace;

/* c = a b, by the matmul primitive or, without one, by sgemm. */
typedef struct {
    matrix a, b, c;
    int threads;
    dnnl_primitive_t primitive;
    dnnl_stream_t stream;
    dnnl_exec_arg_t arguments[3];
} product;

static matrix new_matrix(workspace *space, int64_t rows, int64_t columns) {
    size_t count = (size_t)(rows * columns);
    char *bytes = et_pool_alloc(&space->pool, count + ALIGNMENT, sizeof(float));
    require(bytes != NULL, "out of memory");
    float *data = (float *)(bytes + (-(uintptr_t)bytes % ALIGNMENT));
    /* Scaled so that a chain of products neither overflows nor reaches the denormals. */
    for (size_t i = 0; i < count; i++) data[i] = (float)((et_random_uniform(1, i) - 0.5) * sqrt(12.0 / rows));
    return (matrix){data, rows, columns, false};
}

static matrix transpose(matrix m) {
    return (matrix){m.data, m.columns, m.rows, true};
}

static int64_t leading(matrix m) {
    return m.transposed ? m.rows : m.columns;
}

static dnnl_memory_t wrap(const workspace *space, matrix m) {
    dnnl_dims_t dims = {m.rows, m.columns};
    dnnl_format_tag_t tag = m.transposed ? dnnl_ba : dnnl_ab;
    dnnl_memory_t memory;
#if DNNL_VERSION_MAJOR >= 3
    dnnl_memory_desc_t layout;
    DNNL(dnnl_memory_desc_create_with_tag(&layout, 2, dims, dnnl_f32, tag));
    DNNL(dnnl_memory_create(&memory, layout, space->engine, m.data));
    DNNL(dnnl_memory_desc_destroy(layout));
#else
    dnnl_memory_desc_t layout;
    DNNL(dnnl_memory_desc_init_by_tag(&layout, 2, dims, dnnl_f32, tag));
    DNNL(dnnl_memory_create(&memory, &layout, space->engine, m.data));
#endif
    return memory;
}

static dnnl_primitive_t new_matmul(const workspace *space, const product *p) {
    dnnl_primitive_desc_t description;
#if DNNL_VERSION_MAJOR >= 3
    const_dnnl_memory_desc_t layouts[3];
    for (int i = 0; i < 3; i++) DNNL(dnnl_memory_get_memory_desc(p->arguments[i].memory, &layouts[i]));
    DNNL(dnnl_matmul_primitive_desc_create(&description, space->engine, layouts[0], layouts[1], NULL,
                                           layouts[2], NULL));
#else
    const dnnl_memory_desc_t *layouts[3];
    for (int i = 0; i < 3; i++) DNNL(dnnl_memory_get_memory_desc(p->arguments[i].memory, &layouts[i]));
    dnnl_matmul_desc_t matmul;
    DNNL(dnnl_matmul_desc_init(&matmul, layouts[0], layouts[1], NULL, layouts[2]));
    DNNL(dnnl_primitive_desc_create(&description, &matmul, NULL, space->engine, NULL));
#endif
    dnnl_primitive_t primitive;
    DNNL(dnnl_primitive_create(&primitive, description));
    DNNL(dnnl_primitive_desc_destroy(description));
    return primitive;
}

static void multiply(void *user) {
    const product *p = user;
    omp_set_num_threads(p->threads);
    if (p->primitive)
        DNNL(dnnl_primitive_execute(p->primitive, p->stream, 3, p->arguments));
    else
        DNNL(dnnl_sgemm(p->a.transposed ? 'T' : 'N', p->b.transposed ? 'T' : 'N', p->c.rows, p->c.columns,
                        p->a.columns, 1, p->a.data, leading(p->a), p->b.data, leading(p->b), 0, p->c.data,
                        p->c.columns));
}

/* The fastest of both ways on each number of threads. oneDNN's objects live until the process ends. */
static product fastest_product(const workspace *space, matrix a, matrix b, matrix c) {
    product way = {.a = a,
                   .b = b,
                   .c = c,
                   .stream = space->stream,
                   .arguments = {{DNNL_ARG_SRC, wrap(space, a)},
                                 {DNNL_ARG_WEIGHTS, wrap(space, b)},
                                 {DNNL_ARG_DST, wrap(space, c)}}};
    product best = way;
    double least = INFINITY;
    for (way.threads = 1; way.threads <= THREADS; way.threads++) {
        omp_set_num_threads(way.threads);
        for (int use_primitive = 0; use_primitive < 2; use_primitive++) {
            way.primitive = use_primitive ? new_matmul(space, &way) : NULL;
            double seconds = seconds_of(multiply, &way, SECONDS_PER_CHOICE);
            if (seconds >= least) continue;
            least = seconds;
            best = way;
        }
    }
    return best;
}

typedef struct {
    product products[3 * MOST_WIDTHS];
    int count;
} step;

static void run_step(void *user) {
    step *s = user;
    for (int i = 0; i < s->count; i++) multiply(&s->products[i]);
}

/* Forward, then both gradients of each layer, but for the gradient of the first layer's input. */
static void plan_step(step *s, workspace *space, int64_t batch, const int64_t *widths, int layers) {
    matrix values[MOST_WIDTHS], weights[MOST_WIDTHS];
    values[0] = new_matrix(space, batch, widths[0]);
    for (int i = 0; i < layers; i++) {
        weights[i] = new_matrix(space, widths[i], widths[i + 1]);
        values[i + 1] = new_matrix(space, batch, widths[i + 1]);
        s->products[s->count++] = fastest_product(space, values[i], weights[i], values[i + 1]);
    }
    matrix gradient = new_matrix(space, batch, widths[layers]);
    for (int i = layers - 1; i >= 0; i--) {
        matrix weight_gradient = new_matrix(space, widths[i], widths[i + 1]);
        s->products[s->count++] = fastest_product(space, transpose(values[i]), gradient, weight_gradient);
        if (i == 0) break;
        matrix input_gradient = new_matrix(space, batch, widths[i]);
        s->products[s->count++] = fastest_product(space, gradient, transpose(weights[i]), input_gradient);
        gradient = input_gradient;
    }
}

static int64_t size_of(const char *argument) {
    char *end;
    long size = strtol(argument, &end, 10);
    require(!*end && size > 0 && size <= 1 << 16, "a size must be a number from 1 to 65536");
    return size;
}

static void print_products(char *const *sizes, int count) {
    int64_t widths[MOST_WIDTHS];
    for (int i = 1; i < count; i++) widths[i - 1] = size_of(sizes[i]);
    workspace space = {0};
    DNNL(dnnl_engine_create(&space.engine, dnnl_cpu, 0));
    DNNL(dnnl_stream_create(&space.stream, space.engine, dnnl_stream_default_flags));
    step s = {0};
    plan_step(&s, &space, size_of(sizes[0]), widths, count - 2);
    printf("{\"seconds\": %.6g}\n", seconds_of(run_step, &s, SECONDS_PER_FIGURE));
    et_pool_free(&space.pool);
}

int main(int argc, char **argv) {
    require(et_team_granted(THREADS) == THREADS, "two threads are needed");
    if (argc == 2 && strcmp(argv[1], "peak") == 0) {
        print_peak();
    } else {
        require(argc >= 4 && argc <= 2 + MOST_WIDTHS, "usage: floor peak | floor BATCH WIDTH WIDTH...");
        print_products(argv + 1, argc - 1);
    }
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
