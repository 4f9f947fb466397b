/* From a file's bytes to what a reader parses: decompression and character encodings. */
#ifndef ET_DATA_DECODE_H
#define ET_DATA_DECODE_H

#include "data/reader.h"

/* Each may point `content` at new bytes, which `storage`, zeroed before, then owns. */

/* Inflates gzip, and leaves anything else alone. */
et_status et_decompress(et_span *content, et_text *storage, const char *path, et_error *err);
/* Gives valid UTF-8 with no NUL and no byte-order mark. Refuses by name the formats that are not text tables.
 */
et_status et_decode_text(et_span *content, et_text *storage, et_encoding encoding, et_draft *draft,
                         et_error *err);

#endif
