#include "api/study/rules.h"

#include "base/json.h"
#include "train/pretrained_recipe.h"
#include "tune/hyperopt.h"

/* A decaying rate would put every trial at another stage of its schedule than it will be judged by. So where
 * Etude chose one, trials get a short warm-up and a constant rate, whose noise the averaged weights take out.
 * Fine-tuning averages none and takes few epochs, so it keeps its schedule. */
static et_status choose_defaults(json_t *set, const json_t *written, const et_preparation *base,
                                 int64_t horizon, et_error *err) {
    const json_t *own = et_get(written, "learning_rate_scheduler");
    const json_t *chosen = et_get(et_section_of(base, "trainer"), "learning_rate_scheduler");
    if (!et_get(written, "evaluate_test_set"))
        ET_TRY(et_json_append(set, json_string("trainer.evaluate_test_set=false"), err));
    if (!horizon) return ET_OK;
    if (!et_is_chosen(written, "schedule_epochs"))
        ET_TRY(et_json_append(set, json_sprintf("trainer.schedule_epochs=%lld", (long long)horizon), err));
    if (et_get(own, "decay") || !et_is_chosen(chosen, "decay") || et_fine_tunes(base->model)) return ET_OK;
    ET_TRY(et_json_append(set, json_string("trainer.learning_rate_scheduler.decay=null"), err));
    if (et_get(own, "warmup_fraction") || et_get(own, "warmup_evaluations")) return ET_OK;
    return et_json_append(
        set, json_sprintf("trainer.learning_rate_scheduler.warmup_evaluations=%g", horizon > 2 ? 0.5 : 0.1),
        err);
}

static void notice_overruled(const json_t *written, const et_notices *notices) {
    if (et_get_int(written, "early_stop") > 0)
        et_notice(notices, "trainer.early_stop is off in trials, since the scheduler stops them");
    if (et_is_chosen(written, "train_steps"))
        et_notice(notices, "trainer.train_steps gives way to the scheduler's max_t, in whole epochs");
}

/* The epoch that a trial would deliver is the one that the study scores it by. */
static et_status overrule(json_t *shared, int64_t horizon, et_error *err) {
    const json_t *search = et_get(shared, "search");
    json_t *trainer = json_pack("{sO sO}", "validation_field", et_get(search, "output_feature"),
                                "validation_metric", et_get(search, "metric"));
    bool failed =
        !trainer ||
        (horizon && json_object_update_new(trainer, json_pack("{sI sn si}", "epochs", (json_int_t)horizon,
                                                              "train_steps", "early_stop", -1)) != 0);
    et_text rule = {0};
    et_text_puts(&rule, "trainer=");
    if (!failed) et_json_write(&rule, trainer, 0);
    et_status status = failed || rule.failed ? et_fail_memory(err)
                                             : et_json_set(shared, "rules", json_pack("[s]", rule.data), err);
    et_text_free(&rule);
    json_decref(trainer);
    return status;
}

et_status et_lay_down_rules(json_t *shared, const et_config *written, const et_preparation *base,
                            const et_notices *notices, et_error *err) {
    const json_t *trainer = et_get(et_config_root(written), "trainer");
    int64_t horizon = et_get_int(et_scheduler_section(et_get(shared, "search")), "max_t");
    ET_TRY(choose_defaults(json_object_get(et_get(shared, "options"), "set"), trainer, base, horizon, err));
    ET_TRY(overrule(shared, horizon, err));
    if (horizon) notice_overruled(trainer, notices);
    return ET_OK;
}
