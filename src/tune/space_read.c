/* From `hyperopt.parameters` to a space. */
#include "config/words.h"
#include "tune/space.h"

#include <math.h>
#include <string.h>

#define NUMBER(name, text)                                                                                   \
    { name, ET_KEY_REAL, ET_KEY_OPTIONAL, .min = -1e15, .max = 1e15, .help = (text) }
#define POSITIVE(name, text)                                                                                 \
    { name, ET_KEY_REAL, ET_KEY_OPTIONAL | ET_KEY_ABOVE_MIN, .max = 1e15, .help = (text) }

const et_schema et_parameter_schema = {
    .name = "parameter",
    .help = "One parameter. Its name is the path of the key that it sets, as for `--set`; the name `.` takes "
            "whole parts of a config as values.",
    .keys =
        (const et_key[]){
            {"space", ET_KEY_CHOICE, ET_KEY_REQUIRED,
             .choices = "choice categorical grid_search boolean uniform quniform loguniform qloguniform int "
                        "randint qrandint lograndint qlograndint randn qrandn",
             .help = "How its values are drawn."},
            {"categories", ET_KEY_ANY, ET_KEY_LIST | ET_KEY_OPTIONAL,
             .help = "The values of `choice` and `grid_search`."},
            NUMBER("lower", "The least value."),
            NUMBER("upper", "The greatest value. `randint` and `lograndint` stay below it."),
            POSITIVE("q", "The values of the spaces that start with `q` are multiples of this."),
            NUMBER("mean", "Of `randn` and `qrandn`; 0 if left out."),
            POSITIVE("sd", "Of `randn` and `qrandn`; 1 if left out."),
            {"when", ET_KEY_ANY, ET_KEY_MAP | ET_KEY_OPTIONAL,
             .help = "Other parameters, each with the value or list of values under which this one exists."},
            {"keys", ET_KEY_TEXT, ET_KEY_ONE_OR_LIST | ET_KEY_OPTIONAL,
             .help = "The paths that it sets, in place of its name. `[]` suits one that only `when` reads."},
            {0}},
    .aliases = "values=categories choices=categories low=lower high=upper",
    .ignored = "base type",
};

typedef struct {
    et_space *space;
    const et_config *config;
    const json_t *parameters;
    bool all_grid;
} reader;

#define refuse(r, parameter, key, err, ...)                                                                  \
    et_config_fail((r)->config, (parameter)->section, key, err, __VA_ARGS__)

static et_status check_keys(const reader *r, const et_parameter *parameter, const char *needed,
                            const char *allowed, et_error *err) {
    const char *kind = et_get_text(parameter->section, "space");
    et_word key;
    for (const char *keys = "categories lower upper q mean sd"; et_words_next(&keys, &key);) {
        bool is_needed = et_words_have(needed, key.name), is_set = et_is_chosen(parameter->section, key.name);
        if (is_needed && !is_set) return refuse(r, parameter, key.name, err, "is required for `%s`", kind);
        if (is_set && !is_needed && !et_words_have(allowed, key.name))
            return refuse(r, parameter, key.name, err, "the space `%s` does not take this key", kind);
    }
    return ET_OK;
}

static et_status read_choices(const reader *r, et_parameter *parameter, bool is_boolean, et_error *err) {
    ET_TRY(check_keys(r, parameter, is_boolean ? NULL : "categories", NULL, err));
    parameter->choices = is_boolean ? r->space->booleans : et_get(parameter->section, "categories");
    size_t count = json_array_size(parameter->choices);
    if (count == 0) return refuse(r, parameter, "categories", err, "the list is empty");
    for (size_t i = 0; i < count; i++)
        if (et_parameter_find(parameter, json_array_get(parameter->choices, i)) != (double)i)
            return refuse(r, parameter, "categories", err, "value %zu of the list repeats an earlier one",
                          i + 1);
    parameter->high = (double)count - 1;
    parameter->step = 1;
    return ET_OK;
}

static et_status read_normal(const reader *r, et_parameter *parameter, bool is_stepped, et_error *err) {
    const json_t *section = parameter->section;
    parameter->mean = et_get_real(section, "mean");
    parameter->sd = et_is_chosen(section, "sd") ? et_get_real(section, "sd") : 1;
    parameter->step = et_get_real(section, "q");
    parameter->low = -INFINITY;
    parameter->high = INFINITY;
    return check_keys(r, parameter, is_stepped ? "q" : NULL, "mean sd", err);
}

static et_status read_range(const reader *r, et_parameter *parameter, const char *kind, et_error *err) {
    const json_t *section = parameter->section;
    ET_TRY(check_keys(r, parameter, kind[0] == 'q' ? "lower upper q" : "lower upper", NULL, err));
    parameter->is_log = strstr(kind, "log") != NULL;
    parameter->is_whole = strstr(kind, "int") != NULL;
    et_word key;
    for (const char *keys = "lower upper q"; parameter->is_whole && et_words_next(&keys, &key);)
        if (fmod(et_get_real(section, key.name), 1) != 0)
            return refuse(r, parameter, key.name, err, "must be a whole number for `%s`", kind);
    double low = et_get_real(section, "lower"), high = et_get_real(section, "upper");
    double step = kind[0] == 'q' ? et_get_real(section, "q") : parameter->is_whole;
    if (parameter->is_log && low <= step * 1e-9)
        return refuse(r, parameter, "lower", err, "must be above 0 for `%s`", kind);
    if (high < low) return refuse(r, parameter, "upper", err, "must be at least `lower`");
    if (step > 0 && fmax(-low, high) / step > 1e15)
        return refuse(r, parameter, "q", err, "is too small for this range");
    if (et_words_have("randint lograndint", kind) && --high < low)
        return refuse(r, parameter, "upper", err, "must be above `lower`, since `%s` leaves it out", kind);
    if (step > 0) {
        low = et_multiple(ceil(low / step - 1e-9), step);
        high = et_multiple(floor(high / step + 1e-9), step);
    }
    if (high < low) return refuse(r, parameter, "q", err, "no multiple of it lies from `lower` to `upper`");
    parameter->low = low;
    parameter->high = high;
    parameter->step = step;
    return ET_OK;
}

