/* BERT and its kin, which differ in little but their names for things. */
#ifndef ET_MODEL_PRETRAINED_BERT_H
#define ET_MODEL_PRETRAINED_BERT_H

#include "model/pretrained/architecture.h"
#include "model/pretrained/encoder.h"

extern const et_encoder et_bert_encoder, et_distilbert_encoder, et_roberta_encoder,
    et_auto_transformer_encoder;
extern const et_schema et_bert_keys; /* those that T5 lacks */
extern const et_architecture et_bert, et_distilbert, et_roberta, et_xlm_roberta;

#endif
