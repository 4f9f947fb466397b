/* The ops of two-dimensional convolution: each becomes sweeps, which go to the method that suits them. */
#include "graph/ops/convolution.h"

#include "backend/cpu/kernels/patches.h"
#include "backend/cpu/kernels/winograd.h"

/* ---- From calls to sweeps ---- */

static sweep_axis forward_axis(et_sliding sliding, int64_t inputs, int64_t outputs, int64_t taps,
                               int64_t tap_floats) {
    return (sweep_axis){inputs,
                        outputs,
                        taps,
                        -sliding.before,
                        sliding.stride,
                        sliding.dilation,
                        .weight_step = tap_floats,
                        .place_step = 1,
                        .places = outputs};
}

static sweep forward_sweep(et_convolution c) {
    int64_t tap_floats = c.channels * c.filters;
    return (sweep){c.batch, c.channels, c.filters,
                   .down = forward_axis(c.down, c.x_height, c.y_height, c.w_height, c.w_width * tap_floats),
                   .across = forward_axis(c.across, c.x_width, c.y_width, c.w_width, tap_floats)};
}

/* The adjoint, for the inputs of `forward` from `phase` on, a stride apart. It takes the taps backwards. */
static sweep_axis adjoint_axis(sweep_axis forward, int64_t phase) {
    sweep_axis axis = {.inputs = forward.outputs,
                       .outputs = (forward.inputs - phase + forward.stride - 1) / forward.stride,
                       .stride = 1,
                       .dilation = 1,
                       .first_place = phase,
                       .place_step = forward.stride,
                       .places = forward.inputs};
    for (int64_t tap = forward.taps - 1; tap >= 0; tap--) {
        int64_t distance = phase - forward.origin - tap * forward.dilation;
        if (distance % forward.stride) continue;
        if (axis.taps == 0) {
            axis.origin = distance / forward.stride;
            axis.first_weight = tap * forward.weight_step;
        } else if (axis.taps == 1) {
            axis.dilation = distance / forward.stride - axis.origin;
            axis.weight_step = tap * forward.weight_step - axis.first_weight;
        }
        axis.taps++;
    }
    return axis;
}

/* The call's sweep number `index`. False after the last. */
typedef bool sweeps(const et_call *call, int64_t index, sweep *out);

static epilogue epilogue_of(const et_call *call) {
    const et_convolve_attrs *attrs = call->attrs;
    return (epilogue){.bias = call->in[2].data,
                      .relu = attrs->relu,
                      .gate = call->input_count > 3 ? call->in[3].data : NULL,
                      .gate_scale = attrs->gate_scale};
}

static void attach_tensors(sweep *s, const et_call *call) {
    s->x = call->in[0].data;
    s->w = call->in[1].data;
    s->y = call->out[0].data;
    s->after = epilogue_of(call);
}

static bool forward_sweeps(const et_call *call, int64_t index, sweep *out) {
    *out = forward_sweep(et_convolve_sizes(call));
    attach_tensors(out, call);
    return index == 0;
}

static bool adjoint_sweeps(const et_call *call, int64_t index, sweep *out) {
    sweep forward = forward_sweep(et_convolve_transposed_sizes(call));
    int64_t down = ET_MIN(forward.down.stride, forward.down.inputs);
    int64_t across = ET_MIN(forward.across.stride, forward.across.inputs);
    *out = (sweep){forward.batch,
                   forward.filters,
                   forward.channels,
                   adjoint_axis(forward.down, index / across),
                   adjoint_axis(forward.across, index % across),
                   .adjoint = true};
    attach_tensors(out, call);
    return index < down * across;
}

/* ---- Running them. One that suits Winograd's method is its call's only sweep. ---- */

static const char *method_for(const sweep *s) {
    return suits_winograd(s) ? ET_WINOGRAD : "patches";
}

static void run_sweeps(sweeps *get, const et_call *call, et_worker worker, float *scratch) {
    sweep s;
    if (get(call, 0, &s) && suits_winograd(&s)) {
        sweep_by_winograd(&s, call->workspace, worker, scratch);
        return;
    }
    for (int64_t i = 0, at = 0; get(call, i, &s); i++, at += patch_weights_floats(&s))
        pack_patch_weights(&s, worker, call->workspace + at);
    et_team_wait(worker);
    for (int64_t i = 0, at = 0; get(call, i, &s); i++, at += patch_weights_floats(&s))
        sweep_by_patches(&s, call->workspace + at, worker, scratch);
}

static size_t sweeps_scratch(sweeps *get, const et_call *call) {
    sweep s;
    get(call, 0, &s);
    return suits_winograd(&s) ? winograd_scratch(&s) : patches_scratch(&s);
}

static size_t sweeps_workspace(sweeps *get, const et_call *call) {
    sweep s;
    size_t floats = 0;
    for (int64_t i = 0; get(call, i, &s); i++)
        floats += suits_winograd(&s) ? winograd_workspace(&s) : (size_t)patch_weights_floats(&s);
    return floats;
}

