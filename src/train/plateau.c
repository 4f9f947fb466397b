#include "train/plateau.h"

#include <math.h>

#define METRIC_HELP "The metric that it watches, of the output that `validation_field` names."
#define SPLIT_HELP                                                                                           \
    "The rows that it watches. The training loss is the mean of the steps since the last evaluation."

const et_schema et_rate_cut_schema = {
    .name = "rate cuts",
    .keys =
        (const et_key[]){{"reduce_on_plateau", ET_KEY_INT, .fallback = "0", .max = 1e6,
                          .help = "How many times a plateau may cut the rate."},
                         {"reduce_on_plateau_patience", ET_KEY_INT, .fallback = "10", .max = 1e9,
                          .help = "A cut follows more than this many evaluations without a gain of 0.01%."},
                         {"reduce_on_plateau_rate", ET_KEY_REAL, .fallback = "0.1", .max = 1,
                          .help = "Each cut multiplies the scheduled rate by this."},
                         {"reduce_eval_metric", ET_KEY_TEXT, .fallback = "loss", .help = METRIC_HELP},
                         {"reduce_eval_split", ET_KEY_CHOICE, .fallback = "training", .choices = ET_SPLITS,
                          .help = SPLIT_HELP},
                         {0}},
    .idle = ET_IDLE({"reduce_on_plateau_patience reduce_on_plateau_rate reduce_eval_metric reduce_eval_split",
                     "reduce_on_plateau=0"}),
};

const et_schema et_batch_growth_schema = {
    .name = "batch growth",
    .keys =
        (const et_key[]){
            {"increase_batch_size_on_plateau", ET_KEY_INT, .fallback = "0", .max = 1e6,
             .help = "How many times a plateau may grow the batch, from the next epoch on."},
            {"increase_batch_size_on_plateau_patience", ET_KEY_INT, .fallback = "5", .max = 1e9,
             .help = "It grows after this many evaluations without a gain."},
            {"increase_batch_size_on_plateau_rate", ET_KEY_REAL, .fallback = "2", .min = 1, .max = 1e6,
             .help = "The factor by which it grows."},
            {"increase_batch_size_eval_metric", ET_KEY_TEXT, .fallback = "loss", .help = METRIC_HELP},
            {"increase_batch_size_eval_split", ET_KEY_CHOICE, .fallback = "training", .choices = ET_SPLITS,
             .help = SPLIT_HELP},
            {"max_batch_size", ET_KEY_INT, .fallback = "1099511627776", .min = 1, .max = 0x1p53,
             .help = "The batch never grows past this, and `auto` never chooses more."},
            {0}},
    .idle = ET_IDLE({"increase_batch_size_on_plateau_patience increase_batch_size_on_plateau_rate "
                     "increase_batch_size_eval_metric increase_batch_size_eval_split",
                     "increase_batch_size_on_plateau=0"}),
};

et_status et_rate_cut_rule(et_plateau_rule *out, const et_config *config, et_error *err) {
    const json_t *section = et_get(et_get(et_config_root(config), "trainer"), "learning_rate_scheduler");
    *out = (et_plateau_rule){.most_triggers = et_get_int(section, "reduce_on_plateau"),
                             .patience = et_get_int(section, "reduce_on_plateau_patience"),
                             .factor = et_get_real(section, "reduce_on_plateau_rate"),
                             .split = (et_split)et_get_choice(section, "reduce_eval_split", ET_SPLITS),
                             .margin = 1e-4,
                             .waits_more = true};
    return et_objective_of(&out->objective, config, section, "reduce_eval_metric", err);
}

et_status et_batch_growth_rule(et_plateau_rule *out, const et_config *config, et_error *err) {
    const json_t *section = et_get(et_config_root(config), "trainer");
    *out = (et_plateau_rule){
        .most_triggers = et_get_int(section, "increase_batch_size_on_plateau"),
        .patience = et_get_int(section, "increase_batch_size_on_plateau_patience"),
        .factor = et_get_real(section, "increase_batch_size_on_plateau_rate"),
        .split = (et_split)et_get_choice(section, "increase_batch_size_eval_split", ET_SPLITS)};
    return et_objective_of(&out->objective, config, section, "increase_batch_size_eval_metric", err);
}

bool et_plateau_observe(et_plateau *plateau, const et_plateau_rule *rule, double score) {
    if (plateau->triggers >= rule->most_triggers || isnan(score)) return false;
    if (et_improves(rule->objective, score, plateau->best, rule->margin)) {
        plateau->best = score;
        plateau->stale = 0;
        return false;
    }
    if (++plateau->stale < rule->patience + rule->waits_more) return false;
    plateau->stale = 0;
    plateau->triggers++;
    return true;
}
