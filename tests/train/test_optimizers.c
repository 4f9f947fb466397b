/* Each optimizer against PyTorch's values, which optimizer_steps.py wrote. */
#include "train/optimizer.h"

#include "base/json.h"
#include "support/devices.h"

enum {
    STEPS = 20,
    WEIGHTS = 19
};

static json_t *values;

typedef struct {
    et_config *config;
    et_device *device;
    et_plan *plan;
    et_buffer *slots[ET_MAX_SLOTS];
    size_t marks; /* where they lie among the results; 0 for a dense gradient */
} optimizer;

static void mark(const optimizer *o, uint32_t rows) {
    if (o->marks) et_buffer_write(o->slots[ET_SLOT_RESULTS], o->marks, &rows, sizeof rows);
}

static void write_numbers(et_buffer *buffer, const json_t *numbers) {
    assert_int_equal(json_array_size(numbers), WEIGHTS);
    for (size_t i = 0; i < WEIGHTS; i++)
        et_buffer_write(buffer, i * sizeof(float),
                        &(float){(float)json_number_value(json_array_get(numbers, i))}, sizeof(float));
}

/* Takes the device. */
static optimizer open_optimizer(const json_t *example, et_device *device) {
    et_error err;
    optimizer o = {.device = device};
    assert_ok(et_config_from_json(&o.config, et_get(example, "config"), "example", &err));
    assert_ok(et_config_resolve(o.config, &et_optimizer_schema, NULL, &err));
    const json_t *section = et_config_root(o.config);
    assert_ok(et_optimizer_check(o.config, section, &err));

    et_weight table = {"w", ET_SHAPE(ET_F32, WEIGHTS), .tables = {1, &(int64_t){WEIGHTS}, &(int64_t){1}}};
    et_weights weights = {.items = &table, .count = 1};
    et_weights_lay_out(&weights);
    et_optimizer_choose_tables(section, &weights);
    o.marks = table.marks;
    et_graph *graph;
    assert_ok(et_graph_new(&graph, &err));
    et_optimizer_build(graph, section, &weights);
    assert_ok(et_plan_new(&o.plan, device, graph, &err));
    assert_ok(et_buffer_new(&o.slots[ET_SLOT_WEIGHTS], device, weights.bytes, &err));
    assert_ok(et_buffer_new(&o.slots[ET_SLOT_RESULTS], device, weights.bytes + weights.mark_bytes, &err));
    assert_ok(
        et_buffer_new(&o.slots[ET_SLOT_OPTIMIZER], device, et_optimizer_bytes(section, &weights), &err));
    write_numbers(o.slots[ET_SLOT_WEIGHTS], et_get(values, "start"));
    return o;
}

static void close_optimizer(optimizer *o) {
    for (int slot = 0; slot < ET_MAX_SLOTS; slot++) et_buffer_free(o->slots[slot]);
    et_plan_free(o->plan);
    et_device_free(o->device);
    et_config_free(o->config);
}

/* Gives whether it diverged. */
static bool update(optimizer *o, int64_t step, double rate) {
    et_error err;
    et_update_state state = {.learning_rate = rate, .step = step};
    et_buffer_write(o->slots[ET_SLOT_OPTIMIZER], 0, &state, sizeof state);
    assert_ok(et_plan_run(o->plan, o->slots, NULL, &err));
    et_buffer_read(o->slots[ET_SLOT_OPTIMIZER], 0, &state, sizeof state);
    return state.diverged;
}

static void for_each_example_and_device(void (*check)(const json_t *example, optimizer *o)) {
    const json_t *examples = et_get(values, "cases");
    for (size_t e = 0; e < json_array_size(examples); e++) {
        for (int i = -1; i < 0 || usable_isa(i); i++) {
            optimizer o =
                open_optimizer(json_array_get(examples, e),
                               i < 0 ? reference_device() : cpu_device(isa_name(i), 1, ET_PRODUCTS_OWN));
            check(json_array_get(examples, e), &o);
            close_optimizer(&o);
        }
    }
}

