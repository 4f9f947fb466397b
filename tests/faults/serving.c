#include "faults/serving.h"

#include "base/file.h"
#include "base/hash.h"
#include "etude/model.h"
#include "etude/study.h"

#include <stdlib.h>

static const char TRAINING[] =
    "{\"data\": \"data.csv\", \"config\": \"config.yaml\", \"targets\": [\"ripe\"], \"threads\": 1}";
static const char STUDY[] = "{\"hyperopt\": {\"parameters\": {\"x\": {\"space\": \"boolean\"}}}}";

/* One row takes the quick path, two a small table, and all of them a batch of their own. */
static etude_status predict(etude_context *context, uint64_t *digest) {
    static const char *const colours[40] = {"red", "gr\u00fcn"};
    static const double sizes[40] = {700};
    static const size_t counts[] = {1, 2, 40};
    etude_model *model;
    etude_predictor *predictor = NULL;
    etude_status status = etude_model_open(context, "{\"model\": \"run\", \"threads\": 1}", &model);
    if (status == ETUDE_OK) status = etude_predictor_new(context, model, &predictor);
    for (size_t i = 0; i < ET_COUNT(counts) && status == ETUDE_OK; i++) {
        etude_column given[] = {{sizeof *given, "size", ETUDE_FLOAT64, sizes, .rows = counts[i]},
                                {sizeof *given, "colour", ETUDE_TEXT, colours, .rows = counts[i]}};
        status = etude_predictor_run(context, predictor, given, ET_COUNT(given));
        if (status == ETUDE_OK)
            *digest = et_hash(etude_predictor_column(predictor, 1)->values, sizeof(float), *digest);
    }
    etude_predictor_free(predictor);
    etude_model_free(model);
    return status;
}

static etude_status tune(etude_context *context, uint64_t *digest) {
    etude_study *study;
    etude_job job = {.size = sizeof job};
    etude_status status = etude_study_open(context, STUDY, &study);
    if (status == ETUDE_OK) status = etude_study_ask(context, study, &job);
    if (status == ETUDE_OK) *digest = et_hash(job.params, sizeof "{\"x\":true}", *digest);
    if (status == ETUDE_OK) status = etude_study_tell(context, study, job.trial, 1, 0.5, NULL);
    if (status == ETUDE_OK) status = etude_study_end(context, study, job.trial, ETUDE_OK, NULL);
    if (status == ETUDE_OK) status = etude_study_trials(context, study);
    etude_study_free(study);
    return status;
}

static bool serve_under(fault chosen, trial_outcome *outcome) {
    *outcome = (trial_outcome){0};
    fault_arm(chosen);
    etude_context *context = etude_context_new();
    etude_status status = context ? predict(context, &outcome->digest) : ETUDE_FAILED;
    if (status == ETUDE_OK) status = tune(context, &outcome->digest);
    outcome->calls = fault_disarm();
    outcome->noticed = status != ETUDE_OK;
    bool right = status == ETUDE_OK || !context || trial_is_clear(status, etude_error(context), chosen.kind);
    etude_context_free(context);
    return right;
}

bool serving_run(fault chosen, trial_outcome *outcome) {
    setenv("ETUDE_CACHE", "work", 1);
    etude_context *context = etude_context_new();
    bool trained = context && (et_path_exists("run") || etude_train(context, TRAINING) == ETUDE_OK);
    etude_context_free(context);
    int descriptors = trial_open_descriptors();
    if (!trained || !serve_under(chosen, outcome)) return false;
    trial_outcome again = *outcome;
    if (outcome->noticed && (!serve_under((fault){.kind = chosen.kind}, &again) || again.noticed))
        return false;
    outcome->digest = again.digest;
    return trial_closed_all(descriptors);
}
