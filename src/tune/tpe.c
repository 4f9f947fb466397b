#include "tune/tpe.h"

#include "base/random.h"

#include <math.h>
#include <string.h>

enum {
    MOST_GOOD = 25,
    MOST_BAD = 256 /* the latest; this keeps the cost of a proposal flat */
};

static const et_parameter *member(const et_tpe *tpe, size_t m) {
    return &tpe->space->parameters[tpe->members[m]];
}

static void locate(const et_tpe *tpe, const double *point, double *place) {
    for (size_t m = 0; m < tpe->size; m++) {
        double value = point[tpe->members[m]];
        place[m] = member(tpe, m)->choices ? value : et_parameter_unit(member(tpe, m), value);
    }
}

/* A number's kernels narrow as results come in. Widths that follow the centres' spread collapse too soon. */
static double width_of(const et_tpe *tpe, size_t m, size_t kernels, size_t known) {
    double values = et_parameter_size(member(tpe, m));
    if (member(tpe, m)->choices) return values / ((double)kernels / 5 + values);
    double width = fmin(1.6 * sqrt((double)tpe->size) / (double)(known + 1), 0.13);
    return fmax(width, fmax(0.005, 0.4 / values));
}

/* Of a normal density that is cut to the quantiles from 0 to 1. */
static double height_of(double centre, double width) {
    double mass = (erf(centre / width / sqrt(2)) + erf((1 - centre) / width / sqrt(2))) / 2;
    return 1 / (mass * width * sqrt(2 * M_PI));
}

static double nearness(const et_tpe *tpe, const double *a, const double *b) {
    const double reach = 0.25;
    double squares = 0;
    for (size_t m = 0; m < tpe->size; m++) {
        double distance = member(tpe, m)->choices ? 2 * reach * (a[m] != b[m]) : a[m] - b[m];
        squares += distance * distance;
    }
    return exp(-squares / (double)tpe->size / (2 * reach * reach));
}

/* One step of mean shift. The mean of good neighbours tends to be better than each of them, which makes up
 * for the results that a proposal may not wait for. */
static et_status shift_centres(et_tpe *tpe, et_mixture *mixture, et_error *err) {
    const double *old = mixture->centres;
    size_t size = tpe->size;
    ET_NEW(&tpe->pool, mixture->centres, mixture->count * size, err);
    for (size_t k = 0; k < mixture->count; k++) {
        double total = 0, *centre = mixture->centres + k * size;
        for (size_t j = 0; j < mixture->count; j++) {
            double pull = mixture->weights[j] * nearness(tpe, old + k * size, old + j * size);
            total += pull;
            for (size_t m = 0; m < size; m++) centre[m] += pull * old[j * size + m];
        }
        for (size_t m = 0; m < size; m++)
            centre[m] = member(tpe, m)->choices ? old[k * size + m] : centre[m] / total;
    }
    return ET_OK;
}

/* The good observations come in order, and the better weigh far more. */
static et_status fit_mixture(et_tpe *tpe, et_mixture *mixture, const et_observation *observations,
                             size_t count, size_t known, et_error *err) {
    bool is_good = mixture == &tpe->good;
    mixture->count = count;
    ET_NEW(&tpe->pool, mixture->weights, count, err);
    ET_NEW(&tpe->pool, mixture->scales, count, err);
    ET_NEW(&tpe->pool, mixture->centres, count * tpe->size, err);
    ET_NEW(&tpe->pool, mixture->widths, tpe->size, err);
    double total = 0;
    for (size_t k = 0; k < count; k++) {
        total += mixture->weights[k] = is_good ? pow((double)(count - k), 5) : 1;
        locate(tpe, observations[k].point, mixture->centres + k * tpe->size);
    }
    if (is_good) ET_TRY(shift_centres(tpe, mixture, err));
    for (size_t m = 0; m < tpe->size; m++) mixture->widths[m] = width_of(tpe, m, count, known);
    for (size_t k = 0; k < count; k++) {
        mixture->scales[k] = mixture->weights[k] *= (double)count / total;
        for (size_t m = 0; m < tpe->size; m++)
            if (!member(tpe, m)->choices)
                mixture->scales[k] *= height_of(mixture->centres[k * tpe->size + m], mixture->widths[m]);
    }
    return ET_OK;
}

