/* The hashes by which the hub names a file's content. */
#ifndef ET_DATA_HUB_SHA_H
#define ET_DATA_HUB_SHA_H

#include <stddef.h>
#include <stdint.h>

/* By the number of digits in its result. */
typedef enum {
    ET_SHA1 = 40,
    ET_SHA256 = 64
} et_sha_kind;

typedef struct {
    et_sha_kind kind;
    uint32_t state[8];
    unsigned char block[64];
    uint64_t size;
} et_sha;

et_sha et_sha_begin(et_sha_kind kind);
void et_sha_add(et_sha *sha, const void *bytes, size_t size);
void et_sha_end(et_sha *sha, char hex[ET_SHA256 + 1]);

#endif
