/* Attention to states whose keys and values are never made. With keys S Wk and values S Wv, a head's scores
 * are (q Wk') S' and its result is (weights S) Wv. So a step projects its few queries instead of the many
 * states, and all its layers read the same states, which stay in the last cache. */
#include "backend/cpu/kernels/multiply.h"
#include "graph/ops/cache.h"

enum {
    BLOCK = 24, /* states that are scored, and then weighed while they are near */
    GROUP = 4,  /* heads in a tile */
    SPAN = 3    /* its other side: states when scoring, and vectors when weighing */
};

/* Some heads of one hypothesis, at one block of states. */
typedef struct {
    const float *states[BLOCK]; /* past `count` they repeat the last */
    int64_t count, depth;
    const float *queries; /* [heads, depth] */
    float *sums;          /* [heads, depth] */
    float weights[GROUP][BLOCK];
    const char *ahead; /* in the memory after the block, which is fetched at an even pace */
    int64_t pace;
} pass;

/* A head's softmax so far. */
typedef struct {
    float largest, total;
} running;

INLINE void score_tile(pass *p, int64_t first, const int heads) {
    const float *const *states = p->states + first;
    const char *ahead = p->ahead;
    vf dots[GROUP][SPAN] = {0};
    FOR_VECTORS(k, lanes, 0, p->depth, {
        __builtin_prefetch(ahead += p->pace, 0, 2);
        vf state[SPAN];
        for (int j = 0; j < SPAN; j++) state[j] = v_load(states[j] + k, lanes);
        for (int h = 0; h < heads; h++) {
            vf query = v_load(p->queries + h * p->depth + k, lanes);
            for (int j = 0; j < SPAN; j++) dots[h][j] = v_fma(query, state[j], dots[h][j]);
        }
    });
    for (int h = 0; h < heads; h++)
        for (int j = 0; j < SPAN; j++) p->weights[h][first + j] = v_sum(dots[h][j]);
    p->ahead = ahead;
}

/* Turns a head's scores into weights relative to the largest so far, and brings its sums to that scale. */
static void soften(pass *p, int64_t head, running *so_far, float scale) {
    float *weights = p->weights[head], *sums = p->sums + head * p->depth, largest = so_far->largest;
    for (int64_t j = 0; j < p->count; j++) largest = ET_MAX(weights[j], largest);
    if (largest > so_far->largest) {
        float shrink = expf((so_far->largest - largest) * scale);
        FOR_VECTORS(k, lanes, 0, p->depth, { v_store(sums + k, v_load(sums + k, lanes) * shrink, lanes); });
        *so_far = (running){largest, so_far->total * shrink};
    }
    vf total = {0};
    FOR_VECTORS(j, lanes, 0, p->count, {
        vf weight = v_where(v_first(lanes), v_exp((v_load(weights + j, lanes) - largest) * scale));
        v_store(weights + j, weight, lanes);
        total += weight;
    });
    so_far->total += v_sum(total);
}

INLINE void weigh_tile(pass *p, int64_t first, const int heads, const int vectors, int64_t lanes) {
    const char *ahead = p->ahead;
    float *to = p->sums + first;
    const int64_t depth = p->depth;
    vf sums[GROUP][SPAN];
    for (int h = 0; h < heads; h++)
        for (int64_t v = 0; v < vectors; v++) sums[h][v] = v_load(to + h * depth + v * LANES, lanes);
    for (int64_t j = 0; j < p->count; j++) {
        __builtin_prefetch(ahead += p->pace, 0, 2);
        vf state[SPAN];
        for (int64_t v = 0; v < vectors; v++) state[v] = v_load(p->states[j] + first + v * LANES, lanes);
        for (int h = 0; h < heads; h++)
            for (int v = 0; v < vectors; v++)
                sums[h][v] = v_fma(v_splat(p->weights[h][j]), state[v], sums[h][v]);
    }
    for (int h = 0; h < heads; h++)
        for (int64_t v = 0; v < vectors; v++) v_store(to + h * depth + v * LANES, sums[h][v], lanes);
    p->ahead = ahead;
}

INLINE void attend_block(pass *p, running *so_far, float scale, const int heads) {
    const int64_t span = (int64_t)SPAN * LANES, whole = p->depth / span * span;
    for (int64_t j = 0; j < p->count; j += SPAN) score_tile(p, j, heads);
    for (int h = 0; h < heads; h++) soften(p, h, so_far + h, scale);
    for (int64_t k = 0; k < whole; k += span) weigh_tile(p, k, heads, SPAN, LANES);
    FOR_VECTORS(k, lanes, whole, p->depth, { weigh_tile(p, k, heads, 1, lanes); });
}

