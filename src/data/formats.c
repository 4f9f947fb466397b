/* Tells what each file is, and hands it to its reader. */
#include "data/array.h"
#include "data/compression.h"
#include "data/decode.h"
#include "data/folder.h"
#include "data/intake.h"

static bool contains(et_span content, const char *text) {
    return memmem(content.text, content.length, text, strlen(text));
}

static const char *zipped_format(et_span content) {
    if (contains(content, "xl/workbook")) return "an Excel workbook (xlsx)";
    if (contains(content, "opendocument.spreadsheet")) return "an OpenDocument spreadsheet (ods)";
    return contains(content, "/data.pkl") ? "a PyTorch file" : "a zip archive";
}

static const char *other_format(et_span content) {
#define FORMAT(magic, name)                                                                                  \
    { magic, sizeof(magic) - 1, name }
    static const struct {
        const char *magic;
        size_t length;
        const char *name;
    } formats[] = {
        FORMAT("PAR1\x15", "a Parquet file"),
        FORMAT("ARROW1\0", "an Arrow or Feather file"),
        FORMAT("Obj\1", "an Avro file"),
        FORMAT("\xd0\xcf\x11\xe0", "an Excel workbook (xls)"),
        FORMAT("\x89HDF", "an HDF5 file"),
        FORMAT("MATLAB 5.0 MAT", "a MATLAB file"),
        FORMAT("MATLAB 7.3 MAT", "a MATLAB file"),
        FORMAT("SQLite format 3\0", "an SQLite database"),
        FORMAT("\x80\4\x95", "a Python pickle"),
        FORMAT("\x80\5\x95", "a Python pickle"),
        FORMAT("$FL2@(#)", "an SPSS file"),
        FORMAT("<stata_dta>", "a Stata file"),
        FORMAT("%PDF-", "a PDF document"),
        FORMAT("<?xml ", "XML"),
        FORMAT("<!DOCTYPE html", "a web page"),
        FORMAT("<!doctype html", "a web page"),
        FORMAT("version https://git-lfs", "a Git LFS pointer in place of the data"),
        FORMAT("\3757zXZ", "compressed with xz"),
        FORMAT("7z\xbc\xaf", "a 7z archive"),
        FORMAT("\4\x22\x4d\x18", "compressed with LZ4"),
        FORMAT("\xff\xfe\0\0", "UTF-32 text"),
        FORMAT("\0\0\xfe\xff", "UTF-32 text"),
    };
    for (size_t i = 0; i < ET_COUNT(formats); i++)
        if (et_span_starts_with(content, (et_span){formats[i].magic, formats[i].length}))
            return formats[i].name;
    if (et_is_zip(content)) return zipped_format(content);
    if (content.length > 10 && ET_STARTS_WITH(content, "BZh") && !memcmp(content.text + 4, "1AY&SY", 6))
        return "compressed with bzip2";
    bool tar = content.length > 512 && !memcmp(content.text + 257, "ustar", 5) && !content.text[99];
    return tar ? "a tar archive" : NULL;
}

et_status et_refuse_other_formats(et_span content, const char *path, et_error *err) {
    if (ET_STARTS_WITH(content, "\x89PNG") || ET_STARTS_WITH(content, "\xff\xd8\xff"))
        return et_fail(err, ET_INVALID, "%s: this is %s image; give it the extension %s", path,
                       content.text[1] == 'P' ? "a PNG" : "a JPEG", content.text[1] == 'P' ? ".png" : ".jpg");
    const char *format = other_format(content);
    if (!format) return ET_OK;
    return et_fail(err, ET_INVALID, "%s: this is %s, which Etude does not read; save the table as CSV", path,
                   format);
}

static bool are_lines(const et_inputs *inputs, const et_reader_options *options) {
    bool named = options->format == ET_FORMAT_AUTO;
    for (uint32_t i = 0; named && i < inputs->count; i++) named = et_is_named_as_lines(inputs->items[i].path);
    return !inputs->items->is_listing && (named || options->format == ET_FORMAT_LINES);
}

uint64_t et_hash_of_names(const et_inputs *inputs, const et_reader_options *options, uint64_t seed) {
    bool lines = are_lines(inputs, options);
    for (uint32_t i = 0; i < inputs->count; i++) {
        et_span name = (lines ? et_name_of_lines : et_name_of_array)(inputs->items[i].path);
        seed = et_hash(name.text, name.length, seed + lines + 2 * inputs->items[i].is_listing);
    }
    return seed;
}

