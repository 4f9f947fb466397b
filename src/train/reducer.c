#include "train/reducer.h"

#include "backend/host.h"
#include "comm/collectives.h"
#include "graph/ops/sparse.h"

enum {
    GRAIN = ET_MARKS_PER_WORD /* rows: slices then share no word of marks, and no cache line */
};

typedef enum {
    COMPUTING,
    SCATTERING,
    GATHERING,
    DONE
} stage;

/* [rows][width] floats of the results; a dense bucket has a width of one. Offsets are in bytes. */
typedef struct {
    size_t offset, rows, width;
    size_t marks; /* 0 if it is dense */
    size_t inbox;
    stage stage;
    et_flight flight;
} bucket;

/* Some rows of a bucket, in one place, summed over some shards. */
typedef struct {
    float *values;
    uint32_t *marks; /* NULL if dense */
    size_t rows, width;
    et_shards shards;
} block;

struct et_reducer {
    et_pool pool;
    et_comm *comm;
    int rank, workers;
    bucket *buckets;
    et_settling *settling; /* [bucket_count] */
    size_t bucket_count;
    et_buffer *inbox; /* for each bucket, this worker's slice of each subtree */
    block *blocks;    /* room for one for each subtree */
    et_contribution own;
    et_ledger *ledger;
};

/* ---- Blocks ---- */

static size_t value_bytes(block of) {
    return of.rows * of.width * sizeof(float);
}

static size_t mark_bytes(size_t rows) {
    return (rows + GRAIN - 1) / GRAIN * sizeof(uint32_t);
}

static bool is_held(block in, size_t row) {
    return et_is_marked(in.marks, (int64_t)row);
}

static size_t packed_bytes(block of) {
    if (!of.marks) return value_bytes(of);
    size_t rows = 0;
    for (size_t row = 0; row < of.rows; row++) rows += is_held(of, row);
    return rows * of.width * sizeof(float);
}

/* Moves the rows that count to the front of `to`, which may be `from`. */
static void pack(block to, block from) {
    bool is_dense = !to.marks || !from.marks;
    if (is_dense && to.values != from.values) memcpy(to.values, from.values, value_bytes(from));
    if (is_dense) return;
    memmove(to.marks, from.marks, mark_bytes(from.rows));
    for (size_t row = 0, place = 0; row < from.rows; row++)
        if (is_held(from, row))
            memmove(to.values + place++ * to.width, from.values + row * to.width, to.width * sizeof(float));
}

static void unpack(block packed) {
    if (!packed.marks) return;
    const float *last = packed.values + packed_bytes(packed) / sizeof(float);
    for (size_t row = packed.rows; row-- > 0;)
        if (is_held(packed, row))
            memmove(packed.values + row * packed.width, last -= packed.width, packed.width * sizeof(float));
}

static void add_block(block *sum, block addend) {
    if (sum->marks)
        et_host_add_marked(sum->values, sum->marks, addend.values, addend.marks, sum->rows, sum->width);
    else
        et_host_add(sum->values, addend.values, sum->rows * sum->width);
    sum->shards.count += addend.shards.count;
}

/* Puts `next` after the `open` blocks, and adds up the subtrees that it completes. Gives how many are left.
 */
static size_t push(block *blocks, size_t open, block next) {
    blocks[open++] = next;
    for (; open > 1 && et_are_siblings(blocks[open - 2].shards, blocks[open - 1].shards); open--)
        add_block(&blocks[open - 2], blocks[open - 1]);
    return open;
}

/* ---- Where a bucket's blocks lie ---- */

static block block_in(const bucket *of, const et_buffer *results, et_shards shards) {
    char *host = et_buffer_host(results);
    return (block){(float *)(host + of->offset), of->marks ? (uint32_t *)(host + of->marks) : NULL, of->rows,
                   of->width, shards};
}

static et_range rows_of(const et_reducer *reducer, size_t rows, int owner) {
    return et_worker_share((et_worker){owner, reducer->workers, NULL}, (int64_t)rows, GRAIN);
}

static block slice(const et_reducer *reducer, block whole, int owner) {
    et_range rows = rows_of(reducer, whole.rows, owner);
    whole.values += (size_t)rows.begin * whole.width;
    if (whole.marks) whole.marks += rows.begin / GRAIN;
    whole.rows = (size_t)(rows.end - rows.begin);
    return whole;
}

/* Enough for any worker's slice, with its marks. */
static size_t pigeonhole_bytes(const et_reducer *reducer, const bucket *of) {
    size_t grains = (of->rows + GRAIN - 1) / GRAIN, workers = (size_t)reducer->workers;
    size_t rows = (grains + workers - 1) / workers * GRAIN;
    return rows * of->width * sizeof(float) + (of->marks ? et_mark_bytes((int64_t)rows) : 0);
}

