/* The builder's second pass: decides what each column is, and writes it to the store. */
#include "data/builder.h"
#include "data/distinct.h"
#include "data/tasks.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    MOST_THREADS = 16, /* each may hold some megabytes */
    SMALL_TABLE_BYTES = 2 << 20
};

/* How much of a column is in the store. */
typedef struct {
    const uint32_t *ids; /* of the next piece's levels */
    uint32_t level_count;
    uint64_t text_bytes, value_count; /* the latter of vectors */
} progress;

typedef struct {
    const struct assembly *whole;
    uint32_t position;
    et_stored_column *stored;
    et_facts facts;
    char mark;
    bool respelt;               /* its plain decimals must become levels */
    size_t pieces;              /* if so, where the offsets of its new pieces lie in `respelt_text` */
    uint32_t level_count, *ids; /* the levels of all pieces, and the id of each in the column */
    et_distinct distinct;
    progress done;
} column_plan;

typedef struct assembly {
    et_builder *builder;
    column_plan *plans;
    uint32_t count;
    et_span respelt_text;
    et_spool respelt;
    pthread_mutex_t respelt_lock;
    et_scratch ids;
    const et_volume *volume; /* which is being written, */
    uint64_t first_row;      /* from this row on */
} assembly;

static uint64_t offset_at(const char *offsets, size_t index) {
    uint64_t offset;
    memcpy(&offset, offsets + index * sizeof offset, sizeof offset);
    return offset;
}

static et_packed original_piece(const column_plan *plan, size_t index) {
    const et_spooled_block *block = &plan->whole->builder->blocks[index];
    uint64_t offset = plan->position < block->column_count ? offset_at(block->start, plan->position) : 0;
    return et_packed_open(offset ? block->start + offset : NULL, block->rows);
}

static et_packed final_piece(const void *user, size_t index) {
    const column_plan *plan = user;
    if (!plan->respelt) return original_piece(plan, index);
    const char *text = plan->whole->respelt_text.text;
    return et_packed_open(text + offset_at(text + plan->pieces, index),
                          plan->whole->builder->blocks[index].rows);
}

static bool fits(uint32_t flags, char mark) {
    return mark && !(flags & (mark == ',' ? ET_MISFITS_COMMA : ET_MISFITS_POINT));
}

/* The mark that the columns which allow only one agree on, or 0. */
static char proven_mark(const assembly *work) {
    bool point = false, comma = false;
    for (uint32_t i = 0; i < work->count; i++) {
        uint32_t flags = work->plans[i].facts.flags;
        point |= fits(flags, '.') && !fits(flags, ',');
        comma |= fits(flags, ',') && !fits(flags, '.');
    }
    return "\0.,\0"[point + 2 * comma];
}

/* Returns 0 where the column could hold either 1.234 or 1234 and nothing in the file tells. */
static char choose_mark(const et_builder *builder, uint32_t flags, char proven) {
    if (builder->decimal_mark) return builder->decimal_mark;
    if (fits(flags, '.') != fits(flags, ',')) return fits(flags, '.') ? '.' : ',';
    if (proven) return proven;
    bool in_doubt = fits(flags, '.') && flags & ET_MARK_MATTERS && builder->delimiter != ',' &&
                    (flags & ET_HAS_COMMA || builder->delimiter == ';');
    return in_doubt ? '\0' : '.';
}

static void decide(const assembly *work) {
    const et_builder *builder = work->builder;
    char proven = proven_mark(work);
    bool decimal_commas = false, thousands_commas = false;
    for (uint32_t i = 0; i < work->count; i++) {
        column_plan *plan = &work->plans[i];
        uint32_t flags = plan->facts.flags;
        char mark = plan->mark = choose_mark(builder, flags, proven);
        bool numeric = fits(flags, mark) && (flags & ET_HAS_VALUE || !(flags & ET_HAS_PRESENT));
        plan->stored->kind = numeric ? ET_COLUMN_NUMBERS : ET_COLUMN_TEXT;
        plan->stored->flags |= mark == ',' ? ET_COLUMN_DECIMAL_COMMA : mark ? 0 : ET_COLUMN_AMBIGUOUS;
        if (!numeric && !(flags & ET_HAS_NO_LIST)) plan->stored->flags |= ET_COLUMN_LISTS;
        /* A plain code spells the value that it was read as, so a cell that changes its meaning needs a
         * level. */
        plan->respelt = flags & ET_HAS_PLAIN && (!numeric || (mark == ',' && flags & ET_HAS_PLAIN_FRACTION));
        decimal_commas |= numeric && mark == ',' && flags & ET_MARK_MATTERS;
        thousands_commas |= numeric && mark == '.' && flags & ET_HAS_COMMA;
    }
    if (decimal_commas && !builder->decimal_mark) et_remark(builder->draft, "decimal commas");
    if (thousands_commas && !builder->decimal_mark) et_remark(builder->draft, "commas between thousands");
}

