/* Radix sorting, which takes a tenth of the time of qsort on the columns of a table. */
#ifndef ET_DATA_SORT_H
#define ET_DATA_SORT_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* Sorts `keys`, none of which is NaN, upwards. `rows`, unless NULL, moves with them; ties keep their order.
 */
et_status et_sort(double *keys, uint32_t *rows, size_t count, et_error *err);

/* The same without allocating: `spare` has this many bytes for each key. */
#define ET_SORT_SPARE_BYTES (sizeof(double) + sizeof(uint32_t))
void et_sort_in(double *keys, uint32_t *rows, size_t count, void *spare);

#endif
