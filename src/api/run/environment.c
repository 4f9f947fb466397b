#include "api/run/environment.h"

#include "backend/cpu/cpu.h"
#include "base/json.h"
#include "base/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#if defined(__clang__)
#define COMPILER __VERSION__
#else
#define COMPILER "GCC " __VERSION__
#endif

/* Arm's kernels give a part's number instead of a name. Virtual machines give one name to many models. */
static json_t *processor_name(void) {
    char info[ET_KERNEL_FILE_BYTES];
    et_kernel_file("/proc/cpuinfo", info);
    char *line = strstr(info, "model name");
    if (!line) line = strstr(info, "CPU part");
    char *name = line ? strstr(line, ": ") : NULL;
    if (!name) return json_string("unknown");
    name[strcspn(name, "\n")] = '\0';
    long family = et_kernel_number("/proc/cpuinfo", "cpu family\t:"),
         model = et_kernel_number("/proc/cpuinfo", "model\t\t:");
    char whole[256];
    snprintf(whole, sizeof whole, "%.200s (family %ld, model %ld)", name + 2, family, model);
    return et_json_text(family ? whole : name + 2);
}

static json_t *system_name(void) {
    struct utsname names = {0};
    uname(&names);
    return json_sprintf("%s %s %s", names.sysname, names.release, names.machine);
}

json_t *et_environment(void) {
    static const char *const variables[] = {"ETUDE_ISA",        "ETUDE_BFLOAT16",    "OMP_NUM_THREADS",
                                            "OMP_THREAD_LIMIT", "OMP_PROC_BIND",     "OMP_PLACES",
                                            "OMP_WAIT_POLICY",  "ONEDNN_MAX_CPU_ISA"};
    json_t *environment = json_pack("{ss ss ss so so so}", "etude", ET_VERSION, "compiler", COMPILER,
                                    "onednn", et_onednn_version().text, "processor", processor_name(),
                                    "cores", json_sprintf("%d", et_machine_cores()), "system", system_name());
    for (size_t i = 0; environment && i < ET_COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        if (!value || json_object_set_new(environment, variables[i], et_json_text(value)) == 0) continue;
        json_decref(environment);
        return NULL;
    }
    return environment;
}
