/* Greedy selection with replacement (Caruana and others, 2004): each step adds the candidate that most
 * improves the average, and the best of the steps is kept. */
#include "api/study/ensemble.h"

#include "api/serving/blend.h"
#include "base/copy.h"
#include "base/json.h"
#include "base/machine.h"
#include "train/objective.h"

#include <math.h>
#include <string.h>

enum {
    STEPS = 24,
    MOST_ROWS = 30000,
    MOST_VALUES = 1 << 25 /* in all candidates' predictions */
};

typedef struct {
    const json_t *request; /* {trial, model} */
    float **predictions;   /* [outputs][rows][width] */
    int picks, best_picks;
} candidate;

typedef struct {
    const et_ensemble_request *request;
    et_pool pool;
    et_rows rows;
    candidate *candidates;
    size_t count, seen; /* the second includes those that were passed over */
    et_blend first;     /* its model scores every average */
    et_evaluator evaluator;
    et_objective objective;
    float **sums; /* of the picks' predictions */
    int picks;
    const candidate *tried; /* beside the picks */
    size_t row;             /* the next that the evaluator reads */
} selection;

et_status et_ensemble_check(const et_preparation *prepared, et_error *err) {
    const et_feature *output = et_unblendable_output(prepared->features);
    if (!output) return ET_OK;
    return et_fail(err, ET_INVALID,
                   "--ensemble cannot average the output '%s', which is a text, a sequence or a mask",
                   output->name);
}

static const et_table *table_of(const et_preparation *prepared, et_split split) {
    return prepared->tables[prepared->tables[split] ? split : ET_TRAINING];
}

static et_status load(et_blend *blend, const et_ensemble_request *request, et_split split, et_rows rows,
                      et_error *err) {
    ET_TRY(et_blend_bind(blend, table_of(request->prepared, split), true, NULL, err));
    return et_blend_load(blend, rows, true, request->options, err);
}

/* ---- The candidates' predictions ---- */

/* Evenly spaced among the validation rows. */
static et_status choose_rows(selection *s, const et_model *model, et_error *err) {
    et_rows all = s->request->prepared->splits[ET_VALIDATION].rows;
    size_t values = 0;
    for (int o = 0; o < model->output_count; o++) values += (size_t)model->outputs[o].width;
    size_t room = MOST_VALUES / ET_MAX(1, values * json_array_size(s->request->candidates));
    uint32_t count = (uint32_t)ET_MIN(all.count, ET_MAX(1, ET_MIN(room, (size_t)MOST_ROWS))), *items;
    ET_NEW(&s->pool, items, count, err);
    for (size_t i = 0; i < count; i++) items[i] = et_row_at(all, i * all.count / count);
    s->rows = (et_rows){.items = items, .count = count};
    return ET_OK;
}

static et_status predict_all(selection *s, et_blend *blend, float **out, et_error *err) {
    const et_model *model = blend->members->saved.model;
    float **batch;
    ET_NEW(&blend->pool, batch, model->output_count, err);
    for (size_t row = 0; row < s->rows.count; row += blend->batch_size) {
        for (int o = 0; o < model->output_count; o++)
            batch[o] = out[o] + row * (size_t)model->outputs[o].width;
        ET_TRY(et_blend_predict(blend, s->rows.items + row, ET_MIN(blend->batch_size, s->rows.count - row),
                                batch, err));
    }
    return ET_OK;
}

static bool has_same_rows(const et_preparation *prepared, const et_saved_model *saved) {
    const json_t *own = et_config_root(saved->config), *common = et_config_root(prepared->config);
    bool seed_splits =
        !prepared->files.validation || (!prepared->files.test && prepared->splits[ET_TEST].rows.count);
    return json_equal(et_get(own, "preprocessing"), et_get(common, "preprocessing")) &&
           (!seed_splits || json_equal(et_get(own, "seed"), et_get(common, "seed")));
}