static block pigeonhole(const et_reducer *reducer, const bucket *of, size_t number, et_shards shards) {
    et_range rows = rows_of(reducer, of->rows, reducer->rank);
    char *host = et_buffer_host(reducer->inbox) + of->inbox + number * pigeonhole_bytes(reducer, of);
    block hole = {(float *)host, NULL, (size_t)(rows.end - rows.begin), of->width, shards};
    if (of->marks) hole.marks = (uint32_t *)(host + value_bytes(hole));
    return hole;
}

/* ---- A bucket's stages ---- */

static int tag_of(const et_reducer *reducer, const bucket *of) {
    return ET_TAG_FIRST_FREE + (int)(of - reducer->buckets);
}

static void send_packed(et_reducer *reducer, bucket *of, int peer, block packed) {
    int tag = tag_of(reducer, of);
    if (packed.rows == 0) return;
    if (packed.marks)
        et_comm_send(reducer->comm, &of->flight, peer, tag, packed.marks, mark_bytes(packed.rows));
    et_comm_send(reducer->comm, &of->flight, peer, tag, packed.values, packed_bytes(packed));
}

static void receive_packed(et_reducer *reducer, bucket *of, int peer, block room) {
    int tag = tag_of(reducer, of);
    if (room.rows == 0) return;
    if (room.marks) et_comm_receive(reducer->comm, &of->flight, peer, tag, room.marks, mark_bytes(room.rows));
    et_comm_receive(reducer->comm, &of->flight, peer, tag, room.values, value_bytes(room));
}

/* Workers take each other in different orders, so that nobody's link has all the senders at once. */
static int peer_at(const et_reducer *reducer, int turn) {
    return (reducer->rank + turn) % reducer->workers;
}

static void scatter(et_reducer *reducer, bucket *of) {
    const et_contribution *own = &reducer->own;
    size_t number = 0, open = 0;
    for (int peer = 0; peer < reducer->workers; peer++)
        for (et_shards rest = et_shards_of(peer, reducer->workers, own->total);
             peer != reducer->rank && rest.count;)
            receive_packed(reducer, of, peer, pigeonhole(reducer, of, number++, et_take_subtree(&rest)));
    for (size_t i = 0; i < own->count; i++)
        open = push(reducer->blocks, open, block_in(of, own->sums[i], own->subtrees[i]));
    for (int turn = 1; turn < reducer->workers; turn++) {
        for (size_t i = 0; i < open; i++) {
            block part = slice(reducer, reducer->blocks[i], peer_at(reducer, turn));
            pack(part, part);
            send_packed(reducer, of, peer_at(reducer, turn), part);
        }
    }
}

/* The worker's own subtrees lie in its first sums. */
static block add_slice(et_reducer *reducer, const bucket *of) {
    size_t number = 0, held = 0, open = 0;
    for (int peer = 0; peer < reducer->workers; peer++) {
        for (et_shards rest = et_shards_of(peer, reducer->workers, reducer->own.total); rest.count;) {
            et_shards shards = et_take_subtree(&rest);
            block next = peer == reducer->rank
                             ? slice(reducer, block_in(of, reducer->own.sums[held++], shards), peer)
                             : pigeonhole(reducer, of, number++, shards);
            if (peer != reducer->rank) unpack(next);
            open = push(reducer->blocks, open, next);
        }
    }
    for (; open > 1; open--) add_block(&reducer->blocks[open - 2], reducer->blocks[open - 1]);
    return reducer->blocks[0];
}

static block result_slice(const et_reducer *reducer, const bucket *of, int owner) {
    return slice(reducer, block_in(of, reducer->own.sums[0], (et_shards){0}), owner);
}

static void gather(et_reducer *reducer, bucket *of) {
    block sum = result_slice(reducer, of, reducer->rank);
    for (int turn = 1; turn < reducer->workers; turn++)
        receive_packed(reducer, of, peer_at(reducer, turn),
                       result_slice(reducer, of, peer_at(reducer, turn)));
    if (sum.rows) pack(sum, add_slice(reducer, of));
    for (int turn = 1; turn < reducer->workers; turn++) send_packed(reducer, of, peer_at(reducer, turn), sum);
}

/* Gives whether every bucket is done. */
static bool move_buckets(et_reducer *reducer, size_t step) {
    bool all = true;
    for (size_t b = reducer->bucket_count; b-- > 0;) {
        bucket *of = &reducer->buckets[b];
        if (of->stage == COMPUTING && reducer->settling[b].step <= step) {
            scatter(reducer, of);
            of->stage = SCATTERING;
        }
        if (of->stage == SCATTERING && et_comm_has_landed(reducer->comm, &of->flight)) {
            gather(reducer, of);
            of->stage = GATHERING;
        }
        if (of->stage == GATHERING && et_comm_has_landed(reducer->comm, &of->flight)) {
            for (int owner = 0; of->marks && owner < reducer->workers; owner++)
                unpack(result_slice(reducer, of, owner));
            of->stage = DONE;
        }
        all &= of->stage == DONE;
    }
    return all;
}

/* ---- A step ---- */

