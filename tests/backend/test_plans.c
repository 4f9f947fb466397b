/* Passes and plans, on the training step of a small network. */
#include "backend/backend.h"
#include "graph/ops.h"
#include "graph/passes.h"
#include "network.h"

enum {
    ROWS = 64,
    WIDTH = 64,
    LAYERS = 4,
    FLOATS = 8 * ROWS * WIDTH, /* in each slot */
    BYTES = FLOATS * sizeof(float)
};

/* ReLU with dropout, ReLU, tanh with a skip around it, and one output. */
static et_graph *training_step(void) {
    static const et_activate_attrs after[LAYERS - 1] = {
        {ET_RELU, {0.25F, 1}}, {.kind = ET_RELU}, {.kind = ET_TANH}};
    et_error err;
    network net = {0};
    assert_ok(et_graph_new(&net.graph, &err));
    et_graph *graph = net.graph;
    et_value draw = given(&net, ET_DRAW_SHAPE), x = given(&net, ET_SHAPE(ET_F32, ROWS, WIDTH));
    et_value weights[LAYERS], biases[LAYERS];
    for (int i = 0; i < LAYERS; i++) {
        int64_t width = i + 1 < LAYERS ? WIDTH : 1;
        weights[i] = given(&net, ET_SHAPE(ET_F32, WIDTH, width));
        biases[i] = given(&net, ET_SHAPE(ET_F32, width));
        et_value y = ET_APPLY(graph, &et_op_dense, NULL, x, weights[i], biases[i]);
        if (i + 1 < LAYERS) y = ET_APPLY(graph, &et_op_activate, &after[i], y, draw);
        x = i == 2 ? ET_APPLY(graph, &et_op_add, NULL, x, y) : y;
    }
    et_value targets = given(&net, ET_SHAPE(ET_F32, ROWS, 1)),
             row_weights = given(&net, ET_SHAPE(ET_F32, ROWS));
    et_node loss = *ET_NODE(graph, &et_op_loss, NULL, x, targets, row_weights);
    et_value *gradients = et_graph_alloc(graph, (size_t)graph->value_count, sizeof *gradients);
    assert_ok(et_graph_status(graph, &err));
    gradients[x] = loss.outputs[1];
    et_graph_differentiate(graph, gradients);
    deliver(&net, loss.outputs[0]);
    for (int i = 0; i < LAYERS; i++) {
        deliver(&net, gradients[weights[i]]);
        deliver(&net, gradients[biases[i]]);
    }
    return graph;
}

static et_graph *optimised_step(void) {
    et_graph *graph = training_step();
    et_graph_prune(graph);
    et_graph_fuse(graph);
    return graph;
}

static int count_of(const et_graph *graph, const et_op *op) {
    int count = 0;
    for (int n = 0; n < graph->node_count; n++) count += graph->nodes[n].op == op;
    return count;
}

static void draw_inputs(void *user, char *host) {
    (void)user;
    for (uint64_t i = 0; i < FLOATS; i++) ((float *)host)[i] = (float)(et_random_normal(1, i) / 4);
    *(et_draw *)host = (et_draw){9, 0};
}

static void run(et_graph *graph, et_device *device, float *results) {
    run_network(graph, device, draw_inputs, results, BYTES);
}

static float actual[FLOATS], expected[FLOATS];

static double relative_error(void) {
    double error = 0, size = 0;
    for (int i = 0; i < FLOATS; i++) {
        error += pow(actual[i] - expected[i], 2);
        size += pow(expected[i], 2);
    }
    return sqrt(error / size);
}

TEST(pruning_drops_only_the_first_layers_input_gradient) {
    et_graph *whole = training_step(), *pruned = training_step();
    et_graph_prune(pruned);
    assert_int_equal(count_of(whole, &et_op_dense_input_grad), LAYERS);
    assert_int_equal(count_of(pruned, &et_op_dense_input_grad), LAYERS - 1);
    assert_int_equal(pruned->node_count, whole->node_count - 1);
    run(whole, reference_device(), expected);
    run(pruned, reference_device(), actual);
    assert_memory_equal(actual, expected, BYTES);
}

