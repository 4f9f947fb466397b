/* SHA-1 and SHA-256, as in FIPS 180-4. */
#include "data/hub/sha.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>

static uint32_t rotate(uint32_t word, int right) {
    return word >> right | word << (32 - right);
}

static void read_words(uint32_t *words, const unsigned char *block) {
    for (int i = 0; i < 16; i++, block += 4)
        words[i] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
}

static void mix_sha1(uint32_t *state, const unsigned char *block) {
    uint32_t w[80], a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
    read_words(w, block);
    for (int i = 0; i < 80; i++) {
        if (i >= 16) w[i] = rotate(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 31);
        uint32_t round = i < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                         : i < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                         : i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                                  : (b ^ c ^ d) + 0xca62c1d6;
        uint32_t next = rotate(a, 27) + round + e + w[i];
        e = d, d = c, c = rotate(b, 2), b = a, a = next;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e;
}

static void mix_sha256(uint32_t *state, const unsigned char *block) {
    static const uint32_t constants[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
        0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
        0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
        0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
        0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
        0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
        0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
    uint32_t w[64], a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    read_words(w, block);
    for (int i = 0; i < 64; i++) {
        if (i >= 16)
            w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
                   (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
        uint32_t first =
            h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + constants[i] + w[i];
        uint32_t second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

et_sha et_sha_begin(et_sha_kind kind) {
    if (kind == ET_SHA1)
        return (et_sha){kind, .state = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
    return (et_sha){kind, .state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c,
                                    0x1f83d9ab, 0x5be0cd19}};
}

void et_sha_add(et_sha *sha, const void *bytes, size_t size) {
    for (const unsigned char *at = bytes, *end = at + size; at < end;) {
        size_t held = sha->size % sizeof sha->block,
               taken = ET_MIN(sizeof sha->block - held, (size_t)(end - at));
        memcpy(sha->block + held, at, taken);
        at += taken;
        sha->size += taken;
        if (held + taken == sizeof sha->block)
            (sha->kind == ET_SHA1 ? mix_sha1 : mix_sha256)(sha->state, sha->block);
    }
}

void et_sha_end(et_sha *sha, char hex[ET_SHA256 + 1]) {
    uint64_t bits = sha->size * 8;
    et_sha_add(sha, "\x80", 1);
    while (sha->size % sizeof sha->block != 56) et_sha_add(sha, "", 1);
    for (int shift = 56; shift >= 0; shift -= 8)
        et_sha_add(sha, &(unsigned char){(unsigned char)(bits >> shift)}, 1);
    for (size_t i = 0; i < sha->kind / 8; i++) snprintf(hex + 8 * i, 9, "%08x", sha->state[i]);
}
