#include "base/file.h"
#include "data/image/codec.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    png_structp png;
    png_infop info;
    et_span rest;
    et_error *err;
} decoder;

static void give_up(png_structp png, const char *cause) {
    et_error_set(png_get_error_ptr(png), "the PNG image cannot be read: %s", cause);
    png_longjmp(png, 1);
}

static void pass_over(png_structp png, const char *warning) {
    (void)png, (void)warning;
}

static void take_bytes(png_structp png, png_bytep out, size_t count) {
    et_span *rest = png_get_io_ptr(png);
    if (count > rest->length) png_error(png, "the file is cut short");
    memcpy(out, rest->text, count);
    *rest = (et_span){rest->text + count, rest->length - count};
}

static const uint32_t *read_palette(const decoder *self, et_bench *bench) {
    png_colorp colours;
    int count = 0;
    if (png_get_color_type(self->png, self->info) != PNG_COLOR_TYPE_PALETTE) return NULL;
    png_get_PLTE(self->png, self->info, &colours, &count);
    for (int i = 0; i < (int)ET_COUNT(bench->palette); i++)
        bench->palette[i] =
            i < count ? et_mark_of_colour(colours[i].red, colours[i].green, colours[i].blue) : 0;
    return bench->palette;
}

static et_status decode(decoder *self, et_picture *out, et_decoding how, et_bench *bench) {
    png_structp png = self->png;
    png_set_read_fn(png, &self->rest, take_bytes);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1); /* texts and profiles */
    png_read_info(png, self->info);
    uint32_t height = png_get_image_height(png, self->info), width = png_get_image_width(png, self->info);
    ET_TRY(et_check_pixel_count(height, width, self->err));
    const uint32_t *palette = how.as_marks ? read_palette(self, bench) : NULL;
    (how.as_marks ? png_set_packing : png_set_expand)(png);
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, self->info);

    uint8_t *pixels = NULL;
    if (!how.shape_only) {
        size_t row_bytes = png_get_rowbytes(png, self->info);
        ET_ALLOC(pixels, et_room_for(&bench->decoded, height * row_bytes), self->err);
        while (passes--)
            for (size_t y = 0; y < height; y++) png_read_row(png, pixels + y * row_bytes, NULL);
        png_read_end(png, NULL);
    }
    *out = et_picture_of(pixels, png_get_bit_depth(png, self->info) > 8 ? ET_WORDS : ET_BYTES, (int)height,
                         (int)width, png_get_channels(png, self->info));
    out->palette = palette;
    return ET_OK;
}

static et_status decode_or_escape(decoder *self, et_picture *out, et_decoding how, et_bench *bench) {
    if (setjmp(png_jmpbuf(self->png))) return ET_INVALID;
    return decode(self, out, how, bench);
}

et_status et_decode_png(et_picture *out, et_span file, et_decoding how, et_bench *bench, et_error *err) {
    decoder self = {png_create_read_struct(PNG_LIBPNG_VER_STRING, err, give_up, pass_over), .rest = file,
                    .err = err};
    self.info = png_create_info_struct(self.png);
    et_status status = self.info ? decode_or_escape(&self, out, how, bench) : et_fail_memory(err);
    png_destroy_read_struct(&self.png, &self.info, NULL);
    return status;
}

et_status et_write_png(const et_picture *picture, const char *path, et_error *err) {
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (uint32_t)picture->width,
                       .height = (uint32_t)picture->height,
                       .format = (picture->channels == 3 ? PNG_FORMAT_FLAG_COLOR : 0) |
                                 (picture->sample == ET_WORDS ? PNG_FORMAT_FLAG_LINEAR : 0)};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    void *file;
    ET_ALLOC(file, malloc(size), err);
    et_status status = png_image_write_to_memory(&image, file, &size, 0, picture->start, 0, NULL)
                           ? et_write_file(path, file, size, err)
                           : et_fail(err, ET_FAILED, "cannot write %s: %s", path, image.message);
    free(file);
    return status;
}
