/* The store's second level: what is worked out from a table's columns, such as fitted transforms and token
 * ids. For a large table it is written to the cache once and mapped, so that it costs neither time nor
 * private memory again. For a small one, or without a cache, it is worked out in memory. */
#ifndef ET_DATA_DERIVED_H
#define ET_DATA_DERIVED_H

#include "data/table.h"

enum {
    ET_LARGE_ROWS = 1 << 16
};

/* Owns results. A zeroed shelf is empty. */
typedef struct {
    et_pool pool;
    struct et_shelved *items;
} et_shelf;

/* Frees everything, the pool included, and leaves the shelf empty. The shelf may lie in its own pool. */
void et_shelf_free(et_shelf *shelf);

typedef struct et_outlet et_outlet;
/* A failure is remembered, and reported by et_derive. */
void et_outlet_put(et_outlet *outlet, const void *bytes, size_t size);

typedef struct {
    /* With the table's content and the reader's options, these two must decide every byte. */
    const char *purpose;
    uint64_t settings;
    /* May be called a second time, if the cache turns out to be full. */
    et_status (*write)(const void *user, et_outlet *outlet, et_error *err);
    const void *user;
    bool changeable;           /* the result may be written to, which changes this process's copy alone */
    bool costly;               /* it is cached for a small table too, and other processes wait for it */
    const et_notices *notices; /* NULL, or what cancels that wait */
} et_derivation;

typedef struct {
    void *data; /* aligned for any number */
    size_t size;
    bool reused;
} et_derived;

et_status et_derive(et_derived *out, et_shelf *shelf, const et_table *table, et_derivation how,
                    et_error *err);

/* Each mixes something into `settings`. */
uint64_t et_hash_text(const char *text, uint64_t settings); /* accepts NULL */
uint64_t et_hash_json(const json_t *value, uint64_t settings);

#endif
