#include "data/draft.h"

#include "data/reader.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void et_remark(et_draft *draft, const char *format, ...) {
    char remark[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(remark, sizeof remark, format, arguments);
    va_end(arguments);
    et_text *remarks = &draft->remarks;
    et_text_printf(remarks, "%s%s", remarks->length && remarks->data[remarks->length - 1] ? "; " : "",
                   remark);
}

et_status et_draft_column(et_draft *draft, et_span name, uint32_t *position, et_error *err) {
    int32_t id = et_dictionary_add(&draft->names, name);
    if (id < 0) return et_fail_memory(err);
    *position = (uint32_t)id;
    if (*position < draft->column_count) return ET_OK;
    if (id == ET_MOST_COLUMNS)
        return et_fail(err, ET_INVALID, "%s: more than the limit of %d columns", draft->path,
                       ET_MOST_COLUMNS);
    if (draft->names.text.length > (size_t)ET_MOST_NAMES_MIB << 20)
        return et_fail(err, ET_INVALID, "%s: the columns' names are longer than the limit of %d MiB in all",
                       draft->path, ET_MOST_NAMES_MIB);
    ET_ALLOC(draft->columns,
             et_pool_grow(&draft->pool, draft->columns, draft->column_count, sizeof *draft->columns), err);
    draft->columns[draft->column_count++].name = (uint32_t)draft->names.starts[id];
    return ET_OK;
}

uint64_t et_draft_reserve(et_draft *draft, uint64_t size) {
    enum {
        CACHE_LINE = 64
    };
    uint64_t offset = draft->size;
    draft->size += (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    return offset;
}

void et_draft_free(et_draft *draft) {
    et_dictionary_free(&draft->names);
    et_text_free(&draft->remarks);
    et_pool_free(&draft->pool);
}

void et_sink_open(et_sink *sink, const et_draft *draft, uint64_t offset) {
    sink->fd = draft->fd;
    sink->error = 0;
    sink->cancelled = draft->cancelled;
    sink->offset = offset;
    sink->used = 0;
}

static void write_at(et_sink *sink, const char *bytes, size_t size) {
    if (sink->cancelled && *sink->cancelled) sink->error = ECANCELED;
    while (size && !sink->error) {
        ssize_t written = pwrite(sink->fd, bytes, size, (off_t)sink->offset);
        if (written < 0 && errno != EINTR) sink->error = errno;
        if (written < 0) continue;
        bytes += written;
        size -= (size_t)written;
        sink->offset += (uint64_t)written;
    }
}

void et_sink_put_through(et_sink *sink, const void *bytes, size_t size) {
    write_at(sink, sink->buffer, sink->used);
    sink->used = size < sizeof sink->buffer ? size : 0;
    if (sink->used)
        memcpy(sink->buffer, bytes, size);
    else
        write_at(sink, bytes, size);
}

et_status et_sink_close(et_sink *sink, et_error *err) {
    write_at(sink, sink->buffer, sink->used);
    if (sink->error == ECANCELED) ET_TRY(et_check_cancelled(sink->cancelled, err));
    errno = sink->error;
    return sink->error ? et_fail_errno(err, ET_FAILED, "write", "the prepared data") : ET_OK;
}
