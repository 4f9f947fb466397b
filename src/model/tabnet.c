#include "model/tabnet.h"

#include "graph/ops/gates.h"
#include "model/stack.h"

#include <math.h>

enum {
    MOST_STEPS = 100,
    MOST_BLOCKS = 100
};

#define MASK_KINDS "sparsemax entmax15" /* in the order of et_sparsemax_kind */

typedef struct {
    et_builder *builder;
    const json_t *config;
    const char *layer;
    et_norm norm;
    int64_t groups;               /* of rows, for the ghost norms */
    et_value shared[MOST_BLOCKS]; /* the shared blocks' weights */
} tabnet;

static int64_t count_groups(const et_builder *builder, const json_t *config) {
    if (!builder->training || !et_is_chosen(config, "bn_virtual_bs")) return 1;
    int64_t most = et_get_int(config, "bn_virtual_bs");
    return ET_MIN((builder->rows + most - 1) / most, builder->rows / 2);
}

static et_value weight_for(et_builder *builder, et_value x, int64_t width) {
    int64_t inputs = et_build_width(builder, x);
    return et_build_weight(builder, (et_weight){"weight", ET_SHAPE(ET_F32, inputs, width),
                                                ET_INIT_FAN_IN_UNIFORM, .fan_in = inputs});
}

static et_value normed_map(const tabnet *net, et_value x, et_value weight) {
    x = ET_APPLY(net->builder->graph, &et_op_dense, NULL, x, weight);
    return et_build_ghost_norm(net->builder, x, net->norm, net->groups);
}

/* To [rows, output_size + size]. Step 0 only prepares the first mask. */
static et_value transform(tabnet *net, int step, et_value x) {
    et_builder *builder = net->builder;
    int64_t width = 2 * (et_get_int(net->config, "output_size") + et_get_int(net->config, "size"));
    for (int block = 0; block < et_get_int(net->config, "num_total_blocks"); block++) {
        bool is_shared = block < et_get_int(net->config, "num_shared_blocks");
        if (is_shared && step == 0) {
            et_build_layer(builder, "%s.shared.%d", net->layer, block);
            net->shared[block] = weight_for(builder, x, width);
        }
        et_build_layer(builder, "%s.steps.%d.blocks.%d", net->layer, step, block);
        et_value halves = normed_map(net, x, is_shared ? net->shared[block] : weight_for(builder, x, width));
        float scale = block ? (float)M_SQRT1_2 : 1;
        x = ET_APPLY(builder->graph, &et_op_glu, &scale, halves, block ? x : ET_NO_VALUE);
    }
    return x;
}

static et_value multiply(et_graph *graph, et_value x, et_value factor) {
    if (factor == ET_NO_VALUE) return x;
    return ET_APPLY(graph, &et_op_modulate, &(et_modulate_attrs){.slope = 1}, x, factor);
}

static void penalise_entropy(const tabnet *net, et_value mask) {
    et_builder *builder = net->builder;
    float factor = (float)(et_get_real(net->config, "sparsity") / et_get_real(net->config, "num_steps"));
    if (!builder->training || factor == 0) return;
    const et_node *node = ET_NODE(builder->graph, &et_op_entropy, &factor, mask, builder->share);
    et_value loss = et_build_loss_sum(builder, node->outputs[0], mask, node->outputs[1]);
    builder->penalty = et_add(builder->graph, builder->penalty, loss);
}

/* `prior` says how open each input still is; none is fully open. */
static et_value choose_inputs(const tabnet *net, int step, et_value state, et_value prior, int64_t inputs) {
    et_builder *builder = net->builder;
    et_build_layer(builder, "%s.steps.%d.attention", net->layer, step);
    et_value x = et_slice(builder->graph, state, et_get_int(net->config, "output_size"),
                          et_get_int(net->config, "size"));
    et_value scores = multiply(builder->graph, normed_map(net, x, weight_for(builder, x, inputs)), prior);
    et_sparsemax_kind kind = (et_sparsemax_kind)et_get_choice(net->config, "entmax_mode", MASK_KINDS);
    et_value mask = ET_APPLY(builder->graph, &et_op_sparsemax, &kind, scores);
    penalise_entropy(net, mask);
    return mask;
}

