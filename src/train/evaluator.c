#include "train/evaluator.h"

#include "base/json.h"
#include "base/memory.h"
#include "comm/collectives.h"
#include "data/images.h"
#include "data/spacing.h"

#include <float.h>
#include <math.h>

et_metrics_kind et_metrics_kind_of(et_feature_type type) {
    static const et_metrics_kind kinds[] = {
        [ET_NUMBER] = ET_METRICS_NUMBER, [ET_BINARY] = ET_METRICS_BINARY, [ET_CATEGORY] = ET_METRICS_CATEGORY,
        [ET_VECTOR] = ET_METRICS_VECTOR, [ET_SET] = ET_METRICS_SET,       [ET_TIMESERIES] = ET_METRICS_VECTOR,
        [ET_SEQUENCE] = ET_METRICS_TEXT, [ET_TEXT] = ET_METRICS_TEXT,     [ET_IMAGE] = ET_METRICS_MASK};
    return kinds[type];
}

static size_t pixels_of(const et_feature *feature) {
    return (size_t)feature->image.height * (size_t)feature->image.width;
}

/* Masks are scored from the images that the last plan staged, so a batch with masks must fit one plan. */
static size_t fitting_batch(const et_model *model, size_t rows) {
    for (int o = 0; model->has_token_outputs && o < model->output_count; o++)
        if (model->outputs[o].feature->type == ET_IMAGE) rows = ET_MIN(rows, (size_t)ET_MOST_FORCED_ROWS);
    return ET_MAX(rows, 1);
}

et_status et_evaluator_open(et_evaluator *evaluator, et_executor *executor, size_t batch_size,
                            size_t most_rows, et_error *err) {
    const et_model *model = executor->model;
    size_t rows = fitting_batch(model, ET_MIN(batch_size, most_rows)), widest = 1, most_classes = rows;
    *evaluator = (et_evaluator){.executor = executor, .batch_size = rows, .generates = true};
    et_pool *pool = &evaluator->pool;
    ET_NEW(pool, evaluator->scores, model->output_count, err);
    for (int o = 0; o < model->output_count; o++) {
        const et_output *output = &model->outputs[o];
        et_metrics_spec spec = {
            et_metrics_kind_of(output->feature->type),
            (size_t)(output->feature->type == ET_IMAGE ? output->feature->classes : output->width),
            et_get_real(output->config, "threshold"), (size_t)et_get_int(output->config, "top_k"), most_rows};
        ET_TRY(et_metrics_new(&evaluator->scores[o].metrics, &spec, err));
        evaluator->metric_bytes += et_metrics_bytes(&spec);
        widest = ET_MAX(widest, (size_t)output->feature->width);
        most_classes = ET_MAX(most_classes, pixels_of(output->feature));
    }
    ET_TRY(et_predictions_new(&evaluator->predictions, pool, model, rows, err));
    ET_NEW(pool, evaluator->rows, rows, err);
    ET_NEW(pool, evaluator->scored_rows, rows, err);
    ET_NEW(pool, evaluator->presence, rows, err);
    ET_NEW(pool, evaluator->classes, most_classes, err);
    ET_NEW(pool, evaluator->targets, rows * widest, err);
    ET_NEW(pool, evaluator->values, rows * widest, err);
    ET_NEW(pool, evaluator->raw_targets, rows * widest, err);
    const et_plan *plan;
    return et_evaluator_plan(evaluator, &plan, &rows, err);
}

et_status et_evaluator_plan(const et_evaluator *evaluator, const et_plan **plan, size_t *rows,
                            et_error *err) {
    bool forces = evaluator->executor->model->has_token_outputs;
    *rows = forces ? ET_MIN(evaluator->batch_size, (size_t)ET_MOST_FORCED_ROWS) : evaluator->batch_size;
    return et_executor_plan(evaluator->executor, forces ? ET_SCORING : ET_PREDICTING,
                            &(et_shard){.count = *rows}, plan, err);
}

