/* The ways in which oneDNN and OpenMP have been seen to go wrong, and that the back end guards against. */
#include "backend/backend.h"
#include "backend/cpu/onednn.h"
#include "backend/cpu/processor.h"
#include "trial.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#define UNDER_LIMIT "--under-thread-limit"

enum {
    SECONDS_UNTIL_HUNG = 120
};

/* Large enough for oneDNN to share it out. */
static const op_case weight_gradient = {
    &et_op_dense_weight_grad, &(const et_shape){ET_F32, 2, {192, 160}},
    .in = {{.shape = {ET_F32, 2, {128, 192}}}, {.shape = {ET_F32, 2, {128, 160}}}}};

static trial product;
static char *expected;

static int set_up(void **state) {
    (void)state;
    trial_open(&product, &weight_gradient, false);
    expected = trial_run(&product, reference_device());
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    free(expected);
    trial_close(&product);
    return 0;
}

/* A device with the product's plan. These helpers assert nothing, so threads and children may use them. */
typedef struct {
    et_device *device;
    et_plan *plan;
    et_error err;
} engine;

static et_status engine_open(engine *e, int threads, et_products products) {
    *e = (engine){0};
    ET_TRY(
        et_cpu_device_new(&e->device, &(et_cpu_options){.threads = threads, .products = products}, &e->err));
    return trial_plan(&e->plan, &product, e->device, &e->err);
}

static void engine_close(engine *e) {
    et_plan_free(e->plan);
    et_device_free(e->device);
}

typedef enum {
    RIGHT,
    WRONG,
    REFUSED
} verdict;

static verdict compute(engine *e) {
    char *after;
    if (trial_try(&after, &product, e->device, e->plan, &e->err) != ET_OK) return REFUSED;
    const float *got = trial_floats(&product, after, FIRST_OUTPUT);
    const float *wanted = trial_floats(&product, expected, FIRST_OUTPUT);
    verdict result = RIGHT;
    for (int64_t i = 0; i < et_elements(weight_gradient.attrs); i++)
        if (!(fabsf(got[i] - wanted[i]) < 1e-3F)) result = WRONG;
    free(after);
    return result;
}

static verdict compute_afresh(int threads, int threads_to_be_granted) {
    engine e;
    verdict result = engine_open(&e, threads, ET_PRODUCTS_ONEDNN) == ET_OK ? compute(&e) : REFUSED;
    if (result == RIGHT && et_device_describe(e.device)->threads != threads_to_be_granted) result = WRONG;
    engine_close(&e);
    return result;
}

static void assert_child_is_right(pid_t child) {
    int status;
    assert_true(child > 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), RIGHT);
}

/* OpenMP reads the limit when a program starts. */
TEST(a_thread_limit_shrinks_the_team) {
    pid_t child = fork();
    if (child == 0) {
        setenv("OMP_THREAD_LIMIT", "1", 1);
        execl("/proc/self/exe", "test", UNDER_LIMIT, (char *)NULL);
        _exit(REFUSED);
    }
    assert_child_is_right(child);
}

TEST(a_device_made_inside_a_parallel_region_has_one_thread) {
    verdict verdicts[2] = {WRONG, WRONG};
#pragma omp parallel num_threads(2)
    verdicts[omp_get_thread_num()] = compute_afresh(2, 1);
    assert_int_equal(verdicts[0], RIGHT);
    assert_int_equal(verdicts[1], RIGHT);
}

static verdict compute_inside_a_region(engine *e) {
    verdict result = WRONG;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) result = compute(e);
    return result;
}

TEST(a_plan_for_two_threads_is_right_or_refused_inside_a_parallel_region) {
    engine own, library;
    assert_int_equal(engine_open(&own, 2, ET_PRODUCTS_OWN), ET_OK);
    assert_int_equal(engine_open(&library, 2, ET_PRODUCTS_ONEDNN), ET_OK);
    assert_int_equal(compute_inside_a_region(&own), RIGHT);
    assert_int_equal(compute_inside_a_region(&library), REFUSED);
    assert_contains(library.err.message, "planned for 2 threads but gets 1");
    assert_int_equal(compute(&library), RIGHT);
    engine_close(&own);
    engine_close(&library);
}

TEST(the_hosts_openmp_settings_neither_matter_nor_change) {
    int original = omp_get_max_threads();
    engine e;
    omp_set_num_threads(3);
    assert_int_equal(engine_open(&e, 2, ET_PRODUCTS_ONEDNN), ET_OK);
    assert_int_equal(omp_get_max_threads(), 3);
    omp_set_num_threads(1);
    omp_set_dynamic(1);
    assert_int_equal(compute(&e), RIGHT);
    assert_int_equal(omp_get_max_threads(), 1);
    assert_true(omp_get_dynamic());
    omp_set_dynamic(0);
    omp_set_num_threads(original);
    engine_close(&e);
}

TEST(results_repeat_exactly) {
    for (int threads = 1; threads <= 3; threads++) {
        char *first = trial_run(&product, cpu_device(NULL, threads, ET_PRODUCTS_ONEDNN));
        for (int repeat = 0; repeat < 4; repeat++) {
            char *again = trial_run(&product, cpu_device(NULL, threads, ET_PRODUCTS_ONEDNN));
            assert_memory_equal(again, first, product.bytes);
            free(again);
        }
        free(first);
    }
}

