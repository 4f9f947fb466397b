#include "data/compression.h"

#include "data/reader.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
    STEP = 1 << 17
};

static et_status check_growth(uint64_t unpacked, size_t packed, const char *path, et_error *err) {
    if (unpacked <= ET_MAX((uint64_t)ET_FREE_INFLATION_MIB << 20, (uint64_t)packed * ET_MOST_INFLATION_RATIO))
        return ET_OK;
    return et_fail(err, ET_INVALID,
                   "%s: grows past the limit for a compressed file (%d MiB, or %d times its size if that is "
                   "more); decompress it first",
                   path, ET_FREE_INFLATION_MIB, ET_MOST_INFLATION_RATIO);
}

static et_status refuse_damage(const char *path, const char *format, et_error *err) {
    return et_fail(err, ET_INVALID, "%s: the %s data is damaged or cut short", path, format);
}

/* `stated_size` is NULL for gzip, which may have many members. */
static et_status inflate_members(z_stream *stream, et_span packed, const uint64_t *stated_size, et_spool *out,
                                 const char *path, et_error *err) {
    Bytef buffer[STEP];
    for (et_span rest = packed;;) {
        uInt offered = (uInt)ET_MIN(rest.length, UINT_MAX);
        stream->next_in = (const Bytef *)rest.text;
        stream->avail_in = offered;
        stream->next_out = buffer;
        stream->avail_out = STEP;
        int result = inflate(stream, Z_NO_FLUSH);
        rest = (et_span){(const char *)stream->next_in, rest.length - (offered - stream->avail_in)};
        ET_TRY(et_spool_append(out, buffer, STEP - stream->avail_out, err));
        if (!stated_size) ET_TRY(check_growth(out->size, packed.length, path, err));
        if (result == Z_STREAM_END) {
            if (stated_size || !rest.length || !*rest.text) return ET_OK; /* tapes pad with zeros */
            result = inflateReset(stream);
        }
        if (result == Z_MEM_ERROR) return et_fail_memory(err);
        if (result != Z_OK || (stated_size && out->size > *stated_size))
            return refuse_damage(path, stated_size ? "zip" : "gzip", err);
    }
}

static et_status inflate_all(et_span packed, const uint64_t *stated_size, et_spool *out, const char *path,
                             et_error *err) {
    z_stream stream = {0};
    if (inflateInit2(&stream, stated_size ? -MAX_WBITS : 16 + MAX_WBITS) != Z_OK) return et_fail_memory(err);
    et_status status = inflate_members(&stream, packed, stated_size, out, path, err);
    inflateEnd(&stream);
    return status;
}

static et_status unpack_frames(ZSTD_DStream *stream, et_span packed, et_spool *out, const char *path,
                               et_error *err) {
    char buffer[STEP];
    for (ZSTD_inBuffer in = {packed.text, packed.length, 0};;) {
        ZSTD_outBuffer step = {buffer, STEP, 0};
        size_t result = ZSTD_decompressStream(stream, &step, &in);
        if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) return et_fail_memory(err);
        if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge)
            return et_fail(err, ET_INVALID,
                           "%s: its zstd window is over the limit of 128 MiB; decompress it first", path);
        if (ZSTD_isError(result)) return refuse_damage(path, "zstd", err);
        ET_TRY(et_spool_append(out, buffer, step.pos, err));
        ET_TRY(check_growth(out->size, packed.length, path, err));
        if (in.pos == in.size && !result) return ET_OK;
        if (in.pos == in.size && step.pos < STEP) return refuse_damage(path, "zstd", err);
    }
}

et_status et_decompress(et_span *content, et_spool *storage, const char *path, et_error *err) {
    if (ET_STARTS_WITH(*content, "\x1f\x8b")) {
        ET_TRY(inflate_all(*content, NULL, storage, path, err));
    } else if (ET_STARTS_WITH(*content, "\x28\xb5\x2f\xfd") || ET_STARTS_WITH(*content, "P*M\x18")) {
        ZSTD_DStream *stream;
        ET_ALLOC(stream, ZSTD_createDStream(), err);
        et_status status = unpack_frames(stream, *content, storage, path, err);
        ZSTD_freeDStream(stream);
        ET_TRY(status);
    } else {
        return ET_OK;
    }
    return et_spool_read(storage, content, err);
}

/* Sizes of the fixed parts of zip's records. */
enum {
    LOCAL_HEADER = 30,
    DIRECTORY_ENTRY = 46,
    END_RECORD = 22,
    ZIP64_LOCATOR = 20,
    ZIP64_END_RECORD = 56
};

