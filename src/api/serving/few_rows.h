/* Copies a caller's columns straight onto a slate. */
#ifndef ET_API_SERVING_FEW_ROWS_H
#define ET_API_SERVING_FEW_ROWS_H

#include "data/slate.h"
#include "etude/data.h"

enum {
    ET_FEW_ROWS = 32 /* as many as there are cached plans, so that each count keeps its own */
};

/* False if the rows are more than a few, or anything about them is wrong or unusual. `silently`: nobody
 * listens to notices. */
bool et_take_few_rows(et_slate *slate, const et_features *features, const etude_column *columns, size_t count,
                      bool silently);

#endif
