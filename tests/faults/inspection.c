#include "faults/inspection.h"

#include "base/file.h"
#include "base/hash.h"
#include "data/derived.h"
#include "etude/etude.h"

#include <stdio.h>
#include <stdlib.h>

#define TASK "{\"data\": \"data.csv\", \"config\": \"config.yaml\", \"targets\": [\"ripe\"], \"threads\": 1"
#define PAGE "work/page.html"

typedef struct {
    etude_status (*command)(etude_context *context, const char *options);
    const char *options;
    bool repeats; /* its result holds no new timing */
} request;

static const request TRAINING[] = {
    {etude_train, TASK ", \"output\": \"narrow\"}", false},
    {etude_train, TASK ", \"output\": \"wide\", \"set\": [\"combiner.fc_size=64\"]}", false},
    {0},
};
static const request INSPECTION[] = {
    {etude_plan, TASK ", \"workers\": 2}", false},
    {etude_profile, TASK ", \"output\": \"work\", \"steps\": 2}", false},
    {etude_compare, "{\"before\": \"narrow\", \"after\": \"wide\"}", true},
    {etude_report, "{\"folder\": \"narrow\", \"output\": \"" PAGE "\"}", true},
    {0},
};

static etude_status carry_out(etude_context *context, const request *requests, uint64_t *digest) {
    *digest = 0;
    for (const request *next = requests; next->command; next++) {
        etude_status status = next->command(context, next->options);
        if (status != ETUDE_OK) return status;
        if (next->repeats)
            *digest = et_hash_text(etude_result_text(context), et_hash_text(etude_result(context), *digest));
    }
    return ETUDE_OK;
}

static bool succeeds(const request *requests, uint64_t *digest) {
    etude_context *context = etude_context_new();
    bool right = context && carry_out(context, requests, digest) == ETUDE_OK;
    if (context && !right) fprintf(stderr, "%s\n", etude_error(context));
    etude_context_free(context);
    return right;
}

static bool inspect_under(fault chosen, trial_outcome *outcome) {
    fault_arm(chosen);
    etude_context *context = etude_context_new();
    etude_status status = context ? carry_out(context, INSPECTION, &outcome->digest) : ETUDE_FAILED;
    outcome->calls = fault_disarm();
    outcome->noticed = status != ETUDE_OK;
    bool right = status == ETUDE_OK || !context || trial_is_clear(status, etude_error(context), chosen.kind);
    etude_context_free(context);
    return right;
}

bool inspection_run(fault chosen, trial_outcome *outcome) {
    et_error err;
    et_blob page;
    setenv("ETUDE_CACHE", "cache", 1);
    if (!et_path_exists("wide") && !succeeds(TRAINING, &outcome->digest)) return false;
    if (et_remove_tree("work", &err) != ET_OK) return false;
    int descriptors = trial_open_descriptors();
    if (!inspect_under(chosen, outcome)) return false;
    if (outcome->noticed && !succeeds(INSPECTION, &outcome->digest)) return false;
    if (!trial_closed_all(descriptors) || et_blob_open(&page, PAGE, &err) != ET_OK) return false;
    outcome->digest = et_hash(page.data, page.size, outcome->digest);
    et_blob_close(&page);
    return true;
}
