#include "data/reader.h"

#include "config/config.h"

#include <math.h>
#include <string.h>

const et_schema et_reader_schema = {
    .name = "reader",
    .help = "How data files are read. What is left on `auto` is detected for each file.",
    .keys =
        (const et_key[]){
            {"format", ET_KEY_CHOICE, ET_KEY_AUTO, "auto", .choices = ET_FORMATS,
             .help = "What text files hold: a delimited table, JSON, or one cell on each line."},
            {"delimiter", ET_KEY_TEXT, ET_KEY_AUTO, "auto",
             .help = "`comma`, `semicolon`, `tab`, `bar`, `space` (runs of spaces) or any one character."},
            {"header", ET_KEY_BOOL, ET_KEY_AUTO, "auto",
             .help = "Whether the first row names the columns. Otherwise they are `column_1`, `column_2` and "
                     "so on."},
            {"skip_lines", ET_KEY_INT, ET_KEY_AUTO, "auto", 0, INFINITY, .help = "Lines above the table."},
            {"encoding", ET_KEY_CHOICE, ET_KEY_AUTO, "auto", .choices = ET_ENCODINGS,
             .help = "The text's encoding."},
            {"decimal", ET_KEY_CHOICE, ET_KEY_AUTO, "auto", .choices = "point comma",
             .help = "The decimal mark. The other one separates thousands."},
            {"missing_values", ET_KEY_TEXT, ET_KEY_AUTO | ET_KEY_LIST, "auto",
             .help = "The exact texts that mean a missing value, in place of the usual ones. An empty cell "
                     "always does."},
            {"quoting", ET_KEY_BOOL, 0, "true", .help = "Whether double quotes can enclose a cell."},
            {"day_first", ET_KEY_BOOL, ET_KEY_AUTO, "auto",
             .help = "Whether 03/04/2024 is the 3rd of April."},
            {"arrays", ET_KEY_TEXT, ET_KEY_AUTO | ET_KEY_LIST, "auto",
             .help = "The NumPy arrays that become columns; by default all."},
            {"split_axis", ET_KEY_INT, ET_KEY_MAP, "{}", 1, ET_MOST_RANK,
             .help = "For each array named, the axis along which it is cut into columns: `{x: 1}` gives "
                     "`x_0`, `x_1` and so on."},
            {0},
        },
};

static et_status read_delimiter(char *out, const json_t *section, et_error *err) {
    if (!et_is_chosen(section, "delimiter")) return ET_OK;
    const char *text = et_get_text(section, "delimiter");
    int named = et_get_choice(section, "delimiter", "comma semicolon tab bar space \\t");
    if (named >= 0)
        *out = ",;\t| \t"[named];
    else if (text && strlen(text) == 1 && !strchr("\"\r\n", *text))
        *out = *text;
    else
        return et_fail(
            err, ET_INVALID,
            "preprocessing.reader.delimiter: expected comma, semicolon, tab, bar, space or one ASCII "
            "character other than a quote or a line break");
    return ET_OK;
}

et_status et_reader_options_read(et_reader_options *out, const json_t *section, et_error *err) {
    const json_t *missing_values = et_get(section, "missing_values"), *arrays = et_get(section, "arrays");
    *out = (et_reader_options){
        .format = (et_format)et_get_choice(section, "format", ET_FORMATS),
        .decimal_mark = "\0.,"[et_get_choice(section, "decimal", "point comma") + 1],
        .header = et_is_chosen(section, "header") ? et_get_bool(section, "header") : -1,
        .skip_lines = et_is_chosen(section, "skip_lines") ? et_get_int(section, "skip_lines") : -1,
        .quoting = !json_is_false(et_get(section, "quoting")),
        .encoding = (et_encoding)et_get_choice(section, "encoding", ET_ENCODINGS),
        .missing_values = json_is_array(missing_values) ? missing_values : NULL,
        .arrays = json_is_array(arrays) ? arrays : NULL,
        .split_axis = et_get(section, "split_axis"),
    };
    return read_delimiter(&out->delimiter, section, err);
}

bool et_reader_chooses(const et_reader_options *options, const char *name) {
    for (size_t i = 0; i < json_array_size(options->arrays); i++)
        if (!strcmp(json_string_value(json_array_get(options->arrays, i)), name)) return true;
    return !options->arrays;
}

static uint64_t hash_texts(const json_t *texts, uint64_t hash) {
    hash = et_hash(&(size_t){json_array_size(texts)}, sizeof(size_t), hash + !texts);
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const json_t *text = json_array_get(texts, i);
        hash = et_hash(json_string_value(text), json_string_length(text), hash);
    }
    return hash;
}

uint64_t et_reader_options_hash(const et_reader_options *options, uint64_t seed) {
    int64_t fields[] = {options->format,     options->delimiter, options->decimal_mark, options->header,
                        options->skip_lines, options->quoting,   options->encoding};
    uint64_t hash = hash_texts(options->arrays,
                               hash_texts(options->missing_values, et_hash(fields, sizeof fields, seed)));
    json_t *axes = (json_t *)options->split_axis;
    for (void *at = json_object_iter(axes); at; at = json_object_iter_next(axes, at)) {
        const char *name = json_object_iter_key(at);
        hash = et_hash(name, strlen(name), hash + (uint64_t)json_integer_value(json_object_iter_value(at)));
    }
    return hash;
}
