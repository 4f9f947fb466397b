#include "trial.h"

#include "backend/backend.h"
#include "graph/ops/update.h"
#include "graph/passes.h"
#include "graph/planner.h"

#include <stdio.h>

enum {
    GUARD_BYTES = 128,
    JUNK = 0x7fa5 /* as bfloat16, and twice over as float32 */
};

static void fill_with_junk(char *memory, size_t bytes) {
    for (size_t i = 0; i < bytes / 2; i++) ((uint16_t *)memory)[i] = JUNK;
}

static float rounding_edge(uint64_t bits) {
    static const uint32_t edges[] = {0x3f808000, 0x3f818000, 0xbf808001, 0x3f807fff, 0x7f7fffff,
                                     0xff800000, 0x7fffffff, 0x7f800001, 0x80000000, 0x40490fdb};
    float value;
    memcpy(&value, &edges[bits % ET_COUNT(edges)], sizeof value);
    return value;
}

static double extreme(uint64_t bits) {
    static const double sizes[] = {0, 1e-20, 1e-4, 1, 3, 6, 9.5, 17, 45, 87.5, 89, 200, 1e4};
    return (bits >> 32 & 1 ? -1 : 1) * sizes[bits % ET_COUNT(sizes)];
}

static double position(uint64_t bits, double uniform, double bins) {
    switch (bits % 6) {
    case 0: return -1;
    case 1: return bins;
    case 2: return floor(uniform * bins);
    default: return uniform * bins;
    }
}

static float element(const op_case *one, const operand *in, uint64_t key, uint64_t i) {
    const et_columns *columns = one->attrs;
    uint64_t bits = et_random_bits(key + 1, i);
    double uniform = et_random_uniform(key, i);
    switch (in->content) {
    case OFF_KINKS: return (float)(((double)(bits % 64) - 32 + 0.2 + 0.6 * uniform) / 4);
    case POSITIVE: return (float)(0.25 + uniform);
    case FAR_FROM_ZERO: return (float)(100 + et_random_normal(key, i));
    case EXTREME: return (float)extreme(bits);
    case ROUNDING_EDGES: return rounding_edge(bits);
    case ZERO_OR_ONE: return (float)(bits & 1);
    case MOSTLY_ZERO: return bits % 4 ? 0 : (float)et_random_normal(key, i);
    case CLASSES: return (float)(bits % (uint64_t)in->number);
    case IDS: return (float)(bits % (uint64_t)columns->sizes[i % (uint64_t)columns->count]);
    case POSITIONS:
        return (float)position(bits, uniform, (double)columns->sizes[i % (uint64_t)columns->count]);
    default: return (float)et_random_normal(key, i);
    }
}

static void fill(const op_case *one, const operand *in, uint64_t key, void *data) {
    memset(data, 0, et_bytes(&in->shape));
    if (in->given) {
        memcpy(data, in->given, et_bytes(&in->shape));
    } else if (in->content == DRAW) {
        *(et_draw *)data = (et_draw){key, 5};
    } else if (in->content == UPDATE_STATE) {
        ((et_update_state *)data)->learning_rate = 0.125;
        ((et_update_state *)data)->step = in->number;
    } else {
        for (int64_t i = 0; i < et_elements(&in->shape); i++) {
            float value = element(one, in, key, (uint64_t)i);
            if (in->shape.dtype == ET_F32) ((float *)data)[i] = value;
            if (in->shape.dtype == ET_I32) ((int32_t *)data)[i] = (int32_t)value;
            if (in->shape.dtype == ET_BF16) ((uint16_t *)data)[i] = et_bf16_from_float(value);
        }
    }
}

static et_place place_of(const trial *t, int tensor) {
    return (et_place){SLOT_IMAGE, t->tensors[tensor].offset};
}

