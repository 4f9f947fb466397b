/* One model and several threads, as in a service. Each thread predicts every line of a file that has the
 * model's input columns in order and no header, one at a time.
 *
 *     cc serve.c $(pkg-config --cflags --libs etude) -pthread -o serve
 *     ./serve '{"model": "run"}' rows.csv size colour
 */
#define _POSIX_C_SOURCE 200809L
#include <etude/model.h>

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    THREADS = 4,
    MOST_COLUMNS = 100
};

typedef struct {
    etude_model *model;
    const char *path;
    char **names;
    size_t count;
    bool prints;
    etude_status status;
} caller;

/* A line that is too short leaves its last cells missing. */
static void cut(char *line, const char **cells, size_t count) {
    line[strcspn(line, "\r\n")] = '\0';
    for (size_t i = 0; i < count; i++) {
        cells[i] = line;
        if (line && (line = strchr(line, ','))) *line++ = '\0';
    }
}

static void print(const etude_column *answer) {
    if (answer->type == ETUDE_FLOAT64) printf("%.9g\n", *(const double *)answer->values);
    if (answer->type == ETUDE_TEXT || answer->type == ETUDE_LIST) puts(*(const char *const *)answer->values);
}

static etude_status answer_lines(const caller *self, etude_context *context, FILE *file) {
    const char *cells[MOST_COLUMNS];
    etude_column row[MOST_COLUMNS];
    for (size_t i = 0; i < self->count; i++)
        row[i] = (etude_column){
            .size = sizeof *row, .name = self->names[i], .type = ETUDE_TEXT, .values = &cells[i], .rows = 1};

    etude_predictor *predictor;
    etude_status status = etude_predictor_new(context, self->model, &predictor);
    char *line = NULL;
    for (size_t room = 0; status == ETUDE_OK && getline(&line, &room, file) > 0;) {
        cut(line, cells, self->count);
        status = etude_predictor_run(context, predictor, row, self->count);
        if (status == ETUDE_OK && self->prints) print(etude_predictor_column(predictor, 0));
    }
    if (status != ETUDE_OK && self->prints) fprintf(stderr, "%s\n", etude_error(context));
    free(line);
    etude_predictor_free(predictor);
    return status;
}

static void *serve(void *user) {
    caller *self = user;
    FILE *file = fopen(self->path, "re");
    if (!file && self->prints) perror(self->path);
    etude_context *context = etude_context_new();
    self->status = context && file ? answer_lines(self, context, file) : ETUDE_FAILED;
    etude_context_free(context);
    if (file) fclose(file);
    return NULL;
}

static etude_status serve_on_threads(caller like) {
    pthread_t threads[THREADS];
    caller callers[THREADS];
    int started = 0;
    for (; started < THREADS; started++) {
        callers[started] = like;
        callers[started].prints = started == 0;
        if (pthread_create(&threads[started], NULL, serve, &callers[started]) != 0) break;
    }
    etude_status status = started == THREADS ? ETUDE_OK : ETUDE_FAILED;
    while (started-- > 0) {
        pthread_join(threads[started], NULL);
        if (callers[started].status != ETUDE_OK) status = callers[started].status;
    }
    return status;
}

int main(int argc, char **argv) {
    if (argc < 4 || argc - 3 > MOST_COLUMNS) {
        fputs("usage: serve OPTIONS FILE COLUMN...\n", stderr);
        return ETUDE_INVALID;
    }
    etude_context *context = etude_context_new();
    if (!context) return ETUDE_FAILED;
    caller like = {.path = argv[2], .names = argv + 3, .count = (size_t)argc - 3};
    etude_status status = etude_model_open(context, argv[1], &like.model);
    if (status == ETUDE_OK)
        status = serve_on_threads(like);
    else
        fprintf(stderr, "%s\n", etude_error(context));
    etude_model_free(like.model);
    etude_context_free(context);
    return (int)status;
}
