#include "train/schedule.h"

#include <math.h>

#define DECAYS "linear exponential cosine one_cycle inverse_sqrt polynomial wsd"

static const et_key keys[] = {
    {"decay", ET_KEY_CHOICE, ET_KEY_NULLABLE, .choices = DECAYS,
     .help = "How the rate falls after the warm-up; null keeps it constant."},
    {"warmup_evaluations", ET_KEY_REAL, .fallback = "0", .max = INFINITY,
     .help =
         "The rate rises from zero over this many evaluations. one_cycle and wsd have their own warm-up."},
    {"warmup_fraction", ET_KEY_REAL, .fallback = "0", .max = 1,
     .help = "The same as a share of all steps. The longer of the two applies."},
    {"decay_rate", ET_KEY_REAL, ET_KEY_ABOVE_MIN, "0.96", .max = 1,
     .help = "exponential: the rate is multiplied by decay_rate^(1 + step / decay_steps)."},
    {"decay_steps", ET_KEY_INT, .fallback = "10000", .min = 1, .max = INFINITY,
     .help = "exponential: the steps over which the rate falls by decay_rate."},
    {"staircase", ET_KEY_BOOL, .fallback = "false", .help = "exponential: round the exponent up."},
    {"t_0", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = INFINITY,
     .help = "cosine: the steps until the first restart; null is those of one evaluation."},
    {"t_mult", ET_KEY_INT, .fallback = "1", .min = 1, .max = INFINITY,
     .help = "cosine: each cycle is this many times as long as the one before."},
    {"eta_min", ET_KEY_REAL, .fallback = "0", .max = INFINITY, .help = "cosine: the rate at a cycle's end."},
    {"max_lr", ET_KEY_REAL, ET_KEY_NULLABLE | ET_KEY_ABOVE_MIN, .max = INFINITY,
     .help = "one_cycle: the peak rate; null is the learning rate."},
    {"pct_start", ET_KEY_REAL, .fallback = "0.3", .max = 1,
     .help = "one_cycle: the share of steps before the peak."},
    {"div_factor", ET_KEY_REAL, ET_KEY_ABOVE_MIN, "25", .max = INFINITY,
     .help = "one_cycle: the first rate is the peak divided by this."},
    {"final_div_factor", ET_KEY_REAL, ET_KEY_ABOVE_MIN, "10000", .max = INFINITY,
     .help = "one_cycle: the last rate is the first divided by this."},
    {"inverse_sqrt_warmup_steps", ET_KEY_INT, .fallback = "4000", .min = 1, .max = INFINITY,
     .help =
         "inverse_sqrt: the rate is divided by the square root of the step, or of this while it is larger."},
    {"polynomial_power", ET_KEY_REAL, ET_KEY_ABOVE_MIN, "1", .max = INFINITY,
     .help = "polynomial: the power of the share of steps that remain."},
    {"polynomial_end_lr", ET_KEY_REAL, .fallback = "0", .max = 1,
     .help = "polynomial: the final rate, as a share of the learning rate."},
    {"wsd_warmup_fraction", ET_KEY_REAL, .fallback = "0.1", .max = 1,
     .help = "wsd: the share of steps over which the rate rises from zero."},
    {"wsd_stable_fraction", ET_KEY_REAL, .fallback = "0.8", .max = 1,
     .help = "wsd: the share of steps at the full rate."},
    {"wsd_decay_fraction", ET_KEY_REAL, .fallback = "0.1", .max = 1,
     .help = "wsd: the share of steps over which it falls along a cosine. The three shares add up to 1."},
    {0},
};

const et_schema et_schedule_schema = {
    .help = "The learning rate's course.",
    .keys = keys,
    .ignored = "type",
    .idle = ET_IDLE({"warmup_evaluations warmup_fraction", "decay=one_cycle|wsd"},
                    {"decay_rate decay_steps staircase", "decay!=exponential"},
                    {"t_0 t_mult eta_min", "decay!=cosine"},
                    {"max_lr pct_start div_factor final_div_factor", "decay!=one_cycle"},
                    {"inverse_sqrt_warmup_steps", "decay!=inverse_sqrt"},
                    {"polynomial_power polynomial_end_lr", "decay!=polynomial"},
                    {"wsd_warmup_fraction wsd_stable_fraction wsd_decay_fraction", "decay!=wsd"}),
};

/* A decay sees the part of the schedule after the warm-up as a whole schedule, starting at step 0. */

static double setting(const et_schedule *schedule, const char *key) {
    return et_get_real(schedule->section, key);
}

static double setting_or(const et_schedule *schedule, const char *key, double otherwise) {
    return et_is_chosen(schedule->section, key) ? setting(schedule, key) : otherwise;
}

static double along_cosine(double from, double to, double progress) {
    return to + (from - to) * (1 + cos(M_PI * progress)) / 2;
}

