#include "base/memory.h"

#include "base/ascii.h"
#include "base/file.h"
#include "base/machine.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>

static size_t kibibytes(const char *path, const char *label) {
    return (size_t)et_kernel_number(path, label) * 1024;
}

static size_t less(size_t a, size_t b) {
    return a > b ? a - b : 0;
}

/* The files of one version of control groups. */
typedef struct {
    const char *controller; /* as /proc/self/cgroup names it */
    const char *root, *limit, *throttle, *usage;
    const char *active_cache, *inactive_cache; /* in memory.stat */
} hierarchy;

static size_t group_number(const char *group, const char *name, const char *label) {
    et_path path;
    et_error ignored;
    return et_path_join(&path, group, name, &ignored) == ET_OK ? (size_t)et_kernel_number(path.text, label)
                                                               : 0;
}

/* Cached files are counted as used, but give way. A limit of "max" reads as 0. */
static size_t free_in_group(const hierarchy *files, const char *group) {
    size_t limit = group_number(group, files->limit, ""), throttle = group_number(group, files->throttle, "");
    if (!limit || (throttle && throttle < limit)) limit = throttle;
    if (!limit) return SIZE_MAX;
    size_t cache = group_number(group, "memory.stat", files->active_cache) +
                   group_number(group, "memory.stat", files->inactive_cache);
    return less(limit, less(group_number(group, files->usage, ""), cache));
}

/* A scheduler limits an ancestor of the process's group, and a container sees its own group as the root. */
static size_t free_in_ancestors(const hierarchy *files, const char *own) {
    et_path group;
    size_t least = SIZE_MAX;
    snprintf(group.text, sizeof group.text, "%s%.*s/", files->root, (int)strcspn(own, "\n"), own);
    for (char *end; (end = strrchr(group.text + strlen(files->root), '/'));) {
        *end = '\0';
        size_t room = free_in_group(files, group.text);
        least = ET_MIN(least, room);
    }
    return least;
}

static size_t free_in_groups(void) {
    static const hierarchy versions[] = {{"::", "/sys/fs/cgroup", "memory.max", "memory.high",
                                          "memory.current", "\nactive_file ", "\ninactive_file "},
                                         {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes",
                                          "memory.limit_in_bytes", "memory.usage_in_bytes",
                                          "\ntotal_active_file ", "\ntotal_inactive_file "}};
    char groups[ET_KERNEL_FILE_BYTES];
    size_t least = SIZE_MAX;
    et_kernel_file("/proc/self/cgroup", groups);
    for (size_t i = 0; i < ET_COUNT(versions); i++) {
        const char *line = strstr(groups, versions[i].controller);
        size_t room =
            line ? free_in_ancestors(&versions[i], line + strlen(versions[i].controller)) : SIZE_MAX;
        least = ET_MIN(least, room);
    }
    return least;
}

/* `label` names what the limit bounds in /proc/self/status. Threads yet to start reserve addresses for stacks
 * and heaps, which never become resident. */
static size_t allowed_by(int resource, const char *label) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
    size_t room = less(limit.rlim_cur, kibibytes("/proc/self/status", label)),
           for_threads = ((size_t)72 << 20) * (size_t)(et_machine_cores() + 1);
    return et_resident_bytes() + room - ET_MIN(for_threads, room / 2);
}

size_t et_allowed_bytes(void) {
    size_t machine = kibibytes("/proc/meminfo", "MemAvailable:"), groups = free_in_groups();
    size_t room = machine ? ET_MIN(machine, groups) : groups;
    size_t own = room == SIZE_MAX ? 0 : kibibytes("/proc/self/status", "RssAnon:");
    size_t addresses = allowed_by(RLIMIT_AS, "VmSize:"), data = allowed_by(RLIMIT_DATA, "VmData:");
    return ET_MIN(room + own, ET_MIN(addresses, data));
}

/* A mapping's line is "START-END MODE ...", in lower case. Lines of "Label: KIBIBYTES kB" follow it. */
et_holdings et_process_holdings(void) {
    et_holdings held = {0};
    char line[PATH_MAX + 128];
    bool shared = false;
    FILE *file = fopen("/proc/self/smaps", "re");
    while (file && fgets(line, sizeof line, file)) {
        const char *second = line + strcspn(line, " ");
        if (!isupper((unsigned char)*line)) shared = strncmp(second, " r--s", 5) == 0;
        size_t *sum = NULL;
        if (shared && strncmp(line, "Size:", 5) == 0) sum = &held.mapped;
        if (!shared && strncmp(line, "Rss:", 4) == 0) sum = &held.code;
        if (strncmp(line, "Anonymous:", 10) == 0) sum = &held.own;
        if (sum) *sum += strtoull(second, NULL, 10) * 1024;
    }
    if (file) fclose(file);
    held.code = less(held.code, held.own);
    return held;
}

/* 0 for what is no unit. */
static double unit_of(const char *text) {
    static const char prefixes[] = "kmgt";
    if (!*text || strcasecmp(text, "B") == 0) return 1;
    const char *prefix = strchr(prefixes, et_fold_case(*text));
    bool binary = !text[1] || strcasecmp(text + 1, "i") == 0 || strcasecmp(text + 1, "iB") == 0;
    if (!prefix || (!binary && strcasecmp(text + 1, "B") != 0)) return 0;
    double unit = 1;
    for (const char *at = prefixes; at <= prefix; at++) unit *= binary ? 1024 : 1000;
    return unit;
}

/* strtod would follow the host program's locale. */
bool et_parse_size(const char *text, size_t *bytes) {
    double digits = 0, scale = 1;
    for (; et_is_digit(*text); text++) digits = 10 * digits + (*text - '0');
    for (text += *text == '.'; et_is_digit(*text); text++) {
        digits = 10 * digits + (*text - '0');
        scale *= 10;
    }
    double size = digits * unit_of(text + (*text == ' ')) / scale;
    if (!(size >= 1 && size < 0x1p62)) return false;
    *bytes = (size_t)size;
    return true;
}