void et_evaluator_close(et_evaluator *evaluator) {
    for (int o = 0; evaluator->scores && o < evaluator->executor->model->output_count; o++)
        et_metrics_free(evaluator->scores[o].metrics);
    et_text_free(&evaluator->text);
    et_text_free(&evaluator->references);
    et_pool_free(&evaluator->pool);
    *evaluator = (et_evaluator){0};
}

size_t et_evaluator_bytes(const et_evaluator *evaluator) {
    return et_pool_bytes(&evaluator->pool) + evaluator->metric_bytes;
}

/* Moves the predictions of the rows that have this output's target to the front, and lists those rows. */
static size_t keep_rows_with_target(et_evaluator *evaluator, int o, const et_source *source, size_t count) {
    const et_output *output = &evaluator->executor->model->outputs[o];
    float *predictions = evaluator->predictions[o];
    size_t width = (size_t)output->width, kept = 0;
    et_gather_presence(source, output->feature, evaluator->rows, count, evaluator->presence, 1);
    for (size_t i = 0; i < count; i++) {
        if (evaluator->presence[i] == 0) continue;
        if (kept != i)
            memcpy(predictions + kept * width, predictions + i * width, width * sizeof *predictions);
        evaluator->scored_rows[kept++] = evaluator->rows[i];
    }
    return kept;
}

/* `probabilities` is [count][classes]. A target of -1, which is an ignored pixel or a class that training
 * never saw, has no loss. */
static void add_class_losses(et_output_score *score, const et_output *output, const float *probabilities,
                             const int32_t *targets, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (targets[i] < 0) continue;
        float probability = probabilities[i * (size_t)output->feature->classes + (size_t)targets[i]];
        double slope, loss = -logf(probability < FLT_MIN ? FLT_MIN : probability);
        if (output->loss.focus > 0) loss = et_focal_loss(loss, output->loss.focus, &slope);
        score->loss += output->class_weights ? loss * output->class_weights[targets[i]] : loss;
        score->loss_terms++;
    }
}

static et_status score_classes(et_evaluator *evaluator, int o, const et_source *source, size_t count,
                               et_error *err) {
    const et_output *output = &evaluator->executor->model->outputs[o];
    et_output_score *score = &evaluator->scores[o];
    const float *probabilities = evaluator->predictions[o];
    et_gather_ids(source, output->feature, evaluator->scored_rows, count, evaluator->classes, 1);
    add_class_losses(score, output, probabilities, evaluator->classes, count);
    et_mistakes_add_classes(evaluator->mistakes, o, probabilities, evaluator->classes, count);
    return et_metrics_add_classes(score->metrics, probabilities, evaluator->classes, count, err);
}

/* The batch's images are still staged, in the places that its rows had before any was passed over. */
static void score_masks(et_evaluator *evaluator, int o, const et_source *source, size_t count) {
    const et_output *output = &evaluator->executor->model->outputs[o];
    et_output_score *score = &evaluator->scores[o];
    size_t pixels = pixels_of(output->feature);
    for (size_t i = 0, place = 0; i < count; i++, place++) {
        const float *probabilities = evaluator->predictions[o] + i * (size_t)output->width;
        while (evaluator->presence[place] == 0) place++;
        et_gather_mask(source, output->feature, place, 1, evaluator->classes);
        add_class_losses(score, output, probabilities, evaluator->classes, pixels);
        et_mistakes_add_classes(evaluator->mistakes, o, probabilities, evaluator->classes, pixels);
        et_metrics_add_mask(score->metrics, probabilities, evaluator->classes, pixels);
    }
}

