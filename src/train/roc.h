/* The exact area under the ROC curve, in four bytes a row. */
#ifndef ET_TRAIN_ROC_H
#define ET_TRAIN_ROC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The bits of P(true), which order as the numbers do, with the target as a last bit in place of the sign. */
static inline uint32_t et_roc_key(float probability, bool target) {
    uint32_t bits;
    memcpy(&bits, &probability, sizeof bits);
    return bits << 1 | target;
}

/* The share of (true, false) pairs that are in the right order, a tie counting half; NaN without any. Sorts
 * the keys. */
double et_roc_auc(uint32_t *keys, size_t rows);

#endif
