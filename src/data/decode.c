#include "data/decode.h"

#include "data/escape.h"

enum {
    STEP = 1 << 20 /* bytes that are converted at a time */
};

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
        uint64_t words[4];
        for (; size - at >= sizeof words; at += sizeof words) {
            memcpy(words, bytes + at, sizeof words);
            if ((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080U) break;
        }
        while (at < size && bytes[at] < 0x80) at++;
        size_t step = at < size ? sequence_length(bytes + at, size - at) : 0;
        if (!step) break;
        at += step;
    }
    return at;
}

/* Each of the converters takes about a step, and returns how many bytes that was.
 * With `keep_utf8`, only the bytes that are not valid UTF-8 are converted: files get pasted together. */
static size_t convert_windows_1252(et_span in, bool keep_utf8, et_text *out) {
    static const uint16_t from_128[32] = {0x20ac, 0x81,   0x201a, 0x192,  0x201e, 0x2026, 0x2020, 0x2021,
                                          0x2c6,  0x2030, 0x160,  0x2039, 0x152,  0x8d,   0x17d,  0x8f,
                                          0x90,   0x2018, 0x2019, 0x201c, 0x201d, 0x2022, 0x2013, 0x2014,
                                          0x2dc,  0x2122, 0x161,  0x203a, 0x153,  0x9d,   0x17e,  0x178};
    size_t at = 0, end = ET_MIN(in.length, STEP);
    while (at < end) {
        size_t valid = keep_utf8 ? valid_utf8_prefix(in.text + at, ET_MIN(in.length, STEP + 4) - at) : 0;
        et_text_append(out, in.text + at, valid);
        at += valid;
        if (at >= end) break;
        unsigned char byte = (unsigned char)in.text[at++];
        et_append_character(out, byte >= 128 && byte < 160 ? from_128[byte - 128] : byte);
    }
    return at;
}

static uint32_t utf16_unit(const char *at, bool big_endian) {
    return (uint32_t)(unsigned char)at[!big_endian] << 8 | (unsigned char)at[big_endian];
}

/* Stops before any damage. */
static size_t convert_utf16(et_span in, bool big_endian, et_text *out) {
    size_t at = 0;
    for (; at + 1 < in.length && at < STEP; at += 2) {
        uint32_t c = utf16_unit(in.text + at, big_endian);
        if (c >= 0xd800 && c < 0xe000) {
            uint32_t low = at + 3 < in.length ? utf16_unit(in.text + at + 2, big_endian) : 0;
            if (c >= 0xdc00 || low < 0xdc00 || low >= 0xe000) break;
            c = 0x10000 + ((c - 0xd800) << 10) + (low - 0xdc00);
            at += 2;
        }
        et_append_character(out, c);
    }
    return at;
}

/* UTF-16 without a byte-order mark shows in the zero half of each ASCII character. */
static et_encoding detect_wide_encoding(et_span content) {
    if (ET_STARTS_WITH(content, "\xff\xfe")) return ET_UTF16LE;
    if (ET_STARTS_WITH(content, "\xfe\xff")) return ET_UTF16BE;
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
    while (ET_STARTS_WITH(*content, "\xef\xbb\xbf"))
        *content = (et_span){content->text + 3, content->length - 3};
}

/* ET_ENCODING_AUTO stands for UTF-8 mixed with Windows-1252. */
static et_status transcode(et_span *content, et_spool *storage, et_encoding encoding, const char *path,
                           et_error *err) {
    et_text step = {0};
    et_span rest = *content;
    et_status status = ET_OK;
    for (size_t taken = 1; status == ET_OK && rest.length && taken;) {
        taken = encoding == ET_UTF16LE || encoding == ET_UTF16BE
                    ? convert_utf16(rest, encoding == ET_UTF16BE, &step)
                    : convert_windows_1252(rest, encoding == ET_ENCODING_AUTO, &step);
        rest = (et_span){rest.text + taken, rest.length - taken};
        status = et_spool_drain(storage, &step, err);
    }
    et_text_free(&step);
    ET_TRY(status);
    ET_TRY(et_spool_read(storage, content, err));
    if (!rest.length) return ET_OK;
    return et_fail(err, ET_INVALID, "%s:%zu: the UTF-16 text is damaged or cut short", path,
                   line_at(content->text, content->length));
}

static et_status convert(et_span *content, et_spool *storage, et_encoding chosen, et_draft *draft,
                         et_error *err) {
    et_encoding encoding = chosen == ET_ENCODING_AUTO ? detect_wide_encoding(*content) : chosen;
    if (encoding != chosen) et_remark(draft, "UTF-16");
    if (encoding == ET_ENCODING_AUTO || encoding == ET_UTF8) {
        size_t valid = valid_utf8_prefix(content->text, content->length);
        if (valid == content->length) return ET_OK;
        if (encoding == ET_UTF8)
            return et_fail(err, ET_INVALID, "%s:%zu: not valid UTF-8; check preprocessing.reader.encoding",
                           draft->path, line_at(content->text, valid));
        et_remark(draft, "Windows-1252, since line %zu is not UTF-8", line_at(content->text, valid));
    }
    return transcode(content, storage, encoding, draft->path, err);
}

et_status et_decode_text(et_span *content, et_spool *storage, et_encoding encoding, et_draft *draft,
                         et_error *err) {
    const char *path = draft->path;
    ET_TRY(convert(content, storage, encoding, draft, err));
    skip_byte_order_mark(content);
    /* DOS ended files with this character. */
    if (content->length && content->text[content->length - 1] == '\x1a') content->length--;
    const char *zero = memchr(content->text, 0, content->length);
    if (zero)
        return et_fail(err, ET_INVALID, "%s:%zu: holds a zero byte, so it is damaged or is not a text table",
                       path, line_at(content->text, (size_t)(zero - content->text)));
    return ET_OK;
}
