#include "data/reader.h"

#include "config/config.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const et_schema et_reader_schema = {
    .name = "reader",
    .help = "How text tables are read. What is left on `auto` is detected for each file.",
    .keys =
        (const et_key[]){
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
    const json_t *missing_values = et_get(section, "missing_values");
    *out = (et_reader_options){
        .decimal_mark = "\0.,"[et_get_choice(section, "decimal", "point comma") + 1],
        .header = et_is_chosen(section, "header") ? et_get_bool(section, "header") : -1,
        .skip_lines = et_is_chosen(section, "skip_lines") ? et_get_int(section, "skip_lines") : -1,
        .quoting = !json_is_false(et_get(section, "quoting")),
        .encoding = (et_encoding)et_get_choice(section, "encoding", ET_ENCODINGS),
        .missing_values = json_is_array(missing_values) ? missing_values : NULL,
    };
    return read_delimiter(&out->delimiter, section, err);
}

uint64_t et_reader_options_hash(const et_reader_options *options, uint64_t seed) {
    int64_t fields[] = {options->delimiter,      options->decimal_mark, options->header,
                        options->skip_lines,     options->quoting,      options->encoding,
                        !options->missing_values};
    uint64_t hash = et_hash(fields, sizeof fields, seed);
    for (size_t i = 0; i < json_array_size(options->missing_values); i++) {
        const json_t *text = json_array_get(options->missing_values, i);
        hash = et_hash(json_string_value(text), json_string_length(text), hash);
    }
    return hash;
}

void et_remark(et_draft *draft, const char *format, ...) {
    char remark[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(remark, sizeof remark, format, arguments);
    va_end(arguments);
    et_text_printf(&draft->remarks, "%s%s", draft->remarks.length ? "; " : "", remark);
}