static et_status score_texts(et_evaluator *evaluator, int o, const et_source *source, size_t count,
                             et_error *err) {
    const et_output *output = &evaluator->executor->model->outputs[o];
    et_output_score *score = &evaluator->scores[o];
    et_text *text = &evaluator->text, *references = &evaluator->references;
    for (size_t i = 0; i < count; i++) {
        const et_token_row *row = et_token_row_at(output, evaluator->predictions[o], i);
        score->loss += row->loss;
        score->loss_terms += (size_t)row->targets;
        et_metrics_add_tokens(score->metrics, row->loss, (size_t)row->right, (size_t)row->targets);
        if (!evaluator->generates) continue;
        et_detokenize(output->feature, row->ids, (size_t)row->length, text);
        size_t answers =
            et_sequence_references(source, output->feature, evaluator->scored_rows[i], references);
        if (text->failed || references->failed) return et_fail_memory(err);
        ET_TRY(et_metrics_add_text(score->metrics, text->data, references->data, answers, err));
    }
    return ET_OK;
}

static void score_values(et_evaluator *evaluator, int o, const et_source *source, size_t count) {
    const et_output *output = &evaluator->executor->model->outputs[o];
    et_output_score *score = &evaluator->scores[o];
    const float *predictions = evaluator->predictions[o];
    size_t width = (size_t)output->width;
    et_gather_values(source, output->feature, evaluator->scored_rows, count, evaluator->targets, width);
    et_gather_targets(source, output->feature, evaluator->scored_rows, count, evaluator->raw_targets, width);
    for (size_t i = 0; i < count * width; i++) {
        double slope;
        score->loss +=
            et_value_loss(&output->loss, predictions[i], evaluator->targets[i], &slope) / (double)width;
    }
    score->loss_terms += count;
    for (size_t i = 0; i < count; i++)
        et_output_values(output, predictions + i * width, evaluator->values + i * width);
    et_mistakes_add_values(evaluator->mistakes, o, evaluator->values, evaluator->raw_targets, count);
    et_metrics_add_values(score->metrics, evaluator->values, evaluator->raw_targets, count);
}

static void score_sets(et_evaluator *evaluator, int o, const et_source *source, size_t count) {
    const et_output *output = &evaluator->executor->model->outputs[o];
    et_output_score *score = &evaluator->scores[o];
    const float *probabilities = evaluator->predictions[o];
    size_t width = (size_t)output->width;
    et_gather_values(source, output->feature, evaluator->scored_rows, count, evaluator->targets, width);
    et_gather_unknown(source, output->feature, evaluator->scored_rows, count, evaluator->classes);
    for (size_t i = 0; i < count * width; i++) {
        float right = evaluator->targets[i] != 0 ? probabilities[i] : 1 - probabilities[i];
        score->loss -= logf(right < FLT_MIN ? FLT_MIN : right) / (double)width;
    }
    score->loss_terms += count;
    et_metrics_add_sets(score->metrics, probabilities, evaluator->targets, evaluator->classes, count);
}

static et_status predict_batch(et_evaluator *evaluator, const et_source *source, size_t count,
                               et_error *err) {
    et_executor *executor = evaluator->executor;
    if (evaluator->predict)
        return evaluator->predict(evaluator->predict_user, evaluator->rows, count, evaluator->predictions,
                                  err);
    if (executor->model->has_token_outputs && evaluator->generates)
        ET_TRY(et_executor_predict(executor, source, evaluator->rows, count, evaluator->predictions, err));
    return et_executor_score(executor, source, evaluator->rows, count, evaluator->predictions, err);
}

/* From the worker that made them to the coordinator, which also needs the true masks. */
static et_status hand_in(et_evaluator *evaluator, int maker, const et_source *source, size_t count,
                         et_error *err) {
    const et_model *model = evaluator->executor->model;
    bool sends = et_comm_rank(evaluator->comm) > 0, has_masks = false;
    for (int o = 0; o < model->output_count; o++) {
        float *predictions = evaluator->predictions[o];
        size_t bytes = count * (size_t)model->outputs[o].width * sizeof *predictions;
        ET_TRY(sends ? et_send_to(evaluator->comm, 0, predictions, bytes, err)
                     : et_receive_from(evaluator->comm, maker, predictions, bytes, err));
        has_masks |= model->outputs[o].feature->type == ET_IMAGE;
    }
    if (sends || !has_masks) return ET_OK;
    return et_stage_images(source, &(et_staging){.rows = evaluator->rows, .count = count}, err);
}

