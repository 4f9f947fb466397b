#include "model/pretrained/base.h"

#include "base/hash.h"
#include "data/hub/hub.h"
#include "model/pretrained/names.h"
#include "model/saved.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* An encoder or decoder, and the checkpoint that has its weights. */
typedef struct {
    const char *layer, *name;
    const et_architecture *architecture;
    const et_layer_name *layers;
    et_safetensors **files;
    size_t count;
} base;

typedef struct {
    et_pool pool;
    const et_model *model;
    base *bases;
    int count;
    const et_notices *notices;

    const et_weights *layout;
    bool borrowed; /* which of the weights are wanted */
    uint64_t seed;
    et_status status;
    et_error *err;
} loading;

static et_status open_base(loading *work, const json_t *section, const et_feature *feature, et_error *err) {
    const et_architecture *architecture = et_architecture_of(section);
    base *self = &work->bases[work->count++];
    *self = (base){.name = et_get_text(section, ET_BASE_KEY),
                   .architecture = architecture,
                   .layers = feature->is_output ? architecture->decoder_layers : architecture->layers};
    if (!self->name || !self->layers)
        return et_fail(err, ET_INVALID, "'%s' has a model_type, but no %s", feature->name, ET_BASE_KEY);
    ET_ALLOC(
        self->layer,
        et_pool_printf(&work->pool, "%s.%s", feature->is_output ? "decoders" : "encoders", feature->name),
        err);
    et_hub_files files;
    ET_TRY(et_hub_weights(&files, &work->pool, self->name, work->notices, err));
    ET_ALLOC(self->files, et_pool_alloc(&work->pool, files.count, sizeof(et_safetensors *)), err);
    for (; self->count < files.count; self->count++)
        ET_TRY(et_safetensors_open_any(&self->files[self->count], files.paths[self->count], err));
    return ET_OK;
}

static et_status open_bases(loading *work, et_error *err) {
    const et_features *features = work->model->features;
    int count = features->input_count + features->output_count;
    ET_NEW(&work->pool, work->bases, count, err);
    for (int f = 0; f < count; f++) {
        int o = f - features->input_count,
            input = o < 0 ? f : et_encoding_half(work->model, &work->model->outputs[o]);
        const json_t *section = input < 0 ? NULL : et_encoder_at(work->model, input);
        if (et_is_pretrained(section)) ET_TRY(open_base(work, section, &features->inputs[f], err));
    }
    return ET_OK;
}

static void close_bases(loading *work) {
    for (int b = 0; b < work->count; b++)
        for (size_t f = 0; f < work->bases[b].count; f++) et_safetensors_close(work->bases[b].files[f]);
    et_pool_free(&work->pool);
}

typedef struct {
    char text[256];
} spelling;

/* The file that has the tensor, with or without the prefix, or under TensorFlow's name for a norm's. */
static const et_safetensors *locate(const base *self, const char *name, spelling *found) {
    const char *last = strrchr(name, '.') + 1;
    const char *lasts[] = {last, strcmp(last, "bias") == 0     ? "beta"
                                 : strcmp(last, "weight") == 0 ? "gamma"
                                                               : last};
    bool outside = *name == '/';
    name += outside;
    for (int way = 0; way < 4; way++) {
        snprintf(found->text, sizeof found->text, "%s%.*s%s",
                 outside || way % 2 ? "" : self->architecture->prefix, (int)(last - name), name,
                 lasts[way / 2]);
        for (size_t f = 0; f < self->count; f++)
            if (et_safetensors_find(self->files[f], found->text)) return self->files[f];
    }
    return NULL;
}

static et_status copy_parts(const base *self, const et_counterpart *counterpart, float *out, et_error *err) {
    for (int part = 0; part < counterpart->count; part++) {
        spelling name;
        const et_safetensors *file = locate(self, counterpart->names[part], &name);
        if (!file)
            return et_fail(err, ET_INVALID, "%s: its weights lack the tensor `%s`", self->name,
                           counterpart->names[part] + (*counterpart->names[part] == '/'));
        et_named_tensor tensor = counterpart->each;
        tensor.name = name.text;
        ET_TRY(et_safetensors_get(file, &tensor, err));
        et_copy_from_counterpart(counterpart, part, &tensor, out);
        et_safetensors_release(file);
    }
    return ET_OK;
}

static et_status load_weight(const loading *work, const et_weight *weight, float *out, et_error *err) {
    for (const base *self = work->bases; self < work->bases + work->count; self++) {
        et_counterpart counterpart;
        spelling unused;
        for (const et_layer_name *row = self->layers;
             et_next_counterpart(&counterpart, &row, self->layer, weight);)
            if (!counterpart.optional || locate(self, counterpart.names[0], &unused))
                return copy_parts(self, &counterpart, out, err);
    }
    et_weight_draw(weight, work->seed, out);
    return ET_OK;
}

/* To encode rows, a model without borrowing also needs the frozen weights that a decoder shares. */
static bool is_lent(const et_model *model, const et_weights *layout, int w) {
    return layout == &model->weights ? layout->items[w].borrowed : layout->items[w].frozen;
}

