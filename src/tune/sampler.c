#include "tune/sampler.h"

#include "base/hash.h"
#include "base/random.h"
#include "tune/record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    CANDIDATES = 24,
    REDRAWS = 64
};

static const et_schema first_points = {
    .name = "search_alg",
    .keys =
        (const et_key[]){{"points_to_evaluate", ET_KEY_ANY, ET_KEY_LIST | ET_KEY_NULLABLE, "[]",
                          .help = "Maps from parameters to values. These are tried first, and Hyperband "
                                  "trains them in full."},
                         {"seed", ET_KEY_INT, .max = 0x1p53, .help = "Of the draws; if null, the config's."},
                         {0}},
    .aliases = "random_state=seed random_state_seed=seed",
};

static const et_schema tpe = {
    .name = "tpe",
    .help = "Multivariate TPE: draws near the best trials so far.",
    .keys =
        (const et_key[]){
            {"n_initial_points", ET_KEY_INT, .fallback = "10", .min = 1, .max = ET_MOST_TRIALS,
             .help = "Trials that are drawn at random first."},
            {"gamma", ET_KEY_REAL, ET_KEY_ABOVE_MIN, .max = INFINITY,
             .help = "Of n trials, the best `gamma` times the root of n count as good; if null, 15%."},
            {"lag", ET_KEY_INT, .fallback = "8", .min = 1, .max = 65536,
             .help = "A proposal waits for the trial this many before it, and reads none later. So this many "
                     "can run at once."},
            {0}},
    .aliases = "n_startup_trials=n_initial_points",
};
static const et_schema random_draws = {.name = "random", .help = "Independent draws."};
static const et_schema grid = {
    .name = "grid",
    .help = "Every combination of values, the last parameter's changing fastest.",
    .idle = ET_IDLE({"seed", NULL}),
};

const et_schema et_sampler_schema = {
    .name = "search_alg",
    .includes = ET_SCHEMAS(&first_points),
    .variants = ET_SCHEMAS(&tpe, &random_draws, &grid),
    .default_variant = "tpe",
    .variant_aliases = "variant_generator=random hyperopt=tpe optuna=tpe auto=tpe",
    .unsupported_variants = "bohb bayesopt ax blendsearch cfo dragonfly hebo nevergrad skopt zoopt gp cmaes",
};

/* ---- Combinations, as on an odometer: of the grid's parameters, or of the others that have steps ---- */

static bool turns(const et_parameter *parameter, bool of_grid) {
    return parameter->is_grid == of_grid && isfinite(et_parameter_size(parameter));
}

static void rewind_from(const et_space *space, size_t first, bool of_grid, double *point) {
    for (size_t p = first; p < space->count; p++)
        if (turns(&space->parameters[p], of_grid)) point[p] = space->parameters[p].low;
}

/* False after the last combination, which leads to the first. */
static bool advance(const et_space *space, bool of_grid, double *point) {
    bool applies[ET_MOST_PARAMETERS];
    et_space_applying(space, point, applies);
    for (size_t p = space->count; p-- > 0;) {
        const et_parameter *parameter = &space->parameters[p];
        if (!turns(parameter, of_grid) || !applies[p] || point[p] >= parameter->high) continue;
        point[p] = et_multiple(round(point[p] / parameter->step) + 1, parameter->step);
        rewind_from(space, p + 1, of_grid, point);
        return true;
    }
    rewind_from(space, 0, of_grid, point);
    return false;
}

void et_sampler_open(et_sampler *sampler, const et_space *space, const json_t *section, uint64_t seed) {
    if (et_is_chosen(section, "seed")) seed = (uint64_t)et_get_int(section, "seed");
    *sampler = (et_sampler){space, section, et_random_key(seed, "sampler"), .grid_size = 1,
                            .lag = et_get_int(section, "lag")};
    for (size_t p = 0; p < space->count; p++) {
        sampler->grid[p] = NAN;
        sampler->has_grid |= space->parameters[p].is_grid;
        sampler->adapts |= !space->parameters[p].is_grid && et_text_is(section, "type", "tpe");
    }
    rewind_from(space, 0, true, sampler->grid);
    while (sampler->grid_size < ET_MOST_TRIALS && advance(space, true, sampler->grid)) sampler->grid_size++;
    rewind_from(space, 0, true, sampler->grid);
}

void et_sampler_close(et_sampler *sampler) {
    free(sampler->tried);
}

size_t et_sampler_first_points(const et_sampler *sampler) {
    return json_array_size(et_get(sampler->section, "points_to_evaluate"));
}

bool et_sampler_adapts_at(const et_sampler *sampler, size_t position) {
    return sampler->adapts && (int64_t)position >= et_get_int(sampler->section, "n_initial_points");
}

/* ---- Proposals ---- */

static uint64_t hash_of(const et_sampler *sampler, const double *point) {
    double plain[ET_MOST_PARAMETERS]; /* one pattern of bits for NaN, and one for 0 */
    for (size_t p = 0; p < sampler->space->count; p++) plain[p] = isnan(point[p]) ? INFINITY : point[p] + 0.0;
    return et_hash(plain, sampler->space->count * sizeof *plain, 0);
}

