#include "data/image/codec.h"
#include "data/reader.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

enum {
    MOST_SCANS = 200, /* each passes over the whole image, and encoders write about ten */
    EXIF_MARKER = JPEG_APP0 + 1
};

typedef struct {
    struct jpeg_decompress_struct info;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    et_error *err;
} decoder;

static void give_up(j_common_ptr info) {
    decoder *self = info->client_data;
    char cause[JMSG_LENGTH_MAX];
    info->err->format_message(info, cause);
    et_error_set(self->err, "the JPEG image cannot be read: %s", cause);
    longjmp(self->escape, 1);
}

/* The library would make up the pixels that it lacks, and only warn. Other warnings are of harmless oddities.
 */
static void heed_warning(j_common_ptr info, int level) {
    int code = info->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
                      code == JWRN_MUST_RESYNC || code == JWRN_BOGUS_PROGRESSION))
        give_up(info);
}

static void limit_scans(j_common_ptr info) {
    decoder *self = info->client_data;
    if (self->info.input_scan_number <= MOST_SCANS) return;
    et_error_set(self->err, "the JPEG image has more than the limit of %d scans", MOST_SCANS);
    longjmp(self->escape, 1);
}

/* 0 past the end. */
static uint32_t tiff_number(et_span tiff, size_t at, size_t bytes) {
    uint32_t number = 0;
    for (size_t i = 0; at + bytes <= tiff.length && i < bytes; i++)
        number = number << 8 | (uint8_t)tiff.text[at + (*tiff.text == 'M' ? i : bytes - 1 - i)];
    return number;
}

/* EXIF's number from 1 to 8, of which the last four exchange rows and columns. */
static uint32_t orientation_of(const struct jpeg_decompress_struct *info) {
    enum {
        HEADER = 6,
        ENTRY = 12,
        ORIENTATION_TAG = 0x112
    };
    for (jpeg_saved_marker_ptr marker = info->marker_list; marker; marker = marker->next) {
        et_span exif = {(const char *)marker->data, marker->data_length};
        if (!ET_STARTS_WITH(exif, "Exif\0\0")) continue;
        et_span tiff = {exif.text + HEADER, exif.length - HEADER};
        size_t directory = tiff_number(tiff, 4, 4), count = tiff_number(tiff, directory, 2);
        for (size_t entry = directory + 2; count--; entry += ENTRY) {
            uint32_t value = tiff_number(tiff, entry + 8, 2);
            if (tiff_number(tiff, entry, 2) == ORIENTATION_TAG && value >= 1 && value <= 8) return value;
        }
    }
    return 1;
}

static et_picture upright(et_picture stored, uint32_t orientation) {
    et_picture view = stored;
    if (orientation > 4) {
        view.height = stored.width, view.row_step = stored.pixel_step;
        view.width = stored.height, view.pixel_step = stored.row_step;
    }
    if (!view.start) return view;
    if (orientation % 4 >= 2) {
        view.start += (view.width - 1) * view.pixel_step;
        view.pixel_step = -view.pixel_step;
    }
    if ((orientation - 1) % 4 >= 2) {
        view.start += (view.height - 1) * view.row_step;
        view.row_step = -view.row_step;
    }
    return view;
}

/* In place. Adobe's files hold the inks inverted. */
static void inks_to_colours(uint8_t *pixels, size_t count, bool inverted) {
    unsigned flip = inverted ? 0 : UINT8_MAX;
    for (size_t i = 0; i < count; i++) {
        unsigned light = pixels[4 * i + 3] ^ flip;
        for (size_t c = 0; c < 3; c++)
            pixels[3 * i + c] = (uint8_t)(((pixels[4 * i + c] ^ flip) * light + UINT8_MAX / 2) / UINT8_MAX);
    }
}

static et_status decode(decoder *self, et_picture *out, et_span file, et_decoding how, et_bench *bench) {
    struct jpeg_decompress_struct *info = &self->info;
    jpeg_create_decompress(info);
    info->progress = &self->progress;
    jpeg_mem_src(info, (const unsigned char *)file.text, file.length);
    jpeg_save_markers(info, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(info, TRUE);
    ET_TRY(et_check_pixel_count(info->image_height, info->image_width, self->err));
    if (info->out_color_space == JCS_UNKNOWN)
        return et_fail(self->err, ET_INVALID, "the JPEG image has %d channels of no known colour space",
                       info->num_components);
    uint32_t orientation = orientation_of(info);
    unsigned height = (unsigned)(orientation > 4 ? how.width : how.height),
             width = (unsigned)(orientation > 4 ? how.height : how.width);
    /* Leaving out the finest frequencies is a good filter, and saves most of the work. */
    info->scale_num = info->scale_denom = 1;
    while (height && info->scale_denom < DCTSIZE && info->image_height >= 2 * info->scale_denom * height &&
           info->image_width >= 2 * info->scale_denom * width)
        info->scale_denom *= 2;
    jpeg_calc_output_dimensions(info);

    uint8_t *pixels = NULL;
    if (!how.shape_only) {
        size_t row_bytes = (size_t)info->output_width * (size_t)info->output_components;
        ET_ALLOC(pixels, et_room_for(&bench->decoded, info->output_height * row_bytes), self->err);
        jpeg_start_decompress(info);
        while (info->output_scanline < info->output_height)
            jpeg_read_scanlines(info, &(JSAMPROW){pixels + info->output_scanline * row_bytes}, 1);
        if (info->out_color_space == JCS_CMYK)
            inks_to_colours(pixels, (size_t)info->output_height * info->output_width, info->saw_Adobe_marker);
    }
    *out = upright(et_picture_of(pixels, ET_BYTES, (int)info->output_height, (int)info->output_width,
                                 ET_MIN(info->output_components, 3)),
                   orientation);
    out->lossy = true;
    return ET_OK;
}

static et_status decode_or_escape(decoder *self, et_picture *out, et_span file, et_decoding how,
                                  et_bench *bench) {
    if (setjmp(self->escape))
        return self->errors.msg_code == JERR_OUT_OF_MEMORY ? et_fail_memory(self->err) : ET_INVALID;
    return decode(self, out, file, how, bench);
}

et_status et_decode_jpeg(et_picture *out, et_span file, et_decoding how, et_bench *bench, et_error *err) {
    decoder self = {.info.client_data = &self, .progress.progress_monitor = limit_scans, .err = err};
    self.info.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = give_up;
    self.errors.emit_message = heed_warning;
    et_status status = decode_or_escape(&self, out, file, how, bench);
    jpeg_destroy_decompress(&self.info);
    return status;
}
