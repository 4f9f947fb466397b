/* Completes a config from the checkpoints that it names, so that the resolved config alone gives the model's
 * shape, and a saved model needs nothing else. */
#ifndef ET_MODEL_PRETRAINED_ADOPT_H
#define ET_MODEL_PRETRAINED_ADOPT_H

#include "model/pretrained/architecture.h"

/* The config has been checked, and has no defaults yet. What the user wrote stays as it is. */
et_status et_adopt_checkpoints(et_config *config, const et_notices *notices, et_error *err);

/* ---- For architectures. Each takes `value`, which is NULL if making it ran out of memory. ---- */

/* Sets the key unless the user chose a value. */
et_status et_suggest(json_t *section, const char *key, json_t *value, et_error *err);
/* The same within the feature's `preprocessing`. */
et_status et_suggest_preprocessing(json_t *feature, const char *key, json_t *value, et_error *err);
/* Sets a key of the encoder, and refuses another value where the checkpoint's weights are used. */
et_status et_adopt_value(const et_adoption *adoption, const char *key, json_t *value, et_error *err);
/* `auto_transformer` takes the keys of several families. Refuses another family's. */
et_status et_refuse_keys(const et_adoption *adoption, const et_schema *foreign, et_error *err);
/* Has a text feature use the checkpoint's tokenizer, for up to `positions` tokens. */
et_status et_adopt_tokenizer(const et_adoption *adoption, json_t *feature, int64_t positions, et_error *err);

/* NULL without memory. */
json_t *et_setting_fallback(const et_setting *setting);

#endif
