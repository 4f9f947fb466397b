#include "config/reference.h"

#include "base/pool.h"
#include "config/keyset.h"
#include "config/words.h"

#include <string.h>

/* A section or a variant, under the first path that leads to it. */
typedef struct {
    const et_schema *schema;
    const char *path;
    bool is_variant;
} entry;

typedef struct {
    et_text *out;
    entry *entries;
    size_t count;
    et_pool pool;
} page;

static const entry *entry_of(const page *p, const et_schema *schema) {
    for (size_t i = 0; i < p->count; i++)
        if (p->entries[i].schema == schema) return &p->entries[i];
    return NULL;
}

/* False when memory runs out. */
static bool collect(page *p, const et_schema *schema, const char *path, bool is_variant) {
    if (entry_of(p, schema)) return true;
    p->entries = et_pool_grow(&p->pool, p->entries, p->count, sizeof *p->entries);
    if (!path || !p->entries) return false;
    p->entries[p->count++] = (entry){schema, path, is_variant};
    et_keyset keyset = et_keyset_of(schema, NULL);
    et_key_cursor cursor = {0};
    for (const et_key *key; (key = et_keyset_next(&keyset, &cursor)) != NULL;)
        if (key->type == ET_KEY_SECTION &&
            !collect(p, key->schema, et_pool_printf(&p->pool, "%s%s%s", path, *path ? "." : "", key->name),
                     false))
            return false;
    for (const et_schema *const *variant = schema->variants; variant && *variant; variant++)
        if (!collect(p, *variant, et_pool_printf(&p->pool, "%s[%s]", path, (*variant)->name), true))
            return false;
    return true;
}

/* Markdown makes a heading's anchor by dropping its punctuation. */
static void write_link(const page *p, const char *label, const et_schema *schema) {
    et_text_printf(p->out, "[%s](#", label);
    const entry *target = entry_of(p, schema);
    for (const char *at = target ? target->path : ""; *at; at++)
        if (!strchr(".[]", *at)) et_text_append(p->out, at, 1);
    et_text_puts(p->out, ")");
}

static void write_cell(et_text *out, const char *text) {
    for (; text && *text; text++) {
        if (*text == '|') et_text_puts(out, "\\");
        et_text_append(out, *text == '\n' ? " " : text, 1);
    }
}

static void write_type(const page *p, const et_key *key) {
    static const char *const names[] = {[ET_KEY_BOOL] = "boolean",
                                        [ET_KEY_INT] = "whole number",
                                        [ET_KEY_REAL] = "number",
                                        [ET_KEY_TEXT] = "text",
                                        [ET_KEY_ANY] = "any value"};
    bool list = key->flags & ET_KEY_LIST, map = key->flags & ET_KEY_MAP;
    if (list || map) et_text_printf(p->out, "%s, each: ", !map ? "list" : list ? "list or map" : "map");
    if (key->type == ET_KEY_SECTION)
        write_link(p, "section", key->schema);
    else if (key->type == ET_KEY_CHOICE)
        et_words_list(p->out, key->choices, "`");
    else
        et_text_puts(p->out, names[key->type]);
    if (key->min != 0 || key->max != 0) et_text_puts(p->out, ", ");
    et_key_describe_range(p->out, key);
    if (key->flags & ET_KEY_OR_BOOL) et_text_puts(p->out, "; or boolean");
    if (key->flags & ET_KEY_AUTO) et_text_puts(p->out, "; or `auto`");
    if (key->fallback && et_key_takes_null(key)) et_text_puts(p->out, "; or `null`");
}

static void write_key(const page *p, const et_key *key) {
    et_text_printf(p->out, "| `%s` | ", key->name);
    write_type(p, key);
    et_text_puts(p->out, " | ");
    if (key->flags & ET_KEY_REQUIRED) {
        et_text_puts(p->out, "required");
    } else if (key->fallback || et_key_takes_null(key)) {
        et_text_puts(p->out, "`");
        write_cell(p->out, !key->fallback ? "null" : *key->fallback ? key->fallback : "\"\"");
        et_text_puts(p->out, "`");
    }
    et_text_puts(p->out, " | ");
    write_cell(p->out, key->help);
    if (key->unsupported) {
        et_text_puts(p->out, key->help ? " Not supported: " : "Not supported: ");
        et_words_list(p->out, key->unsupported, "`");
        et_text_puts(p->out, ".");
    }
    et_text_puts(p->out, " |\n");
}

