#include "base/random.h"
#include "data/pipeline.h"
#include "support/check.h"

enum {
    MOST_ROWS = 300,
    MOST_STAGES = 7
};

typedef enum {
    TAKE,
    SKIP,
    SHUFFLE,
    SHARD,
    BATCH,
    MAP,
    BUCKET,
    PREFETCH,
    STAGE_KINDS
} stage_kind;

typedef struct {
    stage_kind kind;
    size_t number, index;
} stage;

/* Adds one to what the map before it wrote, or to the row's number. */
static et_status add_one(void *user, const et_pipeline_item *in, void *out, et_error *err) {
    const uint32_t *from = in->data ? in->data : in->rows;
    if (user && in->index == *(size_t *)user) return et_fail(err, ET_FAILED, "item %zu", in->index);
    for (size_t i = 0; i < in->count; i++) ((uint32_t *)out)[i] = from[i] + 1;
    return ET_OK;
}

static uint32_t source_rows[MOST_ROWS], lengths[3 * MOST_ROWS];

static et_status add(et_pipeline *pipeline, stage s, et_error *err) {
    switch (s.kind) {
    case TAKE: return et_pipeline_take(pipeline, s.number, err);
    case SKIP: return et_pipeline_skip(pipeline, s.number, err);
    case SHUFFLE: return et_pipeline_shuffle(pipeline, s.number, err);
    case SHARD: return et_pipeline_shard(pipeline, s.number, s.index, err);
    case BATCH: return et_pipeline_batch(pipeline, s.number, err);
    case MAP: return et_pipeline_map(pipeline, (et_map){add_one, NULL, sizeof(uint32_t)}, err);
    case BUCKET: return et_pipeline_bucket(pipeline, lengths, s.number, 5, err);
    default: return et_pipeline_prefetch(pipeline, s.number, err);
    }
}

static et_pipeline *build(et_rows rows, uint32_t block_rows, const stage *stages, size_t count) {
    et_error err;
    et_pipeline *pipeline;
    assert_ok(et_pipeline_new(&pipeline, rows, block_rows, &err));
    for (size_t i = 0; i < count; i++) assert_ok(add(pipeline, stages[i], &err));
    return pipeline;
}

typedef struct {
    uint32_t rows[MOST_ROWS];
    size_t count, batch_size, maps;
} listing;

/* Reads from item `first` through a cursor, checking the batches, the maps and direct access on the way. */
static void check_reading(et_pipeline *pipeline, int64_t epoch, size_t first, const listing *expected) {
    et_error err;
    et_cursor *cursor;
    et_pipeline_item item;
    size_t unit = ET_MAX(expected->batch_size, 1);
    assert_ok(et_cursor_new(&cursor, pipeline, epoch, first, &err));
    for (size_t at = first * unit; at < expected->count; at += unit) {
        assert_ok(et_cursor_next(cursor, &item, &err));
        assert_int_equal(item.index, at / unit);
        assert_int_equal(item.count, ET_MIN(unit, expected->count - at));
        assert_memory_equal(item.rows, expected->rows + at, item.count * sizeof(uint32_t));
        const uint32_t *mapped = item.data ? item.data : item.rows;
        for (size_t i = 0; i < item.count; i++) assert_int_equal(mapped[i], item.rows[i] + expected->maps);
    }
    assert_ok(et_cursor_next(cursor, &item, &err));
    assert_int_equal(item.count, 0);
    et_cursor_free(cursor);
}

/* What a stage does to a plain list, except that a shuffle or a bucket leaves the order alone. */
static listing simulate(listing before, stage s) {
    listing after = before;
    after.count = 0;
    after.maps += s.kind == MAP;
    if (s.kind == BATCH) after.batch_size = s.number;
    for (size_t i = 0; i < before.count; i++) {
        size_t item = i / ET_MAX(before.batch_size, 1);
        bool dropped = (s.kind == TAKE && item >= s.number) || (s.kind == SKIP && item < s.number) ||
                       (s.kind == SHARD && item % s.number != s.index);
        if (!dropped) after.rows[after.count++] = before.rows[i];
    }
    return after;
}

