/* STUDY/ensemble: the kept trials become models for a moment, so that some can be chosen. */
#include "api/study/ensemble.h"
#include "api/study/trial.h"
#include "api/study/winners.h"
#include "base/json.h"
#include "base/machine.h"

typedef struct {
    const et_winners *winners;
    const et_notices *notices;
    double deadline;
    et_lab lab;
    et_preparation base;
    json_t *candidates;
} gathering;

static et_status add_candidate(gathering *self, int64_t trial, et_error *err) {
    et_path folder;
    json_t *row;
    bool saved;
    ET_TRY(et_trial_path(&folder, self->winners->folder->path, trial, 0, "model", err));
    ET_TRY(et_logbook_trial(et_study_logbook(self->winners->study), trial, &row, err));
    et_status status =
        et_trial_save_model(&self->lab, trial, et_get(row, "params"), folder.text, &saved, err);
    json_decref(row);
    if (status != ET_OK || !saved) return status;
    json_t *candidate = json_pack("{sI ss}", "trial", (json_int_t)trial, "model", folder.text);
    return et_json_append(self->candidates, candidate, err);
}

/* A study that a clock has ended may have a leader that is still under way. */
static et_status gather(gathering *self, et_error *err) {
    const et_winners *winners = self->winners;
    int64_t leader = et_study_leader(winners->study);
    size_t wanted = 1;
    ET_ALLOC(self->candidates, json_array(), err);
    ET_TRY(add_candidate(self, leader, err));
    for (const et_kept_trial *kept = winners->kept; kept < winners->kept + winners->kept_count; kept++) {
        if (kept->trial == leader) continue;
        ET_TRY(add_candidate(self, kept->trial, err));
        wanted++;
        if (et_now() >= self->deadline) break;
    }
    if (json_array_size(self->candidates) < wanted)
        et_notice(self->notices,
                  "%zu trials cannot join the ensemble: their checkpoints were removed while the study ran "
                  "without --ensemble",
                  wanted - json_array_size(self->candidates));
    return ET_OK;
}

static et_status choose(gathering *self, const json_t *given, json_t *summary, et_error *err) {
    const et_winners *winners = self->winners;
    const json_t *options = et_get(winners->setup, "options");
    ET_TRY(et_prepare_config(&self->base, options, NULL, err));
    ET_TRY(et_prepare_model(&self->base, options, NULL, err));
    et_ensemble_request request = {&self->base, self->candidates, et_get(winners->setup, "search"),
                                   given,       self->notices,    self->deadline};
    json_t *chosen = NULL;
    ET_TRY(et_ensemble_deliver(&chosen, winners->folder->ensemble.text, &request, err));
    return chosen ? et_json_set(summary, "ensemble", chosen, err) : ET_OK;
}

et_status et_deliver_ensemble(const et_winners *winners, const json_t *options, double deadline,
                              const et_notices *notices, json_t *summary, et_error *err) {
    const double seconds_of_grace = 2; /* the time that was left for this is only an estimate */
    gathering self = {winners, notices, deadline + seconds_of_grace, .lab.setup = winners->setup};
    et_status status = gather(&self, err);
    et_lab_close(&self.lab);
    if (status == ET_OK) status = choose(&self, options, summary, err);
    et_error ignored;
    for (size_t i = 0; i < json_array_size(self.candidates); i++)
        et_remove_tree(et_get_text(json_array_get(self.candidates, i), "model"), &ignored);
    et_preparation_free(&self.base);
    json_decref(self.candidates);
    return status;
}
