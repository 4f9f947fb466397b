#include "comm/launcher.h"

#include "base/file.h"
#include "comm/link.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *sign, *size,
        *rank;              /* variables: one shows this launcher, the others count and number workers */
    const char *modules[3]; /* that may suit it, the likelier first */
} launcher;

/* An mpirun inside a Slurm job inherits Slurm's variables, so it comes first. Only the wheel has
 * mpich_debian: Debian gives MPICH's library another name. */
static const launcher launchers[] = {
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", {"openmpi"}},
    {"MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", {"mpich"}},
    {"PMI_SIZE", "PMI_SIZE", "PMI_RANK", {"mpich", "mpich_debian", "openmpi"}},
    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS", "PMIX_RANK", {"openmpi", "mpich", "mpich_debian"}},
};

static const launcher *find_launcher(void) {
    for (const launcher *each = launchers; each < launchers + ET_COUNT(launchers); each++)
        if (getenv(each->sign) && getenv(each->size)) return each;
    return NULL;
}

int et_launched_workers(void) {
    const launcher *found = find_launcher();
    const char *text = found ? getenv(found->size) : NULL;
    long size = text ? strtol(text, NULL, 10) : 1;
    return (int)ET_MAX(1, ET_MIN(size, INT_MAX));
}

bool et_launched_first(void) {
    const launcher *found = find_launcher();
    const char *rank = found ? getenv(found->rank) : NULL;
    return !rank || strtol(rank, NULL, 10) == 0;
}

void et_forget_launcher(void) {
    for (size_t i = 0; i < ET_COUNT(launchers); i++) unsetenv(launchers[i].sign);
}

static et_status read_timeout(double *seconds, et_error *err) {
    const char *text = getenv("ETUDE_WORKER_TIMEOUT");
    *seconds = 300;
    if (!text || !*text || et_parse_seconds(text, seconds)) return ET_OK;
    return et_fail(err, ET_INVALID, "ETUDE_WORKER_TIMEOUT: expected a time such as 90s or 10m, found '%.40s'",
                   text);
}

/* Of the library that this code is in, or else of the program. */
static void find_own_folder(et_path *out) {
    Dl_info info;
    bool in_library = dladdr(launchers, &info) && strstr(info.dli_fname, ".so");
    char *slash =
        realpath(in_library ? info.dli_fname : "/proc/self/exe", out->text) ? strrchr(out->text, '/') : NULL;
    *(slash ? slash : out->text) = '\0';
}

/* A module lies beside us, or once installed, in ../lib. MPI's own plug-ins need its symbols to be global. */
static void *load_module(const launcher *found, et_error *reason) {
    static const char *const places[] = {"", "../lib/"};
    et_path folder, path;
    find_own_folder(&folder);
    et_error_set(reason, "there is no libetude_%s.so in %s", found->modules[0], folder.text);
    for (size_t m = 0; m < ET_COUNT(found->modules) && found->modules[m]; m++) {
        for (size_t p = 0; p < ET_COUNT(places); p++) {
            char name[64];
            snprintf(name, sizeof name, "%slibetude_%s.so", places[p], found->modules[m]);
            if (et_path_join(&path, folder.text, name, reason) != ET_OK || !et_path_exists(path.text))
                continue;
            void *module = dlopen(path.text, RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);
            if (module) return module;
            et_error_set(reason, "%s", dlerror());
        }
    }
    return NULL;
}

et_status et_comm_join(et_comm **out, et_error *err) {
    const launcher *found = find_launcher();
    int workers = et_launched_workers();
    double timeout;
    *out = NULL;
    if (workers == 1) return ET_OK;
    ET_TRY(read_timeout(&timeout, err));
    void *module = load_module(found, err);
    if (!module)
        return et_fail(err, ET_INVALID,
                       "a launcher started %d workers (%s), but its MPI is not in this build: %s. Install "
                       "that MPI's headers and build again, or start one process",
                       workers, found->size, err->message);
    et_transport_opener *open_transport = (et_transport_opener *)dlsym(module, ET_TRANSPORT_OPENER);
    dlclose(module);
    if (!open_transport) return et_fail(err, ET_INVALID, "the MPI module is not Etude's");
    et_transport *transport;
    ET_TRY(open_transport(&transport, ET_VERSION, timeout, err));
    int joined = transport->size;
    if (joined == workers) return et_comm_open(out, transport, timeout, err);
    transport->close(transport, true);
    return et_fail(
        err, ET_INVALID,
        "%s is %d, but MPI knows of %d: the launcher is not that of the MPI that Etude was built with",
        found->size, workers, joined);
}
