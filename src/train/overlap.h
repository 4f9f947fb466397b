/* How much of its references a generated text recovers: BLEU as sacreBLEU computes it by default, and ROUGE
 * as rouge-score does without stemming. Both cut the texts up in their own way. */
#ifndef ET_TRAIN_OVERLAP_H
#define ET_TRAIN_OVERLAP_H

#include "base/text.h"

#include <stdint.h>

enum {
    ET_BLEU_ORDERS = 4
};

typedef enum {
    ET_ROUGE_1,
    ET_ROUGE_2,
    ET_ROUGE_L,
    ET_ROUGE_KINDS
} et_rouge_kind;

/* Sums over a corpus. */
typedef struct {
    size_t texts, reference_words;
    size_t grams[ET_BLEU_ORDERS], matches[ET_BLEU_ORDERS];
    double rouge[ET_ROUGE_KINDS]; /* each text's F-measure against the reference that suits it best */
} et_overlap;

/* `references` holds `count` texts, at least one, each after the NUL of the one before. */
et_status et_overlap_add(et_overlap *sums, const char *text, const char *references, size_t count,
                         et_error *err);
/* From 0 to 100. */
double et_bleu(const et_overlap *sums);

#endif