void et_reducer_begin(et_reducer *reducer, const et_contribution *own, et_ledger *ledger) {
    reducer->own = *own;
    reducer->ledger = ledger;
    for (size_t b = 0; b < reducer->bucket_count; b++) reducer->buckets[b].stage = COMPUTING;
    if (own->plan)
        et_plan_find_settling(own->plan, ET_SLOT_RESULTS, reducer->settling, reducer->bucket_count);
}

void et_reducer_advance(void *user, size_t step) {
    et_reducer *reducer = user;
    bool busy = false;
    for (size_t b = 0; b < reducer->bucket_count; b++)
        busy |= reducer->buckets[b].stage != DONE && reducer->settling[b].step <= step;
    if (!busy) return;
    et_phase interrupted = et_ledger_enter(reducer->ledger, ET_PHASE_COMMUNICATION);
    move_buckets(reducer, step);
    et_ledger_enter(reducer->ledger, interrupted);
}

static bool is_reduced(void *reducer) {
    return move_buckets(reducer, SIZE_MAX);
}

static void keep_moving(void *reducer) {
    is_reduced(reducer);
}

/* The vote is only there to tell the wait for the slowest worker from the time that messages take. */
et_status et_reducer_finish(et_reducer *reducer, et_error *err) {
    unsigned nothing = 0;
    et_ledger_enter(reducer->ledger, ET_PHASE_COMMUNICATION);
    keep_moving(reducer);
    et_ledger_enter(reducer->ledger, ET_PHASE_WAITING);
    ET_TRY(et_vote(reducer->comm, &nothing, keep_moving, reducer, err));
    et_ledger_enter(reducer->ledger, ET_PHASE_COMMUNICATION);
    return et_comm_wait(reducer->comm, is_reduced, reducer, err);
}

/* ---- Setting up ---- */

/* Enough buckets to overlap, but no slice so small that its message costs more than its bytes. */
size_t et_bucket_bytes(size_t bytes, int workers) {
    const size_t least_slice = 64 << 10, most_slice = 64 << 20, most_buckets = 32;
    return ET_MIN(ET_MAX(least_slice, bytes / most_buckets / (size_t)workers), most_slice) * (size_t)workers;
}

static et_status cut_stretch(et_reducer *reducer, const et_stretch *stretch, size_t bucket_bytes,
                             et_error *err) {
    size_t rows = (size_t)stretch->shape.dims[0], width = stretch->owner ? (size_t)stretch->shape.dims[1] : 1;
    size_t most_rows = (bucket_bytes / (width * sizeof(float) * GRAIN) + 1) * GRAIN;
    for (size_t first = 0; first < rows; first += most_rows) {
        ET_ALLOC(reducer->buckets,
                 et_pool_grow(&reducer->pool, reducer->buckets, reducer->bucket_count, sizeof(bucket)), err);
        reducer->buckets[reducer->bucket_count++] =
            (bucket){stretch->offset + first * width * sizeof(float), ET_MIN(most_rows, rows - first), width,
                     .marks = stretch->owner ? stretch->marks + mark_bytes(first) : 0};
    }
    return ET_OK;
}

static et_status set_up(et_reducer *reducer, const et_executor *executor, size_t shards, et_error *err) {
    const et_model *model = executor->model;
    size_t workers = (size_t)reducer->workers, inbox = 0;
    size_t each = et_most_subtrees((shards + workers - 1) / workers), all = ET_MIN(shards, each * workers);
    for (et_stretch stretch = {0}; et_next_result(model, &stretch);)
        ET_TRY(
            cut_stretch(reducer, &stretch, et_bucket_bytes(et_gradient_bytes(model), reducer->workers), err));
    if (reducer->bucket_count > ET_TAG_COUNT - ET_TAG_FIRST_FREE)
        return et_fail(err, ET_INVALID, "the model has too many embedding tables for several workers");
    ET_NEW(&reducer->pool, reducer->settling, reducer->bucket_count, err);
    ET_NEW(&reducer->pool, reducer->blocks, all + 1, err);
    for (size_t b = 0; b < reducer->bucket_count; b++) {
        bucket *of = &reducer->buckets[b];
        reducer->settling[b] = (et_settling){of->offset, of->rows * of->width * sizeof(float), 0};
        ET_NEW(&reducer->pool, of->flight.tickets, (of->marks ? 4 : 2) * each * workers, err);
        of->inbox = inbox;
        inbox += ET_MIN(shards, each * (workers - 1)) * pigeonhole_bytes(reducer, of);
    }
    return et_buffer_new(&reducer->inbox, executor->device, inbox, err);
}

et_status et_reducer_new(et_reducer **out, et_comm *comm, const et_executor *executor, size_t shards,
                         et_error *err) {
    et_pool pool = {0};
    ET_NEW(&pool, *out, 1, err);
    **out = (et_reducer){pool, comm, et_comm_rank(comm), .workers = et_comm_size(comm)};
    return set_up(*out, executor, shards, err);
}

void et_reducer_free(et_reducer *reducer) {
    if (!reducer) return;
    et_buffer_free(reducer->inbox);
    et_pool_free(&reducer->pool);
}
