/* One program for all targets, so that it links once. ETUDE_FUZZ_TARGET names the one to run. */
#include "fuzz/fuzz.h"

#include <string.h>

static void (*chosen)(et_span input);

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    /* Tables are told apart by their content, so those targets differ in their seeds alone. */
    static const struct {
        const char *name;
        void (*run)(et_span input);
    } targets[] = {{"csv", fuzz_table},
                   {"json", fuzz_table},
                   {"numpy", fuzz_table},
                   {"idx", fuzz_table},
                   {"lines", fuzz_lines},
                   {"cell", fuzz_cell},
                   {"image", fuzz_image},
                   {"config", fuzz_config},
                   {"set", fuzz_set},
                   {"safetensors", fuzz_safetensors},
                   {"model", fuzz_model},
                   {"checkpoint", fuzz_checkpoint},
                   {"tokenizer", fuzz_tokenizer}};
    const char *name = getenv("ETUDE_FUZZ_TARGET");
    for (size_t i = 0; name && i < ET_COUNT(targets); i++)
        if (!strcmp(name, targets[i].name)) chosen = targets[i].run;
    require(chosen);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    chosen((et_span){(const char *)data, size});
    return 0;
}
