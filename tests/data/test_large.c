/* Tables large enough for the store's second level, one-pass splits and sampled quantiles. */
#include "data/cache.h"
#include "data/fixture.h"
#include "data/image/codec.h"

#include <dirent.h>
#include <stdio.h>

enum {
    ROWS = ET_LARGE_ROWS + 4465
};

#define INPUTS(keys)                                                                                         \
    "input_features: [{name: tags, type: set}, {name: 'g_*'}, {name: x, type: number, preprocessing: {" keys \
    "}}]\n"

/* `kind` is sorted and uneven, and `x` has gaps. The last row's x is `last`. */
static const char *write_large(fixture *f, int last) {
    et_text text = {0};
    et_text_puts(&text, "order_id,x,day,tags,g_1,g_2,kind,y\n");
    for (int row = 0; row < ROWS; row++) {
        et_text_printf(&text, row % 10 == 3 ? "%d," : "%d,%d", 3 * row, row == ROWS - 1 ? last : row % 1000);
        et_text_printf(&text, ",%d-02-%02d,t%d u%d,%d,%d,%d,%d\n", 2000 + row / 2800, 1 + row / 100 % 28,
                       row % 7, row % 5, row % 11, row % 13, (row >= 100) + (row >= 50000), row % 3 == 0);
    }
    return write_built(f, &text);
}

/* A hash of the splits, the fitted features and what they make of every row. */
static uint64_t fingerprint(fixture *f) {
    json_t *json;
    assert_done(et_features_to_json(f->features, &json, &f->err));
    uint64_t hash = et_hash_json(json, 0);
    json_decref(json);
    for (int split = 0; split < ET_SPLIT_COUNT; split++)
        hash = et_hash(f->splits[split].items, f->splits[split].count * sizeof(uint32_t), hash);
    for (const et_feature *feature = f->features->inputs; feature <= f->features->outputs; feature++) {
        for (uint32_t row = 0; row < ROWS; row++) {
            union {
                float values[32];
                int32_t ids[32];
            } out = {{0}};
            if (feature->classes)
                et_gather_ids(f->source, feature, &row, 1, out.ids, 32);
            else
                et_gather_values(f->source, feature, &row, 1, out.values, 32);
            hash = et_hash(&out, sizeof out, hash);
        }
    }
    return hash;
}

static uint64_t run(fixture *f, const char *path, const char *yaml, bool reuses) {
    assert_done(prepare(f, path, yaml, "y"));
    assert_heard(reuses ? "reused the transforms" : "fitted the transforms");
    return fingerprint(f);
}

/* Returns how many files there are. */
static int damage_derived_files(fixture *f) {
    DIR *folder = opendir(f->table->derived_folder);
    int count = 0;
    if (!folder) fail_now("nothing was derived");
    for (const struct dirent *entry; (entry = readdir(folder));) {
        et_path path;
        et_blob content;
        if (*entry->d_name == '.') continue;
        assert_done(et_path_join(&path, f->table->derived_folder, entry->d_name, &f->err));
        assert_done(et_blob_open(&content, path.text, &f->err));
        char *copy = et_pool_copy(&f->pool, content.data, content.size, 1);
        copy[content.size / 3] ^= 1;
        assert_done(et_write_file(path.text, copy, count++ % 3 ? content.size : 5, &f->err));
        et_blob_close(&content);
    }
    closedir(folder);
    return count;
}

DATA_TEST(stored_results_are_reused_only_while_they_hold) {
    const char *filled = INPUTS("missing_value_strategy: ffill");
    const char *path = write_large(f, 3);
    uint64_t first = run(f, path, filled, false);
    assert_string_equal(show_features(f), "tags:set g_*:vector x:number day:date kind:number > y:binary");
    assert_heard("left out as identifiers: order_id");
    assert_int_equal(run(f, path, filled, true), first);
    assert_int_not_equal(run(f, path, INPUTS("missing_value_strategy: ffill, normalization: minmax"), false),
                         first);
    f->seed++;
    assert_int_not_equal(run(f, path, filled, false), first);
    f->seed--;
    assert_in_range(damage_derived_files(f), 10, 30);
    assert_int_equal(run(f, path, filled, false), first);
    setenv("ETUDE_CACHE_LIMIT", "0", 1);
    assert_done(et_remove_tree(f->cache.text, &f->err));
    assert_int_equal(run(f, path, filled, false), first);
    assert_null(f->table->derived_folder);
    unsetenv("ETUDE_CACHE_LIMIT");
    assert_int_not_equal(run(f, write_large(f, 8), filled, false), first);
}