static et_status read_values(const reader *r, et_parameter *parameter, et_error *err) {
    const char *kind = et_get_text(parameter->section, "space");
    if (et_words_have("choice categorical grid_search boolean", kind))
        ET_TRY(read_choices(r, parameter, strcmp(kind, "boolean") == 0, err));
    else if (et_words_have("randn qrandn", kind))
        ET_TRY(read_normal(r, parameter, kind[0] == 'q', err));
    else
        ET_TRY(read_range(r, parameter, kind, err));
    parameter->is_grid = r->all_grid || strcmp(kind, "grid_search") == 0;
    if (parameter->is_grid && isinf(et_parameter_size(parameter)))
        return refuse(r, parameter, "space", err,
                      "a grid needs choices or steps, and `%s` has no end of values", kind);
    return ET_OK;
}

/* The position of a parameter that has been read, or else the count of those. */
static size_t position_of(const et_space *space, const char *name) {
    size_t i = 0;
    while (i < space->count && strcmp(space->parameters[i].name, name) != 0) i++;
    return i;
}

static bool can_take(const et_parameter *parent, const json_t *values) {
    size_t known = 0;
    for (size_t i = 0; i < json_array_size(values); i++)
        known += !isnan(et_parameter_find(parent, json_array_get(values, i)));
    return (known > 0 && known == json_array_size(values)) || !isnan(et_parameter_find(parent, values));
}

static et_status read_conditions(const reader *r, et_parameter *parameter, et_error *err) {
    json_t *when = json_object_get(parameter->section, "when"), *values;
    ET_NEW(&r->space->pool, parameter->conditions, json_object_size(when), err);
    const char *name;
    json_object_foreach(when, name, values) {
        size_t position = position_of(r->space, name);
        const et_parameter *parent = &r->space->parameters[position];
        if (!(parent->step > 0))
            return et_config_fail(r->config, when, name, err,
                                  "a condition needs a parameter with choices or steps");
        if (!can_take(parent, values))
            return et_config_fail(r->config, when, name, err, "this is not among that parameter's values");
        parameter->conditions[parameter->condition_count++] = (et_condition){position, values};
    }
    return ET_OK;
}

/* A parameter that the section's conditions name and that is still to be read, or NULL. */
static const char *unread_parent(const reader *r, const json_t *section) {
    const char *name;
    json_t *values;
    json_object_foreach(json_object_get(section, "when"), name, values) {
        if (position_of(r->space, name) == r->space->count) return name;
    }
    return NULL;
}

/* Reads a parameter after its parents, in whatever order they were written. */
static et_status read_parameter(const reader *r, const char *name, size_t depth, et_error *err) {
    const json_t *section = et_get(r->parameters, name), *when = et_get(section, "when");
    for (const char *parent; (parent = unread_parent(r, section)) != NULL;) {
        if (!et_get(r->parameters, parent))
            return et_config_fail(r->config, when, parent, err, "there is no parameter of this name");
        if (depth > ET_MOST_PARAMETERS)
            return et_config_fail(r->config, when, parent, err, "the conditions go round in a circle");
        ET_TRY(read_parameter(r, parent, depth + 1, err));
    }
    et_parameter *parameter = &r->space->parameters[r->space->count];
    *parameter = (et_parameter){.name = name, .section = section};
    ET_TRY(read_values(r, parameter, err));
    ET_TRY(read_conditions(r, parameter, err));
    r->space->count++;
    return ET_OK;
}

static et_status check_points(const reader *r, const json_t *points, et_error *err) {
    for (size_t i = 0; i < json_array_size(points); i++) {
        json_t *point = json_array_get(points, i), *value;
        if (!json_is_object(point))
            return et_config_fail(r->config, points, NULL, err, "each item maps parameters to values");
        const char *name;
        json_object_foreach(point, name, value) {
            size_t position = position_of(r->space, name);
            if (position == r->space->count)
                return et_config_fail(r->config, point, name, err, "there is no parameter of this name");
            if (isnan(et_parameter_find(&r->space->parameters[position], value)))
                return et_config_fail(r->config, point, name, err,
                                      "this is not among that parameter's values");
        }
    }
    return ET_OK;
}

et_status et_space_read(et_space *space, const json_t *search, const et_config *config, et_error *err) {
    const json_t *sampler = et_get(search, "search_alg");
    reader r = {space, config, et_get(search, "parameters"), et_text_is(sampler, "type", "grid")};
    if (json_object_size(r.parameters) > ET_MOST_PARAMETERS)
        return et_config_fail(config, search, "parameters", err, "there can be at most %d",
                              ET_MOST_PARAMETERS);
    ET_ALLOC(space->booleans, json_pack("[b b]", false, true), err);
    ET_NEW(&space->pool, space->parameters, json_object_size(r.parameters), err);
    const char *name;
    json_t *section;
    json_object_foreach((json_t *)r.parameters, name, section) {
        if (position_of(space, name) == space->count) ET_TRY(read_parameter(&r, name, 0, err));
    }
    return check_points(&r, et_get(sampler, "points_to_evaluate"), err);
}

void et_space_free(et_space *space) {
    json_decref(space->booleans);
    et_pool_free(&space->pool);
    *space = (et_space){0};
}
