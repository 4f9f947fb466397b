#include "train/restraint.h"

#include "model/stretches.h"

#include <math.h>

#define LIMIT_FLAGS (ET_KEY_NULLABLE | ET_KEY_ABOVE_MIN)

static const et_schema clipping_schema = {
    .name = "gradient_clipping",
    .help = "Limits on a whole batch's gradient. The norm is applied first.",
    .keys = (const et_key[]){{"clipglobalnorm", ET_KEY_REAL, LIMIT_FLAGS, "0.5", .max = 1e30,
                              .help = "The largest norm of all gradients together."},
                             {"clipnorm", ET_KEY_REAL, LIMIT_FLAGS, .max = 1e30,
                              .help = "The same; the smaller of the two applies."},
                             {"clipvalue", ET_KEY_REAL, LIMIT_FLAGS, .max = 1e30,
                              .help = "The largest size of any one value."},
                             {0}},
};

const et_schema et_restraint_schema = {
    .name = "restraints",
    .keys =
        (const et_key[]){
            {"regularization_type", ET_KEY_CHOICE, ET_KEY_NULLABLE, "l2", .choices = "l1 l2 l1_l2",
             .help = "The penalty: the sum over all trained weights of their sizes, their squares, or both."},
            {"regularization_lambda", ET_KEY_REAL, .fallback = "0", .max = 1e30,
             .help = "The penalty's factor. Reported losses leave it out."},
            {"gradient_clipping", ET_KEY_SECTION, ET_KEY_NULLABLE, .schema = &clipping_schema,
             .help = "Null clips nothing."},
            {0}},
    .idle = ET_IDLE({"regularization_type", "regularization_lambda=0.0"},
                    {"regularization_lambda", "regularization_type=null"}),
};

static float limit(const json_t *clipping, const char *key) {
    return et_is_chosen(clipping, key) ? (float)et_get_real(clipping, key) : INFINITY;
}

static et_penalty_attrs penalty_of(const json_t *trainer) {
    float lambda = et_is_chosen(trainer, "regularization_type")
                       ? (float)et_get_real(trainer, "regularization_lambda")
                       : 0;
    return (et_penalty_attrs){et_text_is(trainer, "regularization_type", "l2") ? 0 : lambda,
                              et_text_is(trainer, "regularization_type", "l1") ? 0 : lambda};
}

static et_value gradient_of(et_graph *graph, const et_stretch *stretch) {
    return et_stretch_values(graph, stretch, (et_place){ET_SLOT_RESULTS, 0});
}

static et_value marks_of(et_graph *graph, const et_stretch *stretch) {
    return et_stretch_marks(graph, stretch, ET_SLOT_RESULTS);
}

static void add_penalty(et_graph *graph, et_penalty_attrs penalty, const et_weights *weights) {
    for (et_stretch stretch = {0}; et_next_stretch(weights, weights->trained_bytes, &stretch);)
        ET_NODE(graph, &et_op_penalise, &penalty,
                et_stretch_values(graph, &stretch, (et_place){ET_SLOT_WEIGHTS, 0}),
                gradient_of(graph, &stretch), marks_of(graph, &stretch));
}

static et_value sum_of_squares(et_graph *graph, const et_weights *weights) {
    et_value sum = ET_NO_VALUE;
    for (et_stretch stretch = {0}; et_next_stretch(weights, weights->trained_bytes, &stretch);) {
        et_value squares = ET_APPLY(graph, &et_op_sum_squares, NULL, gradient_of(graph, &stretch),
                                    marks_of(graph, &stretch));
        sum = et_add(graph, sum, squares);
    }
    return sum;
}

static void add_clipping(et_graph *graph, et_clip_attrs limits, const et_weights *weights) {
    et_value squares = isfinite(limits.norm) ? sum_of_squares(graph, weights) : ET_NO_VALUE;
    for (et_stretch stretch = {0}; et_next_stretch(weights, weights->trained_bytes, &stretch);)
        ET_NODE(graph, &et_op_clip, &limits, gradient_of(graph, &stretch), squares,
                marks_of(graph, &stretch));
}

void et_restraint_build(et_graph *graph, const json_t *trainer, const et_weights *weights) {
    graph->layer = "optimizer";
    et_penalty_attrs penalty = penalty_of(trainer);
    if (penalty.l1 > 0 || penalty.l2 > 0) add_penalty(graph, penalty, weights);

    const json_t *clipping = et_get(trainer, "gradient_clipping");
    et_clip_attrs limits = {fminf(limit(clipping, "clipglobalnorm"), limit(clipping, "clipnorm")),
                            limit(clipping, "clipvalue")};
    if (isfinite(limits.norm) || isfinite(limits.value)) add_clipping(graph, limits, weights);
}
