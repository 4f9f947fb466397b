/* Resizing, augmentation and staging. tests/cli/test_images.py compares the decoders with Pillow's. */
#include "data/fixture.h"
#include "data/image/codec.h"
#include "data/image/resize.h"
#include "data/image_feature.h"
#include "data/images.h"

#include <math.h>
#include <stdio.h>

enum {
    ROWS = 24,
    HEIGHT = 20,
    WIDTH = 30,
    PIXELS = HEIGHT * WIDTH,
    SHADE = 80 /* a pixel of class k is (k + 1) times this */
};

static const et_schema input = {
    .keys = (const et_key[]){{"name", ET_KEY_TEXT, .fallback = "image"},
                             {"type", ET_KEY_TEXT, .fallback = "image"},
                             {"preprocessing", ET_KEY_SECTION, .schema = &et_image_input_preprocessing},
                             {0}},
    .includes = ET_SCHEMAS(&et_augmentation_keys)};
static const et_schema output = {
    .keys = (const et_key[]){{"name", ET_KEY_TEXT, .fallback = "mask"},
                             {"type", ET_KEY_TEXT, .fallback = "image"},
                             {"preprocessing", ET_KEY_SECTION, .schema = &et_image_output_preprocessing},
                             {0}}};
static const et_schema root = {
    .keys = (const et_key[]){{"input_features", ET_KEY_SECTION, ET_KEY_LIST, .schema = &input},
                             {"output_features", ET_KEY_SECTION, ET_KEY_LIST, .schema = &output},
                             {0}}};

static int class_at(int row, int y, int x) {
    return (row + y / 12 + 2 * (x / 11)) % 3;
}

static const char *name_of(fixture *f, const char *folder, int row) {
    return et_pool_printf(&f->pool, "%s/%s/%d.png", f->folder.text, folder, row);
}

static void write_pairs(fixture *f) {
    for (int is_mask = 0; is_mask < 2; is_mask++) {
        const char *folder = is_mask ? "masks" : "images";
        assert_done(et_make_folders(et_pool_printf(&f->pool, "%s/%s", f->folder.text, folder), &f->err));
        for (int row = 0; row < ROWS; row++) {
            uint8_t pixels[PIXELS];
            for (int i = 0; i < PIXELS; i++)
                pixels[i] =
                    (uint8_t)((class_at(row, i / WIDTH, i % WIDTH) + !is_mask) * (is_mask ? 1 : SHADE));
            et_picture picture = et_picture_of(pixels, ET_BYTES, HEIGHT, WIDTH, 1);
            assert_done(et_write_png(&picture, name_of(f, folder, row), &f->err));
        }
    }
}

/* `keys` are the input's. */
static void open_pairs(fixture *f, const char *keys, int threads, size_t room) {
    const char *yaml = et_pool_printf(&f->pool, "{input_features: [{%s}], output_features: [{}]}", keys);
    uint64_t hash = 0;
    assert_done(open_table(f, f->folder.text, yaml));
    f->table->threads = threads;
    assert_done(et_config_resolve(f->config, &root, NULL, &f->err));
    assert_done(et_all_rows(f->splits, &f->pool, f->table, &f->err));
    assert_done(et_features_fit(&f->features, f->config, f->table, *f->splits, NULL, NULL, &f->err));
    assert_done(et_source_new(&f->source, f->features, f->table, true, NULL, &f->err));
    assert_done(et_augment_images(f->source, f->config, &f->err));
    assert_done(et_check_images(f->source, f->splits, 1, &room, &hash, &f->err));
}

typedef struct {
    float pixels[ROWS][PIXELS];
    int32_t classes[ROWS][PIXELS];
} batch;

static const batch *gather(fixture *f, et_staging staging) {
    batch *out = et_pool_alloc(&f->pool, 1, sizeof *out);
    staging.rows = f->splits->items;
    staging.count = ROWS;
    assert_done(et_stage_images(f->source, &staging, &f->err));
    et_gather_pixels(f->source, f->features->inputs, 0, ROWS, (float *)out->pixels);
    et_gather_mask(f->source, f->features->outputs, 0, ROWS, (int32_t *)out->classes);
    return out;
}

static const batch *augmented(fixture *f, const char *changes) {
    open_pairs(f, et_pool_printf(&f->pool, "augmentation: [%s]", changes), 1, 0);
    return gather(f, (et_staging){.augments = true, .key = 7});
}

static bool is_near(float pixel, double shade) {
    return fabs(pixel * ET_WHITE - shade) < 0.51;
}

DATA_TEST(flips_are_exact_and_happen_to_some_rows) {
    write_pairs(f);
    const batch *got = augmented(f, "{type: random_horizontal_flip}, {type: random_vertical_flip}");
    int seen[4] = {0};
    for (int row = 0; row < ROWS; row++) {
        for (int flips = 0; flips < 4; flips++) {
            bool same = true;
            for (int i = 0; i < PIXELS; i++) {
                int y = i / WIDTH, x = i % WIDTH;
                int id = class_at(row, flips & 2 ? HEIGHT - 1 - y : y, flips & 1 ? WIDTH - 1 - x : x);
                same &= got->classes[row][i] == id && is_near(got->pixels[row][i], (id + 1) * SHADE);
            }
            seen[flips] += same;
        }
    }
    assert_true(seen[0] && seen[1] && seen[2] && seen[3]);
    assert_int_equal(seen[0] + seen[1] + seen[2] + seen[3], ROWS);
}

