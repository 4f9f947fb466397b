/* The reference kernels against PyTorch's values, which pytorch_values.py wrote. */
#include "base/json.h"
#include "graph/ops.h"
#include "support/check.h"

#define F32(...) ET_SHAPE(ET_F32, __VA_ARGS__)
#define RUN(op, attrs, ...) run(op, attrs, (et_tensor[8]){__VA_ARGS__})

static const et_norm_attrs norm_attrs = {.epsilon = 1e-3F};
static const float huber_delta = 0.75F;

static json_t *values;
static et_pool pool;

static void *allocate(const et_shape *shape) {
    void *data = et_pool_alloc(&pool, et_bytes(shape), 1);
    if (!data) fail_now("out of memory");
    return data;
}

static et_tensor tensor(const json_t *example, const char *name, et_shape shape) {
    const json_t *numbers = json_object_get(example, name);
    assert_int_equal(json_array_size(numbers), et_elements(&shape));
    void *data = allocate(&shape);
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        double number = json_number_value(json_array_get(numbers, i));
        if (shape.dtype == ET_I32)
            ((int32_t *)data)[i] = (int32_t)number;
        else
            ((float *)data)[i] = (float)number;
    }
    return (et_tensor){shape, .data = data};
}

static et_tensor ones(et_shape shape) {
    float *data = allocate(&shape);
    for (int64_t i = 0; i < et_elements(&shape); i++) data[i] = 1;
    return (et_tensor){shape, .data = data};
}

static et_call run(const et_op *op, const void *attrs, et_tensor *inputs) {
    et_call call = {.attrs = attrs, .in = inputs, .input_count = op->input_count};
    assert_true(op->shape(&call));
    for (int i = 0; i < ET_MAX_OUTPUTS; i++)
        if (call.out[i].shape.rank) call.out[i].data = allocate(&call.out[i].shape);
    op->reference(&call);
    return call;
}

static void assert_matches(et_tensor actual, const json_t *example, const char *name) {
    const float *got = actual.data, *wanted = tensor(example, name, actual.shape).data;
    for (int64_t i = 0; i < et_elements(&actual.shape); i++)
        if (!(fabsf(got[i] - wanted[i]) <= 1e-6F * (1 + fabsf(wanted[i]))))
            fail_now("%s[%d] is %.9g, not %.9g", name, (int)i, got[i], wanted[i]);
}

TEST(activations_and_their_slopes) {
    const json_t *examples = json_object_get(values, "activations");
    assert_int_equal(json_array_size(examples), ET_ACTIVATION_COUNT);
    for (et_activate_attrs attrs = {0}; attrs.kind < ET_ACTIVATION_COUNT; attrs.kind++) {
        const json_t *example = json_array_get(examples, attrs.kind);
        et_tensor x = tensor(example, "x", F32(1, 12));
        assert_matches(RUN(&et_op_activate, &attrs, x).out[0], example, "y");
        assert_matches(RUN(&et_op_activate_grad, &attrs, ones(x.shape), x).out[0], example, "slope");
    }
}

/* Checks the result and, if `gradient` is given, the three gradients. */
static et_call check_norm(const et_op *op, const et_op *gradient, et_tensor fourth, et_tensor fifth) {
    const json_t *example = json_object_get(values, op->name);
    et_tensor x = tensor(example, "x", F32(4, 3)), scale = tensor(example, "scale", F32(3));
    et_call forward = RUN(op, &norm_attrs, x, scale, tensor(example, "shift", F32(3)), fourth, fifth);
    assert_matches(forward.out[0], example, "y");
    if (!gradient) return forward;
    et_call backward = RUN(gradient, NULL, tensor(example, "dy", x.shape), x, scale, forward.out[1]);
    assert_matches(backward.out[0], example, "dx");
    assert_matches(backward.out[1], example, "dscale");
    assert_matches(backward.out[2], example, "dshift");
    return forward;
}

TEST(norms_and_their_gradients) {
    const json_t *training = json_object_get(values, "batch_norm");
    const json_t *frozen = json_object_get(values, "batch_norm_frozen");
    const et_tensor absent = {0};
    et_call call = check_norm(&et_op_batch_norm, &et_op_batch_norm_grad, ones(F32(1)), absent);
    assert_matches(call.out[2], training, "mean");
    assert_matches(call.out[3], training, "variance");
    check_norm(&et_op_batch_norm_frozen, NULL, tensor(frozen, "mean", F32(3)),
               tensor(frozen, "variance", F32(3)));
    check_norm(&et_op_layer_norm, &et_op_layer_norm_grad, absent, absent);
}

static void check_loss(et_loss_attrs attrs, const char *list, size_t index) {
    const json_t *example = json_array_get(json_object_get(values, list), index);
    et_shape targets = attrs.kind == ET_LOSS_SOFTMAX ? ET_SHAPE(ET_I32, 4) : F32(4, 3);
    et_call call = RUN(&et_op_loss, &attrs, tensor(example, "scores", F32(4, 2, 3)),
                       tensor(example, "targets", targets), tensor(example, "weights", F32(4)));
    assert_matches(call.out[0], example, "losses");
    assert_matches(call.out[1], example, "dscores");
}

TEST(losses_and_their_gradients) {
    for (et_loss_kind kind = ET_LOSS_SQUARED; kind <= ET_LOSS_SOFTMAX; kind++)
        check_loss((et_loss_attrs){.kind = kind, .delta = huber_delta}, "losses", kind);
    check_loss((et_loss_attrs){.kind = ET_LOSS_LOGISTIC, .focus = 1.5F}, "focal_losses", 0);
    check_loss((et_loss_attrs){.kind = ET_LOSS_SOFTMAX, .focus = 1.5F}, "focal_losses", 1);
}

TEST(predictions_average_the_members_probabilities) {
    static const char *const names[] = {"identity", "sigmoid", "softmax"};
    const json_t *example = json_object_get(values, "predictions");
    for (et_link link = ET_LINK_IDENTITY; link <= ET_LINK_SOFTMAX; link++) {
        et_tensor scores = tensor(example, "scores", link == ET_LINK_SIGMOID ? F32(4, 6, 1) : F32(4, 2, 3));
        assert_matches(RUN(&et_op_predict, &link, scores).out[0], example, names[link]);
    }
}

TEST(rounding_to_bfloat16) {
    const json_t *example = json_object_get(values, "rounding");
    et_tensor y = RUN(&et_op_narrow, &(et_dtype){ET_F32}, tensor(example, "x", F32(7))).out[0];
    assert_memory_equal(y.data, tensor(example, "y", y.shape).data, et_bytes(&y.shape));
}

static int set_up(void **state) {
    (void)state;
    et_error err;
    return (int)et_json_load(&values, ET_SOURCE_DIR "/tests/graph/pytorch_values.json", &err);
}

static int tear_down(void **state) {
    (void)state;
    json_decref(values);
    et_pool_free(&pool);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(activations_and_their_slopes),
        cmocka_unit_test(norms_and_their_gradients),
        cmocka_unit_test(losses_and_their_gradients),
        cmocka_unit_test(predictions_average_the_members_probabilities),
        cmocka_unit_test(rounding_to_bfloat16),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