static void assert_same_rows(const uint32_t *a, const uint32_t *b, size_t count) {
    int balance[ET_COUNT(lengths)] = {0};
    for (size_t i = 0; i < count; i++) balance[a[i]]++;
    for (size_t i = 0; i < count; i++) assert_int_equal(balance[b[i]]--, 1);
}

static void check_chain(uint64_t key) {
    uint64_t turn = 0;
    listing list = {.count = et_random_bits(key, turn++) % (key & 1 ? MOST_ROWS : 12)};
    memcpy(list.rows, source_rows, sizeof source_rows);
    et_rows source = {source_rows, (uint32_t)list.count};
    stage stages[MOST_STAGES];
    for (size_t n = 0; n < MOST_STAGES; n++) {
        stage *s = &stages[n];
        s->kind = (stage_kind)(et_random_bits(key, turn++) % STAGE_KINDS);
        s->number = 1 + et_random_bits(key, turn++) % (s->kind == TAKE    ? MOST_ROWS
                                                       : s->kind == SHARD ? 4
                                                                          : 9);
        s->index = et_random_bits(key, turn++) % s->number;
        listing expected = simulate(list, *s);
        et_pipeline *pipeline = build(source, 0, stages, n + 1);
        et_extent extent = et_pipeline_extent(pipeline);
        size_t unit = ET_MAX(expected.batch_size, 1);
        assert_int_equal(extent.rows, expected.count);
        assert_int_equal(extent.batch_size, expected.batch_size);
        assert_int_equal(extent.items, (expected.count + unit - 1) / unit);
        list = expected;
        for (size_t i = list.count; i--;) et_pipeline_rows(pipeline, 3, i, 1, &list.rows[i]);
        if (s->kind == SHUFFLE || s->kind == BUCKET)
            assert_same_rows(expected.rows, list.rows, list.count);
        else
            assert_memory_equal(expected.rows, list.rows, list.count * sizeof *list.rows);
        check_reading(pipeline, 3, et_random_bits(key, turn++) % (extent.items + 2), &list);
        et_pipeline_free(pipeline);
    }
}

TEST(any_order_of_stages_acts_as_on_a_plain_list) {
    for (uint64_t trial = 0; trial < 600; trial++) check_chain(et_random_bits(1, trial));
}

TEST(shards_hold_each_row_once_wherever_they_are_cut) {
    const stage others[] = {{SHUFFLE, 1, 0}, {BATCH, 7, 0}, {MAP, 0, 0}, {BUCKET, 3, 0}, {SHUFFLE, 2, 0}};
    for (uint32_t rows = 0; rows < 90; rows += 1 + rows / 8) {
        for (size_t choice = 0; choice < 6 * (ET_COUNT(others) + 1); choice++) {
            size_t shards = 1 + choice % 6, place = choice / 6, total = 0;
            uint32_t seen[MOST_ROWS];
            for (size_t index = 0; index < shards; index++) {
                stage stages[ET_COUNT(others) + 1];
                for (size_t i = 0; i < ET_COUNT(stages); i++)
                    stages[i] = i == place ? (stage){SHARD, shards, index} : others[i - (i > place)];
                et_pipeline *pipeline = build((et_rows){source_rows, rows}, 0, stages, ET_COUNT(stages));
                et_extent extent = et_pipeline_extent(pipeline);
                assert_int_equal(extent.batch_size, 7);
                et_pipeline_rows(pipeline, 1, 0, extent.rows, seen + total);
                total += extent.rows;
                et_pipeline_free(pipeline);
            }
            assert_int_equal(total, rows);
            assert_same_rows(source_rows, seen, rows);
        }
    }
}

/* The caller frees the order. */
static uint32_t *shuffled(uint32_t rows, uint32_t block_rows, uint64_t seed, int64_t epoch) {
    et_pipeline *pipeline = build((et_rows){NULL, rows}, block_rows, &(stage){SHUFFLE, seed, 0}, 1);
    uint32_t *order = test_calloc(rows, sizeof *order);
    bool *seen = test_calloc(rows, sizeof *seen);
    et_pipeline_rows(pipeline, epoch, 0, rows, order);
    for (uint32_t i = 0; i < rows; i++) {
        assert_true(order[i] < rows && !seen[order[i]]);
        seen[order[i]] = true;
    }
    test_free(seen);
    et_pipeline_free(pipeline);
    return order;
}