DATA_TEST(masks_move_with_their_images) {
    write_pairs(f);
    const batch *got = augmented(
        f, "{type: random_rotate, degree: 90}, {type: random_resized_crop}, {type: random_horizontal_flip}");
    size_t labelled = 0, agreeing = 0, moved = 0;
    for (int row = 0; row < ROWS; row++) {
        for (int i = 0; i < PIXELS; i++) {
            int id = got->classes[row][i];
            assert_true((id < 0) == (got->pixels[row][i] == 0));
            labelled += id >= 0;
            agreeing += id >= 0 && lroundf(got->pixels[row][i] * ET_WHITE / SHADE) == id + 1;
            moved += id != class_at(row, i / WIDTH, i % WIDTH);
        }
    }
    assert_int_equal(et_count_mask_targets(f->source, f->features->outputs), labelled);
    assert_in_range(labelled, ROWS * PIXELS * 3 / 4, ROWS * PIXELS - 1);
    assert_true(agreeing > labelled * 96 / 100); /* edges are blended */
    assert_true(moved > ROWS * PIXELS / 3);
}

DATA_TEST(changes_of_value_follow_their_formulas_and_leave_masks) {
    static const char *const changes[] = {"{type: random_brightness, min: 1.5, max: 1.5}",
                                          "{type: random_contrast, min: 0.5, max: 0.5}",
                                          "{type: random_blur}"};
    write_pairs(f);
    for (size_t kind = 0; kind < ET_COUNT(changes); kind++) {
        const batch *got = augmented(f, changes[kind]), *plain = gather(f, (et_staging){.augments = false});
        int changed = 0;
        assert_memory_equal(got->classes, plain->classes, sizeof got->classes);
        for (int row = 0; row < ROWS; row++) {
            const float *old = plain->pixels[row];
            if (!memcmp((const char *)got->pixels[row], (const char *)old, sizeof got->pixels[row])) continue;
            changed++;
            double mean = 0, side = exp(-0.5 / (0.8 * 0.8));
            for (int i = 0; i < PIXELS; i++) mean += old[i] / PIXELS;
            for (int i = 0; i < PIXELS; i++) {
                double blurred = 0;
                for (int dy = -1; dy <= 1; dy++)
                    for (int dx = -1; dx <= 1; dx++)
                        blurred += pow(side, abs(dy) + abs(dx)) / pow(1 + 2 * side, 2) *
                                   (class_at(row, i / WIDTH + dy, i % WIDTH + dx) + 1);
                double expected[] = {fmin(1.5 * old[i], 1), (old[i] + mean) / 2, blurred * SHADE / ET_WHITE};
                assert_true(is_near(got->pixels[row][i], expected[kind] * ET_WHITE));
            }
        }
        assert_in_range(changed, ROWS / 4, ROWS * 3 / 4);
    }
}

DATA_TEST(threads_keeping_and_reading_ahead_change_no_bit) {
    const char *keys = "augmentation: true";
    write_pairs(f);
    open_pairs(f, keys, 1, 0);
    const batch *first = gather(f, (et_staging){.augments = true, .key = 1}),
                *second = gather(f, (et_staging){.augments = true, .key = 2}),
                *plain = gather(f, (et_staging){.key = 2});
    assert_memory_not_equal(first, second, sizeof *first);
    for (size_t room = 0; room <= (size_t)2 * ROWS * PIXELS; room += (size_t)ROWS * PIXELS) {
        open_pairs(f, keys, 3, room);
        et_staging ahead = {.upcoming = *f->splits, .augments = true, .key = 1, .upcoming_key = 2};
        assert_memory_equal(gather(f, ahead), first, sizeof *first);
        assert_memory_equal(gather(f, (et_staging){.augments = true, .key = 2}), second, sizeof *first);
        gather(f, ahead);
        assert_memory_equal(gather(f, (et_staging){.key = 2}), plain,
                            sizeof *first); /* not what was foreseen */
        gather(f, ahead);                   /* left unfinished */
    }
}

DATA_TEST(only_what_fits_is_kept_and_the_first_lost_file_is_named) {
    write_pairs(f);
    open_pairs(f, "", 3, (size_t)ROWS * PIXELS);
    for (int row = 5; row < ROWS; row++) assert_int_equal(remove(name_of(f, "images", row)), 0);
    gather(f, (et_staging){.augments = false});
    for (int row = 9; row < ROWS; row++) assert_int_equal(remove(name_of(f, "masks", row)), 0);
    assert_rejected(et_stage_images(f->source, &(et_staging){f->splits->items, .count = ROWS}, &f->err),
                    "masks/9.png");
}

DATA_TEST(shrinking_averages_and_cropping_centres) {
    uint8_t stripes[4][12];
    float out[6 * 4];
    et_bench bench = {0};
    for (int i = 0; i < 4 * 12; i++) stripes[i / 12][i % 12] = i % 3 ? 0 : 240;
    et_picture picture = et_picture_of(stripes, ET_BYTES, 4, 12, 1);
    assert_done(et_resize(&picture, &(et_image_spec){1, 4, .channels = 1}, out, &bench, &f->err));
    assert_true(fabsf(out[1] - 80) < 1e-3 && fabsf(out[2] - 80) < 1e-3); /* sampling would give 0 */
    assert_done(et_resize(&picture, &(et_image_spec){6, 4, 1, .crops = true}, out, &bench, &f->err));
    for (int i = 0; i < 6 * 4; i++) assert_true(out[i] == (i % 4 == 2 && i / 4 >= 1 && i / 4 <= 4 ? 240 : 0));
    et_bench_free(&bench);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(flips_are_exact_and_happen_to_some_rows),
        data_test(masks_move_with_their_images),
        data_test(changes_of_value_follow_their_formulas_and_leave_masks),
        data_test(threads_keeping_and_reading_ahead_change_no_bit),
        data_test(only_what_fits_is_kept_and_the_first_lost_file_is_named),
        data_test(shrinking_averages_and_cropping_centres),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