/* Moves the least finite losses to the front, in order, and keeps the order of the rest. */
static size_t pick_best(et_observation *observations, size_t count, size_t wanted) {
    for (size_t found = 0; found < wanted; found++) {
        size_t best = count;
        double least = INFINITY;
        for (size_t i = found; i < count; i++)
            if (observations[i].loss < least) least = observations[best = i].loss;
        if (best == count) return found;
        et_observation chosen = observations[best];
        memmove(observations + found + 1, observations + found, (best - found) * sizeof chosen);
        observations[found] = chosen;
    }
    return wanted;
}

static bool apply_together(const et_parameter *a, const et_parameter *b) {
    return a->condition_count + b->condition_count == 0 ||
           json_equal(et_get(a->section, "when"), et_get(b->section, "when"));
}

/* Among choices, a trial whose loss is not known counts as bad, or a whole wave would make the same one. */
et_status et_tpe_fit(et_tpe *tpe, const et_space *space, size_t first, const et_observation *observations,
                     size_t count, double gamma, et_error *err) {
    *tpe = (et_tpe){.space = space};
    bool has_choices = false;
    for (size_t p = 0; p < space->count; p++) {
        if (!apply_together(&space->parameters[first], &space->parameters[p])) continue;
        tpe->members[tpe->size++] = p;
        has_choices |= space->parameters[p].choices != NULL;
    }
    et_observation *own;
    ET_NEW(&tpe->pool, own, count, err);
    size_t all = 0, known = 0;
    for (size_t i = 0; i < count; i++) {
        if (isnan(observations[i].point[first]) || (isnan(observations[i].loss) && !has_choices)) continue;
        own[all++] = observations[i];
        known += !isnan(observations[i].loss);
    }
    double share = gamma > 0 ? gamma * sqrt((double)known) : (double)known * 0.15;
    size_t good = pick_best(own, all, (size_t)fmin(ceil(share), MOST_GOOD)),
           bad = ET_MIN(all - good, (size_t)MOST_BAD);
    ET_TRY(fit_mixture(tpe, &tpe->good, own, good, known, err));
    return fit_mixture(tpe, &tpe->bad, own + all - bad, bad, known, err);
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

static size_t draw_kernel(const et_mixture *mixture, double unit) {
    size_t k = 0;
    double share = unit * (double)(mixture->count + 1);
    while (k < mixture->count && share >= mixture->weights[k]) share -= mixture->weights[k++];
    return k;
}

void et_tpe_draw(const et_tpe *tpe, uint64_t key, double *point) {
    const et_mixture *good = &tpe->good;
    size_t k = draw_kernel(good, et_random_uniform(key, tpe->size));
    for (size_t m = 0; m < tpe->size; m++) {
        double centre = k < good->count ? good->centres[k * tpe->size + m] : NAN,
               *value = &point[tpe->members[m]];
        if (isnan(*value))
            *value = draw_value(member(tpe, m), centre, good->widths[m], et_random_bits(key, m));
    }
}

/* Relative to the prior, so it is never 0. */
static double density(const et_tpe *tpe, const et_mixture *mixture, const double *place) {
    double sum = 1;
    for (size_t k = 0; k < mixture->count; k++) {
        double squares = 0, scale = mixture->scales[k];
        for (size_t m = 0; m < tpe->size; m++) {
            double width = mixture->widths[m], distance = place[m] - mixture->centres[k * tpe->size + m];
            if (member(tpe, m)->choices)
                scale *= width + (distance == 0) * (1 - width) * (member(tpe, m)->high + 1);
            else
                squares += distance * distance / (width * width);
        }
        sum += scale * exp(-squares / 2);
    }
    return sum / (double)(mixture->count + 1);
}

double et_tpe_merit(const et_tpe *tpe, const double *point) {
    double place[ET_MOST_PARAMETERS];
    locate(tpe, point, place);
    return density(tpe, &tpe->good, place) / density(tpe, &tpe->bad, place);
}