static size_t agreement(uint32_t *a, uint32_t *b, size_t count) {
    size_t same = 0;
    for (size_t i = 0; i < count; i++) same += a[i] == b[i];
    test_free(a);
    test_free(b);
    return same;
}

TEST(the_order_follows_from_seed_and_epoch) {
    for (uint32_t block = 0; block <= 2; block += 2) {
        assert_int_equal(agreement(shuffled(5000, block, 1, 1), shuffled(5000, block, 1, 1), 5000), 5000);
        assert_in_range(agreement(shuffled(5000, block, 1, 1), shuffled(5000, block, 1, 2), 5000), 0, 9);
        assert_in_range(agreement(shuffled(5000, block, 1, 1), shuffled(5000, block, 2, 1), 5000), 0, 9);
    }
}

TEST(every_pair_of_rows_is_as_likely_to_come_first) {
    enum {
        CELLS = 10,
        EPOCHS = 20000
    };
    const uint32_t sizes[] = {10, 70, 1000, 100000};
    for (const uint32_t *rows = sizes; rows < sizes + ET_COUNT(sizes); rows++) {
        et_pipeline *pipeline = build((et_rows){NULL, *rows}, 0, &(stage){SHUFFLE, 1, 0}, 1);
        double counts[CELLS][CELLS] = {{0}}, chi_squared = 0, per_cell = (double)*rows / CELLS;
        for (int epoch = 0; epoch < EPOCHS; epoch++) {
            uint32_t pair[2];
            et_pipeline_rows(pipeline, epoch, 0, 2, pair);
            counts[pair[0] % CELLS][pair[1] % CELLS]++;
        }
        for (int i = 0; i < CELLS * CELLS; i++) {
            double expected = EPOCHS * (per_cell - (i / CELLS == i % CELLS)) / (*rows - 1) / CELLS;
            if (expected > 0) chi_squared += pow(counts[i / CELLS][i % CELLS] - expected, 2) / expected;
        }
        assert_near(chi_squared, 99, 60); /* four standard deviations */
        et_pipeline_free(pipeline);
    }
}

TEST(a_large_set_is_read_in_blocks_and_still_mixes_sorted_classes) {
    enum {
        ROWS = 300007,
        BLOCK = 64,
        WINDOWS = ROWS / (BLOCK * ET_WINDOW_BLOCKS),
        WINDOW = ROWS / WINDOWS,
        CLASSES = 10,
        BATCH_ROWS = 500
    };
    uint32_t *order = shuffled(ROWS, BLOCK, 1, 1);
    for (size_t window = 0; window + 1 < WINDOWS; window++) {
        bool *read = test_calloc(ROWS + 1, sizeof *read);
        size_t runs = 0;
        for (size_t i = 0; i < WINDOW; i++) read[order[window * WINDOW + i]] = true;
        for (size_t row = 0; row < ROWS; row++) runs += read[row] && !read[row + 1];
        assert_in_range(runs, 1, ET_WINDOW_BLOCKS + 1);
        test_free(read);
    }
    double chi_squared = 0, expected = (double)BATCH_ROWS / CLASSES;
    int batches = 0;
    for (size_t first = 0; first + BATCH_ROWS <= ROWS; first += BATCH_ROWS, batches++) {
        int counts[CLASSES] = {0};
        for (size_t i = 0; i < BATCH_ROWS; i++) counts[order[first + i] * CLASSES / ROWS]++;
        for (int c = 0; c < CLASSES; c++) chi_squared += pow(counts[c] - expected, 2) / expected;
    }
    assert_near(chi_squared / batches, CLASSES - 1, 0.8); /* as for a full shuffle */
    test_free(order);
    for (uint32_t rows = 1020; rows < 4000; rows += 37) test_free(shuffled(rows, 1 + rows % 3, 1, rows));
}

