#include "api/few_rows.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    et_slate *slate;
    const etude_column *columns;
    size_t count;
    size_t next; /* after the latest that was found; inputs mostly come in order */
    bool silently;
} request;

static size_t value_bytes(etude_type type) {
    static const size_t bytes[] = {[ETUDE_BOOL] = 1,
                                   [ETUDE_UINT8] = 1,
                                   [ETUDE_INT32] = 4,
                                   [ETUDE_INT64] = 8,
                                   [ETUDE_FLOAT32] = 4,
                                   [ETUDE_FLOAT64] = 8,
                                   [ETUDE_TEXT] = sizeof(char *)};
    return (size_t)type < ET_COUNT(bytes) ? bytes[type] : 0;
}

#define READ(type, at) (*(type *)memcpy(&(type){0}, at, sizeof(type))) /* it need not be aligned */

static double number_at(etude_type type, const char *at) {
    switch (type) {
    case ETUDE_INT32: return READ(int32_t, at);
    case ETUDE_INT64: return (double)READ(int64_t, at);
    case ETUDE_FLOAT32: return READ(float, at);
    case ETUDE_FLOAT64: return READ(double, at);
    default: return (unsigned char)*at;
    }
}

static const char *row_at(const etude_column *column, size_t row, size_t width) {
    return (const char *)column->values +
           row * (column->stride ? column->stride : width * value_bytes(column->type));
}

static const etude_column *find(request *self, const char *name) {
    for (size_t tried = 0; tried < self->count; tried++) {
        const etude_column *column = &self->columns[self->next];
        self->next = self->next + 1 < self->count ? self->next + 1 : 0;
        if (strcmp(column->name, name) == 0) return value_bytes(column->type) ? column : NULL;
    }
    return NULL;
}

static bool take_cell(request *self, int input, bool is_label, const etude_column *column, size_t row,
                      size_t place) {
    const char *at = row_at(column, row, 1), *text = NULL;
    char spelt[24];
    if (column->type == ETUDE_TEXT) {
        text = READ(const char *, at);
    } else if (column->type == ETUDE_BOOL) {
        text = *at ? "true" : "false";
    } else {
        double value = number_at(column->type, at);
        if (!is_label) return et_slate_put_number(self->slate, input, row, place, value);
        if (fabs(value) > 1e15 || (value != floor(value) && !isnan(value))) return false;
        snprintf(spelt, sizeof spelt, "%lld", isnan(value) ? 0 : (long long)value);
        text = isnan(value) ? NULL : spelt;
    }
    return et_slate_put_text(self->slate, input, row, place, text, self->silently);
}

static bool take_cells(request *self, int input, bool is_label, const etude_column *column, size_t place) {
    if (!column || column->rank) return false;
    for (size_t row = 0; row < column->rows; row++)
        if (!take_cell(self, input, is_label, column, row, place)) return false;
    return true;
}

static bool take_vectors(request *self, int input, size_t width, const etude_column *column) {
    if (!column || column->rank != 1 || !column->shape || column->shape[0] != width ||
        column->type == ETUDE_TEXT || column->type == ETUDE_BOOL)
        return false;
    size_t bytes = value_bytes(column->type);
    for (size_t row = 0; row < column->rows; row++) {
        const char *values = row_at(column, row, width);
        for (size_t i = 0; i < width; i++)
            if (!et_slate_put_number(self->slate, input, row, i, number_at(column->type, values + i * bytes)))
                return false;
    }
    return true;
}

static bool take_input(request *self, const et_features *features, int input) {
    const et_feature *feature = &features->inputs[input];
    if (feature->group) {
        for (int i = 0; i < feature->group_size; i++)
            if (!take_cells(self, input, false, find(self, features->columns[feature->group[i]]), (size_t)i))
                return false;
        return true;
    }
    const etude_column *column = find(self, features->columns[feature->place]);
    if (feature->type == ET_VECTOR) return take_vectors(self, input, (size_t)feature->width, column);
    return take_cells(self, input, feature->type != ET_NUMBER, column, 0);
}

bool et_take_few_rows(et_slate *slate, const et_features *features, const etude_column *columns, size_t count,
                      bool silently) {
    if (!slate || !columns || !count) return false;
    for (const etude_column *column = columns; column < columns + count; column++)
        if (column->size != sizeof *column || !column->name || !column->values || !column->rows ||
            column->rows > ET_FEW_ROWS || column->rows != columns->rows)
            return false;
    request self = {slate, columns, count, .silently = silently};
    for (int input = 0; input < features->input_count; input++)
        if (!take_input(&self, features, input)) return false;
    return true;
}
