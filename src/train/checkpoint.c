#include "train/checkpoint.h"

#include "base/hash.h"
#include "base/json.h"

#include <stdlib.h>
#include <unistd.h>

#define MAGIC "ETUDECKP"
enum {
    FORMAT_VERSION = 1,
    PIECE_BYTES = 1 << 18
};
enum {
    IDENTITY,
    POSITION,
    FIRST_BUFFER,
    SECTIONS = FIRST_BUFFER + ET_SAVED_BUFFERS
};

/* Little-endian, like every processor that Etude builds for. The sections follow it without padding. */
typedef struct {
    char magic[8];
    uint64_t version;
    uint64_t checksum; /* of every byte after it */
    uint64_t sizes[SECTIONS];
} file_header;

static uint64_t checksum_of(const char *file, size_t size) {
    size_t skipped = offsetof(file_header, sizes);
    return et_hash(file + skipped, size - skipped, FORMAT_VERSION);
}

static et_status damaged(const et_checkpoint *checkpoint, const char *reason, et_error *err) {
    return et_fail(
        err, ET_INVALID,
        "%s: the checkpoint is damaged: %s. Restore it from a copy, or start over with --overwrite",
        checkpoint->path.text, reason);
}

static et_status parse_section(const et_checkpoint *checkpoint, json_t **out, const char *text, size_t size,
                               et_error *err) {
    et_status status = et_json_parse(out, text, size, err);
    if (status == ET_INVALID || (status == ET_OK && !json_is_object(*out)))
        return damaged(checkpoint, "a section is not a JSON map", err);
    return status;
}

et_status et_checkpoint_open(et_checkpoint *checkpoint, const char *path, et_error *err) {
    *checkpoint = (et_checkpoint){0};
    ET_TRY(et_path_join(&checkpoint->path, "", path, err));
    ET_TRY(et_blob_open(&checkpoint->file, path, err));
    const et_blob *file = &checkpoint->file;
    file_header header;
    if (file->size < sizeof header || memcmp(file->data, MAGIC, sizeof header.magic) != 0)
        return damaged(checkpoint, "it does not begin like one", err);
    memcpy(&header, file->data, sizeof header);
    if (header.version != FORMAT_VERSION)
        return et_fail(err, ET_INVALID,
                       "%s: the checkpoint has format version %llu, and this release reads up to %d; it is "
                       "damaged, or from a newer Etude",
                       path, (unsigned long long)header.version, FORMAT_VERSION);
    const char *starts[SECTIONS];
    size_t at = sizeof header;
    for (int i = 0; i < SECTIONS; at += header.sizes[i++]) {
        if (header.sizes[i] > file->size - at) return damaged(checkpoint, "it is cut short", err);
        starts[i] = file->data + at;
    }
    if (at != file->size || header.checksum != checksum_of(file->data, file->size))
        return damaged(checkpoint, "its checksum does not match", err);
    for (int i = 0; i < ET_SAVED_BUFFERS; i++) {
        checkpoint->buffers[i].data = starts[FIRST_BUFFER + i];
        checkpoint->buffers[i].size = header.sizes[FIRST_BUFFER + i];
    }
    ET_TRY(parse_section(checkpoint, &checkpoint->identity, starts[IDENTITY], header.sizes[IDENTITY], err));
    return parse_section(checkpoint, &checkpoint->position, starts[POSITION], header.sizes[POSITION], err);
}

void et_checkpoint_close(et_checkpoint *checkpoint) {
    json_decref(checkpoint->identity);
    json_decref(checkpoint->position);
    et_blob_close(&checkpoint->file);
    *checkpoint = (et_checkpoint){0};
}

et_status et_checkpoint_restore(const et_checkpoint *checkpoint, et_buffer *const buffers[ET_SAVED_BUFFERS],
                                et_error *err) {
    for (int i = 0; i < ET_SAVED_BUFFERS; i++) {
        if (checkpoint->buffers[i].size != et_buffer_bytes(buffers[i]))
            return damaged(checkpoint, "its tensors do not fit its model", err);
        if (buffers[i])
            et_buffer_write(buffers[i], 0, checkpoint->buffers[i].data, checkpoint->buffers[i].size);
    }
    return ET_OK;
}

et_status et_saver_open(et_saver *saver, const char *path, const json_t *identity, et_error *err) {
    *saver = (et_saver){.path = path};
    et_json_write(&saver->identity, identity, JSON_COMPACT);
    return saver->identity.failed ? et_fail_memory(err) : ET_OK;
}

static bool is_large(const et_saver *saver) {
    return saver->size > ET_LARGEST_SAVED_IMAGE;
}

static et_status land_file(et_saver *saver, et_error *err) {
    et_status status = ET_OK;
    if (!is_large(saver)) {
        uint64_t checksum = checksum_of(saver->image, saver->size);
        memcpy(saver->image + offsetof(file_header, checksum), &checksum, sizeof checksum);
        ET_TRY(et_writer_open(&saver->file, saver->path, err));
        status = et_writer_write(&saver->file, saver->image, saver->size, err);
    }
    saver->file.unsynced = saver->unsynced;
    return et_writer_close(&saver->file, status, err);
}

