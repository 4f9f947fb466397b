#include "api/budget.h"

#include "api/options.h"
#include "report/display.h"

#include <stdlib.h>

et_status et_budget_open(et_budget *out, const json_t *options, et_error *err) {
    *out = (et_budget){.is_stated = et_is_chosen(options, "memory_limit")};
    return et_memory_limit(&out->limit, options, err);
}

/* The system takes mapped data back when memory is short, so the machine's limit never counts it. A stated
 * one does, unless the data would take most of it. */
static size_t need_under(const et_budget *room, size_t limit, const et_footprint *memory) {
    bool counts_mapped = room->is_stated && memory->mapped <= limit / 2;
    return et_footprint_total(memory) - (counts_mapped ? 0 : memory->mapped);
}

bool et_budget_fits(const et_budget *room, const et_footprint *memory) {
    return need_under(room, room->limit, memory) <= room->limit;
}

/* A limit that would do, with a little for what differs from one start to the next. */
static et_figure limit_for(const et_budget *room, const et_footprint *memory) {
    size_t need = need_under(room, et_footprint_total(memory), memory);
    return et_figure_bytes(1.005 * (double)need + 0x1p20);
}

et_status et_budget_refuse(const et_budget *room, const char *task, const et_footprint *least,
                           const char *remedy, et_error *err) {
    et_text parts = {0};
    for (et_part part = 0; part < ET_PART_COUNT; part++)
        if (least->parts[part])
            et_text_printf(&parts, "%s%s %s", parts.length ? ", " : "", et_part_name(part),
                           et_figure_bytes((double)least->parts[part]).text);
    et_status status =
        parts.failed ? et_fail_memory(err)
                     : et_fail(err, ET_INVALID, "%s needs %s of memory (%s), but %s %s; %s", task,
                               limit_for(room, least).text, parts.data,
                               room->is_stated ? "the memory limit is" : "this machine or container allows",
                               et_figure_bytes((double)room->limit).text, remedy);
    et_text_free(&parts);
    return status;
}

et_status et_dial_approach(et_dial turned, int64_t *good, int64_t bad, et_error *err) {
    while (llabs(bad - *good) > 1) {
        int64_t middle = *good + (bad - *good) / 2;
        bool fitting;
        ET_TRY(turned.fits_with(turned.user, middle, &fitting, err));
        *(fitting ? good : &bad) = middle;
    }
    return ET_OK;
}
