/* From a command's options to a config, data and a model that are ready for training. */
#ifndef ET_API_PREPARE_PREPARE_H
#define ET_API_PREPARE_PREPARE_H

#include "api/options.h"
#include "base/memory.h"
#include "comm/comm.h"
#include "model/saved.h"
#include "train/loop.h"
#include "train/sampling.h"

/* Etude's own addition to a study's options: a map from splits to their files' digests, which name the
 * stores. */
#define ET_KNOWN_DIGESTS "digests"

/* Starts zeroed, but for its first four fields. et_preparation_free releases it, also after a failure. */
typedef struct {
    const et_checkpoint *resumed; /* lent; NULL for a new run */
    et_comm *comm;                /* lent: the workers that will share the run, or NULL */
    bool is_searched;             /* the config's `hyperopt` section is being acted on */
    et_fold fold;                 /* to validate on, if any */
    et_pool pool;
    et_shelf shelf; /* owns the splits' rows */
    et_config *config;
    et_saved_model initial;           /* its `model` is NULL unless a new run starts from one */
    et_table *tables[ET_SPLIT_COUNT]; /* the data, and the files of their own that the other splits have */
    et_source *sources[ET_SPLIT_COUNT];
    et_split_files files;
    et_dataset splits[ET_SPLIT_COUNT];
    et_rows epoch_rows;
    const double *sample_weights;
    uint64_t image_files; /* a hash of them; 0 if there are none */
    et_features *features;
    et_model *model;
    bool shards_are_open; /* Etude chose them, so it may choose more */
    /* Hashes of what the tables, the splits and the bound features were made from. */
    uint64_t reader_key, rows_key, features_key;
    et_holdings held;   /* by the process, once this data was bound; zero until a budget has looked */
    size_t chosen_rows; /* for training, before any were dropped */
} et_preparation;

static inline json_t *et_section_of(const et_preparation *work, const char *name) {
    return json_object_get(et_config_root(work->config), name);
}

/* Reads and checks the config, then opens the data and completes the lists of features. */
et_status et_prepare_config(et_preparation *work, const json_t *options, const et_notices *notices,
                            et_error *err);
/* Goes on from there: splits, fits, makes Etude's choices and resolves the config. */
et_status et_prepare_model(et_preparation *work, const json_t *options, const et_notices *notices,
                           et_error *err);
/* Frees the config and the model, also after a failure, so that another config can be prepared with the same
 * files. Whatever of the data that config leaves unchanged is then used again. */
void et_preparation_recycle(et_preparation *work);
void et_preparation_free(et_preparation *work);

/* What a checkpoint keeps so that a resume can prepare the same run. The caller owns it. */
et_status et_preparation_identity(const et_preparation *work, json_t **out, et_error *err);

#endif
