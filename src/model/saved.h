/* A model's folder: model.safetensors for the weights, and model.json for everything else. */
#ifndef ET_MODEL_SAVED_H
#define ET_MODEL_SAVED_H

#include "base/file.h"
#include "data/split.h"
#include "model/model.h"

/* What it takes to find the training file's splits again. */
typedef struct {
    et_digest digest;
    et_split_files files;
} et_provenance;

et_status et_model_save(const et_model *model, const et_buffer *weights, const et_provenance *provenance,
                        const char *folder, et_error *err);

typedef struct {
    et_config *config; /* resolved */
    et_features *features;
    et_model *model;
    et_provenance provenance;
    et_path weights_path; /* for et_weights_load */
} et_saved_model;

/* `folder` is a run's folder or the `model` folder in it. `schema` is the whole config's. */
et_status et_saved_model_open(et_saved_model *saved, const char *folder, const et_schema *schema,
                              et_error *err);
et_status et_saved_weights_path(et_path *out, const char *folder, et_error *err);
void et_saved_model_close(et_saved_model *saved); /* accepts a zeroed one, and one that failed to open */

#endif
