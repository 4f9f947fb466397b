/* Named tensors in the safetensors format. */
#ifndef ET_MODEL_SAFETENSORS_H
#define ET_MODEL_SAFETENSORS_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    ET_SAFETENSORS_MAX_RANK = 8
};

typedef enum {
    ET_STORED_F32,
    ET_STORED_F16,
    ET_STORED_BF16,
    ET_STORED_OTHER
} et_stored_type;

typedef struct {
    const char *name;
    int rank; /* 0 for a scalar */
    int64_t shape[ET_SAFETENSORS_MAX_RANK];
    const float *values; /* row-major; NULL in a file from et_safetensors_open_any */
    const char *bytes;   /* as a file holds them, with no alignment */
    et_stored_type type;
} et_named_tensor;

/* The file appears only when whole, and its bytes depend on nothing but the tensors and their order. */
et_status et_safetensors_write(const char *path, const et_named_tensor *tensors, size_t count, et_error *err);
/* The same for PyTorch, without Etude's version and checksum. */
et_status et_safetensors_export(const char *path, const et_named_tensor *tensors, size_t count,
                                et_error *err);

typedef struct et_safetensors et_safetensors;

/* Maps the file and verifies its layout, and in a file that Etude wrote its version and checksum. A damaged
 * file is ET_INVALID. */
et_status et_safetensors_open(et_safetensors **out, const char *path, et_error *err);
/* The same for a file whose tensors need not be float32. Read them with et_read_tensor. */
et_status et_safetensors_open_any(et_safetensors **out, const char *path, et_error *err);
void et_safetensors_close(et_safetensors *file); /* accepts NULL */

size_t et_safetensors_count(const et_safetensors *file);
/* Lent until the file is closed; NULL if there is none of that name. */
const et_named_tensor *et_safetensors_find(const et_safetensors *file, const char *name);
/* Replaces `wanted` with the tensor of its name. Refuses one that is missing, holds no floats or has another
 * shape. */
et_status et_safetensors_get(const et_safetensors *file, et_named_tensor *wanted, et_error *err);
/* Lets the file's pages leave this process's memory. They can still be read. */
void et_safetensors_release(const et_safetensors *file);
void et_read_tensor(const et_named_tensor *tensor, int64_t first, int64_t count, float *out);

#endif
