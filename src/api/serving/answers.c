#include "api/serving/answers.h"

#include "data/escape.h"
#include "data/spacing.h"
#include "train/metrics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- The columns ---- */

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

static et_status add_column(et_answers *answers, const char *name, etude_type type, size_t rank,
                            const size_t *shape, et_error *err) {
    if (!name) return et_fail_memory(err);
    etude_column *column = &answers->columns[answers->count];
    *column = (etude_column){.size = sizeof *column, .name = name, .type = type, .rank = rank};
    if (rank) ET_ALLOC(column->shape, et_pool_copy(&answers->pool, shape, rank, sizeof *shape), err);
    size_t bytes = type == ETUDE_FLOAT32 || type == ETUDE_INT32 ? sizeof(float) : sizeof(double);
    size_t offset = answers->offsets[answers->count++] = round_up(answers->record_bytes, bytes);
    for (size_t axis = 0; axis < rank; axis++) bytes *= shape[axis];
    answers->record_bytes = offset + bytes;
    return ET_OK;
}

static et_status add_score_column(et_answers *answers, const et_feature *feature, const char *kind,
                                  const char *label, et_error *err) {
    return add_column(answers, et_pool_printf(&answers->pool, "%s_%s%s", feature->name, kind, label),
                      ETUDE_FLOAT32, 0, NULL, err);
}

static et_status add_columns(et_answers *answers, const et_output *output, et_error *err) {
    const et_feature *feature = output->feature;
    const char *name = et_pool_printf(&answers->pool, "%s_predictions", feature->name);
    if (feature->type == ET_IMAGE)
        return add_column(answers, name, ETUDE_INT32, 2,
                          (size_t[]){(size_t)feature->image.height, (size_t)feature->image.width}, err);
    if (!et_has_tokens(feature) && !et_has_classes(feature) && feature->type != ET_SET)
        return add_column(answers, name, ETUDE_FLOAT64, feature->type != ET_NUMBER,
                          (size_t[]){(size_t)output->width}, err);
    ET_TRY(add_column(answers, name, feature->type == ET_SET ? ETUDE_LIST : ETUDE_TEXT, 0, NULL, err));
    if (et_has_tokens(feature)) return add_score_column(answers, feature, "log_probability", "", err);
    if (et_has_classes(feature)) ET_TRY(add_score_column(answers, feature, "probability", "", err));
    for (int id = 0; id < feature->classes; id++)
        ET_TRY(add_score_column(answers, feature, "probabilities_", feature->labels[id], err));
    return ET_OK;
}

et_status et_answers_open(et_answers *answers, const et_model *model, et_error *err) {
    size_t most = 0;
    for (int o = 0; o < model->output_count; o++) {
        const et_feature *feature = model->outputs[o].feature;
        most += 2 + (et_has_tokens(feature) ? 0 : (size_t)feature->classes);
    }
    answers->model = model;
    ET_NEW(&answers->pool, answers->columns, most, err);
    ET_NEW(&answers->pool, answers->offsets, most, err);
    ET_NEW(&answers->pool, answers->first_columns, model->output_count, err);
    for (int o = 0; o < model->output_count; o++) {
        answers->first_columns[o] = answers->count;
        ET_TRY(add_columns(answers, &model->outputs[o], err));
    }
    answers->record_bytes = round_up(answers->record_bytes, sizeof(double));
    et_answers_show(answers);
    return ET_OK;
}

void et_answers_close(et_answers *answers) {
    free(answers->records);
    et_text_free(&answers->scratch);
    et_pool_free(&answers->texts);
    et_pool_free(&answers->pool);
}

/* ---- The rows ---- */

et_status et_answers_start(et_answers *answers, size_t rows, et_error *err) {
    const size_t worth_returning = 1 << 20; /* bytes */
    answers->rows = 0;
    et_pool_free(&answers->texts);
    if (answers->scratch.failed) et_text_free(&answers->scratch);
    if (rows <= answers->capacity && (answers->capacity - rows) * answers->record_bytes < worth_returning)
        return ET_OK;
    free(answers->records);
    answers->capacity = 0;
    ET_ALLOC(answers->records, calloc(ET_MAX(rows, 1), answers->record_bytes), err);
    answers->capacity = rows;
    return ET_OK;
}

