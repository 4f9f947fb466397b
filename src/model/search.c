#include "model/search.h"

#include "graph/ops/vocabulary.h"

#include <math.h>

enum {
    /* Enough to pay for reading the weights once a step, and few enough for a step's values to stay near. */
    HYPOTHESES_AT_ONCE = 144
};

/* An open row. It numbers its hypotheses as they arise, and those from `first` up to `end` are live. */
typedef struct et_beam {
    int32_t first, end;
    double best; /* the score of the best one that has ended */
    int ended;
} et_beam;

/* The beams' slots alternate, so that short rows leave the end of a cache untouched. */
static int32_t slot_of(const et_search *search, const et_beam *beam, int32_t number) {
    return number * search->beam_count + (int32_t)(beam - search->beams);
}

static void open_row(et_search *search, et_beam *beam) {
    int32_t row = search->next_row++;
    *beam = (et_beam){.end = 1, .best = -INFINITY};
    search->slots[slot_of(search, beam, 0)] =
        (et_hypothesis){.token = search->output->feature->special.start, .parent = -1 - row, .row = row};
    et_token_row *result = et_token_row_at(search->output, search->predictions, (size_t)row);
    result->length = 0;
    result->log_probability = NAN; /* it stays so if the model's scores are not numbers */
}

static void list_live(et_search *search) {
    search->live_count = 0;
    for (et_beam *beam = search->beams; beam < search->beams + search->beam_count; beam++) {
        if (beam->first == beam->end && search->next_row < search->rows) open_row(search, beam);
        for (int32_t number = beam->first; number < beam->end; number++)
            search->live[search->live_count++] = slot_of(search, beam, number);
    }
}

et_status et_search_start(et_search *search, const et_output *output, size_t rows, float *predictions,
                          et_pool *pool, et_error *err) {
    int beams = (int)ET_MIN(rows, (size_t)ET_MAX(1, HYPOTHESES_AT_ONCE / output->beam_width));
    *search = (et_search){.output = output,
                          .rows = (int32_t)rows,
                          .beam_count = beams,
                          .slot_count = beams * output->beam_width * output->most_tokens,
                          .most_live = beams * output->beam_width};
    search->predictions = predictions;
    ET_NEW(pool, search->beams, beams, err);
    ET_NEW(pool, search->slots, search->slot_count, err);
    ET_NEW(pool, search->live, search->most_live, err);
    ET_NEW(pool, search->ranked, output->beam_width, err);
    ET_NEW(pool, search->ranked_scores, output->beam_width, err);
    list_live(search);
    return ET_OK;
}

static void end_hypothesis(et_search *search, et_beam *beam, const et_hypothesis *last) {
    double score = last->log_probability / pow(last->position, search->output->length_penalty);
    beam->ended++;
    if (score <= beam->best) return;
    beam->best = score;
    et_token_row *result = et_token_row_at(search->output, search->predictions, (size_t)last->row);
    result->log_probability = last->log_probability;
    if (last->token == search->output->feature->special.end) last = &search->slots[last->parent];
    result->length = last->position;
    for (; last->position > 0; last = &search->slots[last->parent])
        result->ids[last->position - 1] = last->token;
}

/* `tokens` and `log_probabilities` start at this beam's. */
static void advance_beam(et_search *search, et_beam *beam, const int32_t *tokens,
                         const float *log_probabilities) {
    int32_t width = search->output->beam_width, room = width - beam->ended, first = beam->first;
    float *scores = search->ranked_scores;
    for (int32_t i = 0; i < room; i++) scores[i] = -INFINITY;
    for (int32_t i = 0; i < (beam->end - first) * width; i++)
        et_rank_token(
            i, search->slots[slot_of(search, beam, first + i / width)].log_probability + log_probabilities[i],
            search->ranked, scores, room);
    beam->first = beam->end;
    for (int32_t i = 0; i < room && scores[i] > -INFINITY; i++) {
        int32_t parent = slot_of(search, beam, first + search->ranked[i] / width);
        et_hypothesis next = {tokens[search->ranked[i]], search->slots[parent].position + 1, parent,
                              search->slots[parent].row, scores[i]};
        if (next.token == search->output->feature->special.end ||
            next.position == search->output->most_tokens)
            end_hypothesis(search, beam, &next);
        else
            search->slots[slot_of(search, beam, beam->end++)] = next;
    }
}

void et_search_advance(et_search *search, const int32_t *tokens, const float *log_probabilities) {
    size_t at = 0;
    for (et_beam *beam = search->beams; beam < search->beams + search->beam_count; beam++) {
        size_t candidates = (size_t)(beam->end - beam->first) * (size_t)search->output->beam_width;
        advance_beam(search, beam, tokens + at, log_probabilities + at);
        at += candidates;
    }
    list_live(search);
}