DATA_TEST(a_fit_follows_the_image_files_that_cells_name) {
    static const uint8_t black[12 * 12];
    et_path image;
    et_text text = {0};
    assert_done(et_path_join(&image, f->folder.text, "a.png", &f->err));
    et_text_puts(&text, "x,y\n");
    for (int row = 0; row < ET_LARGE_ROWS; row++) et_text_printf(&text, "a.png,%d\n", row % 2);
    const char *path = write_built(f, &text);
    for (int side = 8; side <= 12; side += 4) {
        et_picture picture = et_picture_of(black, ET_BYTES, side, side, 1);
        assert_done(et_write_png(&picture, image.text, &f->err));
        assert_done(prepare(f, path, "input_features: [{name: x, type: image}]", "y"));
        assert_int_equal(f->features->inputs->image.height, side);
    }
}

DATA_TEST(derived_files_count_and_go_with_their_store) {
    run(f, write_large(f, 3), INPUTS(""), false);
    const char *derived = et_pool_printf(&f->pool, "%s", f->table->derived_folder);
    uint64_t own = ((const et_store *)f->table)->mapping.size;
    assert_done(open_table(f, write_text(f, "a\n1\n"), ""));
    et_cache cache;
    et_cache_entry *entries;
    size_t count;
    assert_done(et_cache_find(&cache, &f->err));
    assert_done(et_cache_list(&cache, &f->pool, &entries, &count, &f->err));
    assert_int_equal(count, 2);
    const et_cache_entry *large = &entries[entries[1].bytes > entries[0].bytes];
    assert_in_range(large->bytes - own, 16 * ROWS,
                    17 * ROWS); /* a number, two floats and a code for each row */
    bool removed;
    assert_done(et_cache_remove(&cache, large, &removed, &f->err));
    assert_true(removed && !et_path_exists(derived));
}

static void expect_sizes(fixture *f, uint32_t training, uint32_t validation, uint32_t test) {
    const uint32_t sizes[] = {training, validation, test};
    uint8_t *seen = et_pool_alloc(&f->pool, ROWS, 1);
    for (int split = 0; split < ET_SPLIT_COUNT; split++) {
        assert_int_equal(f->splits[split].count, sizes[split]);
        for (uint32_t i = 0; i < sizes[split]; i++) assert_int_equal(seen[f->splits[split].items[i]]++, 0);
    }
}

static uint32_t rows_before(et_rows rows, uint32_t end) {
    uint32_t count = 0;
    while (count < rows.count && rows.items[count] < end) count++;
    return count;
}

DATA_TEST(large_splits_keep_their_promises) {
    const char *path = write_large(f, 3);
    assert_done(split_table(f, path, ""));
    expect_sizes(f, 49001, 7000, 14000);
    assert_near(rows_before(f->splits[ET_TEST], ROWS / 2), 7000, 250);
    assert_done(split_table(f, path, "preprocessing: {sample_size: 1000}"));
    expect_sizes(f, 700, 100, 200);
    assert_near(rows_before(f->splits[ET_TRAINING], ROWS / 2), 350, 60);
    assert_done(split_table(f, path, "preprocessing: {split: {type: stratify, column: kind}}"));
    expect_sizes(f, 49001, 7000, 14000);
    assert_int_equal(rows_before(f->splits[ET_VALIDATION], 100), 10);
    assert_near(rows_before(f->splits[ET_TEST], 50000), 10000, 1);
    assert_done(split_table(f, path, "preprocessing: {split: {type: datetime, column: day}}"));
    expect_sizes(f, 49001, 7000, 14000);
    assert_int_equal(rows_before(f->splits[ET_TRAINING], 49001), 49001);
}

DATA_TEST(quantiles_come_from_a_sample_and_moments_from_every_row) {
    enum {
        MANY = 400000
    };
    et_text text = {0};
    et_text_puts(&text, "x,y\n");
    for (int row = 0; row < MANY; row++) et_text_printf(&text, "%d,%d\n", row, row % 2);
    f->files.validation = true;
    f->bins = 4;
    assert_done(prepare(f, write_built(f, &text), "", "y"));
    const et_feature *x = f->features->inputs;
    assert_near(x->center.items[0], (MANY - 1) / 2.0, 1e-6);
    assert_near(x->spread.items[0], sqrt(MANY * (MANY + 1.0) / 12), 1e-4);
    for (int i = 0; i <= 4; i++) assert_near(x->edges.items[i], i * (MANY - 1) / 4.0, i % 4 ? 10 : 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(stored_results_are_reused_only_while_they_hold),
        data_test(a_fit_follows_the_image_files_that_cells_name),
        data_test(derived_files_count_and_go_with_their_store),
        data_test(large_splits_keep_their_promises),
        data_test(quantiles_come_from_a_sample_and_moments_from_every_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
