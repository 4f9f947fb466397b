#include "api/serving/few_rows.h"

#include "api/dataset/data.h"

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

static const char *row_at(const etude_column *column, size_t row) {
    return (const char *)column->values +
           row * (column->stride ? column->stride : et_column_row_bytes(column));
}

static const etude_column *find(request *self, const char *name) {
    for (size_t tried = 0; tried < self->count; tried++) {
        const etude_column *column = &self->columns[self->next];
        self->next = self->next + 1 < self->count ? self->next + 1 : 0;
        if (strcmp(column->name, name) == 0) return column->type == ETUDE_LIST ? NULL : column;
    }
    return NULL;
}

static bool take_cell(request *self, int input, bool is_label, const etude_column *column, size_t row,
                      size_t place) {
    const char *at = row_at(column, row), *text = NULL;
    char spelt[24];
    if (column->type == ETUDE_TEXT) {
        text = READ(const char *, at);
    } else if (column->type == ETUDE_BOOL) {
        text = *at ? "True" : "False";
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
    if (!column || column->rank != 1 || column->shape[0] != width || column->type == ETUDE_BOOL) return false;
    size_t bytes = et_column_row_bytes(column) / width;
    for (size_t row = 0; row < column->rows; row++) {
        const char *values = row_at(column, row);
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
    for (size_t i = 0; i < count; i++) {
        etude_column checked;
        et_error unheeded; /* making a table finds it again */
        if (columns[i].size != sizeof checked || et_read_column(&checked, columns, i, &unheeded) != ET_OK ||
            !checked.rows || checked.rows > ET_FEW_ROWS || checked.rows != columns->rows)
            return false;
    }
    request self = {slate, columns, count, .silently = silently};
    for (int input = 0; input < features->input_count; input++)
        if (!take_input(&self, features, input)) return false;
    return true;
}
