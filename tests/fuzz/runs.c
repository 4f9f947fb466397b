/* The parsers of configs and of a run folder's files. */
#include "api/schema.h"
#include "config/ludwig.h"
#include "fuzz/fuzz.h"
#include "model/safetensors.h"
#include "model/saved.h"
#include "train/checkpoint.h"

#include <string.h>

static et_status resolve(et_config *config, et_error *err) {
    ET_TRY(et_ludwig_upgrade(config, &et_root_schema, err));
    ET_TRY(et_ludwig_apply_defaults(config, &et_root_schema, err));
    return et_config_resolve(config, &et_root_schema, NULL, err);
}

/* What is written reads back the same. */
static void check_round_trip(const et_config *config) {
    et_text yaml = {0};
    et_config *again;
    et_error err = {""};
    et_yaml_write(&yaml, et_config_root(config));
    require(!yaml.failed && et_config_new(&again, &err) == ET_OK);
    require(et_config_read_text(again, yaml.data, yaml.length, "written", &err) == ET_OK);
    require(json_equal(et_config_root(again), et_config_root(config)));
    et_config_free(again);
    et_text_free(&yaml);
}

static void read_config(et_span yaml, const char *assignment) {
    et_config *config;
    et_error err = {""};
    require(et_config_new(&config, &err) == ET_OK);
    if (accepted(et_config_read_text(config, yaml.text, yaml.length, "config.yaml", &err), &err) &&
        (!assignment || accepted(et_config_set(config, assignment, &err), &err)) &&
        accepted(resolve(config, &err), &err))
        check_round_trip(config);
    et_config_free(config);
}

void fuzz_config(et_span input) {
    read_config(input, NULL);
}

void fuzz_set(et_span input) {
    char *assignment = copy_of(input);
    read_config(
        et_span_of("input_features: [{name: x, type: number}]\noutput_features: [{name: y, type: binary}]"),
        assignment);
    free(assignment);
}

static const char *write_file(const char *name, const char *bytes, size_t size) {
    remove(name);
    FILE *file = fopen(name, "wb");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    return name;
}

void fuzz_safetensors(et_span input) {
    et_safetensors *file;
    et_error err = {""};
    if (!accepted(et_safetensors_open(&file, write_file("weights", input.text, input.length), &err), &err))
        return;
    const et_named_tensor *tensor = et_safetensors_find(file, "w");
    if (tensor) {
        size_t bytes = sizeof(float);
        for (int axis = 0; axis < tensor->rank; axis++) bytes *= (size_t)tensor->shape[axis];
        require(bytes <= input.length && (!bytes || memmem(input.text, input.length, tensor->values, bytes)));
    }
    et_safetensors_close(file);
}

void fuzz_model(et_span input) {
    et_saved_model saved;
    et_error err = {""};
    write_file("model.json", input.text, input.length);
    accepted(et_saved_model_open(&saved, ".", &et_root_schema, &err), &err);
    et_saved_model_close(&saved);
}

/* The checksum is mended, or no mutation would get past it. */
void fuzz_checkpoint(et_span input) {
    enum {
        VERSION_AT = 8,
        CHECKSUM_AT = 16,
        CHECKED_FROM = 24
    };
    char *bytes = copy_of(input);
    if (input.length >= CHECKED_FROM) {
        uint64_t checksum =
            et_hash(bytes + CHECKED_FROM, input.length - CHECKED_FROM, (uint8_t)bytes[VERSION_AT]);
        memcpy(bytes + CHECKSUM_AT, &checksum, sizeof checksum);
    }
    et_checkpoint checkpoint;
    et_error err = {""};
    if (accepted(et_checkpoint_open(&checkpoint, write_file("latest.ckpt", bytes, input.length), &err), &err))
        for (int i = 0; i < ET_SAVED_BUFFERS; i++)
            require(checkpoint.buffers[i].data + checkpoint.buffers[i].size <=
                    checkpoint.file.data + input.length);
    et_checkpoint_close(&checkpoint);
    free(bytes);
}
