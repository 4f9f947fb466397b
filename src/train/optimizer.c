#include "train/optimizer.h"

#include "graph/planner.h"
#include "model/stretches.h"

#define WEIGHT_DECAY_KEY(text)                                                                               \
    { "weight_decay", ET_KEY_REAL, .fallback = "0", .max = 1e30, .help = (text) }
#define BETAS_KEY                                                                                            \
    {                                                                                                        \
        "betas", ET_KEY_REAL, ET_KEY_LIST | ET_KEY_BELOW_MAX, "[0.9, 0.999]",                                \
            .max = 1, .help = "The decay of the gradient's mean, and of its square."                         \
    }
#define EPSILON_KEY                                                                                          \
    { "eps", ET_KEY_REAL, .fallback = "1e-8", .min = 1e-30, .max = 1e30, .help = "Added to the denominator." }
#define PULL "Adds this much of each weight to its gradient."

#define ATTRS_MEMBER(name, flops) et_##name##_attrs name;

/* An update's op with its attrs, and how many moments it keeps for each weight. */
typedef struct {
    const et_op *op;
    int moments;
    union {
        ET_OPTIMIZERS(ATTRS_MEMBER)
    } attrs;
    const et_op *lazy_op; /* NULL, or the op for all tables of embeddings */
} update_rule;

/* A variant of the `optimizer` section. */
typedef struct {
    et_schema schema;
    update_rule (*rule)(const json_t *section);
} optimizer;

static update_rule sgd_rule(const json_t *section) {
    et_sgd_attrs attrs = {et_get_real(section, "weight_decay"), et_get_real(section, "momentum"),
                          et_get_real(section, "dampening"), et_get_bool(section, "nesterov")};
    return (update_rule){&et_op_sgd, attrs.momentum > 0, .attrs.sgd = attrs};
}

static const optimizer sgd = {
    {.name = "sgd",
     .help = "Stochastic gradient descent.",
     .keys = (const et_key[]){{"momentum", ET_KEY_REAL, ET_KEY_BELOW_MAX, "0", .max = 1,
                               .help = "The share of the velocity that each step keeps."},
                              {"dampening", ET_KEY_REAL, .fallback = "0", .max = 1,
                               .help = "The share of the gradient that is kept out of the velocity."},
                              {"nesterov", ET_KEY_BOOL, .fallback = "false", .help = "Nesterov's momentum."},
                              WEIGHT_DECAY_KEY(PULL),
                              {0}}},
    sgd_rule,
};

static update_rule adam_rule(const json_t *section) {
    const json_t *betas = et_get(section, "betas");
    et_adam_attrs attrs = {et_get_real(section, "weight_decay"), json_number_value(json_array_get(betas, 0)),
                           json_number_value(json_array_get(betas, 1)),
                           .epsilon = et_get_real(section, "eps")};
    return (update_rule){&et_op_adam, 2 + et_get_bool(section, "amsgrad"), .attrs.adam = attrs};
}

static const optimizer adam = {
    {.name = "adam",
     .help = "Adam.",
     .keys = (const et_key[]){BETAS_KEY,
                              EPSILON_KEY,
                              {"amsgrad", ET_KEY_BOOL, .fallback = "false",
                               .help = "Divides by the largest square so far."},
                              WEIGHT_DECAY_KEY(PULL),
                              {0}}},
    adam_rule,
};

static update_rule adamw_rule(const json_t *section) {
    update_rule rule = adam_rule(section);
    rule.attrs.adam.decoupled = true;
    return rule;
}

static const optimizer adamw = {
    {.name = "adamw",
     .help = "Adam with weight decay kept apart from the gradient.",
     .keys =
         (const et_key[]){WEIGHT_DECAY_KEY("Each step shrinks the weights by this, times the rate."), {0}},
     .includes = ET_SCHEMAS(&adam.schema)},
    adamw_rule,
};

static update_rule sparse_adam_rule(const json_t *section) {
    update_rule rule = adam_rule(section);
    rule.lazy_op = &et_op_sparse_adam;
    return rule;
}

static const optimizer sparse_adam = {
    {.name = "sparse_adam",
     .help =
         "Lazy Adam: in a table of embeddings, only the rows that a batch looks up change, by the rule of "
         "SparseAdam. Other weights follow Adam.",
     .keys = (const et_key[]){BETAS_KEY, EPSILON_KEY, {0}}},
    sparse_adam_rule,
};

static update_rule rmsprop_rule(const json_t *section) {
    et_rmsprop_attrs attrs = {et_get_real(section, "weight_decay"), et_get_real(section, "alpha"),
                              et_get_real(section, "eps"), et_get_real(section, "momentum"),
                              et_get_bool(section, "centered")};
    return (update_rule){&et_op_rmsprop, 1 + attrs.centered + (attrs.momentum > 0), .attrs.rmsprop = attrs};
}

static const optimizer rmsprop = {
    {.name = "rmsprop",
     .help = "RMSprop.",
     .keys = (const et_key[]){{"alpha", ET_KEY_REAL, ET_KEY_BELOW_MAX, "0.99", .max = 1,
                               .help = "The decay of the gradient's square."},
                              {"momentum", ET_KEY_REAL, ET_KEY_BELOW_MAX, "0", .max = 1,
                               .help = "The share of the velocity that each step keeps."},
                              EPSILON_KEY,
                              {"centered", ET_KEY_BOOL, .fallback = "false",
                               .help = "Divides by the gradient's deviation, not its root mean square."},
                              WEIGHT_DECAY_KEY(PULL),
                              {0}}},
    rmsprop_rule,
};

