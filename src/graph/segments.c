/* While the backward pass is in a segment, the arena holds what earlier segments passed on, what this one
 * stores for its gradients, and the gradients around one node. For a bound on that sum, dynamic programming
 * finds the cuts that pass on the least; bisection finds the lowest bound that has any. */
#include "graph/segments.h"

#include "graph/op.h"

#define UNREACHED SIZE_MAX

typedef struct {
    size_t bytes;      /* 0 outside the arena */
    int last_reader;   /* in the forward pass */
    bool is_stored;    /* the backward pass reads it */
    bool must_be_kept; /* it cannot be made again, or is too small to be worth that */
} use;

/* The best way to end a segment before some node. */
typedef struct {
    size_t kept; /* by this segment and all before it */
    int start;
} cut;

typedef struct {
    const et_node *nodes;
    int count; /* of the forward pass */
    use *uses;
    size_t *working; /* [count]: the gradients of a node's results and inputs */
    cut *cuts;       /* [count + 1] */
} chain;

static void describe_node(chain *forward, const et_graph *graph, int n) {
    const size_t negligible_share = 16;
    const et_node *node = &graph->nodes[n];
    for (int i = 0; i < node->input_count; i++) {
        forward->uses[node->inputs[i]].last_reader = n;
        forward->working[n] += forward->uses[node->inputs[i]].bytes;
    }
    for (int i = 0; i < ET_MAX_OUTPUTS; i++) {
        const et_value_info *info = &graph->values[node->outputs[i]];
        use *result = &forward->uses[node->outputs[i]];
        result->bytes = info->place.slot == ET_SLOT_ARENA ? et_bytes(&info->shape) : 0;
        result->must_be_kept =
            node->op->updates || result->bytes * negligible_share <= forward->uses[node->outputs[0]].bytes;
    }
    forward->working[n] += forward->uses[node->outputs[0]].bytes;
}

static bool is_kept(const use *value, int end) {
    return value->must_be_kept || value->last_reader >= end;
}

/* The last segment is not run again, so it starts as early as it can. */
static void end_segment(chain *forward, int end, size_t bound) {
    size_t kept = 0, stored = 0, working = 0;
    cut *best = &forward->cuts[end];
    best->kept = UNREACHED;
    for (int start = end - 1; start >= 0 && stored + working <= bound; start--) {
        for (int i = 0; i < ET_MAX_OUTPUTS; i++) {
            const use *result = &forward->uses[forward->nodes[start].outputs[i]];
            kept += is_kept(result, end) ? result->bytes : 0;
            stored += result->is_stored ? result->bytes : 0;
        }
        working = ET_MAX(working, forward->working[start]);
        size_t before = forward->cuts[start].kept;
        if (before == UNREACHED || before + stored + working > bound) continue;
        if (before + kept < best->kept || end == forward->count) *best = (cut){before + kept, start};
    }
}

static bool cut_within(chain *forward, size_t bound) {
    for (int end = 1; end <= forward->count; end++) end_segment(forward, end, bound);
    return forward->cuts[forward->count].kept != UNREACHED;
}

/* The bound is approached from below: a loose one allows long segments, which take quadratic time. */
static void cut_tightly(chain *forward) {
    const size_t precision = 64;
    size_t low = 0, high = 1;
    for (int n = 0; n < forward->count; n++) high = ET_MAX(high, forward->working[n]);
    for (; !cut_within(forward, high); high *= 2) low = high;
    while (high - low > high / precision + 1) {
        size_t middle = low + (high - low) / 2;
        *(cut_within(forward, middle) ? &high : &low) = middle;
    }
    cut_within(forward, high);
}

const bool *et_choose_segments(et_graph *graph) {
    chain forward = {.nodes = graph->nodes};
    while (forward.count < graph->node_count && !graph->nodes[forward.count].backward) forward.count++;
    forward.uses = et_graph_alloc(graph, (size_t)graph->value_count, sizeof *forward.uses);
    forward.working = et_graph_alloc(graph, (size_t)forward.count, sizeof *forward.working);
    forward.cuts = et_graph_alloc(graph, (size_t)forward.count + 1, sizeof *forward.cuts);
    bool *dropped = et_graph_alloc(graph, (size_t)graph->value_count, sizeof *dropped);
    if (graph->status != ET_OK) return NULL;

    for (int n = 0; n < forward.count; n++) describe_node(&forward, graph, n);
    for (const et_node *node = graph->nodes + forward.count; node < graph->nodes + graph->node_count; node++)
        for (int i = 0; i < node->input_count; i++) forward.uses[node->inputs[i]].is_stored = true;
    cut_tightly(&forward);
    for (int end = forward.cuts[forward.count].start; end > 0; end = forward.cuts[end].start)
        for (int n = forward.cuts[end].start; n < end; n++)
            for (int i = 0; i < ET_MAX_OUTPUTS; i++)
                dropped[graph->nodes[n].outputs[i]] =
                    !is_kept(&forward.uses[graph->nodes[n].outputs[i]], end);
    return dropped;
}