static et_status score_batch(et_evaluator *evaluator, const et_source *source, size_t count, et_error *err) {
    const et_model *model = evaluator->executor->model;
    for (int o = 0; o < model->output_count; o++) {
        size_t scored = keep_rows_with_target(evaluator, o, source, count);
        if (et_has_classes(model->outputs[o].feature))
            ET_TRY(score_classes(evaluator, o, source, scored, err));
        else if (et_has_tokens(model->outputs[o].feature))
            ET_TRY(score_texts(evaluator, o, source, scored, err));
        else if (model->outputs[o].feature->type == ET_IMAGE)
            score_masks(evaluator, o, source, scored);
        else if (model->outputs[o].feature->type == ET_SET)
            score_sets(evaluator, o, source, scored);
        else
            score_values(evaluator, o, source, scored);
    }
    return ET_OK;
}

static et_status report(et_evaluator *evaluator, json_t *outputs, et_error *err) {
    const et_model *model = evaluator->executor->model;
    double combined = 0;
    bool any = false;
    for (int o = 0; o < model->output_count; o++) {
        const et_output_score *score = &evaluator->scores[o];
        double loss = score->loss_terms ? score->loss / (double)score->loss_terms : NAN;
        if (score->loss_terms) combined += model->outputs[o].loss_weight * loss;
        any |= score->loss_terms > 0;
        json_t *metrics = json_pack("{so}", "loss", et_json_number(loss));
        ET_TRY(et_json_set(outputs, model->outputs[o].feature->name, metrics, err));
        ET_TRY(et_metrics_report(score->metrics, metrics, err));
    }
    evaluator->overflowed = !isfinite(combined);
    return et_json_set(outputs, ET_COMBINED, json_pack("{so}", "loss", et_json_number(any ? combined : NAN)),
                       err);
}

static et_status score_rows(et_evaluator *evaluator, et_dataset data, et_error *err) {
    int rank = et_comm_rank(evaluator->comm), workers = et_comm_size(evaluator->comm), maker = 0;
    for (size_t first = 0; first < data.rows.count;
         first += evaluator->batch_size, maker = (maker + 1) % workers) {
        if (evaluator->cancelled && *evaluator->cancelled) return et_fail(err, ET_CANCELLED, "interrupted");
        if (rank > 0 && rank != maker) continue;
        size_t count = ET_MIN(evaluator->batch_size, data.rows.count - first);
        for (size_t i = 0; i < count; i++) evaluator->rows[i] = et_row_at(data.rows, first + i);
        if (rank == maker) ET_TRY(predict_batch(evaluator, data.source, count, err));
        if (maker > 0) ET_TRY(hand_in(evaluator, maker, data.source, count, err));
        if (rank == 0) ET_TRY(score_batch(evaluator, data.source, count, err));
    }
    return ET_OK;
}

static et_status announce(et_evaluator *evaluator, json_t **outputs, et_error *err) {
    if (et_comm_rank(evaluator->comm) == 0) {
        ET_ALLOC(*outputs, json_object(), err);
        ET_TRY(report(evaluator, *outputs, err));
    }
    ET_TRY(et_broadcast(evaluator->comm, &evaluator->overflowed, sizeof evaluator->overflowed, err));
    return et_broadcast_json(evaluator->comm, outputs, err);
}

et_status et_evaluate(et_evaluator *evaluator, et_dataset data, json_t *splits, const char *name,
                      et_error *err) {
    for (int o = 0; o < evaluator->executor->model->output_count; o++) {
        et_metrics *metrics = evaluator->scores[o].metrics;
        et_metrics_reset(metrics);
        evaluator->scores[o] = (et_output_score){.metrics = metrics};
    }
    json_t *outputs = NULL;
    ET_TRY(score_rows(evaluator, data, err));
    et_status status = announce(evaluator, &outputs, err);
    if (status == ET_OK) return et_json_set(splits, name, outputs, err);
    json_decref(outputs);
    return status;
}