static update_rule adagrad_rule(const json_t *section) {
    et_adagrad_attrs attrs = {et_get_real(section, "weight_decay"), et_get_real(section, "lr_decay"),
                              et_get_real(section, "initial_accumulator_value"), et_get_real(section, "eps")};
    return (update_rule){&et_op_adagrad, 1, .attrs.adagrad = attrs};
}

static const optimizer adagrad = {
    {.name = "adagrad",
     .help = "Adagrad.",
     .keys = (const et_key[]){{"initial_accumulator_value", ET_KEY_REAL, .fallback = "0", .max = 1e30,
                               .help = "Where the sum of squares starts."},
                              {"lr_decay", ET_KEY_REAL, .fallback = "0", .max = 1e30,
                               .help = "The rate is divided by 1 plus this times the steps done."},
                              {"eps", ET_KEY_REAL, .fallback = "1e-10", .min = 1e-30, .max = 1e30,
                               .help = "Added to the denominator."},
                              WEIGHT_DECAY_KEY(PULL),
                              {0}}},
    adagrad_rule,
};

const et_schema et_optimizer_schema = {
    .name = "optimizer",
    .help = "The update rules are PyTorch's.",
    .variants = ET_SCHEMAS(&adam.schema, &adamw.schema, &sparse_adam.schema, &sgd.schema, &rmsprop.schema,
                           &adagrad.schema),
    .default_variant = "adam",
    .unsupported_variants = "adadelta adamax nadam radam lbfgs adafactor schedule_free_adamw "
                            "muon soap lamb lars lion ftrl",
    .ignored = "lr",
};

static update_rule rule_of(const json_t *section) {
    return ((const optimizer *)et_variant_of(&et_optimizer_schema, section))->rule(section);
}

et_status et_optimizer_check(const et_config *config, const json_t *section, et_error *err) {
    const json_t *betas = et_get(section, "betas");
    bool has_momentum = et_get_real(section, "momentum") > 0,
         dampened = et_get_real(section, "dampening") > 0;
    if (betas && json_array_size(betas) != 2)
        return et_config_fail(config, section, "betas", err, "expected two numbers, found %zu",
                              json_array_size(betas));
    if (et_get_bool(section, "nesterov") && (!has_momentum || dampened))
        return et_config_fail(config, section, "nesterov", err, "it needs a momentum, and no dampening");
    if (dampened && !has_momentum)
        return et_config_fail(config, section, "dampening", err, "it needs a momentum");
    return ET_OK;
}

/* A small table is cleared faster than it is given ops of its own. */
void et_optimizer_choose_tables(const json_t *section, et_weights *weights) {
    const int64_t large_table = 1 << 15; /* values */
    et_weights_make_sparse(weights, rule_of(section).lazy_op ? 0 : large_table);
}

static size_t moment_offset(const et_weights *weights, int moment) {
    return et_align(sizeof(et_update_state)) + (size_t)moment * weights->trained_bytes;
}

size_t et_optimizer_bytes(const json_t *section, const et_weights *weights) {
    return moment_offset(weights, rule_of(section).moments);
}

static void add_update(et_graph *graph, const update_rule *rule, const et_weights *weights,
                       const et_stretch *stretch) {
    et_value inputs[ET_UPDATE_MARKS + 1] = {ET_NO_VALUE};
    inputs[ET_UPDATE_GRADIENT] = et_stretch_values(graph, stretch, (et_place){ET_SLOT_RESULTS, 0});
    inputs[ET_UPDATE_STATE] = et_graph_input(graph, ET_UPDATE_STATE_SHAPE, (et_place){ET_SLOT_OPTIMIZER, 0});
    inputs[ET_UPDATE_WEIGHTS] = et_stretch_values(graph, stretch, (et_place){ET_SLOT_WEIGHTS, 0});
    for (int m = 0; m < rule->moments; m++)
        inputs[ET_UPDATE_MOMENTS + m] =
            et_stretch_values(graph, stretch, (et_place){ET_SLOT_OPTIMIZER, moment_offset(weights, m)});
    inputs[ET_UPDATE_MARKS] = et_stretch_marks(graph, stretch, ET_SLOT_RESULTS);
    const et_op *op = stretch->owner && rule->lazy_op ? rule->lazy_op : rule->op;
    et_graph_add(graph, op, &rule->attrs, inputs, ET_COUNT(inputs));
}

void et_optimizer_build(et_graph *graph, const json_t *section, const et_weights *weights) {
    update_rule rule = rule_of(section);
    graph->layer = "optimizer";
    for (et_stretch stretch = {0}; et_next_stretch(weights, weights->trained_bytes, &stretch);)
        add_update(graph, &rule, weights, &stretch);

    for (const et_weight *weight = weights->items; weight < weights->items + weights->count; weight++) {
        if (!weight->is_statistic) continue;
        et_value batch = et_graph_input(graph, weight->shape, (et_place){ET_SLOT_RESULTS, weight->offset});
        et_value running = et_graph_input(graph, weight->shape, (et_place){ET_SLOT_WEIGHTS, weight->offset});
        ET_NODE(graph, &et_op_blend, (&(et_blend_attrs){1 - weight->momentum, weight->momentum}), batch,
                running);
    }
}
