#include "searches.h"

#include "base/random.h"
#include "tune/hyperopt.h"

et_status read_search(json_t **search, const char *yaml, et_error *err) {
    et_config *config;
    et_text text = {0};
    ET_TRY(et_config_new(&config, err));
    et_text_printf(&text, "hyperopt: {%s}", yaml);
    et_status status = et_config_read_text(config, text.data, text.length, "s.yaml", err);
    if (status == ET_OK) status = et_hyperopt_resolve(search, config, err);
    if (status == ET_OK) status = et_hyperopt_choose(*search, 0, err);
    et_config_free(config);
    et_text_free(&text);
    return status;
}

et_study *open_study(const char *path, const char *yaml, uint64_t seed, int64_t trials) {
    et_error err;
    json_t *search;
    et_study *study;
    assert_ok(read_search(&search, yaml, &err));
    assert_ok(et_study_open(&study, path, &(et_study_options){search, .seed = seed, .trials = trials}, &err));
    json_decref(search);
    return study;
}

static void take_epoch(et_study *study, simulation *run, et_job *job) {
    et_error err;
    double score = run->score(job->params, ++job->from);
    bool go_on = false;
    run->epochs++;
    if (!isnan(score)) assert_ok(et_study_tell(study, job->trial, job->from, score, &go_on, &err));
    if (go_on && job->to) return;
    assert_ok(isnan(score) ? et_study_fail(study, job->trial, "diverged", &err)
                           : et_study_end(study, job->trial, &err));
    json_decref(job->params);
    *job = (et_job){0};
}

bool simulate(et_study *study, simulation *run) {
    et_error err;
    et_job jobs[16] = {0};
    for (int64_t move = 0; !run->moves || move < run->moves; move++) {
        et_job *job = &jobs[(int)(pow(et_random_uniform(run->pace, (uint64_t)move), 2) * run->workers)];
        if (job->trial) {
            take_epoch(study, run, job);
            continue;
        }
        assert_ok(et_study_ask(study, job, &err));
        run->waits += job->answer == ET_STUDY_WAIT;
        if (job->answer == ET_STUDY_FINISHED) return true;
    }
    for (int i = 0; i < run->workers; i++) json_decref(jobs[i].params);
    return false;
}

json_t *table_of(et_study *study, et_trial_order order) {
    et_error err;
    json_t *trials;
    assert_ok(et_logbook_trials(et_study_logbook(study), order, 0, &trials, &err));
    et_study_close(study);
    return trials;
}

json_t *search_with(const char *yaml, uint64_t seed, int64_t trials, simulation run) {
    et_study *study = open_study(NULL, yaml, seed, trials);
    assert_true(simulate(study, &run));
    return table_of(study, ET_TRIALS_BY_ID);
}

double param(const json_t *params, const char *name) {
    return json_number_value(et_get(params, name));
}
