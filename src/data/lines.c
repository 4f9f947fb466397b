/* Reads line-aligned text files: each is a column, and line N of each is row N. */
#include "data/compression.h"
#include "data/decode.h"
#include "data/unicode.h"

enum {
    CHUNK_BYTES = 1 << 20
};

typedef struct {
    const char *path;
    et_span rest;
    char line_end;
    et_spool unpacked, decoded;
} line_file;

bool et_is_named_as_lines(const char *path) {
    return et_span_is_one_of(
        et_split_file_name(path).extension,
        "src tgt trg source target ar bg bn ca cs da de el en es et fa fi fr he hi hr hu id "
        "it ja ko lt lv nl no pl pt ro ru sk sl sr sv sw ta th tr uk ur vi zh");
}

et_span et_name_of_lines(const char *path) {
    et_file_name name = et_split_file_name(path);
    return !name.extension.length || et_span_is_one_of(name.extension, "txt") ? name.stem : name.extension;
}

static et_status open_file(et_draft *draft, line_file *file, const et_input *input,
                           const et_reader_options *options, et_error *err) {
    *file = (line_file){input->path, input->content, .unpacked = et_draft_spool(draft),
                        .decoded = et_draft_spool(draft)};
    draft->path = input->path;
    ET_TRY(et_decompress(&file->rest, &file->unpacked, file->path, err));
    ET_TRY(et_refuse_other_formats(file->rest, file->path, err));
    ET_TRY(et_decode_text(&file->rest, &file->decoded, options->encoding, draft, err));
    file->line_end = memchr(file->rest.text, '\n', file->rest.length) ? '\n' : '\r';
    uint32_t position, known = draft->column_count;
    et_span written = et_name_of_lines(file->path);
    char *name;
    ET_ALLOC(name, et_pool_printf(&draft->pool, "%.*s", (int)written.length, written.text), err);
    et_mend_utf8(name);
    ET_TRY(et_draft_column(draft, et_span_of(name), &position, err));
    if (position == known) return ET_OK;
    return et_fail(err, ET_INVALID, "%s: a second file for the column '%s'; name one file for each column",
                   file->path, name);
}

static et_span take_line(line_file *file) {
    const char *end = memchr(file->rest.text, file->line_end, file->rest.length);
    et_span line = {file->rest.text, end ? (size_t)(end - file->rest.text) : file->rest.length};
    size_t taken = line.length + (end != NULL);
    file->rest = (et_span){line.text + taken, file->rest.length - taken};
    while (line.length && line.text[line.length - 1] == '\r') line.length--;
    return et_trim(line);
}

/* The number of the last line that is not blank, and of the last of all. */
static void count_lines(line_file file, uint64_t *filled, uint64_t *all) {
    for (*filled = *all = 0; file.rest.length;) {
        ++*all;
        if (take_line(&file).length) *filled = *all;
    }
}

static et_status count_rows(const line_file *files, uint32_t count, uint64_t *rows, et_error *err) {
    uint64_t fewest = UINT64_MAX;
    const line_file *longest = files, *shortest = files;
    *rows = 0;
    for (const line_file *file = files; file < files + count; file++) {
        uint64_t filled, all;
        count_lines(*file, &filled, &all);
        if (filled > *rows) *rows = filled, longest = file;
        if (all < fewest) fewest = all, shortest = file;
    }
    if (fewest >= *rows) return ET_OK;
    return et_fail(err, ET_INVALID,
                   "%s has %llu lines and %s has %llu; files that are columns must align line by line",
                   longest->path, (unsigned long long)*rows, shortest->path, (unsigned long long)fewest);
}

static et_status read_rows(et_builder *builder, line_file *files, uint32_t count, et_chunk *chunk,
                           et_error *err) {
    uint64_t rows, bytes = 0;
    ET_TRY(count_rows(files, count, &rows, err));
    for (uint64_t line = 1; line <= rows; line++) {
        ET_TRY(et_chunk_widen(chunk, count, err));
        for (uint32_t i = 0; i < count; i++) {
            et_span cell = take_line(&files[i]);
            if (cell.length > (size_t)ET_MOST_CELL_MIB << 20)
                return et_fail(err, ET_INVALID, "%s:%u: a line is longer than the limit of %d MiB",
                               files[i].path, (uint32_t)line, ET_MOST_CELL_MIB);
            chunk->columns[i].column = i;
            et_piece_add(&chunk->columns[i].piece, cell, builder->listed_missing);
            bytes += cell.length + 1;
        }
        et_chunk_end_row(chunk, (uint32_t)line);
        if (bytes < CHUNK_BYTES && line < rows) continue;
        ET_TRY(et_builder_add(builder, chunk, err));
        bytes = 0;
    }
    return ET_OK;
}

et_status et_read_lines(et_builder *builder, const et_inputs *inputs, const et_reader_options *options,
                        et_error *err) {
    et_draft *draft = builder->draft;
    line_file *files;
    ET_NEW(&draft->pool, files, inputs->count, err);
    draft->has_header = draft->side_by_side = builder->has_lines = true;
    et_status status = ET_OK;
    for (uint32_t i = 0; status == ET_OK && i < inputs->count; i++) {
        if (i) et_text_append(&draft->remarks, "", 1);
        status = open_file(draft, &files[i], &inputs->items[i], options, err);
        if (status == ET_OK && options->format == ET_FORMAT_AUTO)
            et_remark(draft, "each line is a cell of the column '%.60s'",
                      et_dictionary_text(&draft->names, i).text);
    }
    et_chunk chunk = {0};
    if (status == ET_OK) status = read_rows(builder, files, inputs->count, &chunk, err);
    et_chunk_free(&chunk);
    for (uint32_t i = 0; i < inputs->count; i++) {
        et_spool_free(&files[i].unpacked);
        et_spool_free(&files[i].decoded);
    }
    return status;
}
