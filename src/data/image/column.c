#include "data/image/column.h"

#include "base/file.h"
#include "data/image_feature.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_FILE_MIB = 1024,
    TAIL_BYTES = 4096,
    MOST_COLOURS = 4,
    SHORTEST_SIDE = 8 /* of an array that is taken for an image unasked */
};

bool et_is_named_as_image(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && et_span_is_one_of(et_span_of(dot + 1), "jpg jpeg jpe jfif png");
}

et_picture et_picture_in_array(const et_column *column, uint32_t row) {
    et_sample sample = column->bytes ? ET_BYTES : ET_FLOATS;
    const char *all = column->bytes ? (const char *)column->bytes : (const char *)column->floats;
    const char *start = all + (size_t)row * column->width * sample;
    int first = (int)column->shape[0], second = (int)column->shape[1],
        third = column->rank > 2 ? (int)column->shape[2] : 1;
    if (first > MOST_COLOURS || third <= MOST_COLOURS)
        return et_picture_of(start, sample, first, second, third);
    et_picture planes = et_picture_of(start, sample, second, third, 1);
    planes.channels = first;
    planes.channel_step = second * planes.row_step;
    return planes;
}

static bool has_image_rank(const et_column *column) {
    return column->rank == 2 || column->rank == 3;
}

/* A matrix of floats may as well be a signal's steps and channels, which are seldom equal in number. */
static bool looks_like_pixels(const et_column *column) {
    if (!et_holds_arrays(column) || !has_image_rank(column)) return false;
    et_picture shape = et_picture_in_array(column, 0);
    return shape.channels <= MOST_COLOURS && ET_MIN(shape.height, shape.width) >= SHORTEST_SIDE &&
           (column->bytes || column->rank == 3 || shape.height == shape.width);
}

static bool has_size_of_other_image(const et_table *table, const et_column *matrices) {
    for (const et_column *other = table->columns; other < table->columns + table->column_count; other++) {
        if (other == matrices || !looks_like_pixels(other)) continue;
        et_picture shape = et_picture_in_array(other, 0);
        if (shape.height == (int)matrices->shape[0] && shape.width == (int)matrices->shape[1]) return true;
    }
    return false;
}

static bool starts_whole(const et_table *table, const et_column *column) {
    for (uint32_t i = 0; table->rows && i < column->width; i++)
        if (column->floats[i] != floorf(column->floats[i])) return false;
    return true;
}

bool et_holds_images(const et_table *table, const et_column *column, bool is_target) {
    if (is_target && column->kind == ET_COLUMN_FLOATS && column->rank == 2)
        return has_size_of_other_image(table, column) && starts_whole(table, column);
    if (et_holds_arrays(column)) return looks_like_pixels(column);
    /* A few files of other formats are then refused by name. */
    const et_levels *levels = &column->levels;
    uint32_t present = 0, named = 0;
    for (uint32_t level = 0; column->kind == ET_COLUMN_TEXT && level < ET_MIN(levels->count, 1000); level++) {
        present += !levels->missing[level];
        named += et_is_named_as_image(et_level_text(levels, level));
    }
    return named > present / 2;
}

et_status et_check_image_column(const et_table *table, const et_column *column, et_error *err) {
    et_vectors unused;
    if (et_holds_arrays(column) && has_image_rank(column))
        return et_table_vectors(table, column, 0, NULL, &unused, err);
    if (column->kind == ET_COLUMN_TEXT) return ET_OK;
    return et_fail(
        err, ET_INVALID,
        "%s: column '%s' holds no images: expected paths of files, or an array of [rows, height, width] "
        "or [rows, height, width, channels]",
        table->path, column->name);
}

/* A path is relative to the file that holds it or, failing that, to the current folder. */
static void find_file(et_path *out, et_image_cell cell) {
    const et_table_file *file = et_cell_file(cell.table, cell.column, cell.row);
    et_cell_buffer buffer;
    const char *name = et_cell_text(cell.column, cell.row, &buffer);
    snprintf(out->text, sizeof out->text, "%s%s", *name == '/' ? "" : file->folder, name);
    if (et_path_exists(out->text)) return;
    et_path from_windows = *out;
    for (char *at = from_windows.text; (at = strchr(at, '\\'));) *at = '/';
    if (et_path_exists(from_windows.text))
        *out = from_windows;
    else if (et_path_exists(name))
        snprintf(out->text, sizeof out->text, "%s", name);
}

void et_blame_image(et_image_cell cell, et_error *err) {
    if (!et_holds_arrays(cell.column)) {
        et_path path;
        find_file(&path, cell);
        et_error_prefix(err, "%s", path.text);
    }
    et_error cause = *err;
    et_cell_blame(cell.table, cell.column, cell.row, err, "%s", cause.message);
}

static et_status read_open_file(et_span *out, uint64_t *size, int fd, size_t most, et_bench *bench,
                                et_error *err) {
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0) return et_fail_errno(err, ET_INVALID, "open", "the image");
    if (!S_ISREG(info.st_mode)) return et_fail(err, ET_INVALID, "this is not an image file");
    if (info.st_size > (off_t)MOST_FILE_MIB << 20)
        return et_fail(err, ET_INVALID, "the file is larger than the limit of %d MiB", MOST_FILE_MIB);
    *size = (uint64_t)info.st_size;
    size_t wanted = ET_MIN(*size, most), have = 0;
    char *bytes;
    ET_ALLOC(bytes, et_room_for(&bench->file, wanted), err);
    for (ssize_t got = 1; got && have < wanted;) {
        got = pread(fd, bytes + have, wanted - have, (off_t)(*size - wanted + have));
        if (got < 0 && errno != EINTR) return et_fail_errno(err, ET_INVALID, "read", "the image");
        if (got > 0) have += (size_t)got;
    }
    *out = (et_span){bytes, have};
    return ET_OK;
}

/* The last `most` bytes. Mapping would cost more: each unmapping interrupts the cores that are training. */
static et_status read_file(et_span *out, uint64_t *size, et_image_cell cell, size_t most, et_bench *bench,
                           et_error *err) {
    et_path path;
    find_file(&path, cell);
    int fd = open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    et_status status = read_open_file(out, size, fd, most, bench, err);
    if (fd >= 0) close(fd);
    if (status == ET_INVALID) et_blame_image(cell, err);
    return status;
}

et_status et_read_picture(et_picture *out, et_image_cell cell, et_decoding how, et_bench *bench,
                          et_error *err) {
    if (et_holds_arrays(cell.column)) {
        *out = et_picture_in_array(cell.column, cell.row);
        return ET_OK;
    }
    et_span file;
    uint64_t size;
    ET_TRY(read_file(&file, &size, cell, SIZE_MAX, bench, err));
    et_status status = et_decode_picture(out, file, how, bench, err);
    if (status == ET_INVALID) et_blame_image(cell, err);
    return status;
}

et_status et_survey_file(uint64_t *hash, et_image_cell cell, et_bench *bench, et_error *err) {
    et_span tail;
    uint64_t size;
    et_picture unused;
    ET_TRY(read_file(&tail, &size, cell, TAIL_BYTES, bench, err));
    *hash = et_hash(tail.text, tail.length, size);
    return et_ends_as_image(tail)
               ? ET_OK
               : et_read_picture(&unused, cell, (et_decoding){.height = 1, .width = 1}, bench, err);
}
