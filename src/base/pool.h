/* A pool owns many allocations and frees them together, so an object needs one line of clean-up. */
#ifndef ET_BASE_POOL_H
#define ET_BASE_POOL_H

#include "base/error.h"

#include <stdarg.h>
#include <stddef.h>

/* A zeroed pool is empty and ready for use. */
typedef struct {
    struct et_pool_block *blocks;
} et_pool;

/* Each returns NULL when memory runs out or the size overflows. Memory is zeroed. */
void *et_pool_alloc(et_pool *pool, size_t count, size_t size);
void *et_pool_copy(et_pool *pool, const void *source, size_t count, size_t size);
char *et_pool_printf(et_pool *pool, const char *format, ...) ET_PRINTF(2, 3);
char *et_pool_vprintf(et_pool *pool, const char *format, va_list arguments) ET_PRINTF(2, 0);

/* Returns `items`, or a larger copy of it, with room for one item after the first `count`. The array must
 * have come from this function alone: its capacity is implied by `count`. */
void *et_pool_grow(et_pool *pool, void *items, size_t count, size_t size);

/* What the pool's allocations take of the heap. */
size_t et_pool_bytes(const et_pool *pool);

/* Frees everything and leaves the pool empty. The pool may lie inside one of its own allocations. */
void et_pool_free(et_pool *pool);

/* Assigns `allocation` to `pointer`, or returns "out of memory" from the calling function. */
#define ET_ALLOC(pointer, allocation, err)                                                                   \
    do {                                                                                                     \
        (pointer) = (allocation);                                                                            \
        if (!(pointer)) return et_fail_memory(err);                                                          \
    } while (0)

#define ET_NEW(pool, pointer, count, err)                                                                    \
    ET_ALLOC(pointer, et_pool_alloc(pool, (size_t)(count), sizeof(__typeof__(*(pointer)))), err)

#endif