TEST(buckets_put_like_lengths_in_a_batch_and_mix_the_batches) {
    const stage stages[] = {{SHUFFLE, 1, 0}, {BATCH, 10, 0}, {BUCKET, 15, 0}};
    et_pipeline *pipeline = build((et_rows){source_rows, MOST_ROWS}, 0, stages, 3);
    uint32_t rows[MOST_ROWS], spread = 0, falls = 0;
    et_pipeline_rows(pipeline, 1, 0, MOST_ROWS, rows);
    for (size_t i = 1; i < MOST_ROWS; i++) {
        if (i % 10) assert_true(lengths[rows[i - 1]] <= lengths[rows[i]]);
        if (i % 10) spread += lengths[rows[i]] - lengths[rows[i - 1]];
        falls += lengths[rows[i - 1]] > lengths[rows[i]];
    }
    assert_in_range(spread, 1, 2 * 100); /* each window's batches cover the lengths once */
    assert_in_range(falls, 8, 22);
    et_pipeline_free(pipeline);
}

TEST(a_failing_map_ends_the_reading_at_its_item) {
    for (size_t lead = 0; lead < 4; lead++) {
        et_error err;
        et_cursor *cursor;
        et_pipeline_item item;
        size_t failing = 5;
        et_pipeline *pipeline = build((et_rows){NULL, 100}, 0, &(stage){BATCH, 3, 0}, 1);
        assert_ok(et_pipeline_map(pipeline, (et_map){add_one, &failing, sizeof(uint32_t)}, &err));
        if (lead) assert_ok(et_pipeline_prefetch(pipeline, lead, &err));
        assert_ok(et_cursor_new(&cursor, pipeline, 0, 0, &err));
        for (size_t i = 0; i < 8; i++)
            assert_int_equal(et_cursor_next(cursor, &item, &err), i < failing ? ET_OK : ET_FAILED);
        assert_string_equal(err.message, "item 5");
        et_cursor_free(cursor);
        assert_ok(et_cursor_new(&cursor, pipeline, 0, 6, &err)); /* and is freed unread */
        et_cursor_free(cursor);
        et_pipeline_free(pipeline);
    }
}

TEST(senseless_stages_are_refused_and_huge_counts_are_not) {
    et_error err;
    const stage huge[] = {{TAKE, SIZE_MAX, 0},
                          {BATCH, SIZE_MAX, 0},
                          {SHARD, SIZE_MAX, 0},
                          {SHUFFLE, 1, 0},
                          {PREFETCH, SIZE_MAX, 0}};
    et_pipeline *pipeline = build((et_rows){NULL, 3}, 0, huge, ET_COUNT(huge));
    assert_refused(et_pipeline_batch(pipeline, 0, &err), "at least 1");
    assert_refused(et_pipeline_shard(pipeline, 2, 2, &err), "no shard 2 of 2");
    assert_refused(et_pipeline_bucket(pipeline, lengths, 0, 1, &err), "at least 1");
    assert_refused(et_pipeline_prefetch(pipeline, 0, &err), "at least 1");
    check_reading(pipeline, 0, 0, &(listing){{0, 1, 2}, 3, SIZE_MAX, 0});
    et_pipeline_free(pipeline);
}

int main(void) {
    for (uint32_t i = 0; i < MOST_ROWS; i++) source_rows[i] = 3 * i + 1;
    for (uint32_t i = 0; i < ET_COUNT(lengths); i++) lengths[i] = (uint32_t)(et_random_bits(9, i) % 100);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_order_of_stages_acts_as_on_a_plain_list),
        cmocka_unit_test(shards_hold_each_row_once_wherever_they_are_cut),
        cmocka_unit_test(the_order_follows_from_seed_and_epoch),
        cmocka_unit_test(every_pair_of_rows_is_as_likely_to_come_first),
        cmocka_unit_test(a_large_set_is_read_in_blocks_and_still_mixes_sorted_classes),
        cmocka_unit_test(buckets_put_like_lengths_in_a_batch_and_mix_the_batches),
        cmocka_unit_test(a_failing_map_ends_the_reading_at_its_item),
        cmocka_unit_test(senseless_stages_are_refused_and_huge_counts_are_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
