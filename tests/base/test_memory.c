/* Pools and growing text. */
#include "base/pool.h"
#include "base/text.h"
#include "support/check.h"

TEST(a_pool_gives_zeroed_aligned_memory_and_refuses_overflow) {
    static const char zeros[21];
    et_pool pool = {0};
    void *memory = et_pool_alloc(&pool, 7, 3);
    assert_memory_equal(memory, zeros, sizeof zeros);
    assert_int_equal((uintptr_t)memory % _Alignof(max_align_t), 0);
    assert_non_null(et_pool_copy(&pool, NULL, 0, 8));
    assert_string_equal(et_pool_copy(&pool, "copy", 5, 1), "copy");
    assert_string_equal(et_pool_printf(&pool, "%s.%d", "fc", 12), "fc.12");
    assert_null(et_pool_alloc(&pool, SIZE_MAX / 2 + 1, 2));
    assert_null(et_pool_alloc(&pool, SIZE_MAX, 1));
    et_pool_free(&pool);
    assert_null(pool.blocks);
}

TEST(a_growing_array_keeps_its_items_and_seldom_moves) {
    et_pool pool = {0};
    size_t *items = NULL, moves = 0;
    for (size_t count = 0; count < 1000; count++) {
        size_t *grown = et_pool_grow(&pool, items, count, sizeof *items);
        if (!grown) fail_now("out of memory");
        moves += grown != items;
        items = grown;
        items[count] = 3 * count;
    }
    for (size_t i = 0; i < 1000; i++) assert_int_equal(items[i], 3 * i);
    assert_true(moves <= 10);
    et_pool_free(&pool);
}

TEST(text_grows_across_every_length) {
    for (int width = 1; width < 300; width++) {
        et_text text = {0};
        et_text_puts(&text, "<");
        et_text_printf(&text, "%*d", width, 7);
        et_text_append(&text, ">?", 1);
        assert_false(text.failed);
        assert_int_equal(text.length, width + 2);
        assert_int_equal(strspn(text.data + 1, " "), width - 1);
        assert_string_equal(text.data + width, "7>");
        et_text_free(&text);
    }
}

TEST(a_failed_append_is_remembered) {
    et_text text = {0};
    et_text_puts(&text, "kept");
    et_text_append(&text, "", SIZE_MAX / 2);
    et_text_printf(&text, "%s", "lost");
    assert_true(text.failed);
    assert_string_equal(text.data, "kept");
    et_text_free(&text);
}

static const char *nearest_to(const char *wanted) {
    static const char *const names[] = {"epochs", "batch_size", "eval_batch_size"};
    et_nearest nearest = {.wanted = wanted};
    for (size_t i = 0; i < ET_COUNT(names); i++) et_nearest_offer(&nearest, names[i], strlen(names[i]));
    return nearest.best;
}

TEST(only_a_close_name_is_suggested) {
    assert_string_equal(nearest_to("EPOCH"), "epochs");
    assert_string_equal(nearest_to("bacth_size"), "batch_size");
    assert_string_equal(nearest_to("evalbatch_size"), "eval_batch_size");
    assert_null(nearest_to("optimizer"));
}

TEST(a_prefix_keeps_the_message_within_its_room) {
    et_error err;
    et_error_set(&err, "%d rows", 3);
    et_error_prefix(&err, "%s:%d", "a.csv", 2);
    assert_string_equal(err.message, "a.csv:2: 3 rows");
    et_error_set(&err, "%2000d", 1);
    et_error_prefix(&err, "long");
    assert_memory_equal(err.message, "long: ", 6);
    assert_int_equal(strlen(err.message), sizeof err.message - 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pool_gives_zeroed_aligned_memory_and_refuses_overflow),
        cmocka_unit_test(a_growing_array_keeps_its_items_and_seldom_moves),
        cmocka_unit_test(text_grows_across_every_length),
        cmocka_unit_test(a_failed_append_is_remembered),
        cmocka_unit_test(only_a_close_name_is_suggested),
        cmocka_unit_test(a_prefix_keeps_the_message_within_its_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
