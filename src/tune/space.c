/* Points of a space, and the distributions of its parameters. */
#include "tune/space.h"

#include <math.h>

static double normal_share(double deviations) {
    return erfc(-deviations / sqrt(2)) / 2;
}

static double normal_quantile(double unit) {
    double low = -8, high = 8;
    for (int i = 0; i < 52; i++) {
        double middle = (low + high) / 2;
        *(normal_share(middle) < unit ? &low : &high) = middle;
    }
    return low;
}

double et_multiple(double steps, double step) {
    double value = steps * step + 0.0, tidy = round(value * 1e12) / 1e12;
    return fabs(tidy - value) <= 1e-15 * fabs(value) ? tidy : value;
}

/* A stepped value owns the stretch up to the next, so the range ends one step above `high`. */
double et_parameter_at(const et_parameter *parameter, double unit) {
    double low = parameter->low, end = parameter->high + parameter->step, step = parameter->step;
    if (parameter->sd > 0) {
        double value = parameter->mean + parameter->sd * normal_quantile(unit);
        return step > 0 ? et_multiple(round(value / step), step) : value;
    }
    double value = parameter->is_log ? low * pow(end / low, unit) : low * (1 - unit) + end * unit;
    if (step > 0) value = et_multiple(floor(value / step + 1e-9), step);
    return fmin(fmax(value, low), parameter->high);
}

double et_parameter_unit(const et_parameter *parameter, double value) {
    double low = parameter->low, end = parameter->high + parameter->step;
    if (parameter->sd > 0) return normal_share((value - parameter->mean) / parameter->sd);
    if (end == low) return 0.5;
    value += parameter->step / 2;
    return parameter->is_log ? log(value / low) / log(end / low) : (value - low) / (end - low);
}

double et_parameter_size(const et_parameter *parameter) {
    if (parameter->low == parameter->high) return 1;
    return parameter->step > 0 ? round((parameter->high - parameter->low) / parameter->step) + 1 : INFINITY;
}

static bool is_same(const json_t *a, const json_t *b) {
    return json_is_number(a) && json_is_number(b) ? json_number_value(a) == json_number_value(b)
                                                  : json_equal(a, b);
}

double et_parameter_find(const et_parameter *parameter, const json_t *value) {
    for (size_t i = 0; i < json_array_size(parameter->choices); i++)
        if (is_same(json_array_get(parameter->choices, i), value)) return (double)i;
    if (parameter->choices || !json_is_number(value)) return NAN;
    double number = json_number_value(value), step = parameter->step;
    if (step > 0 && fabs(number / step - round(number / step)) > 1e-6) return NAN;
    if (step > 0) number = et_multiple(round(number / step), step);
    return number >= parameter->low && number <= parameter->high ? number : NAN;
}

static bool holds(const et_space *space, const et_condition *condition, double value) {
    const et_parameter *parent = &space->parameters[condition->parent];
    for (size_t i = 0; i < json_array_size(condition->values); i++)
        if (et_parameter_find(parent, json_array_get(condition->values, i)) == value) return true;
    return isnan(value) || et_parameter_find(parent, condition->values) == value;
}

void et_space_applying(const et_space *space, const double *point, bool *applies) {
    for (size_t i = 0; i < space->count; i++) {
        applies[i] = true;
        for (size_t c = 0; c < space->parameters[i].condition_count; c++) {
            const et_condition *condition = &space->parameters[i].conditions[c];
            applies[i] &= applies[condition->parent] && holds(space, condition, point[condition->parent]);
        }
    }
}

void et_space_settle(const et_space *space, double *point) {
    bool applies[ET_MOST_PARAMETERS];
    et_space_applying(space, point, applies);
    for (size_t i = 0; i < space->count; i++)
        if (!applies[i]) point[i] = NAN;
}

static json_t *value_of(const et_parameter *parameter, double value) {
    if (parameter->choices) return json_deep_copy(json_array_get(parameter->choices, (size_t)value));
    return parameter->is_whole ? json_integer((json_int_t)value) : json_real(value);
}

json_t *et_space_params(const et_space *space, const double *point) {
    json_t *params = json_object();
    for (size_t i = 0; i < space->count; i++) {
        const et_parameter *parameter = &space->parameters[i];
        if (isnan(point[i]) || !json_object_set_new(params, parameter->name, value_of(parameter, point[i])))
            continue;
        json_decref(params);
        return NULL;
    }
    return params;
}

bool et_space_point(const et_space *space, const json_t *params, double *point) {
    size_t found = 0;
    for (size_t i = 0; i < space->count; i++) {
        point[i] = et_parameter_find(&space->parameters[i], et_get(params, space->parameters[i].name));
        found += !isnan(point[i]);
    }
    return json_is_object(params) && found == json_object_size(params);
}
