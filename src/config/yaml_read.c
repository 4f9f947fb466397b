/* Builds a tree with origins from libyaml's events. */
#include "base/json.h"
#include "config/scalar.h"
#include "config/tree.h"
#include "config/words.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

enum {
    MAX_MEBIBYTES = 16,
    MAX_REPEATED = 200000, /* values that aliases may add, a long text counting as several */
    BYTES_PER_VALUE = 64
};

typedef struct {
    et_config *config;
    const char *yaml;
    size_t size;
    et_origin origin;
    et_slot document;
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    json_t *anchors;    /* name -> finished value, with its origin */
    size_t repeated;
} reader;

static int line_at(const reader *r, yaml_mark_t mark) {
    return r->origin.line ? (int)mark.line + 1 : 0;
}

static et_origin here(const reader *r) {
    et_origin origin = r->origin;
    origin.line = line_at(r, r->event.start_mark);
    return origin;
}

ET_PRINTF(4, 5) static void complain(const reader *r, int line, et_error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    if (r->origin.line)
        et_error_prefix(err, "%s:%d", r->origin.source, line);
    else if (r->origin.source)
        et_error_prefix(err, "%.300s", r->origin.source);
}
#define refuse_at(r, line, err, ...) (complain(r, line, err, __VA_ARGS__), ET_INVALID)
#define refuse(r, err, ...) refuse_at(r, here(r).line, err, __VA_ARGS__)

static bool ends_line(const reader *r, size_t at) {
    return r->yaml[at] == '\n' || (r->yaml[at] == '\r' && (at + 1 == r->size || r->yaml[at + 1] != '\n'));
}

static int line_of_byte(const reader *r, size_t offset) {
    int line = 1;
    for (size_t at = 0; at < ET_MIN(offset, r->size); at++) line += ends_line(r, at);
    return line;
}

/* Names what is wrong with a line if it is hard to see, or came along when the text was pasted. */
static const char *hidden_cause(const reader *r, size_t lines_before) {
    size_t at = 0;
    for (; lines_before && at < r->size; at++) lines_before -= ends_line(r, at);
    while (at < r->size && r->yaml[at] == ' ') at++;
    size_t length = 0;
    while (at + length < r->size && !ends_line(r, at + length)) length++;
    const char *line = r->yaml + at;
    if (length && *line == '\t') return "this line is indented with a tab; YAML takes only spaces";
    if (length >= 3 && memcmp(line, "```", 3) == 0)
        return "remove Markdown's ``` lines from around the config";
    if (memmem(line, length, "\xC2\xA0", 2)) return "this line holds a no-break space; use a plain space";
    return NULL;
}

static et_status explain_failure(const reader *r, et_error *err) {
    const yaml_parser_t *parser = &r->parser;
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem) return et_fail_memory(err);
    if (parser->error == YAML_READER_ERROR)
        return refuse_at(r, line_of_byte(r, parser->problem_offset), err,
                         "this is not UTF-8 text (%s); save the config as UTF-8", parser->problem);
    int line = line_at(r, parser->problem_mark), start = line_at(r, parser->context_mark);
    /* A key that went unrecognised shows only on the next line. */
    for (size_t back = 0; back <= ET_MIN(1, parser->problem_mark.line); back++) {
        const char *cause = hidden_cause(r, parser->problem_mark.line - back);
        if (cause && parser->error == YAML_SCANNER_ERROR)
            return refuse_at(r, line - (int)back, err, "%s", cause);
    }
    if (parser->context && start != line)
        return refuse_at(r, line, err, "invalid YAML: %s %s that starts on line %d", parser->problem,
                         parser->context, start);
    return refuse_at(r, line, err, "invalid YAML: %s (column %zu)", parser->problem,
                     parser->problem_mark.column + 1);
}

static et_status advance(reader *r, et_error *err) {
    yaml_event_delete(&r->event);
    return yaml_parser_parse(&r->parser, &r->event) ? ET_OK : explain_failure(r, err);
}