static void follow_pytorch(const json_t *example, optimizer *o) {
    for (size_t step = 0; step < STEPS; step++) {
        write_numbers(o->slots[ET_SLOT_RESULTS], json_array_get(et_get(values, "gradients"), step));
        mark(o, (uint32_t)json_integer_value(json_array_get(et_get(values, "marks"), step)));
        assert_false(
            update(o, (int64_t)step + 1, json_number_value(json_array_get(et_get(values, "rates"), step))));
    }
    float weights[WEIGHTS];
    et_buffer_read(o->slots[ET_SLOT_WEIGHTS], 0, weights, sizeof weights);
    for (size_t i = 0; i < WEIGHTS; i++) {
        double wanted = json_number_value(json_array_get(et_get(example, "weights"), i));
        if (!(fabs(weights[i] - wanted) <= 2e-6))
            fail_now("%s on %s: weight %zu is %.8f, not %.8f", json_dumps(et_get(example, "config"), 0),
                     et_device_describe(o->device)->isa, i, weights[i], wanted);
    }
}

TEST(twenty_steps_match_pytorch) {
    for_each_example_and_device(follow_pytorch);
}

TEST(every_optimizer_has_an_example) {
    const json_t *examples = et_get(values, "cases");
    for (const et_schema *const *variant = et_optimizer_schema.variants; *variant; variant++) {
        bool found = false;
        for (size_t e = 0; e < json_array_size(examples); e++)
            found |= et_text_is(et_get(json_array_get(examples, e), "config"), "type", (*variant)->name);
        if (!found) fail_now("%s has no example", (*variant)->name);
    }
}

static bool diverges_on(optimizer *o, float gradient, double rate) {
    et_buffer_write(o->slots[ET_SLOT_RESULTS], (WEIGHTS - 1) * sizeof(float), &gradient, sizeof gradient);
    mark(o, 1U << (WEIGHTS - 1));
    return update(o, 1, rate);
}

static void meet_nan(const json_t *example, optimizer *o) {
    (void)example;
    assert_true(diverges_on(o, NAN, 0.1));
}

static void meet_infinity(const json_t *example, optimizer *o) {
    (void)example;
    assert_true(diverges_on(o, -INFINITY, 0.1));
}

static bool is_finite_from(const et_buffer *buffer, size_t offset) {
    bool finite = true;
    for (float value; offset < et_buffer_bytes(buffer); offset += sizeof value) {
        et_buffer_read(buffer, offset, &value, sizeof value);
        finite &= isfinite(value) != 0;
    }
    return finite;
}

/* The weight may overflow, or a square, which would freeze the weight for good. */
static void meet_overflow(const json_t *example, optimizer *o) {
    (void)example;
    bool diverged = diverges_on(o, 1e30F, 1e10);
    assert_int_equal(diverged, !is_finite_from(o->slots[ET_SLOT_WEIGHTS], 0) ||
                                   !is_finite_from(o->slots[ET_SLOT_OPTIMIZER], sizeof(et_update_state)));
}

TEST(what_is_not_finite_sets_the_flag) {
    for_each_example_and_device(meet_nan);
    for_each_example_and_device(meet_infinity);
    for_each_example_and_device(meet_overflow);
}

TEST(settings_that_contradict_each_other_are_refused) {
    static const char *const examples[][2] = {
        {"{type: sgd, nesterov: true}", "nesterov: it needs a momentum"},
        {"{type: sgd, nesterov: true, momentum: 0.9, dampening: 0.1}", "no dampening"},
        {"{type: sgd, dampening: 0.1}", "dampening: it needs a momentum"},
        {"{type: adam, betas: [0.9]}", "expected two numbers, found 1"},
    };
    for (size_t i = 0; i < ET_COUNT(examples); i++) {
        et_error err;
        et_config *config;
        assert_ok(et_config_new(&config, &err));
        assert_ok(et_config_read_text(config, examples[i][0], strlen(examples[i][0]), "c.yaml", &err));
        assert_ok(et_config_resolve(config, &et_optimizer_schema, NULL, &err));
        assert_refused(et_optimizer_check(config, et_config_root(config), &err), examples[i][1]);
        et_config_free(config);
    }
}

static int set_up(void **state) {
    (void)state;
    et_error err;
    return (int)et_json_load(&values, ET_SOURCE_DIR "/tests/train/optimizer_steps.json", &err);
}

static int tear_down(void **state) {
    (void)state;
    json_decref(values);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_optimizer_has_an_example),
        cmocka_unit_test(twenty_steps_match_pytorch),
        cmocka_unit_test(what_is_not_finite_sets_the_flag),
        cmocka_unit_test(settings_that_contradict_each_other_are_refused),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
