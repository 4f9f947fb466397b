#include "faults/trial.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/random.h"
#include "data/image/codec.h"
#include "etude/etude.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define wrong(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), false)

#define COMMON_CONFIG                                                                                        \
    "combiner: {type: concat, num_fc_layers: 1, fc_size: 8, norm: batch, dropout: 0.1}\n"                    \
    "trainer: {epochs: 2, batch_size: 16, steps_per_checkpoint: 2, shards: 2}\n"
static const char IMAGE_CONFIG[] =
    "input_features: [{name: photo, type: image, augmentation: true,\n"
    "                  preprocessing: {height: 2}, encoder: {type: unet, stack_depth: 1, out_channels: 1}}]\n"
    "output_features: [{name: ripe, type: binary}, {name: stem, type: image}]\n" COMMON_CONFIG;
static const char TRAINING[] =
    "{\"data\": \"data.csv\", \"config\": \"config.yaml\", \"targets\": [\"ripe\"],"
    " \"set\": [\"trainer.learning_rate=0.01\"], \"threads\": 1,"
    " \"output\": \"work/run\", \"resume\": true}";
static const char PREDICTION[] = "{\"model\": \"work/run\", \"data\": \"data.csv\", \"threads\": 1,"
                                 " \"split\": \"validation\", \"output\": \"work/predictions.csv\"}";

enum {
    ROWS = 60,
    STEPS_UNTIL_STOPPED = 4
};

/* They serve as photos and as masks. */
static bool write_pictures(void) {
    static const uint8_t pixels[] = {0, 200, 200, 0, 0, 0, 200, 0, 200, 200};
    static const char *const paths[] = {"0.png", "1.png"};
    for (size_t i = 0; i < ET_COUNT(paths); i++) {
        et_error err;
        et_picture picture = et_picture_of(pixels + i, ET_BYTES, 3, 3, 1);
        if (et_write_png(&picture, paths[i], &err) != ET_OK) return wrong("%s", err.message);
    }
    return true;
}

bool trial_prepare(bool with_images) {
    static const char *const colours[] = {"red", "green", "yellow"};
    FILE *data = fopen("data.csv", "we");
    if (!data) return wrong("cannot create data.csv");
    fprintf(data, "id,size,colour,ripe%s\n", with_images ? ",photo,stem" : "");
    for (int row = 0; row < ROWS; row++) {
        int size = (int)(et_random_bits(1, (uint64_t)row) % 1000);
        fprintf(data, "k%d,%d.5,%s,%s", row, size, colours[row % 3], size > 500 ? "yes" : "no");
        if (with_images) fprintf(data, ",%d.png,%d.png", size % 2, row % 2);
        fputc('\n', data);
    }
    if (fclose(data) != 0) return wrong("cannot write data.csv");
    if (with_images && !write_pictures()) return false;
    const char *config = with_images ? IMAGE_CONFIG : COMMON_CONFIG;
    et_error err;
    return et_write_file("config.yaml", config, strlen(config), &err) == ET_OK || wrong("%s", err.message);
}

typedef struct {
    etude_context *context;
    int steps;
} stopper;

static etude_status count_step(void *user, unsigned event, const char *json) {
    (void)event, (void)json;
    stopper *stop = user;
    if (++stop->steps == STEPS_UNTIL_STOPPED) etude_cancel(stop->context);
    return ETUDE_OK;
}

static etude_status train_and_predict(etude_context *context) {
    etude_status status = etude_train(context, TRAINING);
    return status == ETUDE_OK ? etude_predict(context, PREDICTION) : status;
}

static etude_status work_with_a_stop(stopper *stop, int log) {
    etude_status status = etude_show_progress(stop->context, log);
    if (status == ETUDE_OK)
        status = etude_add_callback(stop->context, "stop", ETUDE_EVENT_STEP, count_step, stop);
    if (status == ETUDE_OK) status = etude_train(stop->context, TRAINING);
    return status == ETUDE_CANCELLED ? train_and_predict(stop->context) : status;
}

bool trial_is_clear(etude_status status, const char *message, fault_kind kind) {
    bool clear = kind == FAULT_ALLOCATION ? strstr(message, "memory") != NULL
                                          : strstr(message, "No space left") && strstr(message, "work");
    return (status == ETUDE_FAILED && clear) || wrong("status %d, with the message: %s", status, message);
}

static bool work_under(fault chosen, trial_outcome *outcome) {
    int log = open("/dev/null", O_WRONLY | O_CLOEXEC);
    fault_arm(chosen);
    stopper stop = {.context = etude_context_new()};
    etude_status status = stop.context ? work_with_a_stop(&stop, log) : ETUDE_FAILED;
    outcome->calls = fault_disarm();
    outcome->noticed = status != ETUDE_OK;
    bool right =
        status == ETUDE_OK || !stop.context || trial_is_clear(status, etude_error(stop.context), chosen.kind);
    etude_context_free(stop.context);
    close(log);
    return right;
}

static bool recover(void) {
    etude_context *context = etude_context_new();
    if (!context) return wrong("out of memory");
    bool right = train_and_predict(context) == ETUDE_OK || wrong("cannot resume: %s", etude_error(context));
    etude_context_free(context);
    return right;
}

/* Event files hold the time of day, so only their sizes count. */
static bool digest_results(uint64_t *digest) {
    static const char *const paths[] = {"work/run/config.yaml",
                                        "work/run/metrics.jsonl",
                                        "work/run/model/model.json",
                                        "work/run/model/model.safetensors",
                                        "work/run/logs/training/events.out.tfevents.etude",
                                        "work/run/logs/validation/events.out.tfevents.etude",
                                        "work/predictions.csv"};
    *digest = 0;
    for (size_t i = 0; i < ET_COUNT(paths); i++) {
        et_error err;
        et_blob file;
        if (et_blob_open(&file, paths[i], &err) != ET_OK) return wrong("%s", err.message);
        *digest = strstr(paths[i], "/logs/") ? et_hash(&file.size, sizeof file.size, *digest)
                                             : et_hash(file.data, file.size, *digest);
        et_blob_close(&file);
    }
    return true;
}

int trial_open_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < 64; fd++) count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

bool trial_closed_all(int descriptors) {
    if (trial_open_descriptors() != descriptors) return wrong("a file was left open");
    return fault_open_mappings() == 0 || wrong("a mapping was left");
}

bool trial_run(fault chosen, trial_outcome *outcome) {
    et_error err;
    if (et_remove_tree("work", &err) != ET_OK) return wrong("%s", err.message);
    setenv("ETUDE_CACHE", "work/cache", 1);
    int descriptors = trial_open_descriptors();
    if (!work_under(chosen, outcome)) return false;
    if (outcome->noticed && !recover()) return false;
    return trial_closed_all(descriptors) && digest_results(&outcome->digest);
}
