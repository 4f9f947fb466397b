#include "data/decode.h"

#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#define STARTS_WITH(span, literal) starts_with(span, literal, sizeof(literal) - 1)

static bool starts_with(et_span span, const char *prefix, size_t length) {
    return span.length >= length && !memcmp(span.text, prefix, length);
}

static bool is_gzip(et_span content) {
    return STARTS_WITH(content, "\x1f\x8b");
}

/* A gzip file ends with the size of its last member, modulo 4 GiB. */
static size_t stated_size(et_span content) {
    size_t size = 0;
    for (size_t i = 1; i <= 4 && i <= content.length; i++)
        size = size << 8 | (unsigned char)content.text[content.length - i];
    return size;
}

static et_status enlarge(et_text *out, et_span packed, const char *path, et_error *err) {
    size_t limit = ET_MAX((size_t)ET_FREE_INFLATION_MIB << 20, packed.length * ET_MOST_INFLATION_RATIO);
    if (out->length > limit)
        return et_fail(
            err, ET_INVALID,
            "%s: grows past the limit for a compressed file (%d MiB, or %d times its size if that is "
            "more); decompress it first",
            path, ET_FREE_INFLATION_MIB, ET_MOST_INFLATION_RATIO);
    size_t capacity = ET_MIN(limit, ET_MAX(2 * out->capacity + 4096, stated_size(packed))) + 1;
    char *larger = realloc(out->data, capacity);
    if (!larger) return et_fail_memory(err);
    out->data = larger;
    out->capacity = capacity;
    return ET_OK;
}

static et_status inflate_members(z_stream *stream, et_span packed, et_text *out, const char *path,
                                 et_error *err) {
    for (et_span rest = packed;;) {
        if (out->length == out->capacity) ET_TRY(enlarge(out, packed, path, err));
        uInt offered = (uInt)ET_MIN(rest.length, UINT_MAX);
        uInt room = (uInt)ET_MIN(out->capacity - out->length, UINT_MAX);
        stream->next_in = (const Bytef *)rest.text;
        stream->avail_in = offered;
        stream->next_out = (Bytef *)out->data + out->length;
        stream->avail_out = room;
        int result = inflate(stream, Z_NO_FLUSH);
        rest = (et_span){(const char *)stream->next_in, rest.length - (offered - stream->avail_in)};
        out->length += room - stream->avail_out;
        if (result == Z_STREAM_END) {
            if (!rest.length || !*rest.text) return ET_OK; /* tapes pad with zeros */
            result = inflateReset(stream);
        }
        if (result == Z_MEM_ERROR) return et_fail_memory(err);
        if (result != Z_OK)
            return et_fail(err, ET_INVALID, "%s: the gzip data is damaged or cut short", path);
    }
}

et_status et_decompress(et_span *content, et_text *storage, const char *path, et_error *err) {
    if (!is_gzip(*content)) return ET_OK;
    z_stream stream = {0};
    if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK) return et_fail_memory(err);
    et_status status = inflate_members(&stream, *content, storage, path, err);
    inflateEnd(&stream);
    *content = (et_span){storage->data, storage->length};
    return status;
}

/* JSON opens an object with a key, or a list with an object or a list; a header such as "[mm],x" does not. */
static bool is_json(et_span text) {
    char first[2] = {0};
    for (size_t i = 0, found = 0; i < text.length && found < 2; i++)
        if (!strchr(" \t\r\n", text.text[i])) first[found++] = text.text[i];
    return (first[0] == '{' && first[1] == '"') || (first[0] == '[' && (first[1] == '{' || first[1] == '['));
}