/* A level of one piece, at hand for its cells. */
typedef struct {
    et_span text;
    double value;
    bool missing;
} level;

static et_status list_levels(et_packed *piece, level **levels, et_error *err) {
    free(*levels);
    ET_ALLOC(*levels, calloc(piece->level_count + 1, sizeof **levels), err);
    for (level *next = *levels; next < *levels + piece->level_count; next++)
        next->text = et_packed_level(piece, &next->missing);
    return ET_OK;
}

typedef struct {
    et_piece piece;
    level *levels;
    et_text packed, offsets;
} respelling;

static et_status keep_respelt(assembly *work, et_text *bytes, uint64_t *offset, et_error *err) {
    pthread_mutex_lock(&work->respelt_lock);
    *offset = work->respelt.size;
    et_status status = et_spool_drain(&work->respelt, bytes, err);
    pthread_mutex_unlock(&work->respelt_lock);
    return status;
}

static et_status respell_pieces(assembly *work, column_plan *plan, respelling *new, et_error *err) {
    for (size_t i = 0; i < work->builder->block_count; i++) {
        et_packed old = original_piece(plan, i);
        ET_TRY(list_levels(&old, &new->levels, err));
        et_piece_clear(&new->piece);
        for (uint32_t row = 0; row < old.rows; row++) {
            et_plain cell;
            et_cell_buffer buffer;
            bool plain = et_packed_cell(&old, &cell);
            uint32_t code = 0;
            double value = plain ? et_plain_value(cell, &code) : 0;
            et_piece_add_level(&new->piece, plain ? et_span_of(et_spell_plain(value, code, &buffer))
                                                  : new->levels[cell.digits].text);
        }
        et_piece_pack(&new->piece, work->builder->listed_missing, &new->packed);
        uint64_t offset;
        ET_TRY(keep_respelt(work, &new->packed, &offset, err));
        et_text_append(&new->offsets, (const char *)&offset, sizeof offset);
    }
    return keep_respelt(work, &new->offsets, &plan->pieces, err);
}

static et_status respell(void *user, size_t index, et_error *err) {
    assembly *work = user;
    if (!work->plans[index].respelt) return ET_OK;
    respelling new = {0};
    et_status status = respell_pieces(work, &work->plans[index], &new, err);
    et_piece_free(&new.piece);
    free(new.levels);
    et_text_free(&new.packed);
    et_text_free(&new.offsets);
    return status;
}

static et_status allot_ids(assembly *work, et_error *err) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < work->count; i++) {
        column_plan *plan = &work->plans[i];
        for (size_t j = 0; j < work->builder->block_count; j++)
            plan->level_count += final_piece(plan, j).level_count;
        total += plan->level_count;
    }
    ET_TRY(et_scratch_new(&work->ids, total * sizeof(uint32_t), work->builder->draft->folder, err));
    uint32_t *ids = work->ids.data;
    for (uint32_t i = 0; i < work->count; ids += work->plans[i++].level_count)
        work->plans[i].done.ids = work->plans[i].ids = ids;
    return ET_OK;
}

static et_status number_levels(void *user, size_t index, et_error *err) {
    const assembly *work = user;
    column_plan *plan = &work->plans[index];
    ET_TRY(et_check_cancelled(work->builder->draft->cancelled, err));
    et_pieces pieces = {work->builder->block_count, final_piece, plan, plan->level_count};
    return et_number_levels(&pieces, plan->ids, &plan->distinct, work->builder->draft->folder, err);
}

static void reserve_vectors(et_draft *draft, et_stored_column *stored, et_facts facts) {
    enum {
        MOST_PADDING =
            64 /* times the values, so that a few long lists among missing cells cannot fill a disk */
    };
    uint64_t padded = (uint64_t)draft->rows * facts.longest;
    if (facts.values == facts.vectors * facts.longest && padded <= MOST_PADDING * facts.values)
        stored->width = facts.longest;
    else
        stored->offsets = et_draft_reserve(draft, (draft->rows + UINT64_C(1)) * sizeof(uint64_t));
    stored->floats = et_draft_reserve(draft, (stored->width ? padded : facts.values) * sizeof(float));
}

