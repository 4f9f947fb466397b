/* gzip, zstd and the members of zip archives. */
#ifndef ET_DATA_COMPRESSION_H
#define ET_DATA_COMPRESSION_H

#include "data/spool.h"

/* Unpacks gzip and zstd into the empty `storage` and points `content` there. Leaves anything else alone. */
et_status et_decompress(et_span *content, et_spool *storage, const char *path, et_error *err);

typedef struct {
    et_span archive, directory; /* what is left of the latter */
    uint64_t unpacked;          /* by the members so far */
    const char *path;
} et_zip;

typedef struct {
    et_span name, packed; /* `name.text` is NULL after the last */
    uint64_t size;
    uint32_t method, checksum;
} et_zip_member;

bool et_is_zip(et_span content);
et_status et_zip_open(et_zip *zip, et_span archive, const char *path, et_error *err);
et_status et_zip_next(et_zip *zip, et_zip_member *out, et_error *err);
/* `content` lies in the archive or in `storage`, which must be empty. */
et_status et_zip_unpack(et_zip *zip, const et_zip_member *member, et_span *content, et_spool *storage,
                        et_error *err);

#endif
