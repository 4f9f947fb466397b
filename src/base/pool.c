#include "base/pool.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One block per allocation keeps every overrun visible to the address sanitizer. */
struct et_pool_block {
    struct et_pool_block *next;
    max_align_t data[];
};

void *et_pool_alloc(et_pool *pool, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        __builtin_add_overflow(bytes, sizeof(struct et_pool_block), &bytes))
        return NULL;
    struct et_pool_block *block = calloc(1, bytes);
    if (!block) return NULL;
    block->next = pool->blocks;
    pool->blocks = block;
    return block->data;
}

void *et_pool_copy(et_pool *pool, const void *source, size_t count, size_t size) {
    void *copy = et_pool_alloc(pool, count, size);
    if (copy && count) memcpy(copy, source, count * size);
    return copy;
}

char *et_pool_vprintf(et_pool *pool, const char *format, va_list arguments) {
    va_list measuring;
    va_copy(measuring, arguments);
    int length = vsnprintf(NULL, 0, format, measuring);
    va_end(measuring);
    char *text = length < 0 ? NULL : et_pool_alloc(pool, (size_t)length + 1, 1);
    if (text) vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *et_pool_printf(et_pool *pool, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = et_pool_vprintf(pool, format, arguments);
    va_end(arguments);
    return text;
}

void *et_pool_grow(et_pool *pool, void *items, size_t count, size_t size) {
    enum {
        FIRST_CAPACITY = 16
    };
    if (count == 0) return et_pool_alloc(pool, FIRST_CAPACITY, size);
    if (count < FIRST_CAPACITY || (count & (count - 1)) != 0) return items;
    void *larger = et_pool_alloc(pool, 2 * count, size);
    if (larger) memcpy(larger, items, count * size);
    return larger;
}

size_t et_pool_bytes(const et_pool *pool) {
    size_t bytes = 0;
    for (struct et_pool_block *block = pool->blocks; block; block = block->next)
        bytes += malloc_usable_size(block) + sizeof(size_t);
    return bytes;
}

void et_pool_free(et_pool *pool) {
    struct et_pool_block *block = pool->blocks;
    pool->blocks = NULL;
    while (block) {
        struct et_pool_block *next = block->next;
        free(block);
        block = next;
    }
}
