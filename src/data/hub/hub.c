/* Which of a model's files are needed. */
#include "data/hub/hub.h"

#include "base/json.h"
#include "data/hub/repository.h"

#include <string.h>

#define WEIGHTS "model.safetensors"
#define INDEX WEIGHTS ".index.json"

static et_status require(et_repository *repository, const char *file, const char **path, et_error *err) {
    ET_TRY(et_repository_find(repository, file, path, err));
    if (*path) return ET_OK;
    if (repository->revision && !*repository->commit)
        return et_fail(err, ET_INVALID, "'%s' is neither a folder nor a model on the hub that has a %s",
                       repository->name, file);
    return et_fail(err, ET_INVALID, "%s has no %s", repository->name, file);
}

static et_status locate(et_path *out, const char *model, const char *file, bool required,
                        const et_notices *notices, et_error *err) {
    et_repository repository;
    const char *path = NULL;
    et_status status = et_repository_open(&repository, model, notices, err);
    if (status == ET_OK) status = (required ? require : et_repository_find)(&repository, file, &path, err);
    if (status == ET_OK) status = et_path_join(out, "", path ? path : "", err);
    et_repository_close(&repository);
    return status;
}

et_status et_hub_find(et_path *out, const char *model, const char *file, const et_notices *notices,
                      et_error *err) {
    return locate(out, model, file, false, notices, err);
}

et_status et_hub_require(et_path *out, const char *model, const char *file, const et_notices *notices,
                         et_error *err) {
    return locate(out, model, file, true, notices, err);
}

typedef struct {
    et_repository repository;
    et_hub_files *files;
    et_pool *pool;
    const char *index; /* of the shards, if there are any */
} gathering;

/* Passes over NULL, and a path that is there already. */
static et_status add_path(gathering *work, const char *path, et_error *err) {
    et_hub_files *files = work->files;
    for (size_t i = 0; path && i < files->count; i++)
        if (!strcmp(files->paths[i], path)) return ET_OK;
    if (!path) return ET_OK;
    ET_ALLOC(files->paths, et_pool_grow(work->pool, files->paths, files->count, sizeof *files->paths), err);
    ET_ALLOC(files->paths[files->count], et_pool_printf(work->pool, "%s", path), err);
    files->count++;
    return ET_OK;
}

static et_status add_shards(gathering *work, json_t *map, et_error *err) {
    const char *tensor, *path;
    json_t *value;
    if (!json_object_size(map)) return et_fail(err, ET_INVALID, "%s has no weight_map", work->index);
    json_object_foreach(map, tensor, value) {
        const char *name = json_string_value(value), *suffix = name ? strrchr(name, '.') : NULL;
        if (!suffix || strcmp(suffix, ".safetensors") != 0 || !et_is_plain_name(name, strlen(name)))
            return et_fail(err, ET_INVALID,
                           "%s: the shard of '%s' is not a safetensors file beside the index", work->index,
                           tensor);
        ET_TRY(require(&work->repository, name, &path, err));
        ET_TRY(add_path(work, path, err));
    }
    return ET_OK;
}

static et_status refuse_weights(et_repository *repository, et_error *err) {
    static const char *const pickles[] = {"pytorch_model.bin", "pytorch_model.bin.index.json"};
    for (size_t i = 0; i < ET_COUNT(pickles); i++) {
        bool has;
        ET_TRY(et_repository_has(repository, pickles[i], &has, err));
        if (has)
            return et_fail(err, ET_INVALID,
                           "%s has its weights only as a pickle (%s), which is a program that could do "
                           "anything when loaded; "
                           "Etude reads safetensors alone, which transformers' save_pretrained writes",
                           repository->name, pickles[i]);
    }
    return et_fail(err, ET_INVALID, "%s has neither " WEIGHTS " nor " INDEX, repository->name);
}

static et_status add_weights(gathering *work, et_error *err) {
    et_repository *repository = &work->repository;
    const char *whole;
    ET_TRY(et_repository_peek(repository, WEIGHTS, &whole, err));
    if (!whole) ET_TRY(et_repository_peek(repository, INDEX, &work->index, err));
    if (!whole && !work->index) ET_TRY(et_repository_find(repository, WEIGHTS, &whole, err));
    if (whole) return add_path(work, whole, err);
    ET_TRY(et_repository_find(repository, INDEX, &work->index, err));
    if (!work->index) return refuse_weights(repository, err);
    json_t *index;
    ET_TRY(et_json_load(&index, work->index, err));
    et_status status = add_shards(work, json_object_get(index, "weight_map"), err);
    json_decref(index);
    return status;
}

static et_status add_all(gathering *work, et_error *err) {
    static const char *const optional[] = {"tokenizer.json", "tokenizer_config.json",
                                           "generation_config.json", "preprocessor_config.json"};
    et_repository *repository = &work->repository;
    const char *path;
    et_repository_begin_refresh(repository);
    ET_TRY(require(repository, "config.json", &path, err));
    ET_TRY(add_path(work, path, err));
    ET_TRY(add_weights(work, err));
    ET_TRY(add_path(work, work->index, err));
    for (size_t i = 0; i < ET_COUNT(optional); i++) {
        ET_TRY((repository->refreshes ? et_repository_find : et_repository_peek)(repository, optional[i],
                                                                                 &path, err));
        ET_TRY(add_path(work, path, err));
    }
    return et_repository_end_refresh(repository, err);
}

static et_status gather(et_status (*add)(gathering *work, et_error *err), et_hub_files *out, et_pool *pool,
                        const char *model, const et_notices *notices, et_error *err) {
    gathering work = {.files = out, .pool = pool};
    *out = (et_hub_files){0};
    et_status status = et_repository_open(&work.repository, model, notices, err);
    if (status == ET_OK) status = add(&work, err);
    et_repository_close(&work.repository);
    return status;
}

et_status et_hub_weights(et_hub_files *out, et_pool *pool, const char *model, const et_notices *notices,
                         et_error *err) {
    return gather(add_weights, out, pool, model, notices, err);
}

et_status et_hub_download(et_hub_files *out, et_pool *pool, const char *model, const et_notices *notices,
                          et_error *err) {
    return gather(add_all, out, pool, model, notices, err);
}
