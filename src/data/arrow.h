/* Reads an Arrow C stream. */
#ifndef ET_DATA_ARROW_H
#define ET_DATA_ARROW_H

#include "data/arrow_abi.h"
#include "data/intake.h"

/* An et_feed whose `user` is the stream, which it does not release. */
et_status et_feed_arrow(void *stream, et_intake *intake, et_error *err);

#endif