TEST(fusion_absorbs_relu_and_dropout_and_keeps_the_results) {
    et_graph *fused = optimised_step();
    assert_int_equal(count_of(fused, &et_op_activate), 1);
    /* The tanh's stays, and so does that of the ReLU whose gradient is a sum of two paths. */
    assert_int_equal(count_of(fused, &et_op_activate_grad), 2);
    run(training_step(), reference_device(), expected);
    run(fused, reference_device(), actual);
    assert_near(relative_error(), 0, 1e-6);
}

TEST(fusion_spares_a_value_that_is_needed_elsewhere) {
    for (int is_output = 0; is_output < 2; is_output++) {
        et_error err;
        network net = {0};
        assert_ok(et_graph_new(&net.graph, &err));
        et_value x = given(&net, ET_SHAPE(ET_F32, 2, 2)), y = ET_APPLY(net.graph, &et_op_dense, NULL, x, x);
        deliver(&net, ET_APPLY(net.graph, &et_op_activate, &(et_activate_attrs){.kind = ET_RELU}, y));
        deliver(&net, is_output ? y : ET_APPLY(net.graph, &et_op_add, NULL, x, y));
        et_graph_fuse(net.graph);
        assert_int_equal(count_of(net.graph, &et_op_activate), 1);
        et_graph_free(net.graph);
    }
}

static et_graph *narrowed_step(et_dtype stored) {
    et_graph *graph = optimised_step();
    et_graph_narrow(graph, stored, (et_exemption){0});
    return graph;
}

TEST(narrowing_rounds_each_operand_of_the_large_products_once) {
    et_graph *graph = narrowed_step(ET_BF16);
    assert_int_equal(count_of(graph, &et_op_narrow),
                     3 * (LAYERS - 1)); /* x, w and dy, but not the last layer's */
    run(graph, reference_device(), actual);
    run(narrowed_step(ET_F32), reference_device(), expected);
    assert_memory_equal(actual, expected, BYTES);
    run(optimised_step(), reference_device(), expected);
    assert_true(relative_error() > 1e-4 && relative_error() < 0.1);
}

TEST(a_step_in_bfloat16_matches_the_reference) {
    require_isa("avx512");
    run(narrowed_step(ET_BF16), reference_device(), expected);
    run(narrowed_step(ET_BF16), cpu_device(NULL, 2, ET_PRODUCTS_OWN), actual);
    assert_near(relative_error(), 0, 2e-3); /* a last bit of float32 can tip a rounding */
}

TEST(threads_wait_wherever_steps_share_memory) {
    for (int i = 0; usable_isa(i); i++) {
        run(optimised_step(), reference_device(), expected);
        run(optimised_step(), cpu_device(isa_name(i), 2, ET_PRODUCTS_ONEDNN), actual);
        assert_near(relative_error(), 0, 1e-5);
        run(optimised_step(), cpu_device(isa_name(i), 1, ET_PRODUCTS_OWN), actual);
        assert_near(relative_error(), 0, 1e-5);
        for (int repeat = 0; repeat < 6; repeat++) {
            run(optimised_step(), cpu_device(isa_name(i), 2 + repeat / 3, ET_PRODUCTS_OWN), expected);
            assert_memory_equal(actual, expected, BYTES);
        }
    }
}

TEST(a_plan_expects_the_zeros_of_relu_and_dropout) {
    require_isa("avx2");
    et_error err;
    et_plan *plan;
    et_device *device = cpu_device("avx2", 1, ET_PRODUCTS_OWN);
    assert_ok(et_plan_new(&plan, device, optimised_step(), &err));
    const double zeros[LAYERS] = {0, 1 - 0.5 * 0.75, 0.5, 0}; /* in each layer's input */
    for (int n = 0, layer = 0; layer < LAYERS; n++) {
        et_step_facts step = et_plan_step(plan, n);
        if (step.node->op != &et_op_dense) continue;
        assert_near(step.call->in[0].zeros, zeros[layer], 1e-9);
        assert_true(zeros[layer] > 0 ? step.saving > 0 && step.saving < zeros[layer] : step.saving == 0);
        layer++;
    }
    et_plan_free(plan);
    et_device_free(device);
}

