/* Confusion matrices and residuals. */
#include "report/page/run.h"

#include "report/page/chart.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_OUTPUTS = 8,
    MOST_SIDE = 101,
    HALF_WIDTH_SIDE = 5,
    LABELLED_SIDE = 21,       /* larger matrices are pictures, with a list of the commonest mistakes */
    LEVEL_LABEL_COLUMNS = 48, /* labels that fill more stand upright */
    LISTED_MISTAKES = 12,
    SHADES = 8,
    BINS = 31
};

typedef struct {
    const json_t *labels;
    int side;
    double counts[MOST_SIDE][MOST_SIDE], totals[MOST_SIDE]; /* by target, then prediction */
} confusion;

static bool is_named(const confusion *matrix, int place) {
    return (size_t)place < json_array_size(matrix->labels);
}

static const char *label_of(const confusion *matrix, int place) {
    const char *label = json_string_value(json_array_get(matrix->labels, (size_t)place));
    return label ? label : "(other)";
}

static double share_of_row(const confusion *matrix, int target, int predicted) {
    return matrix->totals[target] > 0 ? matrix->counts[target][predicted] / matrix->totals[target] : 0;
}

/* The place after the labels is shown only if it is used. */
static void read_confusion(confusion *matrix, const json_t *output) {
    json_t *cell;
    size_t i;
    matrix->labels = et_get(output, "labels");
    matrix->side = (int)ET_MIN(json_array_size(matrix->labels), (size_t)MOST_SIDE);
    json_array_foreach(et_get(output, "counts"), i, cell) {
        json_int_t target = json_integer_value(json_array_get(cell, 0)),
                   predicted = json_integer_value(json_array_get(cell, 1));
        double count = (double)json_integer_value(json_array_get(cell, 2));
        if (ET_MIN(target, predicted) < 0 || ET_MAX(target, predicted) >= MOST_SIDE || count < 0) continue;
        matrix->side = ET_MAX(matrix->side, (int)ET_MAX(target, predicted) + 1);
        matrix->counts[target][predicted] += count;
        matrix->totals[target] += count;
    }
}

/* By name, with numbers in their own order. The place for other classes stays last. */
static void sort_classes(int *order, const confusion *matrix) {
    for (int i = 0; i < matrix->side; i++) {
        int place = i;
        for (; place && is_named(matrix, i) &&
               strverscmp(label_of(matrix, order[place - 1]), label_of(matrix, i)) > 0;
             place--)
            order[place] = order[place - 1];
        order[place] = i;
    }
}

static void add_labelled_matrix(et_text *page, const confusion *matrix) {
    int order[LABELLED_SIDE], width = 0;
    sort_classes(order, matrix);
    for (int i = 0; i < matrix->side; i++) width += et_display_width(label_of(matrix, i));
    et_html(page, "<div class=scroll><table class='matrix%s'>\n<tr><th class=text>predicted →<br>actual ↓",
            width > LEVEL_LABEL_COLUMNS ? " upright" : "");
    for (int column = 0; column < matrix->side; column++)
        et_html(page, "<th><span>%s</span>", label_of(matrix, order[column]));
    et_html(page, "<th><span>recall</span>");
    for (int row = 0; row < matrix->side; row++) {
        int target = order[row];
        et_html(page, "\n<tr><th class=text>%s", label_of(matrix, target));
        for (int column = 0; column < matrix->side; column++)
            et_html(page, "<td class=c%d style='--share:%g'>%s", column != row,
                    sqrt(share_of_row(matrix, target, order[column])),
                    et_figure_count(llround(matrix->counts[target][order[column]])).text);
        bool has_recall = matrix->totals[target] > 0 && is_named(matrix, target);
        et_html(page, "<td>%s",
                has_recall ? et_figure_share(share_of_row(matrix, target, target)).text : "-");
    }
    et_html(page, "</table></div>\n");
}

static void add_shade(et_text *page, const confusion *matrix, int shade, bool right) {
    et_html(page, "<path class='area c%d' opacity=%g d='", !right, (double)shade / SHADES);
    for (int target = 0; target < matrix->side; target++)
        for (int predicted = 0; predicted < matrix->side; predicted++)
            if ((target == predicted) == right &&
                (int)ceil(SHADES * sqrt(share_of_row(matrix, target, predicted))) == shade)
                et_html(page, "M%d %dh1v1h-1z", predicted, target);
    et_html(page, "'/>\n");
}

static void add_picture(et_text *page, const confusion *matrix) {
    et_html(page, "<svg class=picture role=img aria-label='confusion matrix' viewBox='0 0 %d %d'>\n",
            matrix->side, matrix->side);
    for (int shade = 1; shade <= SHADES; shade++) {
        add_shade(page, matrix, shade, true);
        add_shade(page, matrix, shade, false);
    }
    et_html(page, "</svg>\n");
}

