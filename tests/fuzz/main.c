/* One program for all targets, so that it links once. ETUDE_FUZZ_TARGET names the one to run. */
#include "fuzz/fuzz.h"

#include <unistd.h>

typedef struct {
    const char *name;
    void (*run)(et_span input);
    unsigned json_percent; /* of its mutations, those that keep JSON valid */
} target;

/* Tables are told apart by their content, so those targets differ in their seeds alone. */
static const target targets[] = {
    {"csv", fuzz_table, 0},
    {"json", fuzz_table, 30},
    {"array", fuzz_table, 0},
    {"lines", fuzz_lines, 0},
    {"cell", fuzz_cell, 0},
    {"image", fuzz_image, 0},
    {"arrow", fuzz_arrow, 0},
    {"tokenizer", fuzz_tokenizer, 70},
    {"config", fuzz_config, 30},
    {"arguments", fuzz_arguments, 0},
    {"hub", fuzz_hub, 10},
    {"safetensors", fuzz_safetensors, 70},
    {"model", fuzz_model, 95},
    {"checkpoint", fuzz_checkpoint, 90},
    {"pretrained", fuzz_pretrained, 95},
    {"report", fuzz_report, 95},
    {"study", fuzz_study, 90},
};

static const target *chosen;

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    const char *name = getenv("ETUDE_FUZZ_TARGET");
    for (size_t i = 0; name && i < ET_COUNT(targets); i++)
        if (!strcmp(name, targets[i].name)) chosen = &targets[i];
    require(chosen);
    setenv("ETUDE_CACHE", "cache", 1);
    setenv("HF_HOME", "hub", 1);
    setenv("HF_HUB_OFFLINE", chosen->run == fuzz_hub ? "0" : "1", 1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    chosen->run((et_span){(const char *)data, size});
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

__attribute__((visibility("default"))) size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                                                      size_t capacity, unsigned seed) {
    size_t mutated = seed % 100 < chosen->json_percent ? mutate_json((char *)data, size, capacity, seed) : 0;
    return mutated ? mutated : LLVMFuzzerMutate(data, size, capacity);
}

/* No input loses power, so none waits for the disk. These stand in for the C library's, also for SQLite. */
__attribute__((visibility("default"))) int fsync(int fd) {
    (void)fd;
    return 0;
}

__attribute__((visibility("default"))) int fdatasync(int fildes) {
    return fsync(fildes);
}
