#include "faults/inspection.h"

#include "base/file.h"
#include "faults/requests.h"

#include <stdlib.h>

#define TASK "{\"data\": \"data.csv\", \"config\": \"config.yaml\", \"targets\": [\"ripe\"], \"threads\": 1"
#define PAGE "work/page.html"

static const request TRAINING[] = {
    {etude_train, .options = TASK ", \"output\": \"narrow\"}"},
    {etude_train, .options = TASK ", \"output\": \"wide\", \"set\": [\"combiner.fc_size=64\"]}"},
    {0},
};
static const request INSPECTION[] = {
    {etude_plan, .options = TASK ", \"workers\": 2}"},
    {etude_profile, .options = TASK ", \"output\": \"work\", \"steps\": 2}"},
    {etude_compare, "{\"before\": \"narrow\", \"after\": \"wide\"}", .repeats = true},
    {etude_report, "{\"folder\": \"narrow\", \"output\": \"" PAGE "\"}", true, PAGE},
    {0},
};

bool inspection_run(fault chosen, trial_outcome *outcome) {
    setenv("ETUDE_CACHE", "cache", 1);
    return (et_path_exists("wide") || requests_succeed(TRAINING)) &&
           requests_run(INSPECTION, chosen, outcome);
}