TEST(a_serial_library_runs_on_one_of_the_threads) {
    engine e = {0};
    et_cpu_options options = {.threads = 2, .products = ET_PRODUCTS_ONEDNN, .serial_library = true};
    assert_int_equal(et_cpu_device_new(&e.device, &options, &e.err), ET_OK);
    assert_int_equal(trial_plan(&e.plan, &product, e.device, &e.err), ET_OK);
    assert_int_equal(et_plan_step(e.plan, 0).threads, 1);
    assert_int_equal(compute_inside_a_region(&e), RIGHT); /* where a primitive of two is refused */
    engine_close(&e);
}

TEST(plans_share_an_equal_product_which_outlives_the_first) {
    engine e;
    et_plan *second;
    assert_int_equal(engine_open(&e, 2, ET_PRODUCTS_ONEDNN), ET_OK);
    assert_int_equal(trial_plan(&second, &product, e.device, &e.err), ET_OK);
    assert_ptr_equal(second->steps[0].primitive, e.plan->steps[0].primitive);
    et_plan_free(e.plan);
    e.plan = second;
    assert_int_equal(compute(&e), RIGHT);
    engine_close(&e);
}

static bool flushes_denormals(void) {
    volatile float small = 1e-20F;
    return small * small == 0;
}

static void assert_modes(bool caller_flushes) {
    bool flushes[2] = {!caller_flushes, true};
#pragma omp parallel num_threads(2)
    flushes[omp_get_thread_num()] = flushes_denormals();
    assert_int_equal(flushes[0], caller_flushes);
    assert_false(flushes[1]);
}

static void assert_product_is_flushed(float a, float b, et_products products) {
    trial t;
    trial_open(&t, &weight_gradient, false);
    for (int in = 0; in < 2; in++)
        for (int64_t i = 0; i < et_elements(&t.tensors[in].shape); i++)
            trial_floats(&t, t.image, in)[i] = in ? b : a;
    char *after = trial_run(&t, cpu_device(NULL, 2, products));
    const uint32_t *bits = (const uint32_t *)(after + t.tensors[FIRST_OUTPUT].offset);
    for (int64_t i = 0; i < et_elements(weight_gradient.attrs); i++) assert_int_equal(bits[i], 0);
    free(after);
    trial_close(&t);
}

TEST(denormals_are_flushed_on_every_thread_and_the_modes_restored) {
    for (et_products products = ET_PRODUCTS_OWN; products <= ET_PRODUCTS_ONEDNN; products++) {
        assert_product_is_flushed(1e-21F, 1e-21F, products);
        assert_product_is_flushed(1e-40F, 1e30F, products);
        assert_modes(false);

        uint64_t mode = et_flush_denormals();
        assert_product_is_flushed(1e-21F, 1e-21F, products);
        assert_modes(true);
        et_restore_float_mode(mode);
    }
}

static int capacity_after_a_product(int hosts_capacity) {
    int capacity;
    assert_int_equal(dnnl_set_primitive_cache_capacity(hosts_capacity), dnnl_success);
    assert_int_equal(compute_afresh(1, 1), RIGHT);
    assert_int_equal(dnnl_get_primitive_cache_capacity(&capacity), dnnl_success);
    return capacity;
}

TEST(the_primitive_cache_is_capped) {
    assert_int_equal(capacity_after_a_product(2), 2);
    assert_int_equal(capacity_after_a_product(1024), ET_ONEDNN_CACHED_PRIMITIVES);
}

TEST(a_forked_child_and_its_parent_still_compute) {
    for (et_products products = ET_PRODUCTS_OWN; products <= ET_PRODUCTS_ONEDNN; products++) {
        engine e;
        assert_int_equal(engine_open(&e, 2, products), ET_OK);
        assert_int_equal(compute(&e), RIGHT);
        pid_t child = fork();
        if (child == 0) {
            alarm(SECONDS_UNTIL_HUNG);
            _exit(compute(&e) == RIGHT ? (int)compute_afresh(2, 2) : WRONG);
        }
        assert_child_is_right(child);
        assert_int_equal(compute(&e), RIGHT);
        engine_close(&e);
    }
}

static bool has_bfloat16_instructions(void) {
#if defined(__x86_64__)
    unsigned features, unused;
    return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && (features & bit_AVX512BF16);
#else
    return false;
#endif
}

TEST(bfloat16_is_claimed_only_with_native_support) {
    for (int i = 0; isa_name(i); i++) {
        et_device *device = cpu_device(isa_name(i), 1, ET_PRODUCTS_OWN);
        const et_device_info *info = et_device_describe(device);
        assert_int_equal(info->bfloat16, strcmp(info->isa, "avx512") == 0 && has_bfloat16_instructions());
        et_device_free(device);
    }
}

int main(int count, char **arguments) {
    alarm(SECONDS_UNTIL_HUNG);
    if (count == 2 && strcmp(arguments[1], UNDER_LIMIT) == 0) {
        set_up(NULL);
        return (int)compute_afresh(2, 1);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_limit_shrinks_the_team),
        cmocka_unit_test(a_device_made_inside_a_parallel_region_has_one_thread),
        cmocka_unit_test(a_plan_for_two_threads_is_right_or_refused_inside_a_parallel_region),
        cmocka_unit_test(the_hosts_openmp_settings_neither_matter_nor_change),
        cmocka_unit_test(results_repeat_exactly),
        cmocka_unit_test(a_serial_library_runs_on_one_of_the_threads),
        cmocka_unit_test(plans_share_an_equal_product_which_outlives_the_first),
        cmocka_unit_test(denormals_are_flushed_on_every_thread_and_the_modes_restored),
        cmocka_unit_test(the_primitive_cache_is_capped),
        cmocka_unit_test(a_forked_child_and_its_parent_still_compute),
        cmocka_unit_test(bfloat16_is_claimed_only_with_native_support),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
