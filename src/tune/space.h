/* A search space: parameters, their ranges and the conditions under which they apply. A point holds a number
 * for each parameter: its value, or the position of its choice; NaN where it has none. */
#ifndef ET_TUNE_SPACE_H
#define ET_TUNE_SPACE_H

#include "base/pool.h"
#include "config/config.h"

enum {
    ET_MOST_PARAMETERS = 256
};

/* One item of `hyperopt.parameters`. */
extern const et_schema et_parameter_schema;

typedef struct {
    size_t parent;        /* an earlier parameter */
    const json_t *values; /* one, or a list of them */
} et_condition;

typedef struct {
    const char *name;
    const json_t *section;
    const json_t *choices; /* NULL for a number */
    double low, high;      /* both are possible values */
    double step;           /* 0: any real number */
    double mean, sd;       /* of a normal distribution, if `sd` is not 0 */
    bool is_log, is_whole, is_grid;
    et_condition *conditions; /* all must hold */
    size_t condition_count;
} et_parameter;

/* Starts zeroed. It borrows the section that it was read from. */
typedef struct {
    et_pool pool;
    json_t *booleans;
    et_parameter *parameters; /* each after those that it depends on */
    size_t count;
} et_space;

/* `search` is a resolved `hyperopt` section, and `config` says where its keys were written. */
et_status et_space_read(et_space *space, const json_t *search, const et_config *config, et_error *err);
void et_space_free(et_space *space); /* also after a failure */

/* Three steps of 0.1 make 0.3, as the user would write it. */
double et_multiple(double steps, double step);

/* The value at the quantile `unit` of the parameter's distribution, and back. */
double et_parameter_at(const et_parameter *parameter, double unit);
double et_parameter_unit(const et_parameter *parameter, double value);
/* The number of its values; infinite for real numbers. */
double et_parameter_size(const et_parameter *parameter);
/* The point's number for a value, or NaN if the parameter cannot take it. */
double et_parameter_find(const et_parameter *parameter, const json_t *value);

/* Which parameters apply at the point. A condition on one that applies but has no value yet holds. */
void et_space_applying(const et_space *space, const double *point, bool *applies);
/* Takes the value from each parameter that does not apply. */
void et_space_settle(const et_space *space, double *point);

/* A map from the names of the parameters that have values to those; NULL without memory. */
json_t *et_space_params(const et_space *space, const double *point);
/* The way back. False if `params` holds a name or a value that the space lacks. */
bool et_space_point(const et_space *space, const json_t *params, double *point);

#endif
