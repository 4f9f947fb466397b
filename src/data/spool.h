/* Working storage of any size. What is large lies in a nameless file, whose pages the kernel can take back.
 */
#ifndef ET_DATA_SPOOL_H
#define ET_DATA_SPOOL_H

#include "base/file.h"
#include "base/notice.h"
#include "data/cell.h"

/* Bytes that are appended, then read. Set the first three fields and zero the rest. */
typedef struct {
    const char *folder;
    const atomic_bool *cancelled; /* NULL, or what makes appending fail */
    bool frugal;                  /* one of many, so at most a page stays in memory */
    uint64_t size;
    et_text memory;
    bool on_disk;
    int fd;
    et_blob mapping;
} et_spool;

et_status et_spool_append(et_spool *spool, const void *bytes, size_t size, et_error *err);
/* Moves the text's bytes to the spool, leaving it empty. A text that has failed is an error. */
et_status et_spool_drain(et_spool *spool, et_text *text, et_error *err);
/* Ends the appending. `out` is valid until the spool is freed. */
et_status et_spool_read(et_spool *spool, et_span *out, et_error *err);
/* Leaves the spool empty and ready for use. */
void et_spool_free(et_spool *spool);

/* Zeroed and writable. */
typedef struct {
    void *data;
    size_t mapped_size;
} et_scratch;

et_status et_scratch_new(et_scratch *out, size_t size, const char *folder, et_error *err);
void et_scratch_free(et_scratch *scratch); /* accepts a zeroed one */

#endif
