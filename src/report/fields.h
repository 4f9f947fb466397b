/* Reading stored documents, in which any field may be missing or of another type. */
#ifndef ET_REPORT_FIELDS_H
#define ET_REPORT_FIELDS_H

#include "config/config.h"

#include <math.h>

/* Jansson's iterators take no const object, though they change nothing. */
#define ET_EACH_FIELD(object, key, value) json_object_foreach((json_t *)(object), key, value)

static inline double et_number_or_nan(const json_t *value) {
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static inline double et_field_number(const json_t *object, const char *key) {
    return et_number_or_nan(et_get(object, key));
}

static inline const char *et_field_text(const json_t *object, const char *key) {
    const char *text = et_get_text(object, key);
    return text ? text : "";
}

#endif
