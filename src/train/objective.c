#include "train/objective.h"

#include "train/evaluator.h"

#include <math.h>

static et_metrics_kind kind_of(const json_t *output) {
    return et_metrics_kind_of((et_feature_type)et_get_choice(output, "type", ET_FEATURE_TYPES));
}

et_status et_objective_of(et_objective *out, const et_config *config, const json_t *section, const char *key,
                          et_error *err) {
    const json_t *trainer = et_get(et_config_root(config), "trainer");
    const json_t *outputs = et_get(et_config_root(config), "output_features");
    const char *field = et_get_text(trainer, "validation_field"), *metric = et_get_text(section, key);
    bool by_loss = !metric || strcmp(metric, "loss") == 0;
    if (field ? strcmp(field, ET_COMBINED) == 0 : by_loss) {
        if (!by_loss)
            return et_config_fail(config, section, key, err, "`combined` has only the metric `loss`");
        out->output = ET_COMBINED;
        return et_metric_find(&out->metric, ET_METRICS_NUMBER, "loss", err);
    }
    et_error lacking = {0};
    for (size_t o = 0; o < json_array_size(outputs); o++) {
        const json_t *output = json_array_get(outputs, o);
        if (field && !et_text_is(output, "name", field)) continue;
        *out = (et_objective){et_get_text(output, "name"), et_metric_default(kind_of(output))};
        if (!metric || et_metric_find(&out->metric, kind_of(output), metric, &lacking) == ET_OK) return ET_OK;
    }
    if (lacking.message[0]) return et_config_fail(config, section, key, err, "%s", lacking.message);
    return et_config_fail(config, trainer, "validation_field", err, "there is no output feature named '%s'",
                          field);
}

double et_objective_score(et_objective objective, const json_t *split) {
    const json_t *score = et_get(et_get(split, objective.output), objective.metric->name);
    return json_is_number(score) ? json_number_value(score) : NAN;
}

bool et_improves(et_objective objective, double score, double best, double margin) {
    if (isnan(best)) return !isnan(score);
    return (objective.metric->higher_is_better ? score - best : best - score) > margin * fabs(best);
}