static int64_t heads_of(const et_call *call) {
    return ((const et_attend_cached_attrs *)call->attrs)->heads;
}

/* Replaces a hypothesis's projected `queries` [heads, depth] with its heads' weighted means of the states. */
static void attend_row(const et_call *call, int64_t row, float *queries, float *scratch) {
    const int64_t heads = heads_of(call), depth = et_width(&call->in[1].shape);
    const int64_t longest = et_width(&call->in[2].shape), groups = (heads + GROUP - 1) / GROUP;
    const int32_t *list = (const int32_t *)call->in[2].data + row * longest;
    const int64_t length = et_list_length(list, longest);
    const float scale = et_cached_scale(call), *states = call->in[1].data;
    float *sums = memset(scratch, 0, (size_t)(heads * depth) * sizeof *sums);
    running *so_far = (running *)(sums + heads * depth);
    for (int64_t h = 0; h < heads; h++) so_far[h] = (running){-INFINITY, 0};
    pass p = {.depth = depth, .pace = SPAN * (int64_t)sizeof(vf) / (2 * groups)};
    for (int64_t first = 0; first < length; first += BLOCK) {
        p.count = ET_MIN(BLOCK, length - first);
        for (int64_t j = 0; j < BLOCK; j++)
            p.states[j] = states + list[ET_MIN(first + j, length - 1)] * depth;
        p.ahead = (const char *)(p.states[BLOCK - 1] + depth);
        for (int64_t h = 0; h < heads; h += GROUP) {
            p.queries = queries + h * depth;
            p.sums = sums + h * depth;
            switch (heads - h) {
            case 1: attend_block(&p, so_far + h, scale, 1); break;
            case 2: attend_block(&p, so_far + h, scale, 2); break;
            case 3: attend_block(&p, so_far + h, scale, 3); break;
            default: attend_block(&p, so_far + h, scale, GROUP);
            }
        }
    }
    for (int64_t h = 0; h < heads; h++) {
        float factor = 1 / so_far[h].total;
        FOR_VECTORS(k, lanes, h * depth, (h + 1) * depth,
                    { v_store(queries + k, v_load(sums + k, lanes) * factor, lanes); });
    }
}

/* Each head is a member. This product takes its queries through the transposed weights of its keys. */
static et_product inward(const et_call *call) {
    int64_t heads = heads_of(call), width = et_width(&call->in[0].shape), size = width / heads;
    int64_t depth = et_width(&call->in[1].shape);
    return (et_product){
        et_height(&call->in[0].shape), depth, size, heads, .a = {width, 1, size}, .b = {1, 2 * width, size},
        .c = {heads * depth, 1, depth}};
}

/* And this one its mean of the states through the weights of its values. */
static et_product outward(const et_call *call) {
    et_product p = inward(call);
    return (et_product){p.m, p.k, p.n, p.members, .a = p.c, .b = {p.b.column, 1, p.b.member}, .c = p.a};
}

KERNEL(attend_states) {
    const et_product in = inward(call);
    const float *w = call->in[3].data;
    multiply((matrices){call->in[0].data, w, call->workspace}, in, (epilogue){0}, worker, scratch);
    et_team_wait(worker);
    et_range rows = et_worker_share(worker, in.m, 1);
    for (int64_t row = rows.begin; row < rows.end; row++)
        attend_row(call, row, call->workspace + row * in.c.row, scratch);
    et_team_wait(worker);
    multiply((matrices){call->workspace, w + in.a.row, call->out[0].data}, outward(call), (epilogue){0},
             worker, scratch);
}

static size_t states_scratch(const et_call *call) {
    et_product in = inward(call);
    size_t products = ET_MAX(multiply_scratch(in), multiply_scratch(outward(call)));
    return ET_MAX(products, (size_t)in.c.row + (size_t)in.members * sizeof(running) / sizeof(float));
}

static size_t states_workspace(const et_call *call) {
    et_product in = inward(call);
    return (size_t)(in.m * in.c.row);
}

KERNELS(states) = {
    {&et_op_attend_states, attend_states, states_scratch, .workspace_floats = states_workspace},
    {.op = NULL},
};
