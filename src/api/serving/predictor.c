/* etude_predictor. A few plain rows go straight onto slates; any others become a table first. */
#include "api/dataset/data.h"
#include "api/options.h"
#include "api/serving/answers.h"
#include "api/serving/changes.h"
#include "api/serving/few_rows.h"
#include "api/serving/model.h"
#include "api/serving/scoring.h"
#include "train/recipe.h"

#include <stdlib.h>

/* Borrowed members, with room for a batch. */
typedef struct {
    et_blend blend;
    uint32_t *rows;
    float **predictions;
} runner;

struct etude_predictor {
    etude_model *model;
    runner few;        /* keeps its plans from run to run */
    et_slate **slates; /* [members], each NULL if its inputs need a table */
    et_answers answers;
};

typedef struct {
    etude_predictor *predictor;
    const etude_column *columns;
    size_t count;
    etude_data *data;
} request;

static const json_t *options_of(const etude_predictor *predictor) {
    return et_config_root(predictor->model->options);
}

static et_status make_room(runner *self, et_error *err) {
    et_blend *blend = &self->blend;
    ET_NEW(&blend->pool, self->rows, blend->batch_size, err);
    return et_predictions_new(&self->predictions, &blend->pool, blend->members->saved.model,
                              blend->batch_size, err);
}

/* ---- Life ---- */

static et_status open_predictor(etude_context *context, void *user, et_error *err) {
    (void)context;
    etude_predictor *self = user;
    if (!self) return et_fail_memory(err);
    if (!self->model) return et_fail(err, ET_INVALID, "the model is NULL");
    et_blend *blend = &self->few.blend;
    ET_TRY(et_blend_borrow(blend, &self->model->blend, err));
    const et_model *first = blend->members->saved.model;
    size_t batch_size = (size_t)et_get_int(et_get(first->config, "trainer"), "eval_batch_size");
    int threads = ET_MIN(et_core_budget(options_of(self)), et_threads_for(first->flops_per_row));
    ET_TRY(et_blend_start(blend, ET_MAX(1, ET_MIN(batch_size, (size_t)ET_FEW_ROWS)), threads, err));
    ET_TRY(make_room(&self->few, err));
    ET_NEW(&blend->pool, self->slates, blend->count, err);
    for (size_t m = 0; m < blend->count; m++)
        ET_TRY(et_slate_new(&self->slates[m], blend->members[m].saved.features,
                            et_blend_reader(&self->model->blend), ET_FEW_ROWS, err));
    return et_answers_open(&self->answers, first, err);
}

etude_status etude_predictor_new(etude_context *context, etude_model *model, etude_predictor **out) {
    etude_predictor *self = calloc(1, sizeof *self);
    if (self && model) {
        self->model = model;
        model->holders++;
    }
    etude_status status = et_run_call(context, open_predictor, self);
    *out = status == ETUDE_OK ? self : NULL;
    if (status != ETUDE_OK) etude_predictor_free(self);
    return status;
}

void etude_predictor_free(etude_predictor *predictor) {
    if (!predictor) return;
    for (size_t m = 0; predictor->slates && m < predictor->few.blend.count; m++)
        et_slate_free(predictor->slates[m]);
    et_answers_close(&predictor->answers);
    et_blend_close(&predictor->few.blend);
    etude_model_free(predictor->model);
    free(predictor);
}

const etude_column *etude_predictor_column(const etude_predictor *predictor, size_t index) {
    return index < predictor->answers.count ? &predictor->answers.columns[index] : NULL;
}

/* ---- Running ---- */

static et_status answer(etude_context *context, et_answers *answers, runner *with, size_t rows,
                        const char *origin, et_error *err) {
    ET_TRY(et_answers_start(answers, rows, err));
    for (size_t first = 0; first < rows; first += with->blend.batch_size) {
        if (context->cancelled) return et_fail(err, ET_CANCELLED, "interrupted");
        size_t count = ET_MIN(with->blend.batch_size, rows - first);
        for (size_t i = 0; i < count; i++) with->rows[i] = (uint32_t)(first + i);
        ET_TRY(et_blend_predict(&with->blend, with->rows, count, with->predictions, err));
        for (size_t i = 0; i < count; i++)
            ET_TRY(et_answers_add(answers, with->predictions, i, origin, first + i, err));
    }
    return ET_OK;
}

