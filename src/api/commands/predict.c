/* etude_predict: a line of CSV for each row of a file. */
#include "api/commands/mask_files.h"
#include "api/context.h"
#include "api/serving/answers.h"
#include "api/serving/scoring.h"
#include "base/json.h"
#include "data/csv_writer.h"
#include "data/pipeline.h"
#include "report/display.h"

static const et_schema predict_options = {
    .name = "options",
    .keys = (const et_key[]){{"output", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {"output_fd", ET_KEY_INT, ET_KEY_NULLABLE, .max = INT_MAX},
                             {"keep", ET_KEY_TEXT, ET_KEY_LIST, .fallback = "[]"},
                             {"exact_cells", ET_KEY_BOOL, .fallback = "false"},
                             {0}},
    .includes = ET_SCHEMAS(&et_scoring_options),
};

typedef struct {
    etude_context *context;
    et_scoring scoring;
    const et_column **kept;
    size_t kept_count;
    json_t *columns; /* the header */
    float **predictions;
    et_answers answers;   /* of one row */
    et_mask_files *masks; /* [outputs], of which the masks' are open */
    et_csv_writer *csv;
    et_pipeline *pipeline;
    et_cursor *cursor;
} prediction;

static et_status lay_out(prediction *work, const json_t *keep, et_error *err) {
    et_scoring *scoring = &work->scoring;
    const et_model *model = scoring->saved->model;
    work->kept_count = json_array_size(keep);
    ET_NEW(&scoring->pool, work->kept, work->kept_count, err);
    if (!scoring->whole_file) ET_TRY(et_json_append(work->columns, json_string("row"), err));
    for (size_t i = 0; i < work->kept_count; i++) {
        ET_TRY(et_table_require(scoring->table, json_string_value(json_array_get(keep, i)), &work->kept[i],
                                err));
        if (et_holds_arrays(work->kept[i]))
            return et_fail(err, ET_INVALID, "--keep %s: an array cannot be copied into a cell",
                           work->kept[i]->name);
        ET_TRY(et_json_append(work->columns, json_string(work->kept[i]->name), err));
    }
    ET_TRY(et_answers_open(&work->answers, model, err));
    for (size_t i = 0; i < work->answers.count; i++)
        ET_TRY(et_json_append(work->columns, json_string(work->answers.columns[i].name), err));
    ET_NEW(&scoring->pool, work->masks, model->output_count, err);
    ET_NEW(&scoring->pool, work->csv, 1, err);
    return et_predictions_new(&work->predictions, &scoring->pool, model, scoring->blend.batch_size, err);
}

static et_status write_answers(prediction *work, uint32_t row, et_error *err) {
    const et_answers *answers = &work->answers;
    et_mask_files *masks = work->masks;
    for (const etude_column *column = answers->columns; column < answers->columns + answers->count;
         column++) {
        if (column->type == ETUDE_INT32) {
            et_path path;
            while (!masks->feature) masks++;
            ET_TRY(et_mask_files_write(masks++, row, column->values, &path, err));
            et_csv_text(work->csv, path.text);
        } else if (column->type == ETUDE_FLOAT64) {
            et_csv_vector(work->csv, column->values, column->rank ? column->shape[0] : 1);
        } else if (column->type == ETUDE_FLOAT32) {
            et_csv_float(work->csv, *(const float *)column->values);
        } else {
            et_csv_text(work->csv, *(const char *const *)column->values);
        }
    }
    return et_csv_end_row(work->csv, err);
}

static et_status write_batch(prediction *work, const uint32_t *rows, size_t count, et_error *err) {
    et_scoring *scoring = &work->scoring;
    ET_TRY(et_blend_predict(&scoring->blend, rows, count, work->predictions, err));
    for (size_t i = 0; i < count; i++) {
        et_cell_buffer cell;
        if (!scoring->whole_file) et_csv_integer(work->csv, (int64_t)rows[i] + 1);
        for (size_t k = 0; k < work->kept_count; k++)
            et_csv_text(work->csv, et_cell_text(work->kept[k], rows[i], &cell));
        ET_TRY(et_answers_start(&work->answers, 1, err));
        ET_TRY(et_answers_add(&work->answers, work->predictions, i, scoring->table->path, rows[i], err));
        et_answers_show(&work->answers);
        ET_TRY(write_answers(work, rows[i], err));
    }
    return ET_OK;
}

/* `is_file` says that `name` is the path of a regular file. */
static et_status write_all(prediction *work, int fd, const char *name, bool is_file, et_error *err) {
    const et_features *features = work->scoring.saved->features;
    for (int o = 0; o < features->output_count; o++)
        if (features->outputs[o].type == ET_IMAGE)
            ET_TRY(et_mask_files_open(&work->masks[o], work->scoring.source, &features->outputs[o],
                                      is_file ? name : NULL, err));
    ET_TRY(et_pipeline_new(&work->pipeline, work->scoring.rows, 0, err));
    ET_TRY(et_pipeline_batch(work->pipeline, work->scoring.blend.batch_size, err));
    ET_TRY(et_cursor_new(&work->cursor, work->pipeline, 0, 0, err));
    work->csv->fd = fd;
    work->csv->name = name;
    for (size_t i = 0; i < json_array_size(work->columns); i++)
        et_csv_text(work->csv, json_string_value(json_array_get(work->columns, i)));
    ET_TRY(et_csv_end_row(work->csv, err));
    for (;;) {
        et_pipeline_item batch;
        ET_TRY(et_cursor_next(work->cursor, &batch, err));
        if (!batch.count) return et_csv_flush(work->csv, err);
        if (work->context->cancelled) return et_fail(err, ET_CANCELLED, "interrupted");
        ET_TRY(write_batch(work, batch.rows, batch.count, err));
    }
}

static et_status write_file(prediction *work, const char *path, et_error *err) {
    const et_table *table = work->scoring.table;
    for (uint32_t i = 0; i < table->file_count; i++)
        if (et_same_file(table->files[i].path, path))
            return et_fail(err, ET_INVALID, "%s is the input file; write the predictions to another", path);
    et_writer writer;
    ET_TRY(et_writer_open(&writer, path, err));
    ET_TRY(et_writer_close(&writer, write_all(work, writer.fd, path, !writer.direct, err), err));
    et_text *text = &work->context->result_text;
    et_text_printf(text, "Predictions for %s rows are in ", et_figure_count(work->scoring.rows.count).text);
    et_display_append(text, path);
    et_text_puts(text, "\n");
    return ET_OK;
}

static et_status run_stages(prediction *work, const json_t *options, et_error *err) {
    const char *path = et_get_text(options, "output");
    if ((path != NULL) == et_is_chosen(options, "output_fd"))
        return et_fail(err, ET_INVALID, "options: give either `output` or `output_fd`");
    ET_ALLOC(work->columns, json_array(), err);
    ET_TRY(et_scoring_open(&work->scoring, options, false, &work->context->notices, err));
    ET_TRY(lay_out(work, et_get(options, "keep"), err));
    work->csv->exact = et_get_bool(options, "exact_cells");
    ET_TRY(path ? write_file(work, path, err)
                : write_all(work, (int)et_get_int(options, "output_fd"), "the predictions", false, err));
    return et_deliver_new(work->context,
                          json_pack("{sI sO ss?}", "rows", (json_int_t)work->scoring.rows.count, "columns",
                                    work->columns, "output", path),
                          err);
}

static et_status predict(etude_context *context, const json_t *options, et_error *err) {
    prediction work = {.context = context};
    et_status status = run_stages(&work, options, err);
    json_decref(work.columns);
    for (int o = 0; work.masks && o < work.scoring.saved->model->output_count; o++)
        et_mask_files_close(&work.masks[o]);
    et_answers_close(&work.answers);
    et_cursor_free(work.cursor);
    et_pipeline_free(work.pipeline);
    et_scoring_close(&work.scoring);
    return status;
}

etude_status etude_predict(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&predict_options, predict}, options);
}
