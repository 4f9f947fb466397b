#include "model/pretrained/names.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_NUMBERS = 4,
    TILE = 32
};

bool et_weight_is_within(const et_weight *weight, const char *layer) {
    size_t length = strlen(layer);
    return strncmp(weight->name, layer, length) == 0 && weight->name[length] == '.';
}

/* Gives the last part of `name` if all before it fits the pattern, and otherwise NULL. */
static const char *match(const char *pattern, const char *name, long *numbers) {
    for (; *pattern; pattern++) {
        if (*pattern == '#' && *name >= '0' && *name <= '9') {
            char *end;
            *numbers++ = strtol(name, &end, 10);
            name = end;
        } else if (*pattern != *name++) {
            return NULL;
        }
    }
    return *name == '.' && !strchr(name + 1, '.') ? name + 1 : NULL;
}

static void expand(char *out, size_t size, const char *pattern, const long *numbers, const char *last) {
    size_t at = 0;
    for (; *pattern && at < size - 1; pattern++) {
        if (*pattern == '#' || *pattern == '<')
            at += (size_t)snprintf(out + at, size - at, "%ld", *numbers++ - (*pattern == '<'));
        else
            out[at++] = *pattern;
    }
    if (at < size) snprintf(out + at, size - at, ".%s", last);
}

static void shape_counterpart(et_counterpart *out, const et_shape *ours, bool is_table) {
    const int64_t *dims = ours->dims;
    int64_t outputs = et_width(ours) / out->count;
    out->inputs = out->taps = 1;
    if (is_table)
        out->each = (et_named_tensor){.rank = 2, .shape = {dims[0], dims[1]}};
    else if (ours->rank == 4)
        out->each = (et_named_tensor){.rank = 4, .shape = {outputs, dims[2], dims[0], dims[1]}};
    else
        out->each = (et_named_tensor){.rank = ours->rank, .shape = {outputs, dims[0]}};
    out->outputs = is_table ? et_elements(ours) : outputs;
    if (is_table || ours->rank == 1) return;
    out->inputs = out->each.shape[1];
    out->taps = et_height(ours) / out->inputs;
}

bool et_next_counterpart(et_counterpart *out, const et_layer_name **row, const char *layer,
                         const et_weight *weight) {
    if (!et_weight_is_within(weight, layer)) return false;
    while ((*row)->ours) {
        const et_layer_name *tried = (*row)++;
        long numbers[MOST_NUMBERS] = {0};
        const char *last = match(tried->ours, weight->name + strlen(layer) + 1, numbers);
        if (!last) continue;
        bool is_table = strcmp(last, "table") == 0;
        *out = (et_counterpart){.optional = tried->optional};
        do {
            expand(out->names[out->count], sizeof *out->names, tried->theirs[out->count], numbers,
                   is_table ? "weight" : last);
        } while (++out->count < ET_MOST_JOINED && tried->theirs[out->count]);
        shape_counterpart(out, &weight->shape, is_table);
        return true;
    }
    return false;
}

/* Where a part's row among ours starts, for a column of theirs. */
static int64_t row_start(const et_counterpart *c, int part, int64_t column) {
    int64_t row = column % c->taps * c->inputs + column / c->taps;
    return (row * c->count + part) * c->outputs;
}

void et_copy_from_counterpart(const et_counterpart *counterpart, int part, const et_named_tensor *theirs,
                              float *ours) {
    int64_t outputs = counterpart->outputs, columns = counterpart->inputs * counterpart->taps;
    if (columns == 1) {
        et_read_tensor(theirs, 0, outputs, ours + part * outputs);
        return;
    }
    float tile[TILE][TILE];
    for (int64_t top = 0; top < outputs; top += TILE) {
        for (int64_t left = 0; left < columns; left += TILE) {
            int64_t height = ET_MIN(TILE, outputs - top), width = ET_MIN(TILE, columns - left);
            for (int64_t i = 0; i < height; i++)
                et_read_tensor(theirs, (top + i) * columns + left, width, tile[i]);
            for (int64_t j = 0; j < width; j++) {
                float *row = ours + row_start(counterpart, part, left + j) + top;
                for (int64_t i = 0; i < height; i++) row[i] = tile[i][j];
            }
        }
    }
}

void et_copy_to_counterpart(const et_counterpart *counterpart, int part, const float *ours, float *theirs) {
    int64_t outputs = counterpart->outputs, columns = counterpart->inputs * counterpart->taps;
    for (int64_t column = 0; column < columns; column++) {
        const float *row = ours + row_start(counterpart, part, column);
        for (int64_t i = 0; i < outputs; i++) theirs[i * columns + column] = row[i];
    }
}