static bool fill_slates(etude_context *context, const request *call) {
    const etude_predictor *self = call->predictor;
    bool silently = !(context->callbacks.events & ET_EVENT_NOTICE);
    for (size_t m = 0; m < self->few.blend.count; m++)
        if (!et_take_few_rows(self->slates[m], self->few.blend.members[m].saved.features, call->columns,
                              call->count, silently))
            return false;
    return true;
}

static et_status answer_slates(etude_context *context, etude_predictor *self, size_t rows, et_error *err) {
    et_blend *blend = &self->few.blend;
    for (size_t m = 0; m < blend->count; m++) blend->members[m].source = et_slate_source(self->slates[m]);
    et_status status = answer(context, &self->answers, &self->few, rows, "the columns", err);
    for (size_t m = 0; m < blend->count; m++) blend->members[m].source = NULL;
    return status;
}

/* `many` is zeroed. Its batch and its threads suit these rows. */
static et_status answer_many(etude_context *context, etude_predictor *self, runner *many,
                             const et_table *table, et_error *err) {
    ET_TRY(et_blend_borrow(&many->blend, &self->model->blend, err));
    ET_TRY(et_blend_bind(&many->blend, table, false, &context->notices, err));
    ET_TRY(et_blend_load(&many->blend, (et_rows){.count = table->rows}, false, options_of(self), err));
    ET_TRY(make_room(many, err));
    return answer(context, &self->answers, many, table->rows, table->path, err);
}

static et_status answer_table(etude_context *context, etude_predictor *self, const et_table *table,
                              et_error *err) {
    ET_TRY(et_check_time_order(table, self->few.blend.members->saved.config, &context->notices, err));
    if (table->rows > self->few.blend.batch_size || et_is_chosen(options_of(self), "memory_limit")) {
        runner many = {0};
        et_status status = answer_many(context, self, &many, table, err);
        et_blend_close(&many.blend);
        return status;
    }
    et_status status = et_blend_bind(&self->few.blend, table, false, &context->notices, err);
    if (status == ET_OK) status = answer(context, &self->answers, &self->few, table->rows, table->path, err);
    et_blend_unbind(&self->few.blend);
    return status;
}

static et_status answer_data(etude_context *context, void *user, et_error *err) {
    const request *call = user;
    et_table *table;
    ET_TRY(et_data_open_table(&table, context, call->data, et_blend_reader(&call->predictor->model->blend),
                              err));
    et_status status = answer_table(context, call->predictor, table, err);
    et_table_free(table);
    return status;
}

static et_status answer_columns(etude_context *context, void *user, et_error *err) {
    request *call = user;
    if (fill_slates(context, call)) return answer_slates(context, call->predictor, call->columns->rows, err);
    ET_TRY((et_status)etude_data_from_columns(context, call->columns, call->count, &call->data));
    et_status status = answer_data(context, call, err);
    etude_data_free(call->data);
    return status;
}

static etude_status run(etude_context *context, et_call_body *body, request call) {
    if (!call.predictor)
        return et_end_call(context, et_fail(&context->error, ET_INVALID, "the predictor is NULL"));
    etude_status status = et_run_call(context, body, &call);
    if (status != ETUDE_OK) call.predictor->answers.rows = 0;
    et_answers_show(&call.predictor->answers);
    return status;
}

etude_status etude_predictor_run(etude_context *context, etude_predictor *predictor,
                                 const etude_column *columns, size_t count) {
    return run(context, answer_columns, (request){predictor, columns, count, NULL});
}

etude_status etude_predictor_run_data(etude_context *context, etude_predictor *predictor, etude_data *data) {
    return run(context, answer_data, (request){predictor, .data = data});
}
