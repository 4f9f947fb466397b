/* What this process may use, and what it has used. */
#ifndef ET_BASE_MACHINE_H
#define ET_BASE_MACHINE_H

#include <stddef.h>

enum {
    ET_KERNEL_FILE_BYTES = 4096
};

/* The start of a small file under /proc or /sys; empty if it cannot be read. */
void et_kernel_file(const char *path, char content[ET_KERNEL_FILE_BYTES]);
/* The number that follows `label` in such a file, or 0. */
long et_kernel_number(const char *path, const char *label);

/* Physical cores in the affinity mask, capped by the container's quota and OMP_NUM_THREADS. At least 1. */
int et_machine_cores(void);

size_t et_resident_bytes(void);
size_t et_peak_resident_bytes(void);

/* Seconds on a clock that never jumps. */
double et_now(void);

#endif