static const et_node *add_op(et_graph *graph, const trial *t) {
    et_value inputs[MAX_INPUTS] = {ET_NO_VALUE};
    int count = 0;
    for (int i = 0; i < MAX_INPUTS; i++) {
        if (!t->one->in[i].shape.rank) continue;
        inputs[i] = et_graph_input(graph, t->one->in[i].shape, place_of(t, i));
        count = i + 1;
    }
    return et_graph_add(graph, t->one->op, t->one->attrs, inputs, count);
}

static void add_backward_pass(et_graph *graph, const trial *t, et_node node) {
    et_value dy = et_graph_input(graph, t->tensors[OUTPUT_GRADIENT].shape, place_of(t, OUTPUT_GRADIENT));
    et_value *gradients = et_graph_alloc(graph, (size_t)graph->value_count, sizeof *gradients);
    if (!gradients) return;
    gradients[node.outputs[0]] = dy;
    et_graph_differentiate(graph, gradients);
    for (int i = 0; i < MAX_INPUTS; i++) {
        if (!t->tensors[FIRST_GRADIENT + i].shape.rank) continue;
        /* A copy, since a gradient may be dy itself. */
        et_value copy = ET_APPLY(graph, &et_op_concat, NULL, gradients[node.inputs[i]]);
        et_graph_output(graph, copy, place_of(t, FIRST_GRADIENT + i));
    }
}

static void find_shapes(trial *t) {
    et_error err;
    et_graph *graph;
    assert_ok(et_graph_new(&graph, &err));
    const et_node *node = add_op(graph, t);
    assert_ok(et_graph_status(graph, &err));
    for (int i = 0; i < ET_MAX_OUTPUTS; i++)
        t->tensors[FIRST_OUTPUT + i] = (placed){*et_shape_of(graph, node->outputs[i]), .written = true};
    et_graph_free(graph);
    if (t->backward) t->tensors[OUTPUT_GRADIENT].shape = t->tensors[FIRST_OUTPUT].shape;
    for (int i = 0; i < MAX_INPUTS; i++) {
        const operand *in = &t->one->in[i];
        t->tensors[i] = (placed){in->shape, .written = t->one->op->updates & ET_INPUT(i)};
        if (t->backward && in->content <= OFF_KINKS)
            t->tensors[FIRST_GRADIENT + i] = (placed){in->shape, .written = true};
    }
}

static void name_trial(trial *t) {
    char *next = t->name + sprintf(t->name, "%s", t->one->op->name);
    for (const operand *in = t->one->in; in < t->one->in + MAX_INPUTS; in++)
        for (int d = 0; d < in->shape.rank; d++)
            next += sprintf(next, "%c%d", d ? 'x' : ' ', (int)in->shape.dims[d]);
    if (t->one->op->attrs_size)
        sprintf(next, " (attrs start with %d)", *(const unsigned char *)t->one->attrs);
}

void trial_open(trial *t, const op_case *one, bool backward) {
    *t = (trial){.one = one, .backward = backward, .bytes = GUARD_BYTES};
    name_trial(t);
    find_shapes(t);
    for (placed *tensor = t->tensors; tensor < t->tensors + MAX_TENSORS; tensor++) {
        tensor->offset = t->bytes;
        if (tensor->shape.rank) t->bytes += et_align(et_bytes(&tensor->shape)) + GUARD_BYTES;
    }
    t->image = malloc(t->bytes);
    if (!t->image) fail_now("out of memory");
    fill_with_junk(t->image, t->bytes);
    for (int i = 0; i < MAX_INPUTS; i++)
        fill(one, &one->in[i], et_random_bits(1, (uint64_t)i), t->image + t->tensors[i].offset);
    fill(one, &(operand){.shape = t->tensors[OUTPUT_GRADIENT].shape}, 2,
         t->image + t->tensors[OUTPUT_GRADIENT].offset);
}

void trial_close(trial *t) {
    free(t->image);
}

