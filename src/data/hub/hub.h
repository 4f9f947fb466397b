/* Turns a pretrained model's name into local files. `model` is a folder, or a name on the Hugging Face hub
 * with an optional @REVISION, whose files are downloaded into huggingface_hub's cache when first needed. What
 * the cache knows is never asked again, so all files come from one commit, and a second call costs
 * microseconds.
 */
#ifndef ET_DATA_HUB_HUB_H
#define ET_DATA_HUB_HUB_H

#include "base/file.h"
#include "base/notice.h"
#include "base/pool.h"

/* `out` is empty if the model has no such file. */
et_status et_hub_find(et_path *out, const char *model, const char *file, const et_notices *notices,
                      et_error *err);
/* Refuses a model that has no such file. */
et_status et_hub_require(et_path *out, const char *model, const char *file, const et_notices *notices,
                         et_error *err);

typedef struct {
    const char **paths;
    size_t count;
} et_hub_files;

/* model.safetensors, or else the shards that its index names. Refuses a model that has only pickles. */
et_status et_hub_weights(et_hub_files *out, et_pool *pool, const char *model, const et_notices *notices,
                         et_error *err);

/* Moves to the revision's latest commit, and fetches every file that a run may need. */
et_status et_hub_download(et_hub_files *out, et_pool *pool, const char *model, const et_notices *notices,
                          et_error *err);

#endif
