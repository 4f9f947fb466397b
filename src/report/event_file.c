#include "report/event_file.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* A record is its length (8 bytes), that length's checksum (4), the event, and the event's checksum (4). */
enum {
    LENGTH_BYTES = 8,
    CHECKSUM_BYTES = 4,
    HEADER_BYTES = LENGTH_BYTES + CHECKSUM_BYTES,
    LONGEST_VARINT = 10,
    STEP_OFFSET = 1 + 8 + 1 /* in an event: after the time's key, the time and the step's key */
};

/* Protobuf keys: the field's number times 8, plus its wire type. */
enum {
    EVENT_TIME = 1 << 3 | 1,
    EVENT_STEP = 2 << 3 | 0,
    EVENT_FILE_VERSION = 3 << 3 | 2,
    EVENT_SUMMARY = 5 << 3 | 2,
    SUMMARY_VALUE = 1 << 3 | 2,
    VALUE_TAG = 1 << 3 | 2,
    VALUE_SIMPLE = 2 << 3 | 5
};

static uint64_t load(const unsigned char *from, size_t size) {
    uint64_t value = 0;
    memcpy(&value, from, size);
    return le64toh(value);
}

static unsigned char *store(unsigned char *to, uint64_t value, size_t size) {
    value = htole64(value);
    memcpy(to, &value, size);
    return to + size;
}

static unsigned char *store_varint(unsigned char *to, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *to++ = (unsigned char)(value | 0x80);
    *to++ = (unsigned char)value;
    return to;
}

static uint64_t load_varint(const unsigned char *from, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < ET_MIN(size, LONGEST_VARINT); i++) {
        value |= (uint64_t)(from[i] & 0x7f) << (7 * i);
        if (from[i] < 0x80) break;
    }
    return value;
}

#if defined(__x86_64__)
__attribute__((target("sse4.2"))) static uint32_t crc_by_instruction(uint32_t crc, const unsigned char *at,
                                                                     size_t words) {
    for (; words; words--, at += 8) crc = (uint32_t)__builtin_ia32_crc32di(crc, load(at, 8));
    return crc;
}
#endif

/* Without tables, which every step would push out of the cache. */
uint32_t et_crc32c(uint32_t crc_so_far, const void *bytes, size_t size) {
    const unsigned char *at = bytes, *end = at + size;
    uint32_t crc = ~crc_so_far;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("sse4.2")) {
        crc = crc_by_instruction(crc, at, size / 8);
        at += size - size % 8;
    }
#endif
    for (; at < end; at++) {
        crc ^= *at;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78u : 0);
    }
    return ~crc;
}

/* The format stores each checksum rotated and offset. */
static uint32_t masked(uint32_t crc) {
    return (crc >> 15 | crc << 17) + 0xa282ead8u;
}

void et_summary_set(et_text *summary, size_t end, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    store((unsigned char *)summary->data + end - sizeof bits, bits, sizeof bits);
}

static void append_key_and_length(et_text *out, unsigned char key, size_t length) {
    unsigned char bytes[1 + LONGEST_VARINT] = {key};
    et_text_append(out, (char *)bytes, (size_t)(store_varint(bytes + 1, length) - bytes));
}

void et_summary_add(et_text *summary, const char *group, const char *name, float value) {
    static const char simple_value[1 + sizeof value] = {VALUE_SIMPLE};
    unsigned char digits[LONGEST_VARINT];
    size_t tag_length = strlen(group) + 1 + strlen(name);
    size_t tag_field = 1 + (size_t)(store_varint(digits, tag_length) - digits) + tag_length;
    append_key_and_length(summary, SUMMARY_VALUE, tag_field + sizeof simple_value);
    append_key_and_length(summary, VALUE_TAG, tag_length);
    et_text_printf(summary, "%s/%s", group, name);
    et_text_append(summary, simple_value, sizeof simple_value);
    if (!summary->failed) et_summary_set(summary, summary->length, value);
}

et_status et_event_file_init(et_event_file *file, const char *logs, const char *name, et_error *err) {
    file->fd = -1;
    file->length = 0;
    file->buffered = 0;
    ET_TRY(et_path_join(&file->folder, logs, name, err));
    /* One name for the whole run: a TensorBoard that follows the file reads on after a resume. */
    return et_path_join(&file->path, file->folder.text, "events.out.tfevents.etude", err);
}

static bool checksum_follows(const unsigned char *bytes, size_t size) {
    return load(bytes + size, CHECKSUM_BYTES) == masked(et_crc32c(0, bytes, size));
}

