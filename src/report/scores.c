#include "report/scores.h"

#include "report/display.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

const char *et_short_metric(const char *name) {
    static const char *const names[][2] = {{"mean_squared_error", "MSE"},
                                           {"root_mean_squared_error", "RMSE"},
                                           {"mean_absolute_error", "MAE"},
                                           {"mean_absolute_percentage_error", "MAPE"},
                                           {"root_mean_squared_percentage_error", "RMSPE"}};
    for (size_t i = 0; i < ET_COUNT(names); i++)
        if (strcmp(name, names[i][0]) == 0) return names[i][1];
    return name;
}

/* A metric that is undefined on a split, or was not measured there, is a dash. */
static void add_score(et_grid *grid, const char *metric, const json_t *value, const json_t *deviation) {
    char shown[2 * sizeof(et_figure) + 8] = "-";
    double number = json_number_value(value);
    if (json_is_number(value) && strcmp(metric, "rows") == 0)
        snprintf(shown, sizeof shown, "%s", et_figure_count(llround(number)).text);
    else if (json_is_number(value) && json_is_number(deviation))
        snprintf(shown, sizeof shown, "%s ± %s", et_figure_score(number).text,
                 et_figure_score(json_number_value(deviation)).text);
    else if (json_is_number(value))
        snprintf(shown, sizeof shown, "%s", et_figure_score(number).text);
    et_grid_right(grid, shown);
}

json_t *et_scores_of_any_split(const json_t *metrics) {
    json_t *rows = json_object(), *outputs, *scores;
    const char *split, *output;
    bool failed = !rows;
    ET_EACH_FIELD(metrics, split, outputs) {
        ET_EACH_FIELD(outputs, output, scores) {
            if (!json_is_object(scores)) continue;
            json_t *known = json_object_get(rows, output);
            if (et_get(scores, "rows")) json_object_del(known, "rows"); /* so that it stays last */
            failed |= (known ? json_object_update(known, scores)
                             : json_object_set_new(rows, output, json_deep_copy(scores))) != 0;
        }
    }
    /* With one output, the combined loss says nothing new. */
    if (json_object_size(rows) == 2) json_object_del(rows, "combined");
    if (!failed) return rows;
    json_decref(rows);
    return NULL;
}

void et_scores_grid(et_grid *grid, const json_t *metrics, const json_t *deviations) {
    if (json_object_size(metrics) == 0) return;
    json_t *rows = et_scores_of_any_split(metrics), *outputs, *names, *value;
    const char *split, *output, *metric;
    grid->entries.failed |= !rows;
    et_grid_headings(grid, "<output<metric");
    ET_EACH_FIELD(metrics, split, outputs) et_grid_right(grid, split);
    et_grid_end_row(grid);
    ET_EACH_FIELD(rows, output, names) {
        const char *label = output;
        ET_EACH_FIELD(names, metric, value) {
            et_grid_left(grid, label);
            et_grid_left(grid, metric);
            ET_EACH_FIELD(metrics, split, outputs) {
                add_score(grid, metric, et_get(et_get(outputs, output), metric),
                          et_get(et_get(et_get(deviations, split), output), metric));
            }
            et_grid_end_row(grid);
            label = "";
        }
    }
    json_decref(rows);
}
