/* The readers of data files, the prepared store, and the parsers of cells. */
#include "data/date.h"
#include "data/image/codec.h"
#include "data/image/resize.h"
#include "data/store.h"
#include "fuzz/fuzz.h"

#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

/* Whatever was accepted is valid UTF-8, and every view of it works or is refused. */
static void check_column(const et_table *table, const et_column *column) {
    et_error err = {""};
    et_pool pool = {0};
    for (uint32_t row = 0; row < table->rows; row++) {
        et_cell_buffer buffer;
        json_t *text = json_string(et_cell_text(column, row, &buffer));
        require(text);
        json_decref(text);
        if (column->numbers) require(!isnan(column->numbers[row]) == !et_cell_is_missing(column, row));
    }
    et_dictionary seen = {0};
    for (uint32_t level = 0; level < column->levels.count; level++)
        require(et_dictionary_add(&seen, et_span_of(et_level_text(&column->levels, level))) ==
                (int32_t)level);
    et_dictionary_free(&seen);
    const double *numbers;
    et_vectors vectors;
    accepted(et_table_numbers(table, column, &numbers, &err), &err);
    if (accepted(et_table_vectors(table, column, 0, &pool, &vectors, &err), &err))
        for (size_t i = 0; vectors.floats && i < (size_t)table->rows * vectors.width; i++)
            require(isfinite(vectors.floats[i]));
    et_pool_free(&pool);
}

/* A store is trusted once its checksums match, so any damage must fail them. `choice` says where. */
static void check_damage(int fd, et_digest key, uint64_t choice) {
    off_t at = (off_t)(choice / 4 % (uint64_t)lseek(fd, 0, SEEK_END));
    char byte;
    require(pread(fd, &byte, 1, at) == 1);
    require(choice % 4 ? pwrite(fd, &(char){(char)~byte}, 1, at) == 1 : ftruncate(fd, at) == 0);
    et_store store = {0};
    et_error err = {""};
    require(!accepted(et_store_map(&store, fd, key, &err), &err) ||
            !accepted(et_store_verify(&store, 1, &err), &err));
    et_store_close(&store);
}

static void read_files(et_input *files, uint32_t count, const et_reader_options *options) {
    et_inputs inputs = {.items = files, .count = count, .title = "data"};
    et_digest key = {"key"};
    et_error err = {""};
    int fd = memfd_create("store", 0);
    require(fd >= 0);
    if (accepted(et_store_build(fd, &key, &inputs, options, NULL, 1, &err), &err)) {
        et_store store = {0};
        require(et_store_map(&store, fd, key, &err) == ET_OK && et_store_verify(&store, 1, &err) == ET_OK);
        store.table.path = "data";
        store.table.files = (et_table_file[]){{"first", store.first_rows[0], ""},
                                              {"second", store.first_rows[count - 1], ""}};
        for (uint32_t i = 0; i < store.table.column_count; i++)
            check_column(&store.table, &store.table.columns[i]);
        et_store_close(&store);
        check_damage(fd, key, et_hash(files->content.text, files->content.length, 0));
    }
    close(fd);
}

/* The length varies the options, so that the bytes stay an ordinary file. */
void fuzz_table(et_span input) {
    static const char *const sections[] = {
        "{}", "{}", "{}", "{\"missing_values\": [\"1\", \"x\"], \"decimal\": \"comma\"}",
        "{\"header\": true, \"quoting\": false, \"split_axis\": {\"array\": 1, \"x\": 2}}"};
    json_t *section = json_loads(sections[input.length % ET_COUNT(sections)], 0, NULL);
    et_reader_options options;
    et_error err;
    require(section && et_reader_options_read(&options, section, &err) == ET_OK);
    et_input file = {"data", .content = input};
    read_files((et_input[]){file, file}, 1 + (input.length % 7 == 0), &options);
    json_decref(section);
}

void fuzz_lines(et_span input) {
    size_t half = input.length / 2;
    et_reader_options options;
    et_error err;
    require(et_reader_options_read(&options, NULL, &err) == ET_OK);
    read_files((et_input[]){{"a.en", .content = {input.text, half}},
                            {"a.de", .content = {input.text + half, input.length - half}}},
               2, &options);
}

/* The length varies the size that the picture is brought to. */
void fuzz_image(et_span input) {
    enum {
        MOST_PIXELS = 1 << 16, /* larger ones are only slower */
        SIDE = 7
    };
    int choice = (int)(input.length % 840);
    et_image_spec spec = {1 + choice % SIDE, 1 + choice % 5, 1 + choice % 4, .crops = choice % 3 == 0};
    et_decoding how = {.shape_only = true, .as_marks = choice % 8 > 5};
    et_bench bench = {0};
    et_picture picture;
    et_error err = {""};
    bool small = accepted(et_decode_picture(&picture, input, how, &bench, &err), &err) &&
                 picture.height * picture.width <= MOST_PIXELS;
    how = (et_decoding){false, how.as_marks, spec.height, spec.width};
    if (small && accepted(et_decode_picture(&picture, input, how, &bench, &err), &err)) {
        static uint32_t marks[MOST_PIXELS];
        float pixels[SIDE * SIDE * 4];
        et_picture_marks(&picture, picture.height - 1, true, marks);
        require(et_resize(&picture, &spec, pixels, &bench, &err) == ET_OK);
        for (size_t i = 0; i < et_image_values(&spec); i++)
            require(pixels[i] >= 0 && pixels[i] < ET_WHITE + 0.5);
    }
    et_bench_free(&bench);
}

/* The C library is the judge of numbers that it also reads. */
void fuzz_cell(et_span input) {
    char *text = copy_of(input), *end;
    double truth = strtod(text, &end), value;
    bool ordinary = input.length && end == text + input.length;
    uint32_t code;
    et_cell_buffer buffer;
    if (et_parse_plain(input, &value, &code))
        require(ordinary && value == truth && !strcmp(et_spell_plain(value, code, &buffer), text));
    if (et_parse_number(input, '.', &value) && ordinary) require(value == truth);
    if (et_parse_number(input, ',', &value)) require(!isnan(value));
    for (int day_first = 0; day_first < 2; day_first++)
        if (et_parse_date(text, day_first, &value)) require(isfinite(value));
    float values[4];
    for (size_t count = ET_MIN(et_parse_vector(text, values, 4), 4); count--;)
        require(isfinite(values[count]));
    et_text item = {0};
    for (const char *at = text; et_list_next(&at, &item);) require(at <= text + input.length);
    et_text_free(&item);
    et_parse_truth(text);
    et_lower_case(text);
    free(text);
}
