#include "model/weights.h"

#include "base/random.h"
#include "graph/ops/sparse.h"
#include "graph/planner.h"

#include <math.h>

typedef enum {
    TRAINED,
    STATISTIC,
    FROZEN,
    BORROWED
} role;

static role role_of(const et_weight *weight) {
    return weight->borrowed ? BORROWED : weight->is_statistic ? STATISTIC : weight->frozen ? FROZEN : TRAINED;
}

static size_t place_all(et_weights *weights, role wanted) {
    for (et_weight *weight = weights->items; weight < weights->items + weights->count; weight++) {
        if (role_of(weight) != wanted) continue;
        weight->offset = weights->whole_bytes;
        weights->whole_bytes += et_align(et_bytes(&weight->shape));
        if (wanted != STATISTIC) weights->parameters += et_elements(&weight->shape);
    }
    return weights->whole_bytes;
}

void et_weights_lay_out(et_weights *weights) {
    weights->parameters = 0;
    weights->whole_bytes = weights->mark_bytes = 0;
    weights->trained_bytes = place_all(weights, TRAINED);
    weights->changing_bytes = place_all(weights, STATISTIC);
    weights->bytes = place_all(weights, FROZEN);
    place_all(weights, BORROWED);
}

size_t et_mark_bytes(int64_t rows) {
    et_shape marks = et_marks_shape(rows);
    return et_align(et_bytes(&marks));
}

void et_weights_make_sparse(et_weights *weights, int64_t least_values) {
    weights->mark_bytes = 0;
    for (et_weight *weight = weights->items; weight < weights->items + weights->count; weight++) {
        int64_t count = weight->tables.count;
        bool sparse = count && !weight->frozen && et_elements(&weight->shape) / count >= least_values;
        weight->marks = sparse ? weights->changing_bytes + weights->mark_bytes : 0;
        for (int64_t c = 0; sparse && c < count; c++)
            weights->mark_bytes += et_mark_bytes(weight->tables.sizes[c]);
    }
}

typedef struct {
    bool normal;           /* otherwise uniform */
    double centre, spread; /* the deviation, or half of the interval */
} distribution;

static distribution distribution_of(const et_weight *weight) {
    double in = (double)weight->fan_in, both = in + (double)weight->fan_out;
    switch (weight->initializer) {
    case ET_INIT_ONES: return (distribution){false, 1, 0};
    case ET_INIT_UNIFORM: return (distribution){false, 0.5, 0.5};
    case ET_INIT_NORMAL: return (distribution){true, 0, 1};
    case ET_INIT_XAVIER_UNIFORM: return (distribution){false, 0, sqrt(6 / both)};
    case ET_INIT_XAVIER_NORMAL: return (distribution){true, 0, sqrt(2 / both)};
    case ET_INIT_KAIMING_UNIFORM: return (distribution){false, 0, sqrt(6 / in)};
    case ET_INIT_KAIMING_NORMAL: return (distribution){true, 0, sqrt(2 / in)};
    case ET_INIT_FAN_IN_UNIFORM: return (distribution){false, 0, sqrt(1 / in)};
    default: return (distribution){0};
    }
}

void et_weight_draw(const et_weight *weight, uint64_t seed, float *values) {
    distribution from = distribution_of(weight);
    uint64_t key = et_random_key(seed, weight->name), count = (uint64_t)et_elements(&weight->shape);
    for (uint64_t i = 0; i < count; i++) {
        double unit = from.normal ? et_random_normal(key, i) : 2 * et_random_uniform(key, i) - 1;
        values[i] = (float)(from.centre + from.spread * unit);
    }
}

et_named_tensor et_weight_tensor(const et_weight *weight) {
    et_named_tensor tensor = {.name = weight->name, .rank = weight->shape.rank};
    memcpy(tensor.shape, weight->shape.dims, sizeof weight->shape.dims);
    return tensor;
}

static et_status save_from(et_pool *pool, const et_weights *weights, const et_buffer *buffer,
                           const char *path, et_error *err) {
    et_named_tensor *tensors;
    float *host;
    ET_NEW(pool, tensors, weights->count, err);
    ET_NEW(pool, host, weights->whole_bytes / sizeof *host, err);
    if (weights->whole_bytes > weights->bytes) ET_TRY(weights->lend(weights->lender, (char *)host, err));
    et_buffer_read(buffer, 0, host, weights->bytes);
    for (int w = 0; w < weights->count; w++) {
        tensors[w] = et_weight_tensor(&weights->items[w]);
        tensors[w].values = host + weights->items[w].offset / sizeof *host;
    }
    return et_safetensors_write(path, tensors, (size_t)weights->count, err);
}

et_status et_weights_save(const et_weights *weights, const et_buffer *buffer, const char *path,
                          et_error *err) {
    et_pool pool = {0};
    et_status status = save_from(&pool, weights, buffer, path, err);
    et_pool_free(&pool);
    return status;
}

/* In pieces, so that the weights are never resident twice. */
static void copy_weight(const et_weight *weight, et_buffer *buffer, const et_safetensors *file,
                        const char *from) {
    const size_t piece = 1 << 20, bytes = et_bytes(&weight->shape);
    for (size_t at = 0; at < bytes; at += piece) {
        et_safetensors_release(file);
        et_buffer_write(buffer, weight->offset + at, from + at, ET_MIN(piece, bytes - at));
    }
}

et_status et_weights_load(const et_weights *weights, et_buffer *buffer, const char *path, et_error *err) {
    et_safetensors *file;
    ET_TRY(et_safetensors_open(&file, path, err));
    et_status status = ET_OK;
    for (int w = 0; w < weights->count && status == ET_OK; w++) {
        const et_weight *weight = &weights->items[w];
        et_named_tensor tensor = et_weight_tensor(weight);
        status = et_safetensors_get(file, &tensor, err);
        if (status == ET_OK && !weight->borrowed) copy_weight(weight, buffer, file, tensor.bytes);
    }
    if (status == ET_OK && et_safetensors_count(file) != (size_t)weights->count)
        status = et_fail(err, ET_INVALID, "%s: it holds %zu tensors, but the model has %d", path,
                         et_safetensors_count(file), weights->count);
    et_safetensors_close(file);
    return status;
}