static et_status admit(selection *s, et_blend *blend, const json_t *request, et_error *err) {
    ET_TRY(et_blend_open(blend, et_get_text(request, "model"), err));
    const et_saved_model *saved = &blend->members->saved;
    bool fits = has_same_rows(s->request->prepared, saved);
    if (fits && s->count)
        ET_TRY(et_outputs_agree(&fits, s->first.members->saved.features, saved->features, err));
    if (!fits) return ET_OK;
    if (!s->count) ET_TRY(choose_rows(s, saved->model, err));
    candidate *one = &s->candidates[s->count++];
    one->request = request;
    ET_TRY(load(blend, s->request, ET_VALIDATION, s->rows, err));
    ET_TRY(et_predictions_new(&one->predictions, &s->pool, saved->model, s->rows.count, err));
    return predict_all(s, blend, one->predictions, err);
}

static et_status gather(selection *s, et_error *err) {
    const json_t *requests = s->request->candidates;
    ET_NEW(&s->pool, s->candidates, json_array_size(requests), err);
    for (; s->seen < json_array_size(requests) && (!s->count || et_now() < s->request->deadline); s->seen++) {
        et_blend other = {0};
        et_status status = admit(s, s->count ? &other : &s->first, json_array_get(requests, s->seen), err);
        et_blend_close(s->count ? &other : &s->first);
        ET_TRY(status);
    }
    return ET_OK;
}

/* ---- Choosing ---- */

static et_status average(void *user, const uint32_t *rows, size_t count, float **predictions, et_error *err) {
    (void)rows, (void)err;
    selection *s = user;
    const et_model *model = s->first.members->saved.model;
    for (int o = 0; o < model->output_count; o++) {
        size_t width = (size_t)model->outputs[o].width, start = s->row * width;
        for (size_t i = 0; i < count * width; i++)
            predictions[o][i] =
                (s->sums[o][start + i] + s->tried->predictions[o][start + i]) / (float)(s->picks + 1);
    }
    s->row += count;
    return ET_OK;
}

/* A metric such as accuracy often ties; then the loss decides. */
typedef struct {
    double score, loss;
} merit;

static bool is_better(const selection *s, merit a, merit b) {
    return a.score == b.score ? a.loss < b.loss : et_improves(s->objective, a.score, b.score, 0);
}

static et_status try_with(selection *s, const candidate *one, merit *out, et_error *err) {
    json_t *splits;
    ET_ALLOC(splits, json_object(), err);
    s->tried = one;
    s->row = 0;
    et_status status =
        et_evaluate(&s->evaluator, (et_dataset){s->first.members->source, s->rows}, splits, "rows", err);
    const json_t *metrics = et_get(splits, "rows");
    *out =
        (merit){et_objective_score(s->objective, metrics), et_get_real(et_get(metrics, ET_COMBINED), "loss")};
    json_decref(splits);
    return status;
}

static et_status take_step(selection *s, merit *best, et_error *err) {
    const et_model *model = s->first.members->saved.model;
    candidate *pick = s->candidates;
    *best = (merit){NAN, NAN};
    for (candidate *one = s->candidates; one < s->candidates + s->count; one++) {
        merit now;
        ET_TRY(try_with(s, one, &now, err));
        if (!is_better(s, now, *best)) continue;
        *best = now;
        pick = one;
    }
    for (int o = 0; o < model->output_count; o++)
        for (size_t i = 0; i < s->rows.count * (size_t)model->outputs[o].width; i++)
            s->sums[o][i] += pick->predictions[o][i];
    pick->picks++;
    s->picks++;
    return ET_OK;
}

static et_status find_objective(selection *s, const et_features *features, et_error *err) {
    const json_t *search = s->request->search;
    et_metrics_kind kind = ET_METRICS_NUMBER;
    s->objective.output = et_get_text(search, "output_feature");
    for (int o = 0; o < features->output_count; o++)
        if (et_text_is(search, "output_feature", features->outputs[o].name))
            kind = et_metrics_kind_of(features->outputs[o].type);
    return et_metric_find(&s->objective.metric, kind, et_get_text(search, "metric"), err);
}