static void *finish_file(void *user) {
    et_saver *saver = user;
    saver->status = land_file(saver, &saver->error);
    saver->done = true;
    return NULL;
}

/* The image holds the `start` bytes that come before the buffers. */
static et_status stream(et_saver *saver, size_t start, et_buffer *const *buffers, et_hasher *hasher,
                        et_error *err) {
    size_t skipped = offsetof(file_header, sizes);
    et_hasher_add(hasher, saver->image + skipped, start - skipped);
    ET_TRY(et_writer_write(&saver->file, saver->image, start, err));
    for (int i = 0; i < ET_SAVED_BUFFERS; i++) {
        for (size_t at = 0, bytes = et_buffer_bytes(buffers[i]); at < bytes; at += PIECE_BYTES) {
            size_t piece = ET_MIN(bytes - at, PIECE_BYTES);
            et_buffer_read(buffers[i], at, saver->image, piece);
            et_hasher_add(hasher, saver->image, piece);
            ET_TRY(et_writer_write(&saver->file, saver->image, piece, err));
        }
    }
    return ET_OK;
}

static et_status fill_large_file(et_saver *saver, size_t start, et_buffer *const *buffers, et_error *err) {
    et_hasher *hasher;
    ET_ALLOC(hasher, et_hasher_new(FORMAT_VERSION), err);
    et_status status = stream(saver, start, buffers, hasher, err);
    uint64_t checksum = et_hasher_end(hasher);
    ET_TRY(status);
    if (lseek(saver->file.fd, offsetof(file_header, checksum), SEEK_SET) < 0)
        return et_fail_errno(err, ET_FAILED, "write", saver->path);
    return et_writer_write(&saver->file, &checksum, sizeof checksum, err);
}

static et_status take_copy(et_saver *saver, const et_text *position, et_buffer *const *buffers,
                           et_error *err) {
    file_header header = {.version = FORMAT_VERSION, .sizes = {saver->identity.length, position->length}};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    size_t start = sizeof header + saver->identity.length + position->length;
    saver->size = start;
    for (int i = 0; i < ET_SAVED_BUFFERS; i++) {
        header.sizes[FIRST_BUFFER + i] = et_buffer_bytes(buffers[i]);
        saver->size += et_buffer_bytes(buffers[i]);
    }
    size_t needed = is_large(saver) ? ET_MAX(start, PIECE_BYTES) : saver->size;
    if (!saver->image || needed > saver->capacity) {
        free(saver->image);
        saver->capacity = needed + position->length; /* the history's lines vary in length */
        ET_ALLOC(saver->image, malloc(saver->capacity), err);
    }
    char *at = mempcpy(saver->image, &header, sizeof header);
    at = mempcpy(at, saver->identity.data, saver->identity.length);
    at = mempcpy(at, position->data, position->length);
    if (is_large(saver)) {
        ET_TRY(et_writer_open(&saver->file, saver->path, err));
        et_status status = fill_large_file(saver, start, buffers, err);
        return status == ET_OK ? ET_OK : et_writer_close(&saver->file, status, err);
    }
    for (int i = 0; i < ET_SAVED_BUFFERS; at += et_buffer_bytes(buffers[i++]))
        if (buffers[i]) et_buffer_read(buffers[i], 0, at, et_buffer_bytes(buffers[i]));
    return ET_OK;
}

et_status et_saver_save(et_saver *saver, const json_t *position, et_buffer *const buffers[ET_SAVED_BUFFERS],
                        et_error *err) {
    ET_TRY(et_saver_wait(saver, err));
    et_text text = {0};
    et_json_write(&text, position, JSON_COMPACT);
    et_status status = text.failed ? et_fail_memory(err) : take_copy(saver, &text, buffers, err);
    et_text_free(&text);
    ET_TRY(status);
    saver->done = false;
    saver->started = !saver->unsynced && pthread_create(&saver->thread, NULL, finish_file, saver) == 0;
    if (saver->started) return ET_OK;
    finish_file(saver); /* with no thread to be had, the caller waits after all */
    return et_saver_wait(saver, err);
}

et_status et_saver_wait(et_saver *saver, et_error *err) {
    if (saver->started) pthread_join(saver->thread, NULL);
    saver->started = false;
    if (saver->status != ET_OK) *err = saver->error;
    return saver->status;
}

et_status et_saver_poll(et_saver *saver, et_error *err) {
    return saver->started && saver->done ? et_saver_wait(saver, err) : ET_OK;
}

void et_saver_close(et_saver *saver) {
    if (saver->started) pthread_join(saver->thread, NULL);
    free(saver->image);
    et_text_free(&saver->identity);
    *saver = (et_saver){0};
}