static void write_selector(const page *p, const et_schema *schema) {
    et_text_puts(p->out, "| `type` | ");
    for (const et_schema *const *variant = schema->variants; *variant; variant++) {
        if (variant != schema->variants) et_text_puts(p->out, ", ");
        write_link(p, (*variant)->name, *variant);
    }
    if (schema->default_variant)
        et_text_printf(p->out, " | `%s` | ", schema->default_variant);
    else
        et_text_puts(p->out, " | required | ");
    et_text_puts(p->out, "Selects the further keys.");
    if (schema->unsupported_variants) {
        et_text_puts(p->out, " Not supported: ");
        et_words_list(p->out, schema->unsupported_variants, "`");
        et_text_puts(p->out, ".");
    }
    et_text_puts(p->out, " |\n");
}

static const char *aliases_of(const et_schema *part) {
    return part->aliases;
}

static const char *variant_aliases_of(const et_schema *part) {
    return part->variant_aliases;
}

static const char *ignored_of(const et_schema *part) {
    return part->ignored;
}

static const char *unsupported_of(const et_schema *part) {
    return part->unsupported;
}

/* A paragraph of the words that `words_of` gives for the keyset's parts; `joint` introduces a word's value.
 */
static void write_words(et_text *out, const et_keyset *keyset, const char *(*words_of)(const et_schema *),
                        const char *title, const char *joint) {
    size_t count = 0;
    for (size_t i = 0; i < keyset->count; i++) {
        et_word word;
        for (const char *words = words_of(keyset->parts[i]); et_words_next(&words, &word);) {
            if (et_keyset_key(keyset, word.name)) continue;
            et_text_printf(out, "%s`%s`", count++ ? ", " : title, word.name);
            if (*word.value) et_text_printf(out, " (%s `%s`)", joint, word.value);
        }
    }
    if (count) et_text_puts(out, ".\n");
}

static void write_entry(const page *p, const entry *section) {
    const et_schema *schema = section->schema;
    if (*section->path)
        et_text_printf(p->out, "\n%s `%s`\n", strpbrk(section->path, ".[") ? "###" : "##", section->path);
    if (schema->help) et_text_printf(p->out, "\n%s\n", schema->help);
    et_keyset keyset = et_keyset_of(schema, NULL);
    et_key_cursor cursor = {0};
    const et_key *key = et_keyset_next(&keyset, &cursor);
    if (key || schema->variants)
        et_text_puts(p->out, "\n| Key | Takes | Default | Meaning |\n|---|---|---|---|\n");
    else
        et_text_puts(p->out, section->is_variant ? "\nNo further keys.\n" : "\nNo keys.\n");
    if (schema->variants) write_selector(p, schema);
    for (; key; key = et_keyset_next(&keyset, &cursor)) write_key(p, key);
    write_words(p->out, &keyset, variant_aliases_of, "\nOther names of types: ", "for");
    write_words(p->out, &keyset, aliases_of, "\nOther spellings: ", "for");
    write_words(p->out, &keyset, ignored_of, "\nIgnored with a notice, as they change no result: ", "");
    write_words(p->out, &keyset, unsupported_of, "\nLudwig's keys that are refused: ", "unless");
}

void et_reference_write(et_text *out, const et_schema *root) {
    page p = {.out = out};
    et_text_puts(
        out, "# Config reference\n\n"
             "Every key of a config. In a heading, `[NAME]` stands for a section whose `type` is NAME. A\n"
             "section that several keys take is described once, under the first of them.\n");
    if (collect(&p, root, "", false))
        for (size_t i = 0; i < p.count; i++) write_entry(&p, &p.entries[i]);
    else
        out->failed = true;
    et_pool_free(&p.pool);
}
