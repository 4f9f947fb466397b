/* One TensorBoard event file: checksummed records, each a protobuf `Event` with a time, a step and scalars.
 */
#ifndef ET_REPORT_EVENT_FILE_H
#define ET_REPORT_EVENT_FILE_H

#include "base/file.h"
#include "base/text.h"

#include <stdint.h>

uint32_t et_crc32c(uint32_t crc_so_far, const void *bytes, size_t size);

/* Appends the scalar GROUP/NAME to an encoded `Summary`. Its value is the last four bytes appended. */
void et_summary_add(et_text *summary, const char *group, const char *name, float value);
/* Replaces the value of the scalar whose encoding ends at `end`. */
void et_summary_set(et_text *summary, size_t end, float value);

/* The file and its folder are created by the first write. */
typedef struct {
    et_path folder, path;
    int fd;
    int64_t length; /* of the file, once the buffer is written */
    size_t buffered;
    unsigned char buffer[1 << 15];
} et_event_file;

/* Even after a failure the file may be closed. */
et_status et_event_file_init(et_event_file *file, const char *logs, const char *name, et_error *err);
/* Keeps the whole records within the first `length` bytes, up to `step`, and removes a file that has none. */
et_status et_event_file_rewind(et_event_file *file, int64_t length, int64_t step, et_error *err);
/* `time` is in seconds since 1970. Allocates nothing. */
et_status et_event_file_add(et_event_file *file, double time, int64_t step, const et_text *summary,
                            et_error *err);
et_status et_event_file_flush(et_event_file *file, et_error *err);
/* Flushes and closes. Returns `status`, or if that is ET_OK, the failure that writing met. */
et_status et_event_file_close(et_event_file *file, et_status status, et_error *err);

#endif