static double share_left(const et_schedule *schedule, double step) {
    return fmax(0, schedule->total_steps - step) / fmax(1, schedule->total_steps);
}

static double constant(const et_schedule *schedule, double step) {
    (void)step;
    return schedule->base_rate;
}

static double linear(const et_schedule *schedule, double step) {
    return schedule->base_rate * share_left(schedule, step);
}

static double exponential(const et_schedule *schedule, double step) {
    double exponent = 1 + step / setting(schedule, "decay_steps");
    if (et_get_bool(schedule->section, "staircase")) exponent = ceil(exponent);
    return schedule->base_rate * pow(setting(schedule, "decay_rate"), exponent);
}

static double cosine(const et_schedule *schedule, double step) {
    double period = setting_or(schedule, "t_0", fmax(1, schedule->steps_per_evaluation));
    double growth = setting(schedule, "t_mult");
    if (growth == 1) step = fmod(step, period);
    while (step >= period) {
        step -= period;
        period *= growth;
    }
    return along_cosine(schedule->base_rate, setting(schedule, "eta_min"), step / period);
}

static double one_cycle(const et_schedule *schedule, double step) {
    double peak = setting_or(schedule, "max_lr", schedule->base_rate);
    double first = peak / setting(schedule, "div_factor"),
           last = first / setting(schedule, "final_div_factor");
    double summit = setting(schedule, "pct_start") * schedule->total_steps - 1,
           end = schedule->total_steps - 1;
    if (step < summit) return along_cosine(first, peak, step / summit);
    return end > summit ? along_cosine(peak, last, (step - summit) / (end - summit)) : peak;
}

static double inverse_sqrt(const et_schedule *schedule, double step) {
    return schedule->base_rate / sqrt(fmax(step, setting(schedule, "inverse_sqrt_warmup_steps")));
}

static double polynomial(const et_schedule *schedule, double step) {
    double end = setting(schedule, "polynomial_end_lr"), power = setting(schedule, "polynomial_power");
    return schedule->base_rate * (end + (1 - end) * pow(share_left(schedule, step), power));
}

static double wsd(const et_schedule *schedule, double step) {
    double warm = setting(schedule, "wsd_warmup_fraction") * schedule->total_steps;
    double falling = setting(schedule, "wsd_decay_fraction") * schedule->total_steps;
    if (step < warm) return schedule->base_rate * step / fmax(1, warm);
    return along_cosine(schedule->base_rate, 0,
                        fmax(0, step - (schedule->total_steps - falling)) / fmax(1, falling));
}

typedef struct {
    double (*rate)(const et_schedule *schedule, double step);
    bool warms_itself;
} decay;

/* None, then in the order of DECAYS. */
static const decay decays[] = {
    {constant, false}, {linear, false},       {exponential, false}, {cosine, false},
    {one_cycle, true}, {inverse_sqrt, false}, {polynomial, false},  {wsd, true},
};

static const decay *decay_of(const json_t *section) {
    return &decays[1 + et_get_choice(section, "decay", DECAYS)];
}

double et_schedule_rate(const et_schedule *schedule, double step) {
    const decay *chosen = decay_of(schedule->section);
    step = fmax(0, fmin(step, schedule->total_steps - 1));
    double warm = fmax(setting(schedule, "warmup_fraction") * schedule->total_steps,
                       setting(schedule, "warmup_evaluations") * schedule->steps_per_evaluation);
    if (chosen->warms_itself) warm = 0;
    double scale = fmax(1, schedule->scale);
    if (step < warm && scale > 1) return schedule->base_rate * (1 + (scale - 1) * fmin(1, (step + 1) / warm));
    if (step < warm) return schedule->base_rate * step / fmax(1, warm);
    et_schedule rest = *schedule;
    rest.total_steps -= warm;
    return scale * chosen->rate(&rest, step - warm);
}

et_status et_schedule_check(const et_config *config, const json_t *section, const et_notices *notices,
                            et_error *err) {
    const decay *chosen = decay_of(section);
    double shares = et_get_real(section, "wsd_warmup_fraction") +
                    et_get_real(section, "wsd_stable_fraction") + et_get_real(section, "wsd_decay_fraction");
    if (chosen->rate == wsd && fabs(shares - 1) > 1e-6)
        return et_config_fail(
            config, section, "decay", err,
            "wsd_warmup_fraction, wsd_stable_fraction and wsd_decay_fraction must add up to 1, not %.6g",
            shares);
    if (chosen->rate == cosine && !et_is_chosen(section, "t_0"))
        et_notice(notices,
                  "cosine decay starts again at every evaluation, as in Ludwig; set its t_0, or choose "
                  "wsd or one_cycle to fall once over the run");
    return ET_OK;
}