static uint64_t field(et_span record, size_t offset, size_t size) {
    uint64_t value = 0;
    while (size--) value = value << 8 | (unsigned char)record.text[offset + size];
    return value;
}

/* Empty if it does not lie within. */
static et_span part(et_span whole, uint64_t offset, uint64_t length) {
    bool within = offset <= whole.length && length <= whole.length - offset;
    return within ? (et_span){whole.text + offset, length} : (et_span){whole.text, 0};
}

bool et_is_zip(et_span content) {
    return ET_STARTS_WITH(content, "PK\3\4");
}

et_status et_zip_open(et_zip *zip, et_span archive, const char *path, et_error *err) {
    for (size_t back = END_RECORD; back <= ET_MIN(archive.length, END_RECORD + UINT16_MAX); back++) {
        et_span end = part(archive, archive.length - back, END_RECORD);
        if (!ET_STARTS_WITH(end, "PK\5\6")) continue;
        et_span directory = part(archive, field(end, 16, 4), field(end, 12, 4));
        et_span locator = part(archive, archive.length - back - ZIP64_LOCATOR, ZIP64_LOCATOR);
        if (ET_STARTS_WITH(locator, "PK\6\7")) {
            end = part(archive, field(locator, 8, 8), ZIP64_END_RECORD);
            if (ET_STARTS_WITH(end, "PK\6\6"))
                directory = part(archive, field(end, 48, 8), field(end, 40, 8));
        }
        *zip = (et_zip){archive, directory, 0, path};
        if (directory.length) return ET_OK;
    }
    return refuse_damage(path, "zip", err);
}

/* Each of the three that is too large for its own field follows, in order, in the extra field numbered 1. */
static void widen(et_span extras, uint64_t values[3]) {
    while (extras.length >= 4) {
        et_span extra = part(extras, 4, field(extras, 2, 2));
        for (size_t i = 0, at = 0; field(extras, 0, 2) == 1 && i < 3 && at + 8 <= extra.length; i++) {
            if (values[i] != UINT32_MAX) continue;
            values[i] = field(extra, at, 8);
            at += 8;
        }
        extras = part(extras, 4 + extra.length, extras.length - 4 - extra.length);
    }
}

et_status et_zip_next(et_zip *zip, et_zip_member *out, et_error *err) {
    *out = (et_zip_member){0};
    et_span rest = zip->directory;
    if (!rest.length) return ET_OK;
    if (rest.length < DIRECTORY_ENTRY || !ET_STARTS_WITH(rest, "PK\1\2"))
        return refuse_damage(zip->path, "zip", err);
    uint64_t name = field(rest, 28, 2), extras = field(rest, 30, 2);
    uint64_t length = DIRECTORY_ENTRY + name + extras + field(rest, 32, 2);
    uint64_t values[] = {field(rest, 24, 4), field(rest, 20, 4),
                         field(rest, 42, 4)}; /* size, packed, offset */
    widen(part(rest, DIRECTORY_ENTRY + name, extras), values);
    et_span local = part(zip->archive, values[2], LOCAL_HEADER);
    if (length > rest.length || !et_is_zip(local)) return refuse_damage(zip->path, "zip", err);
    uint64_t start = values[2] + LOCAL_HEADER + field(local, 26, 2) + field(local, 28, 2);
    *out = (et_zip_member){part(rest, DIRECTORY_ENTRY, name), part(zip->archive, start, values[1]), values[0],
                           (uint32_t)field(rest, 10, 2), (uint32_t)field(rest, 16, 4)};
    zip->directory = part(rest, length, rest.length - length);
    return ET_OK;
}

et_status et_zip_unpack(et_zip *zip, const et_zip_member *member, et_span *content, et_spool *storage,
                        et_error *err) {
    ET_TRY(check_growth(member->size, zip->archive.length, zip->path, err));
    ET_TRY(check_growth(zip->unpacked += member->size, zip->archive.length, zip->path, err));
    *content = member->packed;
    if (member->method == Z_DEFLATED) {
        ET_TRY(inflate_all(member->packed, &member->size, storage, zip->path, err));
        ET_TRY(et_spool_read(storage, content, err));
    } else if (member->method) {
        return et_fail(err, ET_INVALID, "%s: of zip's methods only deflate is read; save it with numpy.savez",
                       zip->path);
    }
    bool whole = content->length == member->size &&
                 crc32_z(0, (const Bytef *)content->text, content->length) == member->checksum;
    return whole ? ET_OK : refuse_damage(zip->path, "zip", err);
}
