#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

uint64_t et_hash(const void *bytes, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes, size, seed);
}

et_hasher *et_hasher_new(uint64_t seed) {
    XXH3_state_t *state = XXH3_createState();
    if (state) XXH3_64bits_reset_withSeed(state, seed);
    return (et_hasher *)state;
}

void et_hasher_add(et_hasher *hasher, const void *bytes, size_t size) {
    XXH3_64bits_update((XXH3_state_t *)hasher, bytes, size);
}

uint64_t et_hasher_end(et_hasher *hasher) {
    uint64_t hash = XXH3_64bits_digest((XXH3_state_t *)hasher);
    XXH3_freeState((XXH3_state_t *)hasher);
    return hash;
}

et_digest et_digest_of(const void *bytes, size_t size, uint64_t seed) {
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, size, seed);
    et_digest digest;
    snprintf(digest.hex, sizeof digest.hex, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return digest;
}