static void spell_set(et_text *list, const et_output *output, const float *probabilities) {
    double threshold = et_get_real(output->config, "threshold");
    list->length = 0;
    et_text_puts(list, "[");
    for (int64_t id = 0; id < output->width; id++) {
        if (!(probabilities[id] >= threshold)) continue;
        if (list->length > 1) et_text_puts(list, ", ");
        et_append_quoted(list, et_span_of(output->feature->labels[id]));
    }
    et_text_puts(list, "]");
}

static et_status keep_scratch(et_answers *answers, const char **cell, et_error *err) {
    if (answers->scratch.failed) return et_fail_memory(err);
    ET_ALLOC(*cell, et_pool_copy(&answers->texts, answers->scratch.data, answers->scratch.length + 1, 1),
             err);
    return ET_OK;
}

static void put_mask(const et_feature *feature, const float *probabilities, int32_t *ids) {
    size_t classes = (size_t)feature->classes;
    for (size_t i = 0; i < (size_t)feature->image.height * (size_t)feature->image.width; i++)
        ids[i] = (int32_t)et_likeliest(probabilities + i * classes, classes);
}

/* An output of classes, of a set or of a text has a text, and then its floats. */
static et_status put_output(et_answers *answers, const et_output *output, float *predictions, void *cells,
                            et_error *err) {
    const et_feature *feature = output->feature;
    const char **text = cells;
    float *scores = (float *)((double *)cells + 1);
    size_t width = (size_t)output->width;
    if (et_has_tokens(feature)) {
        const et_token_row *row = et_token_row_at(output, predictions, 0);
        et_detokenize(feature, row->ids, (size_t)row->length, &answers->scratch);
        *scores = row->log_probability;
        return keep_scratch(answers, text, err);
    }
    if (feature->type == ET_SET) {
        spell_set(&answers->scratch, output, predictions);
        memcpy(scores, predictions, width * sizeof *scores);
        return keep_scratch(answers, text, err);
    }
    if (et_has_classes(feature)) {
        *text = feature->labels[et_output_class(output, predictions)];
        *scores = predictions[et_likeliest(predictions, width)];
        memcpy(scores + 1, predictions, width * sizeof *scores);
    } else if (feature->type == ET_IMAGE) {
        put_mask(feature, predictions, cells);
    } else {
        et_output_values(output, predictions, cells);
    }
    return ET_OK;
}

static bool is_finite(const et_output *output, float *predictions) {
    if (et_has_tokens(output->feature))
        return isfinite(et_token_row_at(output, predictions, 0)->log_probability);
    for (int64_t i = 0; i < output->width; i++)
        if (!isfinite(predictions[i])) return false;
    return true;
}

et_status et_answers_add(et_answers *answers, float *const *predictions, size_t place, const char *origin,
                         size_t row, et_error *err) {
    char *record = answers->records + answers->rows * answers->record_bytes;
    for (int o = 0; o < answers->model->output_count; o++) {
        const et_output *output = &answers->model->outputs[o];
        float *own = predictions[o] + place * (size_t)output->width;
        if (!is_finite(output, own))
            return et_fail(
                err, ET_INVALID,
                "%s: row %zu: the prediction of '%s' overflows; an input is far outside the training data",
                origin, row + 1, output->feature->name);
        ET_TRY(put_output(answers, output, own, record + answers->offsets[answers->first_columns[o]], err));
    }
    answers->rows++;
    return ET_OK;
}

void et_answers_show(et_answers *answers) {
    for (size_t i = 0; i < answers->count; i++) {
        etude_column *column = &answers->columns[i];
        column->values = answers->records ? answers->records + answers->offsets[i] : NULL;
        column->rows = answers->rows;
        column->stride = answers->record_bytes;
    }
}
