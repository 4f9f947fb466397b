/* Tells an image's format by its content, since names often lie. */
#include "data/image/codec.h"

#include "data/reader.h"

static bool has_at(et_span file, size_t offset, const char *text) {
    return file.length >= offset + strlen(text) && !memcmp(file.text + offset, text, strlen(text));
}

static const char *other_format(et_span file) {
    static const struct {
        size_t offset;
        const char *magic, *name;
    } formats[] = {{0, "GIF8", "a GIF image"},
                   {0, "BM", "a BMP image"},
                   {0, "II*", "a TIFF image"},
                   {0, "MM", "a TIFF image"},
                   {8, "WEBP", "a WebP image"},
                   {4, "ftyp", "an HEIC or AVIF image"},
                   {128, "DICM", "a DICOM file"},
                   {0, "<", "a web page or XML"},
                   {0, "version https://git-lfs", "a Git LFS pointer"}};
    for (size_t i = 0; i < ET_COUNT(formats); i++)
        if (has_at(file, formats[i].offset, formats[i].magic)) return formats[i].name;
    return file.length ? "of an unknown format" : "empty";
}

et_status et_decode_picture(et_picture *out, et_span file, et_decoding how, et_bench *bench, et_error *err) {
    if (ET_STARTS_WITH(file, "\xff\xd8\xff")) return et_decode_jpeg(out, file, how, bench, err);
    if (ET_STARTS_WITH(file, "\x89PNG")) return et_decode_png(out, file, how, bench, err);
    return et_fail(err, ET_INVALID, "the file is %s; Etude reads JPEG and PNG", other_format(file));
}

bool et_ends_as_image(et_span tail) {
    return tail.length >= 8 && (has_at(tail, tail.length - 2, "\xff\xd9") ||
                                has_at(tail, tail.length - 8, "IEND\xae\x42\x60\x82"));
}

et_status et_check_pixel_count(uint32_t height, uint32_t width, et_error *err) {
    if ((uint64_t)height * width <= ET_MOST_PIXELS) return ET_OK;
    return et_fail(err, ET_INVALID, "it is %u wide and %u high, which is more than the limit of %d pixels",
                   width, height, ET_MOST_PIXELS);
}
