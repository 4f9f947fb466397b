#include "tune/difference.h"

#include "base/json.h"

#include <stdio.h>

static void describe_value(et_text *out, const json_t *value) {
    et_text text = {0};
    if (value) et_json_write(&text, value, JSON_REAL_PRECISION(15));
    et_text_printf(out, "%.120s%s", text.data ? text.data : "not set", text.length > 120 ? "..." : "");
    out->failed |= text.failed;
    et_text_free(&text);
}

static void describe_key(et_text *out, const char *path, const char *key, const json_t *before,
                         const json_t *now) {
    char inner[300];
    snprintf(inner, sizeof inner, "%s%s%s", path, *path ? "." : "", key);
    et_describe_difference(out, inner, before, now);
}

static void describe_maps(et_text *out, const char *path, json_t *before, json_t *now) {
    const char *key;
    json_t *value;
    json_object_foreach(before, key, value) {
        describe_key(out, path, key, value, json_object_get(now, key));
    }
    json_object_foreach(now, key, value) {
        if (!json_object_get(before, key)) describe_key(out, path, key, NULL, value);
    }
}

void et_describe_difference(et_text *out, const char *path, const json_t *before, const json_t *now) {
    if (json_equal(before ? before : json_null(), now ? now : json_null())) return;
    if (json_is_object(before) && json_is_object(now)) {
        describe_maps(out, path, (json_t *)before, (json_t *)now);
    } else if (json_is_object(json_array_get(now, 0)) && json_array_size(before) == json_array_size(now)) {
        for (size_t i = 0; i < json_array_size(now); i++) {
            char index[24];
            snprintf(index, sizeof index, "%zu", i);
            describe_key(out, path, index, json_array_get(before, i), json_array_get(now, i));
        }
    } else {
        et_text_printf(out, "%s%s was ", out->length ? "; " : "", path);
        describe_value(out, before);
        et_text_puts(out, " and is now ");
        describe_value(out, now);
    }
}