/* Takes the current event's tag if it is absent or one of YAML's own `known`. */
static et_status check_tag(const reader *r, const yaml_char_t *given, const char *known, et_error *err) {
    static const char prefix[] = "tag:yaml.org,2002:";
    const char *tag = (const char *)given;
    if (!tag ||
        (strncmp(tag, prefix, sizeof prefix - 1) == 0 && et_words_have(known, tag + sizeof prefix - 1)))
        return ET_OK;
    return refuse(r, err, "the tag %.100s is not supported; if it is meant as text, put it in quotes", tag);
}

static et_status scalar_text(const reader *r, const char **out, et_error *err) {
    *out = (const char *)r->event.data.scalar.value;
    if (strlen(*out) != r->event.data.scalar.length)
        return refuse(r, err, "text cannot hold a NUL character");
    return check_tag(r, r->event.data.scalar.tag, "str int float bool null", err);
}

static et_status read_scalar(reader *r, et_slot slot, et_origin origin, et_error *err) {
    const char *text, *tag = (const char *)r->event.data.scalar.tag;
    ET_TRY(scalar_text(r, &text, err));
    bool typed = tag ? strcmp(tag, YAML_STR_TAG) != 0 : r->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (typed) ET_ALLOC(origin.spelling, et_pool_copy(&r->config->pool, text, strlen(text) + 1, 1), err);
    return et_slot_put(r->config, slot, typed ? et_scalar_read(text) : json_string(text), origin, err);
}

