#include "api/prepare/frozen.h"

#include "api/device.h"
#include "base/json.h"
#include "model/pretrained/base.h"
#include "model/pretrained/frozen.h"

static et_status store_outputs(et_preparation *prepared, et_split home, et_device *device,
                               const et_notices *notices, et_error *err) {
    et_rows lists[ET_SPLIT_COUNT];
    et_frozen_rows rows = {prepared->sources[home], prepared->tables[home], lists,
                           .image_files = prepared->image_files};
    for (et_split which = 0; which < ET_SPLIT_COUNT; which++)
        if (prepared->splits[which].source == rows.source)
            lists[rows.list_count++] = prepared->splits[which].rows;
    return rows.source ? et_store_outputs(prepared->model, rows, device, notices, err) : ET_OK;
}

et_status et_prepare_frozen(et_preparation *prepared, const json_t *options, const et_notices *notices,
                            et_error *err) {
    if (!et_stores_outputs(prepared->model)) return ET_OK;
    const json_t *before = prepared->resumed ? et_get(prepared->resumed->identity, "data") : NULL;
    ET_TRY(et_identify_lenders(&prepared->model->lenders, prepared->model,
                               et_get_int(before, "frozen_weights"), notices, err));
    et_device *device;
    ET_TRY(et_open_device(&device, et_core_budget(options), err));
    et_status status = ET_OK;
    for (et_split home = 0; home < ET_SPLIT_COUNT && status == ET_OK; home++)
        status = store_outputs(prepared, home, device, notices, err);
    et_device_free(device);
    return status;
}

static size_t steps_in(et_dataset data, const et_feature *feature) {
    size_t steps = 0;
    for (uint32_t i = 0; i < data.rows.count; i++)
        steps += et_sequence_length(data.source, feature, et_row_at(data.rows, i));
    return steps;
}

size_t et_frozen_output_bytes(const et_preparation *prepared) {
    const et_model *model = prepared->model;
    size_t bytes = 0;
    for (int i = 0; model->stored && i < model->features->input_count; i++) {
        const et_stored *stored = &model->stored[i];
        for (const et_dataset *data = prepared->splits; data < prepared->splits + ET_SPLIT_COUNT; data++) {
            size_t steps =
                stored->has_steps ? steps_in(*data, &model->features->inputs[i]) : data->rows.count;
            if (stored->encoder) bytes += steps * (size_t)stored->width * sizeof(float);
        }
    }
    return bytes;
}
