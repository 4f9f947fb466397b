/* `ffill` and `bfill`: a cell that cannot be used takes the nearest one that can. */
#include "data/binding.h"

#include <math.h>

/* Goes down a column. */
typedef struct {
    const et_binding *bound;
    uint32_t above, below; /* the nearest usable rows */
} walker;

static bool is_usable(const et_binding *bound, uint32_t row) {
    if (!bound->numbers) return !et_bound_is_missing(bound, row);
    return bound->numbers[row] >= bound->feature->lowest && bound->numbers[row] <= bound->feature->highest;
}

static uint32_t stand_in(walker *self, uint32_t row, et_gap_rule rule) {
    uint32_t rows = self->bound->cells.table->rows;
    if (is_usable(self->bound, row)) return self->above = row;
    while (self->below < rows && (self->below <= row || !is_usable(self->bound, self->below))) self->below++;
    if (!et_takes_neighbour(rule)) return row;
    if (self->below < rows && (rule == ET_GAP_NEXT || self->above == ET_NO_ROW)) return self->below;
    return self->above == ET_NO_ROW ? row : self->above;
}

static et_status write_neighbours(const void *user, et_outlet *outlet, et_error *err) {
    (void)err;
    const et_binding *bound = user;
    const double *numbers = bound->numbers;
    walker self = {bound, ET_NO_ROW, 0};
    for (uint32_t row = 0; row < bound->cells.table->rows; row++) {
        bool missing = !numbers || isnan(numbers[row]);
        uint32_t other = stand_in(&self, row, missing ? bound->feature->missing : bound->feature->outlier);
        if (numbers)
            et_outlet_put(outlet, &numbers[other], sizeof *numbers);
        else
            et_outlet_put(outlet, &other, sizeof other);
    }
    return ET_OK;
}

et_status et_bind_neighbours(et_binding *bound, et_shelf *shelf, et_error *err) {
    const et_feature *feature = bound->feature;
    const et_table *table = bound->cells.table;
    if (!et_takes_neighbour(feature->outlier) &&
        (bound->cells.complete || !et_takes_neighbour(feature->missing)))
        return ET_OK;
    double rules[] = {feature->missing, feature->outlier, feature->lowest, feature->highest};
    et_derivation how = {bound->numbers ? "neighbours' numbers" : "neighbours",
                         et_hash(rules, sizeof rules, et_hash_column(table, bound->cells.columns[0])),
                         .write = write_neighbours, .user = bound};
    et_derived found;
    ET_TRY(et_derive(&found, shelf, table, how, err));
    if (bound->numbers)
        bound->numbers = found.data;
    else
        bound->stand_ins = found.data;
    return ET_OK;
}
