/* The first pass. Where a record starts is not known without reading all before it, since quoted text may
 * hold anything. So each thread guesses, and a chunk that does not start where the last one ended is parsed
 * again. Chunks are cut by size alone, never by the number of threads. */
#include "data/builder.h"

#include "base/team.h"
#include "data/reader.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    SMALLEST_CHUNK = 1 << 19,
    LARGEST_CHUNK = 8 << 20,
    CHUNK_BYTES_PER_COLUMN = 1 << 15,
    MEMORY_FOR_CHUNKS = 256 << 20,
    SMALLEST_VOLUME = 16 << 20,
    VOLUME_BYTES_PER_COLUMN = 1 << 19 /* which keeps the store's writes long */
};

et_status et_chunk_widen(et_chunk *chunk, uint32_t count, et_error *err) {
    if (count > chunk->capacity) {
        uint32_t capacity = ET_MAX(count, 2 * chunk->capacity);
        et_chunk_column *larger;
        ET_ALLOC(larger, realloc(chunk->columns, capacity * sizeof *larger), err);
        memset(larger + chunk->capacity, 0, (capacity - chunk->capacity) * sizeof *larger);
        chunk->columns = larger;
        chunk->capacity = capacity;
    }
    chunk->column_count = ET_MAX(chunk->column_count, count);
    return ET_OK;
}

void et_chunk_end_row(et_chunk *chunk, uint32_t line) {
    et_text_append(&chunk->lines, (const char *)&line, sizeof line);
    chunk->rows++;
}

static void clear(et_chunk *chunk) {
    for (uint32_t i = 0; i < chunk->column_count; i++) et_piece_clear(&chunk->columns[i].piece);
    chunk->lines.length = chunk->packed.length = chunk->rows = chunk->column_count = 0;
    chunk->skipped = (et_skipped){0};
    et_dictionary_clear(&chunk->names);
}

void et_chunk_free(et_chunk *chunk) {
    for (uint32_t i = 0; i < chunk->capacity; i++) et_piece_free(&chunk->columns[i].piece);
    free(chunk->columns);
    free(chunk->fields);
    et_text_free(&chunk->lines);
    et_text_free(&chunk->packed);
    et_text_free(&chunk->scratch);
    et_dictionary_free(&chunk->names);
}

static et_status pack(const et_builder *builder, et_chunk *chunk, et_error *err) {
    et_text_append(&chunk->packed, chunk->lines.data, chunk->lines.length);
    for (uint32_t i = 0; i < chunk->column_count; i++) {
        et_chunk_column *column = &chunk->columns[i];
        column->packed_at = chunk->packed.length;
        column->facts = et_piece_pack(&column->piece, builder->listed_missing, &chunk->packed);
    }
    return chunk->packed.failed || chunk->lines.failed || chunk->scratch.failed ? et_fail_memory(err) : ET_OK;
}

et_status et_builder_seal(et_builder *builder, et_error *err) {
    if (!builder->volume_count) return ET_OK;
    et_volume *volume = &builder->volumes[builder->volume_count - 1];
    et_span bytes;
    ET_TRY(et_spool_read(&volume->spool, &bytes, err));
    for (et_spooled_block *block = builder->blocks + volume->first; block < builder->blocks + volume->end;
         block++)
        block->start = bytes.text + block->offset;
    return ET_OK;
}

/* Volumes grow with the table, since a process has only so many mappings. */
static et_status find_volume(et_builder *builder, et_volume **out, et_error *err) {
    et_draft *draft = builder->draft;
    uint64_t wanted = ET_MAX((uint64_t)draft->column_count * VOLUME_BYTES_PER_COLUMN, builder->spooled / 32);
    size_t count = builder->volume_count;
    if (!count || builder->volumes[count - 1].spool.size >= ET_MAX(wanted, SMALLEST_VOLUME)) {
        ET_TRY(et_builder_seal(builder, err));
        et_volume *volumes;
        ET_ALLOC(volumes, et_pool_grow(&draft->pool, builder->volumes, count, sizeof *volumes), err);
        volumes[count] = (et_volume){et_draft_spool(draft), builder->block_count, builder->block_count};
        volumes[count].spool.frugal = count > 0;
        builder->volumes = volumes;
        builder->volume_count++;
    }
    *out = &builder->volumes[builder->volume_count - 1];
    return ET_OK;
}

