/* The folder of PNG files that holds the predictions of one mask output. */
#ifndef ET_API_COMMANDS_MASK_FILES_H
#define ET_API_COMMANDS_MASK_FILES_H

#include "base/file.h"
#include "data/dictionary.h"
#include "data/source.h"

/* Starts zeroed. et_mask_files_close releases it, also after a failure. */
typedef struct {
    const et_source *source;
    const et_feature *feature;
    const char *folder;
    et_dictionary names; /* those that are taken */
    et_pool pool;
} et_mask_files;

/* Makes the folder beside the file `table_path`, or in the working folder if that is NULL. */
et_status et_mask_files_open(et_mask_files *files, const et_source *source, const et_feature *feature,
                             const char *table_path, et_error *err);
/* Writes `classes`, [height, width], and gives the file's path. */
et_status et_mask_files_write(et_mask_files *files, uint32_t row, const int32_t *classes, et_path *path,
                              et_error *err);
void et_mask_files_close(et_mask_files *files);

#endif
