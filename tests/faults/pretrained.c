#include "faults/pretrained.h"

#include "base/file.h"
#include "data/hub/sha.h"
#include "faults/requests.h"
#include "support/mock_curl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMMIT "0123456789abcdef0123456789abcdef01234567"
#define HEADERS "HTTP/1.1 %d\nX-Repo-Commit: " COMMIT "\n"

#define EXPORT(model, output)                                                                                \
    {                                                                                                        \
        etude_export, "{\"model\": \"" model "\", \"output\": \"" output "\", \"overwrite\": true}", true,   \
            output "/model.safetensors"                                                                      \
    }
#define TRAIN(run, encoder, output)                                                                          \
    {                                                                                                        \
        etude_train,                                                                                         \
            "{\"data\": \"data.csv\", \"threads\": 1, \"output\": \"" run "\", \"resume\": true, \"set\": [" \
            "\"input_features=[{name: colour, type: text, encoder: " encoder "}]\", "                        \
            "\"output_features=[" output "]\", \"trainer.epochs=1\", \"preprocessing.sample_size=10\"]}",    \
            false, run "/model/model.json"                                                                   \
    }

static const request BASES[] = {EXPORT(FIXTURES "/pretrained", "bert"), EXPORT(FIXTURES "/t5", "t5"), {0}};
static const request DOWNLOAD[] = {
    {etude_download, "{\"name\": \"owner/bert\"}", true,
     "work/hub/models--owner--bert/snapshots/" COMMIT "/model.safetensors"},
    {0},
};
static const request TRAINING[] = {
    TRAIN("work/frozen", "{type: distilbert, pretrained_model_name_or_path: bert, reduce_output: cls_pooled}",
          "{name: ripe, type: binary}"),
    EXPORT("work/frozen", "work/bert"),
    TRAIN("work/tuned", "{type: t5, pretrained_model_name_or_path: t5, trainable: true}",
          "{name: ripe, type: text, decoder: {max_sequence_length: 3}}"),
    EXPORT("work/tuned", "work/t5"),
    {0},
};

/* Serves the folder `bert`, with no call that a fault could hit. */
et_span mock_reply(const char *url) {
    static char body[1 << 15], reply[1 << 16];
    char path[200], etag[ET_SHA256 + 1];
    snprintf(path, sizeof path, "bert%s", strrchr(url, '/'));
    FILE *file = fopen(path, "re");
    if (!file) return (et_span){reply, (size_t)sprintf(reply, HEADERS "\n", 404)};
    size_t size = fread(body, 1, sizeof body, file);
    fclose(file);
    et_sha sha = et_sha_begin(ET_SHA256);
    et_sha_add(&sha, body, size);
    et_sha_end(&sha, etag);
    size_t start = (size_t)sprintf(reply, HEADERS "ETag: \"%s\"\nContent-Length: %zu\n\n", 200, etag, size);
    memcpy(reply + start, body, size);
    return (et_span){reply, start + size};
}

static bool run(const request *requests, fault chosen, trial_outcome *outcome) {
    setenv("ETUDE_CACHE", "work/cache", 1);
    setenv("HF_HUB_CACHE", "work/hub", 1);
    setenv("HF_HUB_OFFLINE", "0", 1);
    setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
    return (et_path_exists("t5") || requests_succeed(BASES)) && requests_run(requests, chosen, outcome);
}

bool download_run(fault chosen, trial_outcome *outcome) {
    return run(DOWNLOAD, chosen, outcome);
}

bool pretrained_run(fault chosen, trial_outcome *outcome) {
    return run(TRAINING, chosen, outcome);
}
