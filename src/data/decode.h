/* From a file's bytes to text. */
#ifndef ET_DATA_DECODE_H
#define ET_DATA_DECODE_H

#include "data/reader.h"

/* Gives valid UTF-8 with no NUL and no byte-order mark, in the empty `storage` if it has to be converted. */
et_status et_decode_text(et_span *content, et_spool *storage, et_encoding encoding, et_draft *draft,
                         et_error *err);

#endif