static int compare_hashes(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Settles a copy of `draft` into `point`. */
static bool is_new(const et_sampler *sampler, const double *draft, double *point) {
    memmove(point, draft, sampler->space->count * sizeof *point);
    et_space_settle(sampler->space, point);
    uint64_t hash = hash_of(sampler, point);
    return !sampler->tried ||
           !bsearch(&hash, sampler->tried, sampler->tried_count, sizeof hash, compare_hashes);
}

static void draw(const et_space *space, const double *given, uint64_t key, double *draft) {
    for (size_t p = 0; p < space->count; p++)
        draft[p] =
            isnan(given[p]) ? et_parameter_at(&space->parameters[p], et_random_uniform(key, p)) : given[p];
}

/* When draws keep repeating, a walk through the combinations finds what is left. */
static bool propose_at_random(const et_sampler *sampler, uint64_t key, double *point) {
    double draft[ET_MOST_PARAMETERS];
    for (uint64_t attempt = 0; attempt < REDRAWS; attempt++) {
        draw(sampler->space, sampler->grid, et_random_bits(key, attempt), draft);
        if (is_new(sampler, draft, point)) return true;
    }
    rewind_from(sampler->space, 0, false, draft);
    while (!is_new(sampler, draft, point))
        if (!advance(sampler->space, false, draft)) return false;
    return true;
}

/* The first parameter that applies and has no value yet, or else the count of parameters. */
static size_t first_open(const et_space *space, const double *draft) {
    bool applies[ET_MOST_PARAMETERS];
    et_space_applying(space, draft, applies);
    size_t p = 0;
    while (p < space->count && !(applies[p] && isnan(draft[p]))) p++;
    return p;
}

/* Gives the model's group the best of its candidates. False if each of them makes a point that was tried. */
static bool choose_by_merit(const et_sampler *sampler, const et_tpe *model, uint64_t key, double *draft) {
    const et_space *space = sampler->space;
    double best = 0, given[ET_MOST_PARAMETERS], candidate[ET_MOST_PARAMETERS], settled[ET_MOST_PARAMETERS];
    size_t bytes = space->count * sizeof *draft;
    memcpy(given, draft, bytes);
    for (uint64_t attempt = 0; attempt < CANDIDATES; attempt++) {
        memcpy(candidate, given, bytes);
        et_tpe_draw(model, et_random_bits(key, attempt), candidate);
        double merit = et_tpe_merit(model, candidate);
        if (!(merit > best) ||
            (first_open(space, candidate) == space->count && !is_new(sampler, candidate, settled)))
            continue;
        best = merit;
        memcpy(draft, candidate, bytes);
    }
    return best > 0;
}

/* Goes down the tree of conditions, one group of parameters at a time. */
static et_status propose_by_tpe(const et_sampler *sampler, const et_observation *observations, size_t count,
                                uint64_t key, double *point, bool *found, et_error *err) {
    const et_space *space = sampler->space;
    memcpy(point, sampler->grid, space->count * sizeof *point);
    for (size_t first; (first = first_open(space, point)) < space->count;) {
        et_tpe model;
        et_status status = et_tpe_fit(&model, space, first, observations, count,
                                      et_get_real(sampler->section, "gamma"), err);
        bool is_chosen =
            status == ET_OK && choose_by_merit(sampler, &model, et_random_bits(key, REDRAWS + first), point);
        et_pool_free(&model.pool);
        if (!is_chosen) return status;
    }
    *found = is_new(sampler, point, point);
    return ET_OK;
}

static void take_turn(et_sampler *sampler) {
    advance(sampler->space, true, sampler->grid);
    sampler->turn++;
}

et_status et_sampler_propose(et_sampler *sampler, size_t position, const et_observation *observations,
                             double *point, bool *found, et_error *err) {
    uint64_t key = et_random_bits(sampler->key, position);
    *found = false;
    if (position < et_sampler_first_points(sampler)) {
        et_space_point(sampler->space,
                       json_array_get(et_get(sampler->section, "points_to_evaluate"), position), point);
        draw(sampler->space, point, key, point);
        *found = is_new(sampler, point, point);
    }
    for (int64_t i = 0; !*found && i < sampler->grid_size; i++) {
        if (et_sampler_adapts_at(sampler, position))
            ET_TRY(propose_by_tpe(sampler, observations, position, key, point, found, err));
        *found = *found || propose_at_random(sampler, key, point);
        take_turn(sampler);
    }
    return ET_OK;
}

et_status et_sampler_remember(et_sampler *sampler, const double *point, int64_t turn, et_error *err) {
    for (int64_t left = (turn - sampler->turn) % sampler->grid_size; left > 0; left--) take_turn(sampler);
    sampler->turn = turn;
    uint64_t hash = hash_of(sampler, point), *tried;
    ET_ALLOC(tried, reallocarray(sampler->tried, sampler->tried_count + 1, sizeof hash), err);
    size_t place = sampler->tried_count++;
    for (; place > 0 && tried[place - 1] > hash; place--) tried[place] = tried[place - 1];
    tried[place] = hash;
    sampler->tried = tried;
    return ET_OK;
}
