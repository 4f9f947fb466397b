/* Types, ranges and choices of single values. */
#include "config/check.h"
#include "config/scalar.h"
#include "config/words.h"

#include <math.h>

et_status et_refuse_with(const et_config *config, et_slot slot, et_text *cause, et_error *err) {
    et_status status =
        cause->failed ? et_fail_memory(err) : et_slot_fail(config, slot, err, "%s", cause->data);
    et_text_free(cause);
    return status;
}

et_status et_refuse_type(const et_config *config, et_slot slot, const char *expected, et_error *err) {
    et_numeral buffer;
    const char *text = et_slot_text(config, slot, &buffer);
    if (text && *text) return et_slot_fail(config, slot, err, "expected %s, found `%.100s`", expected, text);
    const char *found = json_is_array(et_slot_get(slot)) ? "a list" : "a section of keys";
    return et_slot_fail(config, slot, err, "expected %s, found %s", expected, text ? "nothing" : found);
}

et_status et_check_choice(et_config *config, et_slot slot, const char *choices, const char *unsupported,
                          et_error *err) {
    et_numeral buffer;
    et_word word;
    const char *text = et_slot_text(config, slot, &buffer);
    if (text && json_is_string(et_slot_get(slot)) && et_words_have(choices, text)) return ET_OK;
    if (text && et_words_find(choices, text, &word))
        return et_slot_replace(slot, json_string(word.name), err);
    et_text cause = {0};
    if (!text || !*text) {
        et_text_puts(&cause, "expected one name");
    } else if (et_words_find(unsupported, text, &word)) {
        et_text_printf(&cause, "Ludwig's `%s` is not supported", word.name);
    } else {
        et_nearest nearest = {.wanted = text};
        et_words_offer(choices, &nearest);
        et_text_printf(&cause, "unknown value `%.100s`", text);
        if (nearest.best)
            et_text_printf(&cause, " (did you mean `%.*s`?)", nearest.best_length, nearest.best);
    }
    et_text_puts(&cause, "; the choices are ");
    et_words_list(&cause, choices, "");
    return et_refuse_with(config, slot, &cause, err);
}

static et_status check_text(et_config *config, et_slot slot, et_error *err) {
    if (json_is_string(et_slot_get(slot))) return ET_OK;
    et_numeral buffer;
    const char *text = et_slot_text(config, slot, &buffer);
    /* A list of texts may spell out the words for a missing value, but a key set to null has no value. */
    if (!text || !*text || (slot.key && et_words_have("null ~", text)))
        return et_refuse_type(config, slot, "text", err);
    return et_slot_replace(slot, json_string(text), err);
}

static et_status check_range(et_config *config, et_slot slot, const et_key *key, et_error *err) {
    if (key->min == 0 && key->max == 0) return ET_OK;
    double value = json_number_value(et_slot_get(slot));
    bool low = key->flags & ET_KEY_ABOVE_MIN ? value <= key->min : value < key->min;
    bool high = key->flags & ET_KEY_BELOW_MAX ? value >= key->max : value > key->max;
    if (!low && !high) return ET_OK;
    et_numeral buffer;
    et_text cause = {0};
    et_text_puts(&cause, "must be ");
    et_key_describe_range(&cause, key);
    et_text_printf(&cause, ", not %s", et_slot_text(config, slot, &buffer));
    return et_refuse_with(config, slot, &cause, err);
}

static et_status check_number(et_config *config, et_slot slot, const et_key *key, et_error *err) {
    const json_t *value = et_slot_get(slot);
    double number = json_number_value(value);
    bool whole = key->type == ET_KEY_INT, automatic = key->flags & ET_KEY_AUTO;
    if (!json_is_number(value) || (whole && number != floor(number))) {
        const char *const names[2][2] = {{"a number", "a number or `auto`"},
                                         {"a whole number", "a whole number or `auto`"}};
        return et_refuse_type(config, slot, names[whole][automatic], err);
    }
    ET_TRY(check_range(config, slot, key, err));
    if (whole == json_is_integer(value)) return ET_OK;
    if (!whole) return et_slot_replace(slot, json_real(number), err);
    if (fabs(number) >= 0x1p63) return et_refuse_type(config, slot, "a whole number that fits 64 bits", err);
    return et_slot_replace(slot, json_integer((json_int_t)number), err);
}

/* Programs that write configs quote freely, so "0.001" and "true" count as what they spell. */
static et_status unquote(et_slot slot, et_error *err) {
    const char *text = json_string_value(et_slot_get(slot));
    if (!text) return ET_OK;
    json_t *value;
    ET_ALLOC(value, et_scalar_read(text), err);
    if (json_is_number(value) || json_is_boolean(value)) return et_slot_replace(slot, value, err);
    json_decref(value);
    return ET_OK;
}

et_status et_check_scalar(et_config *config, et_slot slot, const et_key *key, et_error *err) {
    if (key->type == ET_KEY_TEXT) return check_text(config, slot, err);
    if (key->type == ET_KEY_CHOICE) return et_check_choice(config, slot, key->choices, key->unsupported, err);
    ET_TRY(unquote(slot, err));
    if (key->type != ET_KEY_BOOL) return check_number(config, slot, key, err);
    if (json_is_boolean(et_slot_get(slot))) return ET_OK;
    return et_refuse_type(config, slot, key->flags & ET_KEY_AUTO ? "true, false or `auto`" : "true or false",
                          err);
}
