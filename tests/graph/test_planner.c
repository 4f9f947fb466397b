#include "graph/planner.h"

#include "base/random.h"
#include "support/check.h"

enum {
    STEPS = 40,
    MOST_BLOCKS = 80
};

static size_t draw_blocks(et_block *blocks, uint64_t seed) {
    uint64_t key = et_random_key(seed, "blocks"), counter = 0;
    size_t count = 1 + et_random_bits(key, counter++) % MOST_BLOCKS;
    for (size_t i = 0; i < count; i++) {
        int first = (int)(et_random_bits(key, counter++) % STEPS);
        int life = (int)(pow(et_random_uniform(key, counter++), 3) * (STEPS - first));
        size_t bytes = (size_t)exp2(16 * et_random_uniform(key, counter++)) - 1;
        blocks[i] = (et_block){bytes, first, first + life, 0};
    }
    return count;
}

static size_t most_bytes_alive(const et_block *blocks, size_t count) {
    size_t most = 0;
    for (int step = 0; step < STEPS; step++) {
        size_t alive = 0;
        for (const et_block *b = blocks; b < blocks + count; b++)
            if (b->first <= step && step <= b->last) alive += et_align(b->bytes);
        most = ET_MAX(most, alive);
    }
    return most;
}

TEST(live_blocks_never_overlap) {
    for (uint64_t seed = 0; seed < 500; seed++) {
        et_error err;
        et_block blocks[MOST_BLOCKS];
        size_t arena, count = draw_blocks(blocks, seed);
        assert_ok(et_pack_blocks(blocks, count, &arena, &err));
        for (const et_block *a = blocks; a < blocks + count; a++) {
            assert_true(a->offset % ET_ALIGNMENT == 0 && a->offset + a->bytes <= arena);
            for (const et_block *b = blocks; b < a; b++)
                assert_true(a->last < b->first || b->last < a->first || a->offset + a->bytes <= b->offset ||
                            b->offset + b->bytes <= a->offset);
        }
    }
}

TEST(the_arena_is_near_the_most_bytes_alive) {
    double packed = 0, least = 0;
    for (uint64_t seed = 0; seed < 500; seed++) {
        et_error err;
        et_block blocks[MOST_BLOCKS];
        size_t arena, count = draw_blocks(blocks, seed), bound = most_bytes_alive(blocks, count);
        assert_ok(et_pack_blocks(blocks, count, &arena, &err));
        assert_true(arena >= bound && arena <= bound + bound / 2);
        packed += (double)arena;
        least += (double)bound;
    }
    assert_near(packed / least, 1, 0.02);
}

TEST(nothing_takes_no_room) {
    et_error err;
    size_t arena = 1;
    assert_ok(et_pack_blocks(NULL, 0, &arena, &err));
    assert_int_equal(arena, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_blocks_never_overlap),
        cmocka_unit_test(the_arena_is_near_the_most_bytes_alive),
        cmocka_unit_test(nothing_takes_no_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
