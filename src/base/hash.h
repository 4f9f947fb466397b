/* Content hashes (XXH3), stable across machines and releases. */
#ifndef ET_BASE_HASH_H
#define ET_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

uint64_t et_hash(const void *bytes, size_t size, uint64_t seed);

/* The same hash, of bytes that come in pieces. */
typedef struct et_hasher et_hasher;
et_hasher *et_hasher_new(uint64_t seed); /* NULL without memory */
void et_hasher_add(et_hasher *hasher, const void *bytes, size_t size);
uint64_t et_hasher_end(et_hasher *hasher); /* frees it */

/* 128 bits as hexadecimal digits: for naming content. */
typedef struct {
    char hex[33];
} et_digest;

et_digest et_digest_of(const void *bytes, size_t size, uint64_t seed);

#endif
