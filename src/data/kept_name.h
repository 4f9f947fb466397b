/* What the name of rows from memory tells without opening them: see kept.h. */
#ifndef ET_DATA_KEPT_NAME_H
#define ET_DATA_KEPT_NAME_H

#include <stdbool.h>
#include <stddef.h>

bool et_is_kept_name(const char *name);
/* 0 for a path, or for rows without batches. */
size_t et_kept_batch_size(const char *name);

#endif