static void load_weights(void *user, char *host) {
    loading *work = user;
    work->status = open_bases(work, work->err);
    for (int w = 0; w < work->layout->count && work->status == ET_OK; w++) {
        const et_weight *weight = &work->layout->items[w];
        if (work->borrowed ? is_lent(work->model, work->layout, w) : !weight->borrowed)
            work->status = load_weight(work, weight, (float *)(host + weight->offset), work->err);
    }
    close_bases(work);
}

et_status et_model_initialise(const et_model *model, uint64_t seed, et_buffer *buffer,
                              const et_notices *notices, et_error *err) {
    loading work = {.model = model, .notices = notices, .layout = &model->weights, .seed = seed, .err = err};
    et_buffer_fill(buffer, load_weights, &work);
    return work.status;
}

et_status et_fetch_bases(const et_model *model, const et_notices *notices, et_error *err) {
    loading work = {.model = model, .notices = notices};
    et_status status = open_bases(&work, err);
    close_bases(&work);
    return status;
}

/* ---- Borrowing. A run that starts from a saved model borrows from that. ---- */

static const char *initial_model_of(const et_model *model) {
    return et_get_text(et_get(model->config, "trainer"), "initial_model");
}

static et_status read_initial(const et_model *model, const et_weights *layout, char *host, et_error *err) {
    et_path path;
    et_safetensors *file;
    ET_TRY(et_saved_weights_path(&path, initial_model_of(model), err));
    ET_TRY(et_safetensors_open(&file, path.text, err));
    et_status status = ET_OK;
    for (int w = 0; w < layout->count && status == ET_OK; w++) {
        if (!is_lent(model, layout, w)) continue;
        const et_weight *weight = &layout->items[w];
        et_named_tensor tensor = et_weight_tensor(weight);
        status = et_safetensors_get(file, &tensor, err);
        if (status == ET_OK) memcpy(host + weight->offset, tensor.values, et_bytes(&weight->shape));
    }
    et_safetensors_close(file);
    return status;
}

typedef et_status file_hasher(const char *path, uint64_t *hash, et_error *err);

/* No write leaves the time of a file's last change as it was. */
static et_status hash_stamp(const char *path, uint64_t *hash, et_error *err) {
    struct stat info;
    if (stat(path, &info) != 0) return et_fail_errno(err, ET_INVALID, "open", path);
    int64_t facts[] = {(int64_t)info.st_ino, info.st_size, info.st_ctim.tv_sec, info.st_ctim.tv_nsec};
    *hash = et_hash(facts, sizeof facts, *hash);
    return ET_OK;
}

/* Evenly spaced pieces, which meet every matrix of a BERT and take a millisecond. */
static et_status hash_samples(const char *path, uint64_t *hash, et_error *err) {
    const off_t samples = 1024;
    char piece[256];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return et_fail_errno(err, ET_INVALID, "open", path);
    off_t size = lseek(fd, 0, SEEK_END), stride = ET_MAX(size / samples, (off_t)sizeof piece);
    ssize_t got;
    for (off_t at = 0; (got = pread(fd, piece, sizeof piece, at)) > 0; at += stride)
        *hash = et_hash(piece, (size_t)got, *hash);
    et_status status = got < 0 ? et_fail_errno(err, ET_FAILED, "read", path) : ET_OK;
    close(fd);
    return status;
}

static et_status hash_lender(file_hasher *hash_file, const et_model *model, const json_t *encoder,
                             uint64_t *hash, const et_notices *notices, et_error *err) {
    if (initial_model_of(model)) {
        et_path path;
        ET_TRY(et_saved_weights_path(&path, initial_model_of(model), err));
        return hash_file(path.text, hash, err);
    }
    et_pool pool = {0};
    et_hub_files files;
    et_status status = et_hub_weights(&files, &pool, et_get_text(encoder, ET_BASE_KEY), notices, err);
    for (size_t f = 0; status == ET_OK && f < files.count; f++) status = hash_file(files.paths[f], hash, err);
    et_pool_free(&pool);
    return status;
}

et_status et_hash_lender(const et_model *model, const json_t *encoder, uint64_t *hash,
                         const et_notices *notices, et_error *err) {
    return hash_lender(hash_stamp, model, encoder, hash, notices, err);
}

et_status et_identify_lenders(int64_t *out, const et_model *model, int64_t expected,
                              const et_notices *notices, et_error *err) {
    uint64_t hash = 0;
    for (const et_stored *each = model->stored; each < model->stored + model->features->input_count; each++)
        if (each->encoder) ET_TRY(hash_lender(hash_samples, model, each->encoder, &hash, notices, err));
    *out = (int64_t)(hash >> 1 | 1);
    if (!expected || *out == expected) return ET_OK;
    return et_fail(err, ET_INVALID,
                   "the weights of a frozen encoder have changed since the run began; put them back and go "
                   "on with --resume, or start again with --overwrite");
}

/* What a checkpoint lacks is drawn without the run's seed, so that all runs can share the encoder's outputs.
 */
et_status et_read_borrowed(const et_model *model, const et_weights *layout, char *host, et_error *err) {
    int64_t unused;
    ET_TRY(et_identify_lenders(&unused, model, model->lenders, NULL, err));
    if (initial_model_of(model)) return read_initial(model, layout, host, err);
    loading work = {.model = model, .layout = layout, .borrowed = true, .err = err};
    load_weights(&work, host);
    return work.status;
}
