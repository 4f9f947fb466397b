/* Copying files and folders. */
#ifndef ET_BASE_COPY_H
#define ET_BASE_COPY_H

#include "base/error.h"

/* Follows no links. What is missing, or is no file, link or folder, is passed over. */
et_status et_copy_tree(const char *from, const char *to, et_error *err);

#endif
