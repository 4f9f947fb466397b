#include "tune/placeholders.h"

#include "base/json.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *start; /* of its brace; NULL if there is no more */
    const char *name;
    size_t length;
    bool escaped; /* {{NAME}}, which stands for {NAME} itself */
} placeholder;

static size_t name_length(const char *text) {
    size_t length = 0;
    if (!isalpha((unsigned char)*text) && *text != '_') return 0;
    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("_.-", text[length]))) length++;
    return length;
}

/* Moves `*text` past it. Braces around anything but a name are plain text. */
static placeholder next_placeholder(const char **text) {
    for (const char *brace = strchr(*text, '{'); brace; brace = strchr(brace + 1, '{')) {
        size_t braces = brace[1] == '{' ? 2 : 1, length = name_length(brace + braces);
        if (!length || strncmp(brace + braces + length, "}}", braces) != 0) continue;
        *text = brace + length + 2 * braces;
        return (placeholder){brace, brace + braces, length, braces == 2};
    }
    return (placeholder){0};
}

static const char *argument_at(const json_t *command, size_t index) {
    return json_string_value(json_array_get(command, index));
}

static bool is_named(placeholder found, const char *name) {
    return !found.escaped && strlen(name) == found.length && strncmp(name, found.name, found.length) == 0;
}

bool et_command_uses(const json_t *command, const char *name) {
    for (size_t i = 0; i < json_array_size(command); i++) {
        const char *text = argument_at(command, i);
        for (placeholder found; (found = next_placeholder(&text)).start;)
            if (is_named(found, name)) return true;
    }
    return false;
}

static const json_t *value_of(placeholder found, const json_t *values) {
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)values, name, value) {
        if (is_named(found, name)) return value;
    }
    return NULL;
}

et_status et_check_placeholders(const json_t *command, const json_t *names, et_error *err) {
    for (size_t i = 0; i < json_array_size(command); i++) {
        const char *text = argument_at(command, i), *name;
        for (placeholder found; (found = next_placeholder(&text)).start;) {
            if (found.escaped || value_of(found, names)) continue;
            int length = (int)found.length;
            et_error_set(
                err,
                "the program's {%.*s} stands for nothing; write {{%.*s}} for plain braces, or use one of",
                length, found.name, length, found.name);
            json_t *unused;
            json_object_foreach((json_t *)names, name, unused)
                et_error_set(err, "%s {%s}", err->message, name);
            return ET_INVALID;
        }
    }
    return ET_OK;
}

/* A real is written as 0.1, not 0.10000000000000001, wherever that reads back the same. */
static void append_value(et_text *out, const json_t *value) {
    size_t start = out->length;
    if (json_is_string(value)) {
        et_text_puts(out, json_string_value(value));
        return;
    }
    if (json_is_real(value)) {
        et_json_write(out, value, JSON_REAL_PRECISION(15));
        if (out->failed || strtod(out->data + start, NULL) == json_real_value(value)) return;
        out->length = start;
    }
    et_json_write(out, value, JSON_COMPACT);
}

/* False if a value is lacking. */
static bool fill(et_text *out, const char *text, const json_t *values) {
    const char *plain = text;
    for (placeholder found; (found = next_placeholder(&text)).start; plain = text) {
        et_text_append(out, plain, (size_t)(found.start - plain));
        if (found.escaped)
            et_text_append(out, found.start + 1, found.length + 2);
        else if (value_of(found, values))
            append_value(out, value_of(found, values));
        else
            return false;
    }
    et_text_puts(out, plain);
    return true;
}

static bool is_value_of_option(const json_t *command, size_t index) {
    const char *before = index > 1 ? argument_at(command, index - 1) : "";
    return argument_at(command, index)[0] == '{' && before[0] == '-' && !strpbrk(before, "={");
}

et_status et_fill_placeholders(char ***out, et_pool *pool, const json_t *command, const json_t *values,
                               et_error *err) {
    size_t count = 0;
    ET_NEW(pool, *out, json_array_size(command) + 1, err);
    for (size_t i = 0; i < json_array_size(command); i++) {
        et_text text = {0};
        bool whole = fill(&text, argument_at(command, i), values);
        char *argument = text.failed ? NULL : et_pool_printf(pool, "%s", text.data ? text.data : "");
        et_text_free(&text);
        if (!argument) return et_fail_memory(err);
        if (whole)
            (*out)[count++] = argument;
        else if (is_value_of_option(command, i))
            (*out)[--count] = NULL;
    }
    return count ? ET_OK : et_fail(err, ET_INVALID, "no program is left to run");
}