/* The size of the record at `record`, or 0 if it is torn or comes after `step`. */
static size_t kept_record(const unsigned char *record, size_t room, int64_t step) {
    const size_t frame = HEADER_BYTES + CHECKSUM_BYTES;
    if (room < frame || !checksum_follows(record, LENGTH_BYTES)) return 0;
    uint64_t size = load(record, LENGTH_BYTES);
    const unsigned char *event = record + HEADER_BYTES;
    if (size <= STEP_OFFSET || size > room - frame || !checksum_follows(event, size)) return 0;
    return load_varint(event + STEP_OFFSET, size - STEP_OFFSET) <= (uint64_t)step ? frame + size : 0;
}

/* `length` alone is not trusted: after a power failure the file may hold less than its checkpoint says. */
et_status et_event_file_rewind(et_event_file *file, int64_t length, int64_t step, et_error *err) {
    const char *path = file->path.text;
    size_t kept = 0;
    if (length > 0 && et_path_exists(path)) {
        et_blob old;
        ET_TRY(et_blob_open(&old, path, err));
        size_t end = ET_MIN(old.size, (size_t)length), size;
        while ((size = kept_record((const unsigned char *)old.data + kept, end - kept, step))) kept += size;
        et_blob_close(&old);
    }
    file->length = (int64_t)kept;
    if (kept) return truncate(path, file->length) == 0 ? ET_OK : et_fail_errno(err, ET_FAILED, "write", path);
    return unlink(path) == 0 || errno == ENOENT ? ET_OK : et_fail_errno(err, ET_FAILED, "remove", path);
}

et_status et_event_file_flush(et_event_file *file, et_error *err) {
    size_t size = file->buffered;
    if (!size) return ET_OK;
    file->buffered = 0; /* also on failure, so that closing cannot write a part twice */
    if (file->fd < 0) {
        ET_TRY(et_make_folders(file->folder.text, err));
        file->fd = open(file->path.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
        if (file->fd < 0) return et_fail_errno(err, ET_FAILED, "write", file->path.text);
    }
    return et_write_all(file->fd, file->path.text, file->buffer, size, err);
}

static et_status put(et_event_file *file, const void *bytes, size_t size, et_error *err) {
    file->length += (int64_t)size;
    for (const char *next = bytes; size;) {
        if (file->buffered == sizeof file->buffer) ET_TRY(et_event_file_flush(file, err));
        size_t part = ET_MIN(size, sizeof file->buffer - file->buffered);
        memcpy(file->buffer + file->buffered, next, part);
        file->buffered += part;
        next += part;
        size -= part;
    }
    return ET_OK;
}

/* An event of a time, a step and one more field. */
static et_status put_event(et_event_file *file, double time, int64_t step, unsigned char key,
                           const char *field, size_t field_size, et_error *err) {
    unsigned char head[HEADER_BYTES + STEP_OFFSET + 2 * LONGEST_VARINT + 1], tail[CHECKSUM_BYTES];
    unsigned char *event = head + HEADER_BYTES, *at = event;
    uint64_t time_bits;
    memcpy(&time_bits, &time, sizeof time_bits);
    *at++ = EVENT_TIME;
    at = store(at, time_bits, sizeof time_bits);
    *at++ = EVENT_STEP;
    at = store_varint(at, (uint64_t)step);
    *at++ = key;
    at = store_varint(at, field_size);

    size_t start_size = (size_t)(at - event);
    store(head, start_size + field_size, LENGTH_BYTES);
    store(head + LENGTH_BYTES, masked(et_crc32c(0, head, LENGTH_BYTES)), CHECKSUM_BYTES);
    uint32_t crc = et_crc32c(et_crc32c(0, event, start_size), field, field_size);
    store(tail, masked(crc), CHECKSUM_BYTES);
    ET_TRY(put(file, head, HEADER_BYTES + start_size, err));
    ET_TRY(put(file, field, field_size, err));
    return put(file, tail, sizeof tail, err);
}

et_status et_event_file_add(et_event_file *file, double time, int64_t step, const et_text *summary,
                            et_error *err) {
    static const char version[] = "brain.Event:2";
    if (!file->length) ET_TRY(put_event(file, time, 0, EVENT_FILE_VERSION, version, sizeof version - 1, err));
    return put_event(file, time, step, EVENT_SUMMARY, summary->data, summary->length, err);
}

et_status et_event_file_close(et_event_file *file, et_status status, et_error *err) {
    /* The steps before a failure are the ones most wanted, so they are written whatever the status. */
    et_error later;
    et_status flushed = et_event_file_flush(file, status == ET_OK ? err : &later);
    if (status == ET_OK) status = flushed;
    if (file->fd >= 0 && close(file->fd) != 0 && status == ET_OK)
        status = et_fail_errno(err, ET_FAILED, "write", file->path.text);
    file->fd = -1;
    return status;
}