TEST(rows_of_half_a_vector_take_the_narrower_kernel_unless_it_is_flat) {
    require_isa("avx512");
    for (int64_t width = 8; width <= 9; width++) {
        et_error err;
        et_plan *plan;
        network net = new_network();
        et_device *device = cpu_device("avx512", 1, ET_PRODUCTS_OWN);
        et_value x = given(&net, ET_SHAPE(ET_F32, ROWS, width)),
                 w = given(&net, ET_SHAPE(ET_F32, width, width));
        et_value y = ET_APPLY(net.graph, &et_op_dense, NULL, x, w);
        deliver(&net, ET_APPLY(net.graph, &et_op_add, NULL, x, y));
        assert_ok(et_plan_new(&plan, device, net.graph, &err));
        assert_string_equal(et_plan_step(plan, 0).kernel, width == 8 ? "avx2" : "avx512");
        assert_string_equal(et_plan_step(plan, 1).kernel, "avx512");
        et_plan_free(plan);
        et_device_free(device);
    }
}

TEST(a_chain_needs_an_arena_of_two_links) {
    et_error err;
    et_plan *plan;
    network net = {0};
    et_device *device = reference_device();
    assert_ok(et_graph_new(&net.graph, &err));
    et_value x = given(&net, ET_SHAPE(ET_F32, 256));
    for (int link = 0; link < 20; link++) x = ET_APPLY(net.graph, &et_op_add, NULL, x, x);
    deliver(&net, x);
    assert_ok(et_plan_new(&plan, device, net.graph, &err));
    assert_int_equal(et_device_arena_bytes(device), 2 * 1024);

    et_buffer *slots[ET_MAX_SLOTS] = {0};
    assert_ok(et_buffer_new(&slots[SLOT_GIVEN], device, 1020, &err));
    assert_int_equal(et_plan_run(plan, slots, NULL, &err), ET_FAILED);
    assert_contains(err.message, "needs 1024 bytes in slot 1, and was given 1020");
    et_buffer_free(slots[SLOT_GIVEN]);
    et_plan_free(plan);
    et_device_free(device);
}

TEST(a_graphs_first_error_reaches_its_plan) {
    et_error err;
    et_plan *plan;
    network net = {0};
    et_device *device = reference_device();
    assert_ok(et_graph_new(&net.graph, &err));
    net.graph->layer = "hidden";
    et_value x = given(&net, ET_SHAPE(ET_F32, 2, 3)), y = ET_APPLY(net.graph, &et_op_dense, NULL, x, x);
    assert_int_equal(ET_APPLY(net.graph, &et_op_add, NULL, y, y), ET_NO_VALUE);
    assert_int_equal(et_plan_new(&plan, device, net.graph, &err), ET_FAILED);
    assert_string_equal(err.message, "hidden: the inputs of dense do not fit together");
    et_device_free(device);
}

TEST(an_unknown_instruction_set_is_refused) {
    et_error err;
    et_device *device;
    assert_refused(et_cpu_device_new(&device, &(et_cpu_options){.threads = 1, .isa = "sse"}, &err), "'sse'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pruning_drops_only_the_first_layers_input_gradient),
        cmocka_unit_test(fusion_absorbs_relu_and_dropout_and_keeps_the_results),
        cmocka_unit_test(fusion_spares_a_value_that_is_needed_elsewhere),
        cmocka_unit_test(narrowing_rounds_each_operand_of_the_large_products_once),
        cmocka_unit_test(a_step_in_bfloat16_matches_the_reference),
        cmocka_unit_test(threads_wait_wherever_steps_share_memory),
        cmocka_unit_test(a_plan_expects_the_zeros_of_relu_and_dropout),
        cmocka_unit_test(rows_of_half_a_vector_take_the_narrower_kernel_unless_it_is_flat),
        cmocka_unit_test(a_chain_needs_an_arena_of_two_links),
        cmocka_unit_test(a_graphs_first_error_reaches_its_plan),
        cmocka_unit_test(an_unknown_instruction_set_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
