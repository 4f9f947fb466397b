/* Position codes. */
#include "graph/ops/position.h"
#include "backend/cpu/kernels/vector.h"

KERNEL(add_positions) {
    const et_tensor *offsets = &call->in[2];
    const float *x = call->in[0].data, *table = call->in[1].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape), last = call->in[1].shape.dims[0] - 1;
    et_range rows = et_worker_share(worker, et_packed_rows(offsets), 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        for (int64_t step = 0; step < et_row_length(offsets, row); step++) {
            const float *code = table + ET_MIN(step, last) * width;
            int64_t at = (et_row_start(offsets, row) + step) * width;
            FOR_VECTORS(c, lanes, 0, width,
                        { v_store(y + at + c, v_load(x + at + c, lanes) + v_load(code + c, lanes), lanes); });
        }
    }
    if (worker.index == worker.count - 1) et_clear_spare_steps(&call->out[0], offsets);
}

KERNEL(add_positions_grad) {
    const et_tensor *offsets = &call->in[1];
    const float *dy = call->in[0].data;
    float *dx = call->out[0].data, *dtable = call->out[1].data;
    int64_t width = et_width(&call->in[0].shape), last = call->out[1].shape.dims[0] - 1;
    et_range columns = et_worker_share(worker, width, LINE);
    for (int64_t place = 0; place <= last; place++)
        memset(dtable + place * width + columns.begin, 0,
               (size_t)(columns.end - columns.begin) * sizeof(float));
    for (int64_t row = 0; row < et_packed_rows(offsets); row++) {
        for (int64_t step = 0; step < et_row_length(offsets, row); step++) {
            float *dcode = dtable + ET_MIN(step, last) * width;
            int64_t at = (et_row_start(offsets, row) + step) * width;
            FOR_VECTORS(c, lanes, columns.begin, columns.end, {
                vf v = v_load(dy + at + c, lanes);
                v_store(dx + at + c, v, lanes);
                v_add_to(dcode + c, v, lanes);
            });
        }
    }
    if (worker.index == 0) et_clear_spare_steps(&call->out[0], offsets);
}

/* Each place is the one before it, turned by a fixed angle. In double precision that does not drift. */
KERNEL(waves) {
    float *table = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape);
    et_range columns = et_worker_share(worker, width, LINE);
    for (int64_t first = columns.begin; first < columns.end; first += LINE) {
        double turn[LINE / 2][2], point[LINE / 2][2];
        for (int64_t i = 0; i < LINE / 2; i++) {
            double rate = et_wave_rate(first + 2 * i, width);
            turn[i][0] = sin(rate);
            turn[i][1] = cos(rate);
            point[i][0] = 0;
            point[i][1] = 1;
        }
        for (int64_t place = 0; place < call->out[0].shape.dims[0]; place++) {
            float code[LINE];
            for (int64_t i = 0; i < LINE / 2; i++) {
                double sine = point[i][0], cosine = point[i][1];
                code[2 * i] = (float)sine;
                code[2 * i + 1] = (float)cosine;
                point[i][0] = sine * turn[i][1] + cosine * turn[i][0];
                point[i][1] = cosine * turn[i][1] - sine * turn[i][0];
            }
            copy_floats(table + place * width + first, code, ET_MIN(LINE, width - first));
        }
    }
}

KERNELS(position) = {
    {&et_op_add_positions, .run = add_positions},
    {&et_op_add_positions_grad, .run = add_positions_grad},
    {&et_op_waves, .run = waves},
    {.op = NULL},
};
