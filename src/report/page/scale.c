#include "report/page/scale.h"

#include <math.h>
#include <stdio.h>

static const double MARGIN = 0.03, LOGARITHMIC_RATIO = 15, MOST_INTERVALS = 6;

bool et_is_drawable(double value) {
    return fabs(value) < 1e100;
}

void et_scale_include(et_scale *scale, double value) {
    if (!et_is_drawable(value)) return;
    if (!scale->has_values) scale->least = scale->most = scale->flags & ET_SCALE_FROM_ZERO ? 0 : value;
    scale->has_values = true;
    scale->least = fmin(scale->least, value);
    scale->most = fmax(scale->most, value);
}

static bool is_logarithmic(const et_scale *scale) {
    return (scale->flags & ET_SCALE_MAY_LOG) && scale->least > 1e-100 &&
           scale->most >= LOGARITHMIC_RATIO * scale->least;
}

/* Values that agree in five digits count as one. */
static bool is_flat(const et_scale *scale) {
    return scale->most - scale->least <= 1e-5 * fabs(scale->most) + 1e-100;
}

double et_scale_place(const et_scale *scale, double value) {
    if (is_flat(scale)) return 0.5;
    double along = is_logarithmic(scale) ? log(value / scale->least) / log(scale->most / scale->least)
                                         : (value - scale->least) / (scale->most - scale->least);
    double start = scale->least == 0 ? 0 : MARGIN;
    return start + along * (1 - MARGIN - start);
}

static void add_mark(et_marks *marks, const et_scale *scale, double value) {
    double place = et_scale_place(scale, value), size = fabs(value);
    if (place < 0 || place > 1 || marks->count == (int)ET_COUNT(marks->items)) return;
    int thousands = size < 1e4 || size >= 1e15 ? 0 : (int)(log10(size) / 3 + 1e-9);
    et_figure *label = &marks->items[marks->count].label;
    snprintf(label->text, sizeof label->text, "%g%.*s", value / pow(1000, thousands), thousands > 0,
             &" kMGT"[thousands]);
    marks->items[marks->count++].place = place;
}

static void add_powers(et_marks *marks, const et_scale *scale) {
    int first = (int)floor(log10(scale->least)), last = (int)ceil(log10(scale->most));
    double decades = log10(scale->most / scale->least);
    for (int power = first; power <= last; power += (int)ceil(decades / MOST_INTERVALS)) {
        add_mark(marks, scale, pow(10, power));
        if (decades < 2) add_mark(marks, scale, 2 * pow(10, power));
        if (decades < 3) add_mark(marks, scale, (decades < 2 ? 5 : 3) * pow(10, power));
    }
}

static void add_multiples(et_marks *marks, const et_scale *scale) {
    double least_step = (scale->most - scale->least) / MOST_INTERVALS;
    double power = pow(10, floor(log10(least_step))), ratio = least_step / power;
    double step = power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
    if (scale->flags & ET_SCALE_WHOLE) step = fmax(step, 1);
    int64_t first = (int64_t)floor(scale->least / step), last = (int64_t)ceil(scale->most / step);
    for (int64_t i = first; i <= last; i++) add_mark(marks, scale, (double)i * step);
}

et_marks et_scale_marks(const et_scale *scale) {
    et_marks marks = {0};
    if (is_flat(scale))
        add_mark(&marks, scale, scale->most);
    else if (is_logarithmic(scale))
        add_powers(&marks, scale);
    else
        add_multiples(&marks, scale);
    return marks;
}
