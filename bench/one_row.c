/* Times etude_predictor_run on each line of Adult in turn, as 14 texts. Prints JSON.
 * Usage: one_row OPTIONS FILE */
#include "etude/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    COLUMNS = 14,
    MOST_ROWS = 50000
};

static char names[COLUMNS][16], line[1000];
static double seconds[MOST_ROWS];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static etude_status measure(etude_context *context, etude_predictor *predictor, FILE *file) {
    const char *cells[COLUMNS];
    etude_column row[COLUMNS];
    for (int i = 0; i < COLUMNS; i++) {
        snprintf(names[i], sizeof names[i], "column_%d", i + 1);
        row[i] = (etude_column){
            .size = sizeof *row, .name = names[i], .type = ETUDE_TEXT, .values = &cells[i], .rows = 1};
    }
    size_t rows = 0;
    double total = 0, confidence = 0;
    for (; rows < MOST_ROWS && fgets(line, sizeof line, file) && strchr(line, ','); rows++) {
        char *rest = line;
        for (int i = 0; i < COLUMNS; i++) cells[i] = strsep(&rest, ",");
        double start = now();
        etude_status status = etude_predictor_run(context, predictor, row, COLUMNS);
        if (status != ETUDE_OK) return status;
        total += seconds[rows] = now() - start;
        confidence += *(const float *)etude_predictor_column(predictor, 1)->values;
    }
    qsort(seconds, rows, sizeof *seconds, compare);
    printf("{\"rows\": %zu, \"mean\": %g, \"median\": %g, \"p99\": %g, \"confidence\": %.9g}\n", rows,
           total / (double)rows, seconds[rows / 2], seconds[rows * 99 / 100], confidence / (double)rows);
    return ETUDE_OK;
}

int main(int argc, char **argv) {
    FILE *file = argc == 3 ? fopen(argv[2], "re") : NULL;
    if (!file) return 2;
    etude_context *context = etude_context_new();
    etude_model *model = NULL;
    etude_predictor *predictor = NULL;
    etude_status status = context ? etude_model_open(context, argv[1], &model) : ETUDE_FAILED;
    if (status == ETUDE_OK) status = etude_predictor_new(context, model, &predictor);
    if (status == ETUDE_OK) status = measure(context, predictor, file);
    if (status != ETUDE_OK && context) fprintf(stderr, "%s\n", etude_error(context));
    etude_predictor_free(predictor);
    etude_model_free(model);
    etude_context_free(context);
    fclose(file);
    return (int)status;
}