et_status trial_plan(et_plan **out, const trial *t, et_device *device, et_error *err) {
    et_graph *graph;
    ET_TRY(et_graph_new(&graph, err));
    et_node node = *add_op(graph, t);
    for (int i = 0; i < ET_MAX_OUTPUTS; i++)
        if (node.outputs[i] != ET_NO_VALUE)
            et_graph_output(graph, node.outputs[i], place_of(t, FIRST_OUTPUT + i));
    if (t->backward) add_backward_pass(graph, t, node);
    ET_TRY(et_plan_new(out, device, graph, err));
    for (int n = 0; n < (*out)->step_count; n++) (*out)->steps[n].threads = device->info.threads;
    return ET_OK;
}

et_status trial_try(char **out, const trial *t, et_device *device, et_plan *plan, et_error *err) {
    et_buffer *slots[ET_MAX_SLOTS] = {0};
    ET_TRY(et_buffer_new(&slots[SLOT_IMAGE], device, t->bytes, err));
    et_buffer_write(slots[SLOT_IMAGE], 0, t->image, t->bytes);
    fill_with_junk(device->arena->data, device->arena->bytes);
    et_status status = et_plan_run(plan, slots, NULL, err);
    *out = status == ET_OK ? malloc(t->bytes) : NULL;
    if (*out) et_buffer_read(slots[SLOT_IMAGE], 0, *out, t->bytes);
    et_buffer_free(slots[SLOT_IMAGE]);
    return status == ET_OK && !*out ? et_fail_memory(err) : status;
}

static void assert_only_results_changed(const trial *t, const char *after, const et_device_info *device) {
    size_t from = 0;
    for (int i = 0; i <= MAX_TENSORS; i++) {
        if (i < MAX_TENSORS && !t->tensors[i].written) continue;
        size_t to = i < MAX_TENSORS ? t->tensors[i].offset : t->bytes;
        if (memcmp(after + from, t->image + from, to - from) != 0)
            fail_now("%s, %s on %d threads: an input or a guard before tensor %d changed", t->name,
                     device->isa, device->threads, i);
        if (i < MAX_TENSORS) from = to + et_bytes(&t->tensors[i].shape);
    }
}

char *trial_run(const trial *t, et_device *device) {
    et_error err;
    et_plan *plan;
    char *after;
    if (trial_plan(&plan, t, device, &err) != ET_OK || trial_try(&after, t, device, plan, &err) != ET_OK)
        fail_now("%s: %s", t->name, err.message);
    assert_only_results_changed(t, after, &device->info);
    et_plan_free(plan);
    et_device_free(device);
    return after;
}

static double result_at(const trial *t, const char *image, const placed *tensor, int64_t i) {
    const char *data = image + tensor->offset;
    if (tensor->shape.dtype == ET_I32) return ((const int32_t *)data)[i];
    bool narrow = tensor->shape.dtype == ET_BF16;
    if (((const uint16_t *)data)[narrow ? i : 2 * i + 1] == JUNK)
        fail_now("%s: element %d of tensor %d was not written", t->name, (int)i, (int)(tensor - t->tensors));
    return narrow ? et_float_from_bf16(((const uint16_t *)data)[i]) : ((const float *)data)[i];
}

void assert_results_near(const trial *t, const char *actual, const char *expected, double tolerance,
                         const char *setting) {
    bool may_be_nan = t->one->in[0].content == ROUNDING_EDGES;
    for (const placed *tensor = t->tensors; tensor < t->tensors + MAX_TENSORS; tensor++) {
        for (int64_t i = 0, count = tensor->written ? et_elements(&tensor->shape) : 0; i < count; i++) {
            double got = result_at(t, actual, tensor, i), wanted = result_at(t, expected, tensor, i);
            if (got == wanted || (may_be_nan && isnan(got) && isnan(wanted))) continue;
            if (!(fabs(got - wanted) <= tolerance * (1 + fabs(wanted))))
                fail_now("%s, %s: element %d of tensor %d is %.9g, not %.9g", t->name, setting, (int)i,
                         (int)(tensor - t->tensors), got, wanted);
        }
    }
}
