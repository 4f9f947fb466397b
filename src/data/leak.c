/* Warns of inputs that give a target away: on a sample of the training rows, regression adds the most helpful
 * input until nothing of the target is left. */
#include "data/fit.h"

#include <math.h>

enum {
    MOST_ROWS = 512,
    MOST_EXAMINED = 2048, /* inputs whose correlation with the target is measured */
    MOST_INPUTS = 64,     /* of those, the most correlated */
    ROWS_PER_INPUT = 4,
    FEWEST_ON_EACH_SIDE = 5, /* of the target's mean: fewer could match by chance */
    MOST_NAMED = 8
};

static const double left_unexplained = 1e-5; /* of the variance: room for rounded cells */

typedef struct {
    const et_fitting *fitting;
    double correlation;
    bool chosen;
} candidate;

typedef struct {
    uint32_t rows[MOST_ROWS];
    size_t row_count, count;
    candidate inputs[MOST_INPUTS + 1];         /* by falling correlation, and then the target */
    double values[MOST_INPUTS + 1][MOST_ROWS]; /* centred, and of length 1 */
    double products[MOST_INPUTS + 1][MOST_INPUTS + 1];
} regression;

static const double *numbers_of(const et_fitting *fitting) {
    et_feature_type type = fitting->feature->type;
    bool single =
        type == ET_NUMBER || type == ET_BINARY || (type == ET_CATEGORY && fitting->feature->is_output);
    return single && fitting->column->kind == ET_COLUMN_NUMBERS ? fitting->column->numbers : NULL;
}

/* A missing cell gives 0. Returns the smaller of the counts above and below the mean, or 0 if many are
 * missing. */
static size_t standardise(const regression *self, const double *numbers, double *out) {
    et_moments moments = {0};
    size_t above = 0;
    for (size_t i = 0; i < self->row_count; i++)
        if (!isnan(out[i] = numbers[self->rows[i]])) et_moments_add(&moments, out[i], 1);
    double mean = et_moments_mean(&moments),
           length = et_moments_deviation(&moments) * sqrt(moments.count - 1);
    for (size_t i = 0; i < self->row_count; i++) {
        out[i] = isnan(out[i]) || !(length > 0) ? 0 : (out[i] - mean) / length;
        above += out[i] > 0;
    }
    return moments.count < 0.9 * (double)self->row_count ? 0 : ET_MIN(above, self->row_count - above);
}

static double dot(const regression *self, const double *a, const double *b) {
    double sum = 0;
    for (size_t i = 0; i < self->row_count; i++) sum += a[i] * b[i];
    return sum;
}

static void choose_candidates(regression *self, const et_fitting *inputs, int count, const double *target) {
    double values[MOST_ROWS];
    for (int i = 0, examined = 0; i < count && examined < MOST_EXAMINED; i++) {
        if (!numbers_of(&inputs[i])) continue;
        examined++;
        if (!standardise(self, numbers_of(&inputs[i]), values)) continue;
        candidate next = {&inputs[i], fabs(dot(self, values, target)), false};
        size_t place = self->count;
        for (; place && self->inputs[place - 1].correlation < next.correlation; place--)
            self->inputs[place] = self->inputs[place - 1];
        self->inputs[place] = next;
        self->count += self->count < MOST_INPUTS;
    }
}

static void keep_complete_rows(regression *self, const et_fitting *fitting) {
    size_t kept = 0;
    for (size_t i = 0; i < self->row_count; i++)
        if (!isnan(fitting->column->numbers[self->rows[i]])) self->rows[kept++] = self->rows[i];
    self->row_count = kept;
}

/* A step of Gauss-Jordan elimination. The last column then holds the coefficients of the inputs chosen. */
static void eliminate(regression *self, size_t pivot) {
    double *own = self->products[pivot], divisor = own[pivot];
    for (size_t j = 0; j <= self->count; j++) own[j] /= divisor;
    for (size_t i = 0; i <= self->count; i++) {
        double factor = i == pivot ? 0 : self->products[i][pivot];
        for (size_t j = 0; j <= self->count; j++) self->products[i][j] -= factor * own[j];
    }
    self->inputs[pivot].chosen = true;
}

static bool explains_target(regression *self) {
    size_t target = self->count;
    for (size_t step = 0; step < self->row_count / ROWS_PER_INPUT; step++) {
        size_t best = target;
        double best_gain = 0;
        for (size_t i = 0; i < target; i++) {
            const double *own = self->products[i];
            double gain = self->inputs[i].chosen || own[i] < 1e-9 ? 0 : own[target] * own[target] / own[i];
            if (gain > best_gain) best = i;
            best_gain = fmax(best_gain, gain);
        }
        if (best == target) return false;
        eliminate(self, best);
        if (self->products[target][target] < left_unexplained) return true;
    }
    return false;
}

static void warn(const regression *self, const et_fitting *inputs, int count, const et_fitting *target) {
    et_error names = {""};
    int named = 0;
    for (const et_fitting *input = inputs; input < inputs + count; input++) {
        size_t i = 0;
        while (i < self->count && self->inputs[i].fitting != input) i++;
        if (i == self->count || !self->inputs[i].chosen || fabs(self->products[i][self->count]) < 1e-3)
            continue;
        if (named++ < MOST_NAMED)
            et_error_set(&names, "%s%s'%.60s'", names.message, named > 1 ? ", " : "", input->feature->name);
    }
    if (named > MOST_NAMED) et_error_set(&names, "%s and %d more", names.message, named - MOST_NAMED);
    et_notice(target->notices,
              "warning: the target '%s' is a linear function of the input%s %s, which may leak it; give "
              "`active: false` to any input that is not known at the time of a prediction",
              target->feature->name, named > 1 ? "s" : "", names.message);
}

static void examine(regression *self, const et_fitting *inputs, int count, const et_fitting *target) {
    self->count = 0;
    self->row_count = ET_MIN(target->rows.count, MOST_ROWS);
    for (size_t i = 0; i < self->row_count; i++)
        self->rows[i] = target->rows.items[et_sampled_place(i, self->row_count, target->rows.count)];
    keep_complete_rows(self, target);
    standardise(self, numbers_of(target), self->values[0]);
    choose_candidates(self, inputs, count, self->values[0]);
    self->inputs[self->count].fitting = target;
    for (size_t i = 0; i < self->count; i++) keep_complete_rows(self, self->inputs[i].fitting);
    for (size_t i = 0; i <= self->count; i++) {
        size_t rarer = standardise(self, numbers_of(self->inputs[i].fitting), self->values[i]);
        if (i == self->count && rarer < FEWEST_ON_EACH_SIDE) return;
        for (size_t j = 0; j <= i; j++)
            self->products[i][j] = self->products[j][i] = dot(self, self->values[i], self->values[j]);
    }
    if (explains_target(self)) warn(self, inputs, count, target);
}

et_status et_warn_of_leaks(const et_fitting *fittings, int inputs, int outputs, et_error *err) {
    regression *self;
    ET_NEW(&fittings->scratch->pool, self, 1, err);
    for (const et_fitting *target = fittings + inputs; target < fittings + inputs + outputs; target++)
        if (numbers_of(target)) examine(self, fittings, inputs, target);
    return ET_OK;
}
