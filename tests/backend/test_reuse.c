/* Memory that a plan saves by views, results in place and recomputation, on a small encoder and decoder. */
#include "backend/backend.h"
#include "graph/ops/convolution.h"
#include "graph/ops/resample.h"
#include "graph/ops/reshape.h"
#include "graph/passes.h"
#include "network.h"

enum {
    SIDE = 10,
    CHANNELS = 12,
    LAYERS = 5,
    FLOATS = 1 << 14, /* in each slot */
    BYTES = FLOATS * sizeof(float)
};

#define MAP ET_SHAPE(ET_F32, 3, SIDE, SIDE, CHANNELS)

/* Pointwise convolutions with norms. The third lies between a pool and its unpooling, and the fourth has a
 * residual. */
static et_graph *training_step(void) {
    const et_convolve_attrs pointwise = {.down = {1, 1, 0, 0}, .across = {1, 1, 0, 0}};
    const et_pool_attrs halving = {{2, 2, 0}, {2, 2, 0}, SIDE, SIDE};
    network net = new_network();
    et_graph *graph = net.graph;
    et_value x = given(&net, MAP), line = given(&net, ET_SHAPE(ET_F32, CHANNELS));
    et_value share = given(&net, ET_SHAPE(ET_F32, 1)), weights[LAYERS];
    for (int i = 0; i < LAYERS; i++) {
        weights[i] = given(&net, ET_SHAPE(ET_F32, 1, 1, CHANNELS, CHANNELS));
        et_node pool = i == 2 ? *ET_NODE(graph, &et_op_max_pool, &halving, x) : (et_node){.outputs = {x}};
        et_value y = ET_APPLY(graph, &et_op_convolve, &pointwise, pool.outputs[0], weights[i]);
        x = ET_APPLY(graph, &et_op_batch_norm, (&(et_norm_attrs){1e-5F, true}), y, line, line, share,
                     ET_NO_VALUE, i == 3 ? x : ET_NO_VALUE);
        if (i == 2) x = ET_APPLY(graph, &et_op_unpool, &halving, x, pool.outputs[1]);
    }
    et_value seed = given(&net, MAP);
    et_value *gradients = et_graph_alloc(graph, (size_t)graph->value_count, sizeof *gradients);
    if (!gradients) fail_now("out of memory");
    gradients[x] = seed;
    et_graph_differentiate(graph, gradients);
    for (int i = 0; i < LAYERS; i++) deliver(&net, gradients[weights[i]]);
    deliver(&net, gradients[line]);
    et_graph_prune(graph);
    return graph;
}

static int count_of(const et_graph *graph, const et_op *op) {
    int count = 0;
    for (int n = 0; n < graph->node_count; n++) count += graph->nodes[n].op == op;
    return count;
}

static float input_at(uint64_t i) {
    return (float)et_random_normal(1, i);
}

static void draw_inputs(void *user, char *host) {
    (void)user;
    for (uint64_t i = 0; i < FLOATS; i++) ((float *)host)[i] = input_at(i);
}

static size_t run(et_graph *graph, et_device *device, float *results) {
    return run_network(graph, device, draw_inputs, results, BYTES);
}

static float actual[FLOATS], expected[FLOATS];

static et_graph *recomputing_step(size_t least_bytes) {
    et_graph *graph = training_step();
    et_graph_recompute(graph, least_bytes);
    return graph;
}

TEST(recomputing_saves_memory_and_keeps_the_bits) {
    et_graph *graph = recomputing_step(0);
    assert_int_equal(count_of(graph, &et_op_batch_norm_replay), 2); /* the first norm, and the unpooled one */
    assert_int_equal(count_of(graph, &et_op_unpool), 3);
    assert_true(run(graph, reference_device(), actual) < run(training_step(), reference_device(), expected));
    assert_memory_equal(actual, expected, BYTES);
    for (int i = 0; usable_isa(i); i++) {
        run(training_step(), cpu_device(isa_name(i), 1, ET_PRODUCTS_OWN), expected);
        run(recomputing_step(0), cpu_device(isa_name(i), 3, ET_PRODUCTS_OWN), actual);
        assert_memory_equal(actual, expected, BYTES);
    }
}

TEST(small_values_are_kept) {
    et_graph *graph = recomputing_step(et_bytes(&MAP) + 1);
    assert_int_equal(count_of(graph, &et_op_batch_norm_replay), 0);
    et_graph_free(graph);
}

/* Gives the arena's size in maps. A value of 2x is viewed, and the view's ReLU may be taken in place, unless
 * the value is read again afterwards. */
static size_t run_view(bool read_again) {
    network net = new_network();
    et_graph *graph = net.graph;
    et_shape flat = ET_SHAPE(ET_F32, et_elements(&MAP));
    et_value x = given(&net, MAP), twice = ET_APPLY(graph, &et_op_add, NULL, x, x);
    et_value relu = ET_APPLY(graph, &et_op_activate, &(et_activate_attrs){.kind = ET_RELU},
                             et_reshape(graph, twice, flat));
    deliver(&net, ET_APPLY(graph, &et_op_add, NULL, et_reshape(graph, relu, MAP), read_again ? twice : x));
    size_t arena = run(graph, cpu_device(isa_name(0), 2, ET_PRODUCTS_OWN), actual);
    for (uint64_t i = 0; i < (uint64_t)et_elements(&MAP); i++)
        assert_near(actual[i], fmaxf(2 * input_at(i), 0) + (read_again ? 2.F : 1.F) * input_at(i), 0);
    return arena / et_bytes(&MAP);
}

TEST(a_value_is_overwritten_only_when_it_and_its_views_are_dead) {
    assert_int_equal(run_view(false), 1);
    assert_int_equal(run_view(true), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recomputing_saves_memory_and_keeps_the_bits),
        cmocka_unit_test(small_values_are_kept),
        cmocka_unit_test(a_value_is_overwritten_only_when_it_and_its_views_are_dead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
