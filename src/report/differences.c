#include "report/differences.h"

#include "base/json.h"
#include "report/fields.h"

#include <stdio.h>

typedef struct {
    json_t *list;
    et_text path;
    et_error *err;
} walk;

static et_status visit(walk *at, const json_t *before, const json_t *after);

static et_status descend(walk *at, const char *key, const json_t *before, const json_t *after) {
    size_t length = at->path.length;
    et_text_printf(&at->path, "%s%s", length ? "." : "", key);
    if (at->path.failed) return et_fail_memory(at->err);
    ET_TRY(visit(at, before ? before : json_null(), after ? after : json_null()));
    at->path.data[at->path.length = length] = '\0';
    return ET_OK;
}

static et_status visit_maps(walk *at, const json_t *before, const json_t *after) {
    const char *key;
    json_t *value;
    ET_EACH_FIELD(before, key, value) ET_TRY(descend(at, key, value, et_get(after, key)));
    ET_EACH_FIELD(after, key, value) {
        if (!et_get(before, key)) ET_TRY(descend(at, key, NULL, value));
    }
    return ET_OK;
}

static et_status visit_lists(walk *at, const json_t *before, const json_t *after) {
    for (size_t i = 0; i < ET_MAX(json_array_size(before), json_array_size(after)); i++) {
        const json_t *first = json_array_get(before, i), *second = json_array_get(after, i);
        const char *name = et_get_text(first, "name");
        char index[24];
        snprintf(index, sizeof index, "%zu", i);
        ET_TRY(descend(at, name && et_text_is(second, "name", name) ? name : index, first, second));
    }
    return ET_OK;
}

/* A number is the same however it was written, and to the digits that a profile keeps. */
static bool are_same(const json_t *before, const json_t *after) {
    if (json_equal(before, after)) return true;
    return (json_is_real(before) || json_is_real(after)) &&
           fabs(et_number_or_nan(before) - et_number_or_nan(after)) <= 1e-8 * fabs(et_number_or_nan(before));
}

static et_status visit(walk *at, const json_t *before, const json_t *after) {
    if (are_same(before, after)) return ET_OK;
    if (json_is_object(before) && json_is_object(after)) return visit_maps(at, before, after);
    if (json_is_object(json_array_get(before, 0)) && json_is_array(after))
        return visit_lists(at, before, after);
    json_t *difference = json_pack("{ss sO sO}", "key", at->path.data, "before", before, "after", after);
    return et_json_append(at->list, difference, at->err);
}

et_status et_list_differences(json_t *list, const json_t *before, const json_t *after, et_error *err) {
    if (!json_is_object(before) || !json_is_object(after)) return ET_OK;
    walk at = {.list = list, .err = err};
    et_status status = visit_maps(&at, before, after);
    et_text_free(&at.path);
    return status;
}