static et_status append_block(et_builder *builder, et_chunk *chunk, uint32_t first_line, et_error *err) {
    et_draft *draft = builder->draft;
    if (!chunk->rows) return ET_OK;
    if (chunk->rows > ET_MOST_ROWS - draft->rows)
        return et_fail(err, ET_INVALID, "%s: more than the limit of %d rows", draft->path, ET_MOST_ROWS);
    draft->rows += chunk->rows;
    et_volume *volume;
    ET_TRY(find_volume(builder, &volume, err));
    ET_ALLOC(builder->blocks,
             et_pool_grow(&draft->pool, builder->blocks, builder->block_count, sizeof(et_spooled_block)),
             err);
    builder->blocks[builder->block_count++] =
        (et_spooled_block){volume->spool.size, NULL, chunk->rows, draft->column_count, first_line};
    volume->end++;
    for (; builder->fact_count < draft->column_count; builder->fact_count++)
        ET_ALLOC(builder->facts,
                 et_pool_grow(&draft->pool, builder->facts, builder->fact_count, sizeof(et_facts)), err);

    et_text *directory = &builder->directory;
    for (uint32_t i = 0; i < draft->column_count; i++)
        et_text_append(directory, (const char *)&(uint64_t){0}, sizeof(uint64_t));
    for (uint32_t i = 0; i < chunk->column_count && !directory->failed; i++) {
        const et_chunk_column *column = &chunk->columns[i];
        uint64_t offset = directory->length + column->packed_at;
        memcpy(directory->data + column->column * sizeof offset, &offset, sizeof offset);
        et_facts_merge(&builder->facts[column->column], column->facts);
    }
    builder->spooled += directory->length + chunk->packed.length;
    ET_TRY(et_spool_drain(&volume->spool, directory, err));
    return et_spool_drain(&volume->spool, &chunk->packed, err);
}

et_status et_builder_add(et_builder *builder, et_chunk *chunk, et_error *err) {
    ET_TRY(pack(builder, chunk, err));
    ET_TRY(append_block(builder, chunk, 0, err));
    clear(chunk);
    return ET_OK;
}

typedef struct {
    et_builder *builder;
    const et_text_format *format;
    et_span text;
    size_t chunk_size, chunk_count;
    atomic_size_t taken;
    atomic_bool failed;

    /* The rest belongs to the thread whose chunk has its turn. */
    pthread_mutex_t lock;
    pthread_cond_t turned;
    size_t turn;
    et_bookmark cursor;
    et_status status;
    et_error *err;
} parsing;

static et_status parse_and_pack(const parsing *work, et_chunk *chunk, et_bookmark *cursor, const char *limit,
                                et_error *err) {
    clear(chunk);
    ET_TRY(work->format->parse(work->format->user, chunk, cursor, limit, err));
    return pack(work->builder, chunk, err);
}

/* `parsed_from` is where the chunk was parsed from without error, or NULL; its lines count from 0. */
static et_status keep_chunk(parsing *work, et_chunk *chunk, const char *parsed_from, et_bookmark parsed_to,
                            const char *limit) {
    uint32_t first_line = 0;
    if (parsed_from == work->cursor.at) {
        first_line = work->cursor.line;
        work->cursor = (et_bookmark){parsed_to.at, first_line + parsed_to.line};
    } else {
        ET_TRY(parse_and_pack(work, chunk, &work->cursor, limit, work->err));
    }
    ET_TRY(work->format->keep(work->format->user, chunk, first_line, work->err));
    return append_block(work->builder, chunk, first_line, work->err);
}

static void parse_chunks(void *user, et_worker worker) {
    parsing *work = user;
    et_chunk chunk = {0};
    for (size_t index; !work->failed && (index = work->taken++) < work->chunk_count;) {
        const char *from = work->text.text + index * work->chunk_size;
        const char *limit = work->text.text + ET_MIN((index + 1) * work->chunk_size, work->text.length);
        const char *guess =
            index && worker.count > 1 ? work->format->guess(work->format->user, from, limit) : NULL;
        et_bookmark cursor = {guess, 0};
        et_error ignored;
        if (guess && parse_and_pack(work, &chunk, &cursor, limit, &ignored) != ET_OK) guess = NULL;

        pthread_mutex_lock(&work->lock);
        while (work->turn != index) pthread_cond_wait(&work->turned, &work->lock);
        if (work->status == ET_OK) work->status = keep_chunk(work, &chunk, guess, cursor, limit);
        work->failed = work->status != ET_OK;
        work->turn++;
        pthread_cond_broadcast(&work->turned);
        pthread_mutex_unlock(&work->lock);
    }
    et_chunk_free(&chunk);
}

et_status et_builder_parse(et_builder *builder, const et_text_format *format, et_bookmark start,
                           const char *end, et_error *err) {
    size_t columns = format->column_count;
    parsing work = {.builder = builder,
                    .format = format,
                    .text = {start.at, (size_t)(end - start.at)},
                    .chunk_size =
                        ET_MIN(LARGEST_CHUNK, ET_MAX(SMALLEST_CHUNK, columns * CHUNK_BYTES_PER_COLUMN)),
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .turned = PTHREAD_COND_INITIALIZER,
                    .cursor = start,
                    .err = err};
    work.chunk_count = (work.text.length + work.chunk_size - 1) / work.chunk_size;
    size_t affordable = MEMORY_FOR_CHUNKS / (8 * work.chunk_size + 1024 * columns);
    size_t threads = ET_MIN(ET_MIN((size_t)builder->draft->threads, affordable), work.chunk_count);
    builder->has_lines = true;
    et_team_run((int)threads, parse_chunks, &work);
    pthread_cond_destroy(&work.turned);
    pthread_mutex_destroy(&work.lock);
    return work.status;
}

void et_builder_free(et_builder *builder) {
    for (size_t i = 0; i < builder->volume_count; i++) et_spool_free(&builder->volumes[i].spool);
    et_text_free(&builder->directory);
}