static void reserve(et_draft *draft, const column_plan *plan) {
    et_stored_column *stored = plan->stored;
    stored->level_count = plan->distinct.count;
    stored->codes = et_draft_reserve(draft, draft->rows * sizeof(uint32_t));
    stored->starts = et_draft_reserve(draft, stored->level_count * sizeof(uint64_t));
    stored->missing = et_draft_reserve(draft, stored->level_count);
    stored->text = et_draft_reserve(draft, plan->distinct.bytes);
    if (stored->kind == ET_COLUMN_NUMBERS)
        stored->numbers = et_draft_reserve(draft, draft->rows * sizeof(double));
    else if (!(plan->facts.flags & ET_HAS_NO_VECTOR) && plan->facts.values)
        reserve_vectors(draft, stored, plan->facts);
}

typedef struct {
    const column_plan *plan;
    progress done;
    level *levels;
    float *vector;
    et_sink codes, starts, missing, text, values, offsets;
} column_writer;

static void write_levels(column_writer *out, uint32_t count) {
    et_stored_column *stored = out->plan->stored;
    for (uint32_t i = 0; i < count; i++) {
        level *next = &out->levels[i];
        if (stored->kind == ET_COLUMN_NUMBERS) {
            next->missing = next->missing || !et_parse_number(next->text, out->plan->mark, &next->value);
            if (next->missing) next->value = NAN;
            if (fabs(next->value) > FLT_MAX) stored->flags |= ET_COLUMN_OUT_OF_RANGE;
        }
        if (out->done.ids[i] != out->done.level_count) continue;
        et_sink_put(&out->starts, &out->done.text_bytes, sizeof out->done.text_bytes);
        et_sink_put(&out->missing, &next->missing, 1);
        et_sink_put(&out->text, next->text.text, next->text.length + 1);
        out->done.text_bytes += next->text.length + 1;
        out->done.level_count++;
    }
}

static void write_numbers(column_writer *out, et_packed piece) {
    enum {
        RUN = 256
    };
    double values[RUN];
    uint32_t codes[RUN];
    for (uint32_t left = piece.rows, count; (count = ET_MIN(left, RUN)); left -= count) {
        for (uint32_t i = 0; i < count; i++) {
            et_plain cell;
            if (et_packed_cell(&piece, &cell)) {
                values[i] = et_plain_value(cell, &codes[i]);
            } else {
                values[i] = out->levels[cell.digits].value;
                codes[i] = out->done.ids[cell.digits];
            }
        }
        et_sink_put(&out->values, values, count * sizeof *values);
        et_sink_put(&out->codes, codes, count * sizeof *codes);
    }
}

static void write_vector(column_writer *out, const level *cell) {
    uint32_t width = out->plan->stored->width;
    size_t length =
        cell->missing ? 0 : et_parse_vector(cell->text.text, out->vector, out->plan->facts.longest);
    if (length < width) memset(out->vector, 0, (length = width) * sizeof(float));
    et_sink_put(&out->values, out->vector, length * sizeof(float));
    out->done.value_count += length;
    if (!width) et_sink_put(&out->offsets, &out->done.value_count, sizeof out->done.value_count);
}

static void write_texts(column_writer *out, et_packed piece) {
    for (uint32_t row = 0; row < piece.rows; row++) {
        et_plain cell;
        et_packed_cell(&piece, &cell);
        et_sink_put(&out->codes, &out->done.ids[cell.digits], sizeof *out->done.ids);
        if (out->vector) write_vector(out, &out->levels[cell.digits]);
    }
}

static et_status write_pieces(column_writer *out, const assembly *work, et_error *err) {
    const et_stored_column *stored = out->plan->stored;
    uint64_t row = work->first_row;
    et_sink *sinks[] = {&out->codes, &out->starts, &out->missing, &out->text, &out->values, &out->offsets};
    uint64_t offsets[] = {stored->codes + row * sizeof(uint32_t),
                          stored->starts + out->done.level_count * sizeof(uint64_t),
                          stored->missing + out->done.level_count,
                          stored->text + out->done.text_bytes,
                          stored->numbers ? stored->numbers + row * sizeof(double)
                                          : stored->floats + out->done.value_count * sizeof(float),
                          stored->offsets + (row + 1) * sizeof(uint64_t)};
    for (size_t i = 0; i < ET_COUNT(sinks); i++) et_sink_open(sinks[i], work->builder->draft, offsets[i]);
    if (stored->floats) ET_ALLOC(out->vector, calloc(out->plan->facts.longest, sizeof(float)), err);
    for (size_t i = work->volume->first; i < work->volume->end && !out->codes.error; i++) {
        et_packed piece = final_piece(out->plan, i);
        ET_TRY(list_levels(&piece, &out->levels, err));
        write_levels(out, piece.level_count);
        (stored->kind == ET_COLUMN_NUMBERS ? write_numbers : write_texts)(out, piece);
        out->done.ids += piece.level_count;
    }
    for (size_t i = 0; i < ET_COUNT(sinks); i++) ET_TRY(et_sink_close(sinks[i], err));
    return ET_OK;
}

