/* A folder of images as a table: `image`, with a `label` from the folder that holds it or a `mask` of the
 * same name, and a `split` if it has folders such as train and val. */
#ifndef ET_DATA_FOLDER_H
#define ET_DATA_FOLDER_H

#include "data/builder.h"

/* Lists the folder: all that its table follows from, and each file's size. */
et_status et_list_folder(et_spool *listing, const char *path, et_error *err);
/* The same for one image, whose cell is `path`. */
et_status et_list_image(et_spool *listing, const char *path, et_error *err);
/* Adds a listing's rows. */
et_status et_read_listing(et_builder *builder, et_span listing, et_error *err);

#endif