typedef struct {
    const et_reader_options *options;
    et_dictionary listed_missing;
    et_builder builder;
    et_arrays arrays;
    et_spool decoded;
    const char *kind; /* of the files so far */
} reading;

static et_status agree_on_kind(reading *work, const char *kind, et_error *err) {
    if (work->kind && strcmp(work->kind, kind) != 0)
        return et_fail(err, ET_INVALID,
                       "%s: this holds %s, and the files before it hold %s; a set has one format",
                       work->builder.draft->path, kind, work->kind);
    work->kind = kind;
    return ET_OK;
}

static et_status read_text(reading *work, et_span content, et_error *err) {
    et_draft *draft = work->builder.draft;
    const et_reader_options *options = work->options;
    ET_TRY(et_refuse_other_formats(content, draft->path, err));
    if (options->arrays || json_object_size(options->split_axis))
        et_remark(draft, "it is text, so the reader's options for arrays do not apply");
    ET_TRY(et_decode_text(&content, &work->decoded, options->encoding, draft, err));
    bool json = options->format == ET_FORMAT_AUTO ? et_is_json(content) : options->format == ET_FORMAT_JSON;
    ET_TRY(agree_on_kind(work, json ? "JSON" : "a text table", err));
    return json ? et_read_json(&work->builder, content, err)
                : et_read_csv(&work->builder, content, options, err);
}

static et_status read_file(reading *work, const et_input *input, et_error *err) {
    et_span content = input->content;
    if (input->is_listing) {
        ET_TRY(agree_on_kind(work, "images", err));
        return et_read_listing(&work->builder, content, err);
    }
    et_spool *unpacked;
    ET_TRY(et_arrays_storage(&work->arrays, &unpacked, err));
    ET_TRY(et_decompress(&content, unpacked, work->builder.draft->path, err));
    if (et_holds_array_file(content)) {
        ET_TRY(agree_on_kind(work, "arrays", err));
        return et_arrays_add_file(&work->arrays, content, err);
    }
    et_status status = read_text(work, content, err);
    et_spool_free(unpacked);
    et_spool_free(&work->decoded);
    return status;
}

static et_status read_files(reading *work, const et_inputs *inputs, et_error *err) {
    et_draft *draft = work->builder.draft;
    for (uint32_t i = 0; i < inputs->count; i++) {
        if (i) et_text_append(&draft->remarks, "", 1);
        draft->path = inputs->items[i].path;
        draft->first_rows[i] = draft->rows;
        ET_TRY(read_file(work, &inputs->items[i], err));
    }
    return work->kind && !strcmp(work->kind, "arrays") ? et_arrays_finish(&work->arrays, inputs->title, err)
                                                       : ET_OK;
}

static et_status read_all(reading *work, const et_inputs *inputs, et_error *err) {
    et_draft *draft = work->builder.draft;
    const json_t *listed = work->options->missing_values;
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *text = json_string_value(json_array_get(listed, i));
        if (text && et_dictionary_add(&work->listed_missing, et_span_of(text)) < 0)
            return et_fail_memory(err);
    }
    if (listed) work->builder.listed_missing = &work->listed_missing;
    ET_NEW(&draft->pool, draft->first_rows, inputs->count, err);
    draft->path = inputs->title;
    if (inputs->items->feed.run)
        ET_TRY(et_read_feed(&work->builder, &inputs->items->feed, work->options, err));
    else if (are_lines(inputs, work->options))
        ET_TRY(et_read_lines(&work->builder, inputs, work->options, err));
    else
        ET_TRY(read_files(work, inputs, err));
    ET_TRY(et_builder_finish(&work->builder, err));
    if (!draft->column_count) return et_fail(err, ET_INVALID, "%s: the file holds no table", inputs->title);
    et_text_append(&draft->remarks, "", 1);
    return draft->remarks.failed ? et_fail_memory(err) : ET_OK;
}

et_status et_read_inputs(et_draft *draft, const et_inputs *inputs, const et_reader_options *options,
                         et_error *err) {
    reading work = {.options = options,
                    .builder = {draft, .decimal_mark = options->decimal_mark},
                    .decoded = et_draft_spool(draft)};
    work.arrays = (et_arrays){.builder = &work.builder, .options = options};
    et_status status = read_all(&work, inputs, err);
    et_arrays_free(&work.arrays);
    et_builder_free(&work.builder);
    et_dictionary_free(&work.listed_missing);
    return status;
}
