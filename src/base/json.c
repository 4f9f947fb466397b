#include "base/json.h"

#include "base/file.h"

#include <errno.h>
#include <math.h>

et_status et_json_set(json_t *object, const char *key, json_t *value, et_error *err) {
    return json_object_set_new(object, key, value) == 0 ? ET_OK : et_fail_memory(err);
}

et_status et_json_append(json_t *list, json_t *value, et_error *err) {
    return json_array_append_new(list, value) == 0 ? ET_OK : et_fail_memory(err);
}

json_t *et_json_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *et_json_text(const char *text) {
    errno = 0;
    json_t *string = json_string(text);
    if (string || errno == ENOMEM) return string;
    et_text ascii = {0};
    for (const char *at = text; *at; at++) et_text_append(&ascii, (unsigned char)*at < 128 ? at : "?", 1);
    string = ascii.failed ? NULL : json_string(ascii.data);
    et_text_free(&ascii);
    return string;
}

static int append(const char *bytes, size_t size, void *text) {
    et_text_append(text, bytes, size);
    return 0;
}

void et_json_write(et_text *out, const json_t *value, size_t flags) {
    if (json_dump_callback(value, append, out, flags | JSON_ENCODE_ANY) != 0) out->failed = true;
}

et_status et_json_save(const json_t *value, const char *path, et_error *err) {
    et_text text = {0};
    et_json_write(&text, value, JSON_INDENT(1));
    et_text_puts(&text, "\n");
    et_status status = text.failed ? et_fail_memory(err) : et_write_file(path, text.data, text.length, err);
    et_text_free(&text);
    return status;
}

et_status et_json_load(json_t **out, const char *path, et_error *err) {
    et_blob file;
    ET_TRY(et_blob_open(&file, path, err));
    et_status status = et_json_parse(out, file.data, file.size, err);
    et_blob_close(&file);
    if (status == ET_INVALID) et_error_prefix(err, "%s: the file is damaged", path);
    return status;
}