static et_status write_lines(const assembly *work, et_error *err) {
    const et_builder *builder = work->builder;
    et_sink sink;
    et_sink_open(&sink, builder->draft, builder->draft->lines + work->first_row * sizeof(uint32_t));
    for (size_t i = work->volume->first; builder->has_lines && i < work->volume->end; i++) {
        const et_spooled_block *block = &builder->blocks[i];
        const char *lines = block->start + block->column_count * sizeof(uint64_t);
        for (size_t row = 0; row < block->rows; row++) {
            uint32_t line;
            memcpy(&line, lines + row * sizeof line, sizeof line);
            line += block->first_line;
            et_sink_put(&sink, &line, sizeof line);
        }
    }
    return et_sink_close(&sink, err);
}

static et_status write_column(void *user, size_t index, et_error *err) {
    const assembly *work = user;
    if (index == work->count) return write_lines(work, err);
    column_writer *out;
    ET_ALLOC(out, malloc(sizeof *out), err);
    memset(out, 0, offsetof(column_writer, codes));
    out->plan = &work->plans[index];
    out->done = out->plan->done;
    et_status status = write_pieces(out, work, err);
    work->plans[index].done = out->done;
    free(out->levels);
    free(out->vector);
    free(out);
    return status;
}

static et_status write_volumes(assembly *work, int threads, et_error *err) {
    const et_builder *builder = work->builder;
    for (size_t i = 0; i < builder->volume_count; i++) {
        et_volume *volume = &builder->volumes[i];
        work->volume = volume;
        ET_TRY(et_run_tasks(threads, work->count + 1, write_column, work, err));
        for (size_t j = volume->first; j < volume->end; j++) work->first_row += builder->blocks[j].rows;
        et_spool_free(&volume->spool);
    }
    return ET_OK;
}

/* Spreadsheets save the empty columns around a table, and some programs end each line with a delimiter. */
static void plan_columns(assembly *work) {
    const et_builder *builder = work->builder;
    et_draft *draft = builder->draft;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < draft->column_count; i++) {
        et_facts facts = i < builder->fact_count ? builder->facts[i] : (et_facts){0};
        if (draft->columns[i].flags & ET_COLUMN_UNNAMED && !(facts.flags & ET_HAS_TEXT)) continue;
        et_stored_column *stored = &draft->columns[kept++];
        *stored = draft->columns[i];
        if (!stored->rank) work->plans[work->count++] = (column_plan){work, i, stored, .facts = facts};
    }
    draft->column_count = kept;
}

static et_status assemble(assembly *work, et_error *err) {
    et_builder *builder = work->builder;
    et_draft *draft = builder->draft;
    int threads = builder->spooled < SMALL_TABLE_BYTES ? 1 : ET_MIN(draft->threads, MOST_THREADS);
    ET_TRY(et_builder_seal(builder, err));
    ET_NEW(&draft->pool, work->plans, draft->column_count, err);
    plan_columns(work);
    decide(work);
    ET_TRY(et_run_tasks(threads, work->count, respell, work, err));
    ET_TRY(et_spool_read(&work->respelt, &work->respelt_text, err));
    ET_TRY(allot_ids(work, err));
    ET_TRY(et_run_tasks(threads, work->count, number_levels, work, err));
    if (builder->has_lines) draft->lines = et_draft_reserve(draft, draft->rows * sizeof(uint32_t));
    for (uint32_t i = 0; i < work->count; i++) reserve(draft, &work->plans[i]);
    return write_volumes(work, threads, err);
}

et_status et_builder_finish(et_builder *builder, et_error *err) {
    assembly work = {.builder = builder,
                     .respelt = et_draft_spool(builder->draft),
                     .respelt_lock = PTHREAD_MUTEX_INITIALIZER};
    et_status status = assemble(&work, err);
    et_spool_free(&work.respelt);
    et_scratch_free(&work.ids);
    pthread_mutex_destroy(&work.respelt_lock);
    return status;
}
