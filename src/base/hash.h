/* Content hashes (XXH3), stable across machines and releases. */
#ifndef ET_BASE_HASH_H
#define ET_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

uint64_t et_hash(const void *bytes, size_t size, uint64_t seed);

/* 128 bits as hexadecimal digits: for naming content. */
typedef struct {
    char hex[33];
} et_digest;

et_digest et_digest_of(const void *bytes, size_t size, uint64_t seed);

#endif
