#include "base/machine.h"

#include "base/file.h"

#include <fcntl.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void et_kernel_file(const char *path, char content[ET_KERNEL_FILE_BYTES]) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, content, ET_KERNEL_FILE_BYTES - 1);
    content[ET_MAX(length, 0)] = '\0';
    if (fd >= 0) close(fd);
}

long et_kernel_number(const char *path, const char *label) {
    char content[ET_KERNEL_FILE_BYTES];
    et_kernel_file(path, content);
    const char *at = strstr(content, label);
    return at ? strtol(at + strlen(label), NULL, 10) : 0;
}

/* Hardware threads of one core share its vector units, so they count once. */
static int physical_cores(void) {
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return omp_get_num_procs();
    /* With OMP_PROC_BIND the runtime has already narrowed this thread's mask to one place. */
    if (omp_get_proc_bind() != omp_proc_bind_false) return omp_get_num_procs();
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        char path[96];
        snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
        long first_sibling = et_path_exists(path) ? et_kernel_number(path, "") : cpu;
        CPU_SET((size_t)first_sibling, &cores);
    }
    return CPU_COUNT(&cores);
}

/* The container's processor quota in whole cores (cgroup version 2, then 1), or 0 without one. */
static long quota_cores(void) {
    long quota = et_kernel_number("/sys/fs/cgroup/cpu.max", ""),
         period = et_kernel_number("/sys/fs/cgroup/cpu.max", " ");
    if (quota <= 0) {
        quota = et_kernel_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "");
        period = et_kernel_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "");
    }
    return quota > 0 && period > 0 ? ET_MAX(1, quota / period) : 0;
}

int et_machine_cores(void) {
    long cores = physical_cores(), quota = quota_cores();
    if (quota > 0) cores = ET_MIN(cores, quota);
    cores = ET_MIN(cores, omp_get_max_threads());
    return (int)ET_MAX(cores, 1);
}

size_t et_resident_bytes(void) {
    return (size_t)et_kernel_number("/proc/self/status", "VmRSS:") * 1024;
}

size_t et_peak_resident_bytes(void) {
    return (size_t)et_kernel_number("/proc/self/status", "VmHWM:") * 1024;
}

double et_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