/* Takes the mistakes out of the matrix as it lists them. */
static void list_commonest(et_text *page, confusion *matrix, const char *unit) {
    et_grid grid = {0};
    et_grid_headings(&grid, "<actual<predicted");
    et_grid_right(&grid, unit);
    et_grid_end_row(&grid);
    for (int i = 0; i < matrix->side; i++) matrix->counts[i][i] = 0;
    for (int listed = 0; listed < LISTED_MISTAKES; listed++) {
        int target = 0, predicted = 0;
        for (int t = 0; t < matrix->side; t++)
            for (int p = 0; p < matrix->side; p++)
                if (matrix->counts[t][p] > matrix->counts[target][predicted]) target = t, predicted = p;
        if (target == predicted) break;
        et_grid_left(&grid, label_of(matrix, target));
        et_grid_left(&grid, label_of(matrix, predicted));
        et_grid_right(&grid, et_figure_count(llround(matrix->counts[target][predicted])).text);
        et_grid_end_row(&grid);
        matrix->counts[target][predicted] = 0;
    }
    et_html_table(page, &grid);
}

/* A card's title is an output's name and what is shown of it. */
typedef struct {
    char text[256];
} caption;

static caption title_of(const char *name, const char *subject) {
    caption title;
    snprintf(title.text, sizeof title.text, "%.*s: %s", (int)et_display_fit(name, 48), name, subject);
    return title;
}

static void add_confusion(et_text *page, const char *name, const json_t *output, const char *split) {
    confusion *matrix = calloc(1, sizeof *matrix);
    page->failed |= !matrix;
    if (!matrix) return;
    read_confusion(matrix, output);
    const char *unit = et_field_text(output, "unit");
    bool is_labelled = matrix->side <= LABELLED_SIDE;
    caption note;
    snprintf(note.text, sizeof note.text, "Counts of %s %s, shaded by their share of the actual class.%s",
             split, unit, is_labelled ? "" : " Actual classes run down and predictions across.");
    et_card_open(page, is_labelled && matrix->side > HALF_WIDTH_SIDE ? ET_FULL_WIDTH : ET_HALF_WIDTH,
                 title_of(name, "confusion matrix").text);
    (is_labelled ? add_labelled_matrix : add_picture)(page, matrix);
    et_card_close(page, note.text);
    if (!is_labelled) {
        et_card_open(page, ET_HALF_WIDTH, title_of(name, "commonest mistakes").text);
        list_commonest(page, matrix, unit);
        et_card_close(page, NULL);
    }
    free(matrix);
}

static double prediction_of(const json_t *pair) {
    return et_number_or_nan(json_array_get(pair, 1));
}

static double residual_of(const json_t *pair) {
    return et_number_or_nan(json_array_get(pair, 0)) - prediction_of(pair);
}

static void draw_spread(et_text *page, const char *name, const json_t *pairs, et_scale residuals) {
    double counts[BINS] = {0}, width = (residuals.most - residuals.least) / BINS;
    json_t *pair;
    size_t i;
    if (!(width > 0)) return;
    json_array_foreach(pairs, i, pair) {
        if (et_is_drawable(prediction_of(pair)) && et_is_drawable(residual_of(pair)))
            counts[(int)fmin((residual_of(pair) - residuals.least) / width, BINS - 1)]++;
    }
    caption title = title_of(name, "spread of the residuals");
    et_chart chart = {.title = title.text,
                      .x_name = "actual − predicted",
                      .y = {.flags = ET_SCALE_FROM_ZERO | ET_SCALE_WHOLE}};
    et_chart_series(&chart, NULL, ET_AREA, 0);
    for (int bin = 0; bin < BINS; bin++) {
        et_chart_point(&chart, residuals.least + bin * width, counts[bin]);
        et_chart_point(&chart, residuals.least + (bin + 1) * width, counts[bin]);
    }
    et_chart_draw(page, &chart);
}

static void add_residuals(et_text *page, const char *name, const json_t *output, const char *split) {
    const json_t *pairs = et_get(output, "pairs");
    caption title = title_of(name, "residuals"), note;
    snprintf(note.text, sizeof note.text, "Actual − predicted, for %s of %s %s values.",
             et_figure_count((int64_t)json_array_size(pairs)).text,
             et_figure_count(et_get_int(output, "values")).text, split);
    et_chart chart = {
        .title = title.text, .x_name = "predicted", .note = note.text, .y = {.flags = ET_SCALE_FROM_ZERO}};
    json_t *pair;
    size_t i;
    et_chart_series(&chart, NULL, ET_DOTS, 0);
    json_array_foreach(pairs, i, pair) et_chart_point(&chart, prediction_of(pair), residual_of(pair));
    et_chart_series(&chart, NULL, ET_DASHES, ET_FAINT);
    if (chart.x.has_values) {
        et_chart_point(&chart, chart.x.least, 0);
        et_chart_point(&chart, chart.x.most, 0);
    }
    et_chart_draw(page, &chart);
    draw_spread(page, name, pairs, chart.y);
}

void et_page_mistakes(et_text *page, const json_t *mistakes) {
    const char *name, *split = et_field_text(mistakes, "split");
    json_t *output;
    int count = 0;
    ET_EACH_FIELD(et_get(mistakes, "outputs"), name, output) {
        if (++count <= MOST_OUTPUTS)
            (et_get(output, "counts") ? add_confusion : add_residuals)(page, name, output, split);
    }
    if (count > MOST_OUTPUTS)
        et_html(page, "<p class=note>%d more outputs are in mistakes.json.</p>\n", count - MOST_OUTPUTS);
}
