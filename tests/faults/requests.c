#include "faults/requests.h"

#include "base/file.h"
#include "base/hash.h"
#include "data/derived.h"

#include <stdio.h>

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

bool requests_succeed(const request *requests) {
    return succeeds(requests, &(uint64_t){0});
}

static bool carry_out_under(const request *requests, fault chosen, trial_outcome *outcome) {
    fault_arm(chosen);
    etude_context *context = etude_context_new();
    etude_status status = context ? carry_out(context, requests, &outcome->digest) : ETUDE_FAILED;
    outcome->calls = fault_disarm();
    outcome->noticed = status != ETUDE_OK;
    bool right = status == ETUDE_OK || !context || trial_is_clear(status, etude_error(context), chosen.kind);
    etude_context_free(context);
    return right;
}

static bool digest_files(const request *requests, uint64_t *digest) {
    for (const request *next = requests; next->command; next++) {
        et_error err;
        et_blob file = {0};
        if (next->file && et_blob_open(&file, next->file, &err) != ET_OK) return false;
        *digest = et_hash(file.data, file.size, *digest);
        et_blob_close(&file);
    }
    return true;
}

bool requests_run(const request *requests, fault chosen, trial_outcome *outcome) {
    et_error err;
    if (et_remove_tree("work", &err) != ET_OK) return false;
    int descriptors = trial_open_descriptors();
    if (!carry_out_under(requests, chosen, outcome)) return false;
    if (outcome->noticed && !succeeds(requests, &outcome->digest)) return false;
    return trial_closed_all(descriptors) && digest_files(requests, &outcome->digest);
}
