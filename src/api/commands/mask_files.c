#include "api/commands/mask_files.h"

#include "data/images.h"

#include <stdio.h>
#include <string.h>

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int length_without_extension(const char *path) {
    const char *dot = strrchr(last_part(path), '.');
    return (int)(dot ? (size_t)(dot - path) : strlen(path));
}

et_status et_mask_files_open(et_mask_files *files, const et_source *source, const et_feature *feature,
                             const char *table_path, et_error *err) {
    *files = (et_mask_files){.source = source, .feature = feature};
    char *name;
    ET_ALLOC(name, et_pool_printf(&files->pool, "%s_predictions", feature->name), err);
    for (char *slash = name; (slash = strchr(slash, '/'));) *slash = '_';
    ET_ALLOC(files->folder,
             table_path ? et_pool_printf(&files->pool, "%.*s_%s", length_without_extension(table_path),
                                         table_path, name)
                        : name,
             err);
    return et_make_folders(files->folder, err);
}

/* A mask is named after its image, and after its row too where that is not enough. */
static et_status choose_path(et_mask_files *files, uint32_t row, et_path *path, et_error *err) {
    const char *image = et_image_path(files->source, row), *stem = image ? last_part(image) : "row";
    int length = ET_MIN(length_without_extension(stem), 200);
    char name[256];
    for (uint64_t number = (uint64_t)row + 1, tries = !image;; number += tries++ > 0) {
        if (tries)
            snprintf(name, sizeof name, "%.*s_%llu.png", length, stem, (unsigned long long)number);
        else
            snprintf(name, sizeof name, "%.*s.png", length, stem);
        uint32_t taken = files->names.count;
        if (et_dictionary_add(&files->names, et_span_of(name)) < 0) return et_fail_memory(err);
        if (files->names.count > taken) return et_path_join(path, files->folder, name, err);
    }
}

et_status et_mask_files_write(et_mask_files *files, uint32_t row, const int32_t *classes, et_path *path,
                              et_error *err) {
    ET_TRY(choose_path(files, row, path, err));
    return et_write_mask(files->source, files->feature, row, classes, path->text, err);
}

void et_mask_files_close(et_mask_files *files) {
    et_dictionary_free(&files->names);
    et_pool_free(&files->pool);
}
