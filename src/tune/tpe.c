#include "tune/tpe.h"

#include "base/random.h"

#include <math.h>
#include <string.h>
#ifndef P
#define P(i, v) (v)
#endif

enum {
    MOST_BAD = 256 /* keeps the cost of a proposal flat */
};

static double centre_of(const et_parameter *parameter, double value) {
    return parameter->choices || isnan(value) ? value : et_parameter_unit(parameter, value);
}

/* Scott's rule on the centres' spread, which a pseudo-observation keeps from collapsing. */
static double width_of(const et_mixture *mixture, const et_space *space, size_t p, size_t observations) {
    double count = 0, sum = 0, squares = 0;
    for (size_t k = 0; k < mixture->count; k++) {
        double centre = mixture->centres[k * space->count + p];
        if (isnan(centre)) continue;
        count++;
        sum += centre;
        squares += centre * centre;
    }
    const et_parameter *parameter = &space->parameters[p];
    if (parameter->choices)
        return fmin(0.9, P(0, 1) * et_parameter_size(parameter) / (count + et_parameter_size(parameter)));
    double variance = count > 1 ? fmax(0, squares - sum * sum / count) / (count - 1) : 0;
    double width = P(1, 1) * sqrt(variance) * pow(fmax(count, 1), -1 / ((double)space->count + 4));
    return fmax(fmax(width, P(2, 2) / pow((double)observations, P(7, 1))),
                fmax(0.01, 0.4 / et_parameter_size(parameter)));
}

static double height_of(double centre, double width) {
    double mass = (erf(centre / width / sqrt(2)) + erf((1 - centre) / width / sqrt(2))) / 2;
    return -log(mass * width * sqrt(2 * M_PI));
}

/* With `tilt`, an earlier observation weighs more. */
static et_status fit_mixture(et_tpe *tpe, et_mixture *mixture, const et_observation *observations,
                             size_t count, size_t all, double tilt, et_error *err) {
    const et_space *space = tpe->space;
    mixture->count = count + 1;
    ET_NEW(&tpe->pool, mixture->weights, mixture->count, err);
    ET_NEW(&tpe->pool, mixture->centres, mixture->count * space->count, err);
    ET_NEW(&tpe->pool, mixture->heights, mixture->count * space->count, err);
    ET_NEW(&tpe->pool, mixture->widths, space->count, err);
    double total = 0;
    for (size_t k = 0; k < count; k++) total += mixture->weights[k] = pow((double)(count - k), tilt);
    for (size_t k = 0; k <= count; k++) {
        mixture->weights[k] =
            (k < count ? mixture->weights[k] * (double)count / total : 1) / (double)mixture->count;
        for (size_t p = 0; p < space->count; p++)
            mixture->centres[k * space->count + p] =
                k < count ? centre_of(&space->parameters[p], observations[k].point[p]) : NAN;
    }
    for (size_t p = 0; p < space->count; p++) {
        mixture->widths[p] = width_of(mixture, space, p, all);
        for (size_t at = p; !space->parameters[p].choices && at < count * space->count; at += space->count)
            mixture->heights[at] = height_of(mixture->centres[at], mixture->widths[p]);
    }
    return ET_OK;
}

/* Moves the least finite losses to the front, in order, and keeps the order of the rest. */
static size_t pick_best(et_observation *observations, size_t count, size_t wanted) {
    for (size_t found = 0; found < wanted; found++) {
        size_t best = count;
        for (size_t i = found; i < count; i++)
            if (observations[i].loss < (best < count ? observations[best].loss : INFINITY)) best = i;
        if (best == count) return found;
        et_observation chosen = observations[best];
        memmove(observations + found + 1, observations + found, (best - found) * sizeof chosen);
        observations[found] = chosen;
    }
    return wanted;
}

/* A trial whose loss is not known counts as bad, which keeps the next ones away from it. */
et_status et_tpe_fit(et_tpe *tpe, const et_space *space, et_observation *observations, size_t count,
                     size_t good, et_error *err) {
    *tpe = (et_tpe){.space = space};
    good = pick_best(observations, count, good);
    size_t bad = ET_MIN(count - good, (size_t)MOST_BAD);
    ET_TRY(fit_mixture(tpe, &tpe->good, observations, good, count, P(3, 2), err));
    return fit_mixture(tpe, &tpe->bad, observations + count - bad, bad, count, 0, err);
}

static double draw_value(const et_parameter *parameter, double centre, double width, uint64_t key) {
    double unit = et_random_uniform(key, 0);
    if (isnan(centre)) return et_parameter_at(parameter, unit);
    if (parameter->choices)
        return et_random_uniform(key, 1) < width ? et_parameter_at(parameter, unit) : centre;
    uint64_t counter = 1;
    do unit = centre + width * et_random_normal(key, counter++);
    while (unit < 0 || unit > 1);
    return et_parameter_at(parameter, unit);
}

void et_tpe_draw(const et_tpe *tpe, uint64_t key, double *point) {
    const et_mixture *good = &tpe->good;
    size_t k = 0, parameters = tpe->space->count;
    double share = et_random_uniform(key, parameters);
    while (k + 1 < good->count && share >= good->weights[k]) share -= good->weights[k++];
    for (size_t p = 0; p < parameters; p++)
        if (isnan(point[p]))
            point[p] = draw_value(&tpe->space->parameters[p], good->centres[k * parameters + p],
                                  good->widths[p], et_random_bits(key, p));
}

/* Relative to the prior, so a flat kernel is 1 and the sum is never 0. */
static double density(const et_mixture *mixture, const et_space *space, const double *place) {
    double sum = 0;
    for (size_t k = 0; k < mixture->count; k++) {
        double exponent = 0, factor = mixture->weights[k];
        for (size_t p = 0; p < space->count; p++) {
            const et_parameter *parameter = &space->parameters[p];
            double distance = place[p] - mixture->centres[k * space->count + p], width = mixture->widths[p];
            if (isnan(distance)) continue;
            if (parameter->choices)
                factor *= width + (distance == 0) * (1 - width) * (parameter->high + 1);
            else
                exponent +=
                    mixture->heights[k * space->count + p] - distance * distance / (2 * width * width);
        }
        sum += factor * exp(exponent);
    }
    return sum;
}

double et_tpe_merit(const et_tpe *tpe, const double *point) {
    double place[ET_MOST_PARAMETERS];
    for (size_t p = 0; p < tpe->space->count; p++) place[p] = centre_of(&tpe->space->parameters[p], point[p]);
    return log(density(&tpe->good, tpe->space, place)) - log(density(&tpe->bad, tpe->space, place));
}
