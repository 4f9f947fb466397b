#include "backend/host.h"

#include "backend/backend.h"
#include "backend/cpu/processor.h"
#include "graph/ops/sparse.h"

char *et_buffer_host(const et_buffer *buffer) {
    return buffer->data;
}

static void note_use(const et_value_info *value, int slot, size_t step, et_settling *parts, size_t count) {
    if (!value->shape.rank || value->place.slot != slot) return;
    size_t begin = value->place.offset, end = begin + et_bytes(&value->shape);
    for (et_settling *part = parts; part < parts + count; part++)
        if (begin < part->offset + part->bytes && part->offset < end) part->step = ET_MAX(part->step, step);
}

/* The other threads are known to have finished a step only after the next wait. */
void et_plan_find_settling(const et_plan *plan, int slot, et_settling *parts, size_t count) {
    const et_value_info *values = plan->graph->values;
    size_t next_wait = SIZE_MAX;
    for (size_t i = 0; i < count; i++) parts[i].step = 0;
    for (size_t n = (size_t)plan->step_count; n-- > 0;) {
        const et_step *step = &plan->steps[n];
        size_t done = plan->device->info.threads > 1 ? next_wait : n;
        for (int i = 0; i < step->node->input_count; i++)
            note_use(&values[step->node->inputs[i]], slot, done, parts, count);
        for (int i = 0; i < ET_MAX_OUTPUTS; i++)
            note_use(&values[step->node->outputs[i]], slot, done, parts, count);
        if (step->waits || step->primitive) next_wait = n;
    }
}

static void add(float *restrict sum, const float *restrict addend, size_t count) {
    for (size_t i = 0; i < count; i++) sum[i] += addend[i];
}

void et_host_add(float *restrict sum, const float *restrict addend, size_t count) {
    uint64_t float_mode = et_flush_denormals();
    add(sum, addend, count);
    et_restore_float_mode(float_mode);
}

void et_host_add_marked(float *sum, uint32_t *sum_marks, const float *addend, const uint32_t *marks,
                        size_t rows, size_t width) {
    uint64_t float_mode = et_flush_denormals();
    for (size_t first = 0; first < rows; first += ET_MARKS_PER_WORD) {
        for (uint32_t bits = marks[first / ET_MARKS_PER_WORD]; bits; bits &= bits - 1) {
            size_t row = first + (size_t)__builtin_ctz(bits);
            if (row >= rows) break;
            if (!et_mark(sum_marks, (int64_t)row)) memset(sum + row * width, 0, width * sizeof *sum);
            add(sum + row * width, addend + row * width, width);
        }
    }
    et_restore_float_mode(float_mode);
}
