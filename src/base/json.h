/* Jansson, with Etude's errors and files. */
#ifndef ET_BASE_JSON_H
#define ET_BASE_JSON_H

#include "base/text.h"

#include <jansson.h>

/* Each takes `value`, also on failure. A NULL value is a constructor that ran out of memory. */
et_status et_json_set(json_t *object, const char *key, json_t *value, et_error *err);
et_status et_json_append(json_t *list, json_t *value, et_error *err);
/* A real, or null for what is not finite. */
json_t *et_json_number(double value);
/* A string; bytes that are not UTF-8, as in some paths, become question marks. */
json_t *et_json_text(const char *text);

/* Appends any value, with Jansson's `flags`. Reals read back exactly. */
void et_json_write(et_text *out, const json_t *value, size_t flags);

/* Reads any one value, in the C locale. ET_INVALID comes with the line and the cause; a repeated key is one.
 */
et_status et_json_parse(json_t **out, const char *text, size_t size, et_error *err);

et_status et_json_save(const json_t *value, const char *path, et_error *err);
et_status et_json_load(json_t **out, const char *path, et_error *err);

#endif