static const char *binary_format(et_span content) {
    if (STARTS_WITH(content, "PAR1\x15")) return "a Parquet file";
    if (STARTS_WITH(content, "ARROW1\0")) return "an Arrow or Feather file";
    if (STARTS_WITH(content, "PK\3\4"))
        return memmem(content.text, content.length, "xl/workbook", 11) ? "an Excel workbook (xlsx)"
                                                                       : "a zip archive";
    if (STARTS_WITH(content, "\xd0\xcf\x11\xe0")) return "an Excel workbook (xls)";
    if (STARTS_WITH(content, "\x93NUMPY")) return "a NumPy array (npy)";
    if (STARTS_WITH(content, "\x89HDF")) return "an HDF5 file";
    if (STARTS_WITH(content, "SQLite format 3\0")) return "an SQLite database";
    if (STARTS_WITH(content, "\x28\xb5\x2f\xfd")) return "compressed with zstd";
    if (STARTS_WITH(content, "\3757zXZ")) return "compressed with xz";
    if (content.length > 10 && STARTS_WITH(content, "BZh") && !memcmp(content.text + 4, "1AY&SY", 6))
        return "compressed with bzip2";
    if (content.length > 512 && !memcmp(content.text + 257, "ustar", 5) && !content.text[99])
        return "a tar archive";
    return STARTS_WITH(content, "\xff\xfe\0\0") || STARTS_WITH(content, "\0\0\xfe\xff") ? "UTF-32 text"
                                                                                        : NULL;
}

static et_status refuse_format(const char *path, const char *format, et_error *err) {
    return et_fail(err, ET_INVALID, "%s: this is %s, which Etude does not read; save the table as CSV", path,
                   format);
}

static void append_character(et_text *out, uint32_t c) {
    int extra = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    char bytes[4];
    for (int i = extra; i > 0; i--, c >>= 6) bytes[i] = (char)(0x80 | (c & 63));
    bytes[0] = (char)("\0\xc0\xe0\xf0"[extra] | c);
    et_text_append(out, bytes, (size_t)extra + 1);
}

/* The length of the UTF-8 sequence that starts with this byte over 127, or 0 if it is not valid. */
static size_t sequence_length(const unsigned char *at, size_t available) {
    size_t length = at[0] < 0xc2 ? 0 : at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : at[0] < 0xf5 ? 4 : 0;
    if (!length || length > available) return 0;
    for (size_t i = 1; i < length; i++)
        if ((at[i] & 0xc0) != 0x80) return 0;
    bool overlong = (at[0] == 0xe0 && at[1] < 0xa0) || (at[0] == 0xf0 && at[1] < 0x90);
    bool no_character = (at[0] == 0xed && at[1] > 0x9f) || (at[0] == 0xf4 && at[1] > 0x8f);
    return overlong || no_character ? 0 : length;
}

static size_t valid_utf8_prefix(const char *text, size_t size) {
    const unsigned char *bytes = (const unsigned char *)text;
    size_t at = 0;
    while (at < size) {
        uint64_t word = UINT64_MAX;
        if (size - at >= sizeof word) memcpy(&word, bytes + at, sizeof word);
        size_t step = !(word & 0x8080808080808080U) ? sizeof word
                      : bytes[at] < 0x80            ? 1
                                                    : sequence_length(bytes + at, size - at);
        if (!step) break;
        at += step;
    }
    return at;
}

/* With `keep_utf8`, only the bytes that are not valid UTF-8 are converted: files get pasted together. */
static void convert_windows_1252(et_span in, bool keep_utf8, et_text *out) {
    static const uint16_t from_128[32] = {0x20ac, 0x81,   0x201a, 0x192,  0x201e, 0x2026, 0x2020, 0x2021,
                                          0x2c6,  0x2030, 0x160,  0x2039, 0x152,  0x8d,   0x17d,  0x8f,
                                          0x90,   0x2018, 0x2019, 0x201c, 0x201d, 0x2022, 0x2013, 0x2014,
                                          0x2dc,  0x2122, 0x161,  0x203a, 0x153,  0x9d,   0x17e,  0x178};
    for (size_t at = 0; at < in.length;) {
        size_t valid = keep_utf8 ? valid_utf8_prefix(in.text + at, in.length - at) : 0;
        et_text_append(out, in.text + at, valid);
        at += valid;
        if (at == in.length) break;
        unsigned char byte = (unsigned char)in.text[at++];
        append_character(out, byte >= 128 && byte < 160 ? from_128[byte - 128] : byte);
    }
}

