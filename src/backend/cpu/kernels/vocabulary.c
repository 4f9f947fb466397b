/* Scores over a vocabulary. A step's scores are read from memory once, and stay in the cache for the passes
 * after that. */
#include "graph/ops/vocabulary.h"

#include "backend/cpu/kernels/multiply.h"
#include "graph/packed.h"

KERNEL(transposed) {
    multiply((matrices){call->in[0].data, call->in[1].data, call->out[0].data}, et_input_grad_product(call),
             (epilogue){.bias = call->in[2].data}, worker, scratch);
}

KERNEL(transposed_finish) {
    et_product p = et_input_grad_product(call);
    finish_block(&(epilogue){.bias = call->in[2].data}, &p, call->out[0].data, 0,
                 et_worker_share(worker, p.m, 1), (et_range){0, p.n});
}

static size_t transposed_scratch(const et_call *call) {
    return multiply_scratch(et_input_grad_product(call));
}

INLINE float largest_of(const float *scores, int64_t count) {
    vf tops[2] = {v_splat(-INFINITY), v_splat(-INFINITY)};
    int64_t n = 0;
    for (; n + 2 * LANES <= count; n += 2 * LANES)
        for (int64_t i = 0; i < 2; i++) tops[i] = v_max(v_load(scores + n + i * LANES, LANES), tops[i]);
    float largest = -INFINITY;
    for (; n < count; n++) largest = ET_MAX(scores[n], largest);
    vf top = v_max(tops[0], tops[1]);
    for (int lane = 0; lane < LANES; lane++) largest = ET_MAX(top[lane], largest);
    return largest;
}

typedef struct {
    float largest, powers; /* the sum of exp(score - largest) */
    float mean;            /* of score - largest */
} softmax_terms;

/* Keeps each power in `kept`, unless that is NULL, and meanwhile fetches the next step's scores. */
INLINE softmax_terms exponentiate(const float *scores, int64_t width, float largest, float *kept) {
    vf powers = {0}, sum = {0};
    FOR_VECTORS(n, lanes, 0, width, {
        __builtin_prefetch(scores + width + n, 0, 2);
        vf below = v_where(v_first(lanes), v_load(scores + n, lanes) - largest), power = v_exp(below);
        if (kept) v_store(kept + n, power, lanes);
        powers += v_where(v_first(lanes), power);
        sum += below;
    });
    return (softmax_terms){largest, v_sum(powers), v_sum(sum) / (float)width};
}

INLINE float log_probability(softmax_terms terms, float score) {
    return (score - terms.largest) - logf(terms.powers);
}

KERNEL(token_loss) {
    const et_token_loss_attrs *attrs = call->attrs;
    const float smoothing = attrs->smoothing, *weights = call->in[2].data;
    const int32_t *targets = call->in[1].data;
    float *losses = call->out[1].data;
    int64_t width = et_width(&call->in[0].shape);
    et_range steps = et_worker_share(worker, et_height(&call->in[0].shape), 1);
    for (int64_t step = steps.begin; step < steps.end; step++) {
        const float *scores = (const float *)call->in[0].data + step * width, weight = weights[step];
        float *dscores = (float *)call->out[0].data + step * width;
        if (weight == 0 || !et_is_target(targets[step], attrs->pretrained)) {
            losses[step] = 0;
            memset(dscores, 0, (size_t)width * sizeof *dscores);
            continue;
        }
        const float wanted = scores[targets[step]]; /* the powers may take the scores' place */
        softmax_terms terms = exponentiate(scores, width, largest_of(scores, width), dscores);
        float factor = weight / terms.powers, spread = weight * smoothing / (float)width;
        FOR_VECTORS(n, lanes, 0, width,
                    { v_store(dscores + n, v_load(dscores + n, lanes) * factor - spread, lanes); });
        dscores[targets[step]] -= weight * (1 - smoothing);
        losses[step] = weight * (logf(terms.powers) - smoothing * terms.mean -
                                 (1 - smoothing) * (wanted - terms.largest));
    }
}

/* Few runs of tokens hold one that beats the last of the best so far, and only those are ranked. Gives the
 * largest score, which may be a reserved token's. */
static float find_best(const float *scores, int64_t width, et_best_tokens_attrs wanted, int32_t *ids,
                       float *best) {
    const int64_t run = 128;
    for (int64_t i = 0; i < wanted.count; i++) {
        ids[i] = ET_END_TOKEN;
        best[i] = -INFINITY;
    }
    if (wanted.may_end && !wanted.pretrained)
        et_rank_token(ET_END_TOKEN, scores[ET_END_TOKEN], ids, best, wanted.count);
    for (int64_t first = wanted.pretrained ? 0 : ET_FIRST_TOKEN; first < width; first += run) {
        int64_t end = ET_MIN(first + run, width);
        if (largest_of(scores + first, end - first) <= best[wanted.count - 1]) continue;
        for (int64_t token = first; token < end; token++)
            et_rank_token((int32_t)token, scores[token], ids, best, wanted.count);
    }
    float reserved = largest_of(scores, ET_FIRST_TOKEN);
    return ET_MAX(reserved, best[0]);
}

KERNEL(mark_tokens) {
    const et_best_tokens_attrs wanted = *(const et_best_tokens_attrs *)call->attrs;
    const int32_t *targets = call->in[1].data, *offsets = call->in[2].data;
    int64_t width = et_width(&call->in[0].shape);
    et_range rows = et_worker_share(worker, et_packed_rows(&call->in[2]), 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        float *marks = memset((float *)call->out[0].data + row * ET_MARKS, 0, ET_MARKS * sizeof *marks);
        for (int64_t step = offsets[row]; step < offsets[row + 1]; step++) {
            if (!et_is_marked(targets[step], wanted)) continue;
            const float *scores = (const float *)call->in[0].data + step * width;
            int32_t id;
            float best;
            float largest = find_best(scores, width, wanted, &id, &best);
            marks[ET_MARK_LOSS] -=
                log_probability(exponentiate(scores, width, largest, NULL), scores[targets[step]]);
            marks[ET_MARK_RIGHT] += (float)(id == targets[step]);
            marks[ET_MARK_TARGETS]++;
        }
    }
}

KERNEL(best_tokens) {
    const et_best_tokens_attrs wanted = *(const et_best_tokens_attrs *)call->attrs;
    int64_t width = et_width(&call->in[0].shape);
    et_range steps = et_worker_share(worker, et_height(&call->in[0].shape), 1);
    for (int64_t step = steps.begin; step < steps.end; step++) {
        const float *scores = (const float *)call->in[0].data + step * width;
        float *best = (float *)call->out[1].data + step * wanted.count;
        int32_t *ids = (int32_t *)call->out[0].data + step * wanted.count;
        softmax_terms terms = exponentiate(scores, width, find_best(scores, width, wanted, ids, best), NULL);
        for (int64_t i = 0; i < wanted.count; i++) best[i] = log_probability(terms, best[i]);
    }
}

KERNELS(vocabulary) = {
    {&et_op_dense_transposed, transposed, transposed_scratch, et_input_grad_product,
     .finish = transposed_finish},
    {.op = &et_op_token_loss, .run = token_loss},
    {.op = &et_op_mark_tokens, .run = mark_tokens},
    {.op = &et_op_best_tokens, .run = best_tokens},
    {.op = NULL},
};
