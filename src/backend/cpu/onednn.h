/* Products and convolutions by oneDNN. Its headers, and what differs between 2.x and 3.x, stay in onednn.c.
 */
#ifndef ET_BACKEND_CPU_ONEDNN_H
#define ET_BACKEND_CPU_ONEDNN_H

#include "backend/cpu/product.h"
#include "graph/ops/convolution.h"

/* oneDNN's cache of generated kernels is global, and unbounded in bytes. Plans keep their own primitives, so
 * it need only hold a few. */
enum {
    ET_ONEDNN_CACHED_PRIMITIVES = 32
};

typedef struct et_onednn et_onednn;
typedef struct et_onednn_primitive et_onednn_primitive;

/* A primitive run by another number of threads than it was made for gives wrong values or hangs. So all of an
 * et_onednn's primitives are made for `threads`, and refuse to run with any other team. */
et_status et_onednn_open(et_onednn **out, int threads, et_error *err);
void et_onednn_close(et_onednn *library); /* accepts NULL */

/* The operands are a call's first two inputs, and the result is float32. Equal products share a primitive,
 * since plans over sequences have most of theirs in common. */
et_status et_onednn_product_new(et_onednn_primitive **out, et_onednn *library, const et_product *product,
                                et_dtype operands, et_error *err);
et_status et_onednn_convolution_new(et_onednn_primitive **out, et_onednn *library,
                                    const et_convolution *convolution, et_dtype operands, et_error *err);
void et_onednn_primitive_free(et_onednn_primitive *primitive); /* accepts NULL */
size_t et_onednn_scratch_bytes(const et_onednn_primitive *primitive);
et_status et_onednn_primitive_run(const et_onednn_primitive *primitive, const et_call *call, void *scratch,
                                  et_error *err);

#endif
