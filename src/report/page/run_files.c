#include "report/page/run.h"

#include "base/file.h"
#include "base/json.h"
#include "base/pool.h"
#include "train/mistakes.h"

#include <string.h>

enum {
    NEWEST_VERSION = 1, /* of every file that is read here */
    MOST_EVALUATIONS = 500
};

/* A summary from before versions has none. */
static et_status check_document(const json_t *document, const char *path, et_error *err) {
    if (!json_is_object(document))
        return et_fail(err, ET_INVALID, "%s: the file is damaged: expected a map", path);
    if (et_get_int(document, "version") <= NEWEST_VERSION) return ET_OK;
    return et_fail(err, ET_INVALID, "%s has format version %lld, which needs a newer Etude", path,
                   (long long)et_get_int(document, "version"));
}

static et_status read_document(json_t **out, const char *folder, const char *name, et_error *err) {
    et_path path;
    ET_TRY(et_path_join(&path, folder, name, err));
    if (!et_path_exists(path.text)) return ET_OK;
    ET_TRY(et_json_load(out, path.text, err));
    return check_document(*out, path.text, err);
}

/* A line without its end is still being written, and does not count. */
static const char *end_of_line(const et_blob *file, size_t start) {
    return start < file->size ? memchr(file->data + start, '\n', file->size - start) : NULL;
}

static et_status read_lines(et_run_files *files, const et_blob *file, const char *path, et_error *err) {
    const char *end;
    for (size_t start = 0; (end = end_of_line(file, start)); start = (size_t)(end + 1 - file->data))
        files->evaluations++;
    ET_ALLOC(files->history, json_array(), err);
    size_t stride = (files->evaluations + MOST_EVALUATIONS - 1) / MOST_EVALUATIONS, line = 0;
    for (size_t start = 0; stride && (end = end_of_line(file, start));
         start = (size_t)(end + 1 - file->data)) {
        if (line++ % stride && line < files->evaluations) continue;
        json_t *entry;
        et_status status = et_json_parse(&entry, file->data + start, (size_t)(end - file->data) - start, err);
        if (status == ET_INVALID) return et_fail(err, status, "%s:%zu: the line is damaged", path, line);
        if (status != ET_OK) return status;
        ET_TRY(et_json_append(files->history, entry, err));
        ET_TRY(check_document(entry, path, err));
    }
    return ET_OK;
}

static et_status copy_config(et_run_files *files, const et_blob *file, const char *path, et_error *err) {
    (void)path;
    et_text_append(&files->config, file->data, file->size);
    return files->config.failed ? et_fail_memory(err) : ET_OK;
}

typedef et_status text_reader(et_run_files *files, const et_blob *file, const char *path, et_error *err);

static et_status read_text(et_run_files *files, const char *folder, const char *name, text_reader *take,
                           et_error *err) {
    et_path path;
    et_blob file;
    ET_TRY(et_path_join(&path, folder, name, err));
    if (!et_path_exists(path.text)) return ET_OK;
    ET_TRY(et_blob_open(&file, path.text, err));
    et_status status = take(files, &file, path.text, err);
    et_blob_close(&file);
    return status;
}

et_status et_run_files_read(et_run_files *files, const char *folder, et_error *err) {
    *files = (et_run_files){0};
    ET_TRY(read_document(&files->summary, folder, "summary.json", err));
    ET_TRY(read_document(&files->profile, folder, "profile.json", err));
    ET_TRY(read_document(&files->mistakes, folder, ET_MISTAKES_FILE, err));
    ET_TRY(read_text(files, folder, "metrics.jsonl", read_lines, err));
    if (!et_get(files->profile, "config")) return read_text(files, folder, "config.yaml", copy_config, err);
    et_yaml_write(&files->config, et_get(files->profile, "config"));
    return files->config.failed ? et_fail_memory(err) : ET_OK;
}

void et_run_files_free(et_run_files *files) {
    json_decref(files->summary);
    json_decref(files->profile);
    json_decref(files->mistakes);
    json_decref(files->history);
    et_text_free(&files->config);
}

bool et_run_files_exist(const et_run_files *files) {
    return files->summary || files->profile || files->history;
}