static et_status choose(selection *s, et_error *err) {
    et_member *first = s->first.members;
    ET_TRY(find_objective(s, first->saved.features, err));
    ET_TRY(et_predictions_new(&s->sums, &s->pool, first->saved.model, s->rows.count, err));
    ET_TRY(et_evaluator_open(&s->evaluator, &first->executor, s->first.batch_size, s->rows.count, err));
    s->evaluator.predict = average;
    s->evaluator.predict_user = s;
    merit best = {NAN, NAN}, now;
    for (int step = 0; step < STEPS; step++) {
        ET_TRY(take_step(s, &now, err));
        if (step > 0 && !is_better(s, now, best)) continue;
        best = now;
        for (size_t i = 0; i < s->count; i++) s->candidates[i].best_picks = s->candidates[i].picks;
    }
    return ET_OK;
}

/* ---- Delivering ---- */

static et_status write_members(const selection *s, const char *folder, json_t *members, et_error *err) {
    double picks = 0;
    for (size_t i = 0; i < s->count; i++) picks += s->candidates[i].best_picks;
    for (const candidate *one = s->candidates; one < s->candidates + s->count; one++) {
        if (!one->best_picks) continue;
        json_int_t trial = et_get_int(one->request, "trial");
        et_path home;
        ET_TRY(et_member_folder(&home, folder, trial, err));
        ET_TRY(et_copy_tree(et_get_text(one->request, "model"), home.text, err));
        ET_TRY(et_json_append(members,
                              json_pack("{sI sf}", "trial", trial, "weight", one->best_picks / picks), err));
    }
    return et_blend_save(folder, members, err);
}

static et_status score(const char *folder, const et_ensemble_request *request, et_split split,
                       json_t *metrics, et_error *err) {
    et_rows rows = request->prepared->splits[split].rows;
    if (!rows.count) return ET_OK;
    et_blend blend = {0};
    et_status status = et_blend_open(&blend, folder, err);
    if (status == ET_OK) status = load(&blend, request, split, rows, err);
    if (status == ET_OK) status = et_blend_evaluate(&blend, rows, NULL, metrics, et_split_name(split), err);
    et_blend_close(&blend);
    return status;
}

static et_status select_and_write(selection *s, const char *folder, json_t **summary, et_error *err) {
    ET_TRY(et_remove_tree(folder, err));
    ET_TRY(gather(s, err));
    if (s->seen < json_array_size(s->request->candidates))
        et_notice(s->request->notices, "the time limit leaves the ensemble only its first %zu candidates",
                  s->seen);
    if (s->count < s->seen)
        et_notice(s->request->notices,
                  "the ensemble passes over %zu of %zu trials, which have other splits or code their outputs "
                  "otherwise",
                  s->seen - s->count, s->seen);
    if (!s->count) {
        et_notice(s->request->notices, "there is no ensemble, as no trial could join one");
        return ET_OK;
    }
    ET_TRY(choose(s, err));
    ET_ALLOC(*summary, json_pack("{s[] s{}}", "members", "metrics"), err);
    return write_members(s, folder, json_object_get(*summary, "members"), err);
}

et_status et_ensemble_deliver(json_t **summary, const char *folder, const et_ensemble_request *request,
                              et_error *err) {
    selection s = {.request = request};
    *summary = NULL;
    et_status status = select_and_write(&s, folder, summary, err);
    et_evaluator_close(&s.evaluator);
    et_blend_close(&s.first);
    et_pool_free(&s.pool);
    for (et_split split = ET_VALIDATION; status == ET_OK && *summary && split < ET_SPLIT_COUNT; split++)
        status = score(folder, request, split, json_object_get(*summary, "metrics"), err);
    if (status != ET_OK) {
        json_decref(*summary);
        *summary = NULL;
    }
    return status;
}