/* Charges the copy of a value to the limits, so that a few lines cannot grow into gigabytes. */
static et_status charge(reader *r, json_t *value, int depth, et_error *err) {
    r->repeated += 1 + json_string_length(value) / BYTES_PER_VALUE;
    if (r->repeated > MAX_REPEATED) return refuse(r, err, "aliases repeat more than %d values", MAX_REPEATED);
    if (depth > ET_CONFIG_MAX_DEPTH)
        return refuse(r, err, "nested more than %d levels deep", ET_CONFIG_MAX_DEPTH);
    const char *key;
    json_t *item;
    json_object_foreach(value, key, item) {
        r->repeated += strlen(key) / BYTES_PER_VALUE;
        ET_TRY(charge(r, item, depth + 1, err));
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        ET_TRY(charge(r, json_array_get(value, i), depth + 1, err));
    return ET_OK;
}

static et_status read_alias(reader *r, et_slot slot, et_origin origin, int depth, et_error *err) {
    et_slot anchor = et_at_key(r->anchors, (const char *)r->event.data.alias.anchor);
    if (!et_slot_get(anchor))
        return refuse(r, err, "*%.100s has no finished anchor &%.100s before it", anchor.key, anchor.key);
    ET_TRY(charge(r, et_slot_get(anchor), depth, err));
    ET_TRY(et_slot_copy(r->config, slot, anchor, err));
    origin.spelling = et_slot_origin(r->config, slot).spelling;
    return et_slot_put(r->config, slot, json_incref(et_slot_get(slot)), origin, err);
}

static et_status read_value(reader *r, et_slot slot, et_origin origin, int depth, et_error *err);

static et_status read_list(reader *r, et_slot slot, et_origin origin, int depth, et_error *err) {
    ET_TRY(check_tag(r, r->event.data.sequence_start.tag, "seq python/tuple", err));
    ET_TRY(et_slot_put(r->config, slot, json_array(), origin, err));
    for (et_slot item = et_at_index(et_slot_get(slot), 0);; item.index++) {
        ET_TRY(advance(r, err));
        if (r->event.type == YAML_SEQUENCE_END_EVENT) return ET_OK;
        ET_TRY(read_value(r, item, here(r), depth + 1, err));
    }
}

/* Gives `map` the keys that it lacks from `source`, a map or a list of maps. */
static et_status inherit(reader *r, json_t *map, json_t *source, int line, et_error *err) {
    if (!json_is_object(source) && !json_is_array(source))
        return refuse_at(r, line, err, "`<<` takes a section or a list of sections, as in `<<: *name`");
    for (size_t i = 0; i < json_array_size(source); i++)
        ET_TRY(inherit(r, map, json_array_get(source, i), line, err));
    const char *key;
    json_t *value;
    json_object_foreach(source, key, value) {
        if (json_object_get(map, key)) continue;
        et_origin origin = et_slot_origin(r->config, et_at_key(source, key));
        ET_TRY(et_slot_put(r->config, et_at_key(map, key), json_incref(value), origin, err));
    }
    return ET_OK;
}

static et_status refuse_repeat(reader *r, et_slot slot, et_error *err) {
    int first = et_slot_origin(r->config, slot).line;
    ET_TRY(et_slot_put(r->config, slot, json_incref(et_slot_get(slot)), here(r), err));
    const json_t *top = et_slot_get(r->document);
    if (first)
        et_slot_blame(r->config, top, slot, err, "repeated key; it is already on line %d", first);
    else
        et_slot_blame(r->config, top, slot, err, "repeated key");
    return ET_INVALID;
}

/* Reads the pair whose key is the current event. The value of a merge key goes to the list `parents`. */
static et_status read_pair(reader *r, json_t *map, json_t *parents, int depth, et_error *err) {
    if (r->event.type != YAML_SCALAR_EVENT)
        return refuse(r, err, "a key must be plain text; put text that starts with { [ or * in quotes");
    et_slot slot = {.parent = map};
    ET_TRY(scalar_text(r, &slot.key, err));
    if (r->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && strcmp(slot.key, "<<") == 0)
        slot = et_at_index(parents, json_array_size(parents));
    if (et_slot_get(slot)) return refuse_repeat(r, slot, err);
    et_origin origin = here(r);
    yaml_event_t key = r->event; /* owns the key's text */
    r->event = (yaml_event_t){0};
    et_status status = advance(r, err);
    if (status == ET_OK) status = read_value(r, slot, origin, depth + 1, err);
    yaml_event_delete(&key);
    return status;
}

static et_status read_pairs(reader *r, json_t *map, json_t *parents, int depth, et_error *err) {
    ET_TRY(advance(r, err));
    while (r->event.type != YAML_MAPPING_END_EVENT) {
        ET_TRY(read_pair(r, map, parents, depth, err));
        ET_TRY(advance(r, err));
    }
    for (et_slot parent = et_at_index(parents, 0); et_slot_get(parent); parent.index++)
        ET_TRY(inherit(r, map, et_slot_get(parent), et_slot_origin(r->config, parent).line, err));
    return ET_OK;
}

static et_status read_map(reader *r, et_slot slot, et_origin origin, int depth, et_error *err) {
    ET_TRY(check_tag(r, r->event.data.mapping_start.tag, "map", err));
    ET_TRY(et_slot_put(r->config, slot, json_object(), origin, err));
    json_t *parents;
    ET_ALLOC(parents, json_array(), err);
    et_status status = read_pairs(r, et_slot_get(slot), parents, depth, err);
    json_decref(parents);
    return status;
}

static const yaml_char_t *anchor_of(const yaml_event_t *event) {
    switch (event->type) {
    case YAML_SCALAR_EVENT: return event->data.scalar.anchor;
    case YAML_SEQUENCE_START_EVENT: return event->data.sequence_start.anchor;
    case YAML_MAPPING_START_EVENT: return event->data.mapping_start.anchor;
    default: return NULL;
    }
}

/* Reads the value that starts with the current event, and stops on its last one. */
static et_status read_value(reader *r, et_slot slot, et_origin origin, int depth, et_error *err) {
    if (depth > ET_CONFIG_MAX_DEPTH)
        return refuse(r, err, "nested more than %d levels deep", ET_CONFIG_MAX_DEPTH);
    const char *anchor = (const char *)anchor_of(&r->event);
    if (anchor) ET_ALLOC(anchor, et_pool_printf(&r->config->pool, "%s", anchor), err);
    switch (r->event.type) {
    case YAML_ALIAS_EVENT: return read_alias(r, slot, origin, depth, err);
    case YAML_SEQUENCE_START_EVENT: ET_TRY(read_list(r, slot, origin, depth, err)); break;
    case YAML_MAPPING_START_EVENT: ET_TRY(read_map(r, slot, origin, depth, err)); break;
    default: ET_TRY(read_scalar(r, slot, origin, err));
    }
    if (!anchor) return ET_OK;
    return et_slot_put(r->config, et_at_key(r->anchors, anchor), json_incref(et_slot_get(slot)),
                       et_slot_origin(r->config, slot), err);
}

/* Empty documents, as a stray `---` makes them, are passed over. */
static et_status read_stream(reader *r, et_error *err) {
    ET_TRY(et_slot_put(r->config, r->document, json_null(), r->origin, err));
    while (r->event.type != YAML_STREAM_END_EVENT) {
        bool starts_document = r->event.type == YAML_DOCUMENT_START_EVENT;
        ET_TRY(advance(r, err));
        bool is_empty =
            r->event.type == YAML_SCALAR_EVENT && r->event.start_mark.index == r->event.end_mark.index;
        if (!starts_document || is_empty) continue;
        if (!json_is_null(et_slot_get(r->document)))
            return refuse(r, err, "a second YAML document starts here; remove the `---` before it");
        ET_TRY(read_value(r, r->document, here(r), 0, err));
    }
    return ET_OK;
}

static et_status parse(reader *r, et_error *err) {
    if (!yaml_parser_initialize(&r->parser)) return et_fail_memory(err);
    yaml_parser_set_input_string(&r->parser, (const unsigned char *)r->yaml, r->size);
    r->anchors = json_object();
    et_status status = r->anchors ? read_stream(r, err) : et_fail_memory(err);
    json_decref(r->anchors);
    yaml_event_delete(&r->event);
    yaml_parser_delete(&r->parser);
    return status;
}

static unsigned long escaped_unit(const char *escape) {
    char digits[5] = "";
    memcpy(digits, escape + 2, 4);
    return strtoul(digits, NULL, 16);
}

/* JSON is YAML, except that it escapes a character past U+FFFF as two surrogates. Gives such a text with
 * YAML's escapes in their place, and nothing for any other. */
static et_text without_surrogates(const char *yaml, size_t size) {
    enum {
        ESCAPE = sizeof "\\uD800" - 1
    };
    et_text out = {0};
    if (!memmem(yaml, size, "\\ud", 3) && !memmem(yaml, size, "\\uD", 3)) return out;
    json_t *valid;
    et_error problem;
    out.failed = et_json_parse(&valid, yaml, size, &problem) == ET_FAILED;
    for (size_t at = 0, step; valid && at < size; at += step) {
        step = yaml[at] == '\\' ? 2 : 1;
        unsigned long high = step == 2 && yaml[at + 1] == 'u' ? escaped_unit(yaml + at) : 0;
        if (high >= 0xD800 && high < 0xDC00) {
            et_text_printf(&out, "\\U%08lX",
                           0x10000 + (high - 0xD800) * 0x400 + escaped_unit(yaml + at + ESCAPE) - 0xDC00);
            step = ESCAPE + ESCAPE;
        } else {
            et_text_append(&out, yaml + at, step);
        }
    }
    json_decref(valid);
    return out;
}

et_status et_yaml_read(et_config *config, et_slot slot, const char *yaml, size_t size, et_origin origin,
                       et_error *err) {
    if (size > (size_t)MAX_MEBIBYTES << 20)
        return et_fail(err, ET_INVALID, "%.300s: a config can be at most %d MiB", origin.source,
                       MAX_MEBIBYTES);
    reader r = {.config = config, .yaml = size ? yaml : "", .size = size, .origin = origin, .document = slot};
    et_text mended = without_surrogates(r.yaml, size);
    if (mended.data) {
        r.yaml = mended.data;
        r.size = mended.length;
    }
    et_status status = mended.failed ? et_fail_memory(err) : parse(&r, err);
    et_text_free(&mended);
    return status;
}
