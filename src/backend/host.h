/* Buffers as the host sees them, for sending them to other workers while a plan still runs. */
#ifndef ET_BACKEND_HOST_H
#define ET_BACKEND_HOST_H

#include "backend/device.h"

/* On a CPU it is the buffer itself. */
char *et_buffer_host(const et_buffer *buffer);

typedef struct {
    size_t offset, bytes;
    size_t step; /* from whose errand on no thread touches these bytes; SIZE_MAX if only the end says so */
} et_settling;

/* Sets the `step` of each part of the buffer in `slot`. */
void et_plan_find_settling(const et_plan *plan, int slot, et_settling *parts, size_t count);

/* Adds with the bits that a plan would give. */
void et_host_add(float *restrict sum, const float *restrict addend, size_t count);
/* The same for [rows][width] with marks, like et_op_add_marked. */
void et_host_add_marked(float *sum, uint32_t *sum_marks, const float *addend, const uint32_t *marks,
                        size_t rows, size_t width);

#endif
