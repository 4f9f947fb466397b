/* The inside of a data set: stored rows, and the stages that a pass applies to them. */
#ifndef ET_API_DATA_H
#define ET_API_DATA_H

#include "api/context.h"
#include "data/table.h"
#include "etude/data.h"

/* Opens what the stages yield, as et_table_open does a file, but leaves nothing in the cache. The caller
 * frees the table, which may outlive `data`. `reader` is preprocessing.reader, or NULL. */
et_status et_data_open_table(et_table **out, etude_context *context, etude_data *data, const json_t *reader,
                             et_error *err);

#endif