static et_value decide(tabnet *net, et_value features) {
    et_graph *graph = net->builder->graph;
    et_modulate_attrs relax = {-1, (float)et_get_real(net->config, "relaxation_factor")};
    et_value state = transform(net, 0, features), prior = ET_NO_VALUE, decision = ET_NO_VALUE;
    for (int step = 1; step <= et_get_int(net->config, "num_steps"); step++) {
        et_value mask = choose_inputs(net, step, state, prior, et_build_width(net->builder, features));
        prior = ET_APPLY(graph, &et_op_modulate, &relax, mask, prior);
        state = transform(net, step, multiply(graph, mask, features));
        et_value part = et_slice(graph, state, 0, et_get_int(net->config, "output_size"));
        decision = et_add(graph, decision, et_build_activation(net->builder, part, ET_RELU, 0));
    }
    return decision;
}

static et_value combine(et_builder *builder, const json_t *config, et_value inputs) {
    int blocks = (int)et_get_int(config, "num_total_blocks"),
        shared = (int)et_get_int(config, "num_shared_blocks");
    if (shared > blocks)
        return et_build_refuse(builder, "num_shared_blocks is %d, more than the %d of num_total_blocks",
                               shared, blocks);
    tabnet net = {
        builder,
        config,
        builder->graph->layer,
        {ET_BATCH_NORM, (float)et_get_real(config, "bn_epsilon"), (float)et_get_real(config, "bn_momentum")},
        .groups = count_groups(builder, config)};
    et_value decision = decide(&net, et_build_norm(builder, inputs, net.norm));
    et_build_layer(builder, "%s.projection", net.layer);
    et_linear projection = {et_get_int(config, "output_size"), ET_INIT_FAN_IN_UNIFORM, ET_INIT_FAN_IN_UNIFORM,
                            .has_bias = true};
    return et_build_activation(builder, et_build_linear(builder, decision, projection), ET_IDENTITY,
                               et_get_real(config, "dropout"));
}

const et_combiner et_tabnet = {
    {.name = "tabnet",
     .help = "Steps that each pick a few of the inputs with a sparse mask, pass them through gated blocks, "
             "and add to a decision.",
     .keys =
         (const et_key[]){
             ET_WIDTH_KEY("size", 32, "How many values a step passes on to choose the next mask."),
             ET_WIDTH_KEY("output_size", 128, "The width of the decision."),
             {"num_steps", ET_KEY_INT, .fallback = "3", .min = 1, .max = MOST_STEPS,
              .help = "How many masks."},
             {"num_total_blocks", ET_KEY_INT, .fallback = "4", .min = 1, .max = MOST_BLOCKS,
              .help = "The gated blocks of each step."},
             {"num_shared_blocks", ET_KEY_INT, .fallback = "2", .max = MOST_BLOCKS,
              .help = "How many of them, from the first, have the same linear map in every step."},
             {"relaxation_factor", ET_KEY_REAL, .fallback = "1.5", .max = 1e3,
              .help = "At 1, an input that a step used fully is closed to later ones; more lets them use it "
                      "again."},
             {"sparsity", ET_KEY_REAL, .fallback = "1e-4", .max = 1e30,
              .help = "The factor of the masks' mean entropy in the training loss."},
             ET_DROPOUT_KEY("dropout", 0.05),
             {"bn_epsilon", ET_KEY_REAL, .fallback = "1e-3", .min = 1e-30, .max = 1e30,
              .help = "Added to the batch norms' variances."},
             {"bn_momentum", ET_KEY_REAL, .fallback = "0.05", .max = 1,
              .help = "How far each step moves the running statistics."},
             {"bn_virtual_bs", ET_KEY_INT, ET_KEY_NULLABLE, "1024", .min = 2, .max = 1e9,
              .help = "The blocks normalise even groups of at most this many rows; null is the whole shard."},
             {"entmax_mode", ET_KEY_CHOICE, .fallback = "sparsemax", .choices = MASK_KINDS,
              .unsupported = "constant adaptive", .help = "What turns scores into a mask."},
             {0}},
     .ignored = "entmax_alpha"},
    .combine = combine,
};