static uint32_t utf16_unit(const char *at, bool big_endian) {
    return (uint32_t)(unsigned char)at[!big_endian] << 8 | (unsigned char)at[big_endian];
}

static bool convert_utf16(et_span in, bool big_endian, et_text *out) {
    for (size_t at = 0; at + 1 < in.length; at += 2) {
        uint32_t c = utf16_unit(in.text + at, big_endian);
        if (c >= 0xd800 && c < 0xe000) {
            at += 2;
            uint32_t low = at + 1 < in.length ? utf16_unit(in.text + at, big_endian) : 0;
            if (c >= 0xdc00 || low < 0xdc00 || low >= 0xe000) return false;
            c = 0x10000 + ((c - 0xd800) << 10) + (low - 0xdc00);
        }
        append_character(out, c);
    }
    return in.length % 2 == 0;
}

/* UTF-16 without a byte-order mark shows in the zero half of each ASCII character. */
static et_encoding detect_wide_encoding(et_span content) {
    if (STARTS_WITH(content, "\xff\xfe")) return ET_UTF16LE;
    if (STARTS_WITH(content, "\xfe\xff")) return ET_UTF16BE;
    size_t sample = ET_MIN(content.length, 1024), zeros[2] = {0};
    for (size_t i = 0; i < sample; i++) zeros[i % 2] += !content.text[i];
    if (zeros[1] > sample / 8 && zeros[0] <= zeros[1] / 8) return ET_UTF16LE;
    if (zeros[0] > sample / 8 && zeros[1] <= zeros[0] / 8) return ET_UTF16BE;
    return ET_ENCODING_AUTO;
}

static size_t line_at(const char *text, size_t offset) {
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += text[i] == '\r' || (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'));
    return line;
}

static void skip_byte_order_mark(et_span *content) {
    while (STARTS_WITH(*content, "\xef\xbb\xbf"))
        *content = (et_span){content->text + 3, content->length - 3};
}

static et_status convert(et_span *content, et_text *storage, et_encoding chosen, et_draft *draft,
                         et_error *err) {
    const char *path = draft->table.path;
    bool detect = chosen == ET_ENCODING_AUTO;
    et_encoding encoding = detect ? detect_wide_encoding(*content) : chosen;
    et_text_append(storage, "", 0);
    if (encoding == ET_UTF16LE || encoding == ET_UTF16BE) {
        if (!convert_utf16(*content, encoding == ET_UTF16BE, storage))
            return et_fail(err, ET_INVALID, "%s:%zu: the UTF-16 text is damaged or cut short", path,
                           line_at(storage->data, storage->length));
        if (detect) et_remark(draft, "UTF-16");
    } else {
        size_t valid = encoding == ET_WINDOWS_1252 ? 0 : valid_utf8_prefix(content->text, content->length);
        if (valid == content->length) return ET_OK;
        if (encoding == ET_UTF8)
            return et_fail(err, ET_INVALID, "%s:%zu: not valid UTF-8; check preprocessing.reader.encoding",
                           path, line_at(content->text, valid));
        convert_windows_1252(*content, detect, storage);
        if (detect)
            et_remark(draft, "Windows-1252, since line %zu is not UTF-8", line_at(content->text, valid));
    }
    if (storage->failed) return et_fail_memory(err);
    *content = (et_span){storage->data, storage->length};
    return ET_OK;
}

et_status et_decode_text(et_span *content, et_text *storage, et_encoding encoding, et_draft *draft,
                         et_error *err) {
    const char *path = draft->table.path, *format = binary_format(*content);
    if (format) return refuse_format(path, format, err);
    ET_TRY(convert(content, storage, encoding, draft, err));
    skip_byte_order_mark(content);
    /* DOS ended files with this character. */
    if (content->length && content->text[content->length - 1] == '\x1a') content->length--;
    const char *zero = memchr(content->text, 0, content->length);
    if (zero)
        return et_fail(err, ET_INVALID, "%s:%zu: holds a zero byte, so it is damaged or is not a text table",
                       path, line_at(content->text, (size_t)(zero - content->text)));
    return is_json(*content) ? refuse_format(path, "JSON", err) : ET_OK;
}
