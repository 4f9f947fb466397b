/* How much memory this process may use, and sizes as people write them. */
#ifndef ET_BASE_MEMORY_H
#define ET_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* The resident size that this process can reach now, given the machine's free memory, every control group
 * that it is in, and its own resource limits. Swap does not count. SIZE_MAX if nothing is known. */
size_t et_allowed_bytes(void);

/* What this process holds now. */
typedef struct {
    size_t own;    /* resident, and in no file */
    size_t code;   /* the rest that is resident, but for: */
    size_t mapped; /* shared, read-only files, whether they have been read yet or not */
} et_holdings;

et_holdings et_process_holdings(void);

/* Reads 500M, 4.5G, 2GiB (powers of 1024), 64MB (powers of 1000) or plain bytes. */
bool et_parse_size(const char *text, size_t *bytes);

#endif
