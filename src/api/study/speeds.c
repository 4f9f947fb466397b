#include "api/study/speeds.h"

#include "api/device.h"
#include "base/json.h"

et_speeds et_setup_speeds(const json_t *shared) {
    const json_t *speeds = et_get(shared, "speeds");
    return (et_speeds){et_get_real(speeds, "flops_per_second"), et_get_real(speeds, "bytes_per_second"),
                       et_get_real(speeds, "seconds_per_op")};
}

static et_status measure(json_t **out, et_error *err) {
    et_speeds speeds;
    ET_TRY(et_measure_speeds(&speeds, err));
    ET_ALLOC(*out,
             json_pack("{sf sf sf}", "flops_per_second", speeds.flops_per_second, "bytes_per_second",
                       speeds.bytes_per_second, "seconds_per_op", speeds.seconds_per_op),
             err);
    return ET_OK;
}

et_status et_study_calibrate(json_t *shared, et_logbook *book, et_error *err) {
    json_t *about;
    if (et_is_chosen(shared, "program")) return ET_OK;
    ET_TRY(et_logbook_about(book, &about, err));
    json_t *speeds = json_incref(json_object_get(about, "speeds"));
    json_decref(about);
    if (!speeds) ET_TRY(measure(&speeds, err));
    ET_TRY(et_json_set(shared, "speeds", speeds, err));
    return et_logbook_put(book, "speeds", speeds, err);
}
