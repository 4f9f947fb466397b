#include "comm/launcher.h"

#include <stdlib.h>

int et_launched_ranks(void) {
    const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE",
                                     getenv("PMIX_RANK") ? "SLURM_STEP_NUM_TASKS" : NULL, NULL};
    for (const char *const *name = variables; *name; name++) {
        const char *size = getenv(*name);
        if (size && strtol(size, NULL, 10) > 1) return (int)strtol(size, NULL, 10);
    }
    return 1;
}
