/* etude_download: puts a pretrained model into the hub's cache. */
#include "api/context.h"
#include "base/json.h"
#include "data/hub/hub.h"
#include "report/display.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

static const et_schema download_options = {
    .name = "options",
    .keys = (const et_key[]){{"name", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED}, {0}},
};

static et_status list_files(json_t *list, et_hub_files files, et_error *err) {
    for (size_t i = 0; i < files.count; i++) {
        struct stat info;
        if (stat(files.paths[i], &info) != 0) return et_fail_errno(err, ET_FAILED, "read", files.paths[i]);
        json_t *item =
            json_pack("{ss sI}", "name", strrchr(files.paths[i], '/') + 1, "bytes", (json_int_t)info.st_size);
        ET_TRY(et_json_append(list, item, err));
    }
    return ET_OK;
}

/* The text is the folder alone, for scripts. */
static et_status deliver(etude_context *context, et_hub_files files, et_error *err) {
    et_path first;
    json_t *result;
    ET_TRY(et_path_join(&first, "", files.paths[0], err));
    const char *folder = dirname(first.text);
    ET_ALLOC(result, json_pack("{so s[]}", "folder", et_json_text(folder), "files"), err);
    et_status status = list_files(json_object_get(result, "files"), files, err);
    if (status == ET_OK) {
        et_deliver(context, result);
        et_display_append(&context->result_text, folder);
        et_text_puts(&context->result_text, "\n");
    }
    json_decref(result);
    return status;
}

static et_status run(etude_context *context, const json_t *options, et_error *err) {
    et_pool pool = {0};
    et_hub_files files;
    et_status status = et_hub_download(&files, &pool, et_get_text(options, "name"), &context->notices, err);
    if (status == ET_OK) status = deliver(context, files, err);
    et_pool_free(&pool);
    return status;
}

etude_status etude_download(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&download_options, run}, options);
}