static const char *sweeps_method(sweeps *get, const et_call *call) {
    sweep s;
    get(call, 0, &s);
    return method_for(&s);
}

KERNEL(forward) {
    run_sweeps(forward_sweeps, call, worker, scratch);
}

static size_t forward_scratch(const et_call *call) {
    return sweeps_scratch(forward_sweeps, call);
}

static size_t forward_workspace(const et_call *call) {
    return sweeps_workspace(forward_sweeps, call);
}

static const char *forward_method(const et_call *call) {
    return sweeps_method(forward_sweeps, call);
}

KERNEL(adjoint) {
    run_sweeps(adjoint_sweeps, call, worker, scratch);
}

static size_t adjoint_scratch(const et_call *call) {
    return sweeps_scratch(adjoint_sweeps, call);
}

static size_t adjoint_workspace(const et_call *call) {
    return sweeps_workspace(adjoint_sweeps, call);
}

static const char *adjoint_method(const et_call *call) {
    return sweeps_method(adjoint_sweeps, call);
}

KERNEL(finish) {
    const et_shape *shape = &call->out[0].shape;
    const epilogue after = epilogue_of(call);
    const et_product p = {.n = et_width(shape), .c.row = et_width(shape)};
    finish_block(&after, &p, call->out[0].data, 0, et_worker_share(worker, et_height(shape), 1),
                 (et_range){0, p.n});
}

/* ---- The gradient of the weights ---- */

/* A job sums one part of the places for one cell. Parts make up for a want of cells, and follow from the
 * shapes alone. */
typedef struct {
    sweep sweep;
    gradient_layout layout;
    int64_t cells_across, cells, parts;
} gradient_plan;

static gradient_plan plan_gradient(const et_call *call) {
    const int64_t enough_jobs = 16;
    sweep s = forward_sweep(et_convolve_weight_grad_sizes(call));
    s.x = call->in[0].data;
    s.y = call->in[1].data;
    gradient_layout layout = suits_winograd(&s) ? winograd_gradient_layout(&s) : patches_gradient_layout(&s);
    int64_t across = (s.filters + layout.cell_columns - 1) / layout.cell_columns;
    int64_t cells = (layout.rows + layout.cell_rows - 1) / layout.cell_rows * across, parts = 1;
    while (cells * parts < enough_jobs && 2 * parts * layout.least_places <= layout.places) parts *= 2;
    return (gradient_plan){s, layout, across, cells, parts};
}

/* The first part is summed in dw itself, and the others in the workspace. */
KERNEL(weight_grad) {
    const gradient_plan plan = plan_gradient(call);
    const gradient_layout *layout = &plan.layout;
    const int64_t floats = et_elements(&call->out[0].shape);
    float *dw = call->out[0].data;
    et_range jobs = et_worker_share(worker, plan.parts * plan.cells, 1);
    for (int64_t i = jobs.begin; i < jobs.end; i++) {
        int64_t part = i / plan.cells, cell = i % plan.cells;
        gradient_job job = {
            {layout->places * part / plan.parts, layout->places * (part + 1) / plan.parts},
            block_at(cell / plan.cells_across * layout->cell_rows, layout->cell_rows, layout->rows),
            block_at(cell % plan.cells_across * layout->cell_columns, layout->cell_columns,
                     plan.sweep.filters),
            part ? call->workspace + (part - 1) * floats : dw};
        (suits_winograd(&plan.sweep) ? gradient_by_winograd : gradient_by_patches)(&plan.sweep, &job,
                                                                                   scratch);
    }
    if (plan.parts == 1) return;
    et_team_wait(worker);
    et_range share = et_worker_share(worker, floats, LINE);
    for (const float *part = call->workspace; part < call->workspace + (plan.parts - 1) * floats;
         part += floats)
        FOR_VECTORS(i, lanes, share.begin, share.end, { v_add_to(dw + i, v_load(part + i, lanes), lanes); });
}

static size_t weight_grad_scratch(const et_call *call) {
    return plan_gradient(call).layout.scratch_floats;
}

static size_t weight_grad_workspace(const et_call *call) {
    return (size_t)((plan_gradient(call).parts - 1) * et_elements(&call->out[0].shape));
}

static const char *weight_grad_method(const et_call *call) {
    const gradient_plan plan = plan_gradient(call);
    return method_for(&plan.sweep);
}

KERNELS(convolution) = {
    {&et_op_convolve, forward, forward_scratch, .finish = finish, forward_workspace, et_convolve_sizes,
     forward_method},
    {&et_op_convolve_transposed, adjoint, adjoint_scratch, .finish = finish, adjoint_workspace,
     et_convolve_transposed_sizes, adjoint_method},
    {&et_op_convolve_input_grad, adjoint, adjoint_scratch, .finish = finish, adjoint_workspace,
     et_convolve_transposed_sizes, adjoint_method},
    {&et_op_convolve_weight_grad, weight_grad, weight_grad_scratch, .workspace_floats = weight_grad_workspace,
     et_convolve_weight_grad_sizes, weight_grad_method},
    {.op = NULL},
};
