/* JPEG and PNG. A message gives the cause, and the caller adds the file's name. */
#ifndef ET_DATA_IMAGE_CODEC_H
#define ET_DATA_IMAGE_CODEC_H

#include "data/cell.h"
#include "data/image/picture.h"

typedef struct {
    bool shape_only;   /* the picture gets no samples */
    bool as_marks;     /* indices and small numbers stay as they are */
    int height, width; /* if set, the picture may come smaller than the file's, but no smaller than this */
} et_decoding;

/* The picture is upright, and lies in the bench. */
et_status et_decode_picture(et_picture *out, et_span file, et_decoding how, et_bench *bench, et_error *err);
/* Whether the last bytes of a file are those that close an image. */
bool et_ends_as_image(et_span tail);

/* The picture is contiguous: grey bytes or words, or red, green and blue bytes. */
et_status et_write_png(const et_picture *picture, const char *path, et_error *err);

/* For codec.c and the decoders. */
et_status et_decode_jpeg(et_picture *out, et_span file, et_decoding how, et_bench *bench, et_error *err);
et_status et_decode_png(et_picture *out, et_span file, et_decoding how, et_bench *bench, et_error *err);
et_status et_check_pixel_count(uint32_t height, uint32_t width, et_error *err);

#endif
