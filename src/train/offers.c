#include "train/offers.h"

#include "base/json.h"

#include <stdarg.h>

json_t *et_choices(const char *format, ...) {
    et_pool pool = {0};
    va_list arguments;
    va_start(arguments, format);
    char *text = et_pool_vprintf(&pool, format, arguments);
    va_end(arguments);
    for (char *quote = text; quote && (quote = strchr(quote, '\''));) *quote = '"';
    json_t *choices = NULL;
    et_error ignored;
    if (text && et_json_parse(&choices, text, strlen(text), &ignored) != ET_OK) choices = NULL;
    et_pool_free(&pool);
    return choices;
}

et_status et_offer(json_t *section, const json_t *written, json_t *choices, et_error *err) {
    et_status status = choices ? ET_OK : et_fail_memory(err);
    const char *key;
    json_t *value;
    json_object_foreach(choices, key, value) {
        const json_t *own = et_get(written, key);
        bool left_open =
            !own || et_text_is(written, key, "auto") || (json_is_object(own) && json_object_size(own) == 0);
        if (left_open && status == ET_OK) status = et_json_set(section, key, json_incref(value), err);
    }
    json_decref(choices);
    return status;
}

et_status et_offer_within(json_t *parent, const json_t *written_parent, const char *key, const char *selector,
                          json_t *choices, et_error *err) {
    const json_t *written = et_get(written_parent, key), *kind = et_get(written, selector);
    json_t *section = json_object_get(parent, key), *value;
    if (choices && kind && !json_equal(kind, et_get(choices, selector))) {
        json_decref(choices);
        return ET_OK;
    }
    /* Resolving has filled in defaults, perhaps those of another kind. */
    const char *name;
    void *next;
    json_object_foreach_safe(section, next, name, value) {
        if (!et_get(written, name)) json_object_del(section, name);
    }
    return et_offer(section, written, choices, err);
}
