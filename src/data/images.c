/* Two slots take turns: gathers read one while the crew fills the other with the upcoming rows. */
#include "data/images.h"

#include "data/image/feed.h"
#include "data/image/mask.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const et_images *images;
    size_t count, capacity;
    et_range own; /* the places that have pictures */
    bool augments;
    uint64_t key;
    uint32_t *rows;
    const void **pictures; /* [feeds, capacity]; NULL until it is made */
    uint8_t **made;        /* [feeds]: [capacity] pictures, or NULL until one is needed */
    et_pool pool;
} slot;

struct et_images {
    et_image_feed *feeds; /* inputs first */
    int count;
    et_crew *crew;
    slot slots[2], *staged, *upcoming;
    bool reading_ahead;
    et_pool pool;
};

static et_status open_feeds(et_images *images, const et_binding *bindings, int count, et_error *err) {
    for (int i = 0; i < count; i++) {
        if (bindings[i].feature->type != ET_IMAGE) continue;
        ET_ALLOC(images->feeds,
                 et_pool_grow(&images->pool, images->feeds, (size_t)images->count, sizeof(et_image_feed)),
                 err);
        ET_TRY(et_image_feed_open(&images->feeds[images->count++], &bindings[i], err));
    }
    return et_crew_new(&images->crew, bindings->cells.table->threads, err);
}

et_status et_images_new(et_images **out, const et_binding *bindings, int count, et_error *err) {
    bool any = false;
    for (int i = 0; i < count; i++) any |= bindings[i].feature->type == ET_IMAGE;
    *out = NULL;
    if (!any) return ET_OK;
    et_images *images;
    ET_ALLOC(images, calloc(1, sizeof *images), err);
    images->staged = &images->slots[0];
    images->upcoming = &images->slots[1];
    et_status status = open_feeds(images, bindings, count, err);
    if (status == ET_OK)
        *out = images;
    else
        et_images_free(images);
    return status;
}

void et_images_free(et_images *images) {
    if (!images) return;
    et_crew_free(images->crew);
    et_pool_free(&images->slots[0].pool);
    et_pool_free(&images->slots[1].pool);
    et_pool_free(&images->pool);
    free(images);
}

/* ---- Before training ---- */

et_status et_augment_images(const et_source *source, const et_config *config, et_error *err) {
    et_images *images = et_source_images(source);
    const json_t *inputs = et_get(et_config_root(config), "input_features");
    for (int f = 0; images && f < images->count; f++) {
        et_image_feed *feed = &images->feeds[f];
        const et_feature *feature = feed->bound->feature;
        if (feature->is_output) feed->augmentation = images->feeds->augmentation;
        for (size_t i = 0; !feature->is_output && i < json_array_size(inputs); i++)
            if (et_text_is(json_array_get(inputs, i), "name", feature->name))
                ET_TRY(et_augmentation_read(&feed->augmentation, config, json_array_get(inputs, i),
                                            &feature->image, &images->pool, err));
    }
    return ET_OK;
}

et_status et_check_images(const et_source *source, const et_rows *lists, int list_count, size_t *room,
                          uint64_t *hash, et_error *err) {
    et_images *images = et_source_images(source);
    for (int f = 0; images && f < images->count; f++)
        ET_TRY(et_image_feed_check(&images->feeds[f], lists, list_count, room, hash, images->crew,
                                   &images->pool, err));
    return ET_OK;
}

size_t et_staging_bytes(const et_source *source, size_t rows) {
    const et_images *images = et_source_images(source);
    size_t bytes = 0;
    for (int f = 0; images && f < images->count; f++)
        if (!images->feeds[f].ready || images->feeds[f].augmentation.count) bytes += images->feeds[f].bytes;
    return ET_COUNT(images->slots) * rows * bytes;
}

/* ---- Staging ---- */

static bool is_augmented(const slot *self, const et_image_feed *feed) {
    return self->augments && feed->augmentation.count;
}

static et_status make_row(void *user, size_t index, et_bench *bench, et_error *err) {
    slot *self = user;
    size_t place = (size_t)self->own.begin + index;
    uint64_t key = et_random_bits(self->key, place);
    for (int f = 0; f < self->images->count; f++) {
        const et_image_feed *feed = &self->images->feeds[f];
        const void **picture = &self->pictures[(size_t)f * self->capacity + place];
        if (*picture) continue;
        uint8_t *out = self->made[f] + place * feed->bytes;
        ET_TRY(et_image_feed_make(feed, self->rows[place], is_augmented(self, feed) ? &key : NULL, out, bench,
                                  err));
        *picture = out;
    }
    return ET_OK;
}

static et_status widen(slot *self, const et_images *images, size_t capacity, et_error *err) {
    et_pool_free(&self->pool);
    *self = (slot){.images = images};
    ET_NEW(&self->pool, self->rows, capacity, err);
    ET_NEW(&self->pool, self->pictures, (size_t)images->count * capacity, err);
    ET_NEW(&self->pool, self->made, images->count, err);
    self->capacity = capacity;
    return ET_OK;
}

static et_range own_places(const et_staging *staging) {
    return staging->partial ? staging->own : (et_range){0, (int64_t)staging->count};
}

/* Sets the crew to work on the upcoming slot, unless all of its pictures are at hand. */
static et_status begin(et_images *images, const et_staging *wanted, et_error *err) {
    slot *self = images->upcoming;
    const uint32_t *rows = wanted->rows;
    bool any_work = false;
    et_crew_abandon(images->crew);
    if (wanted->count > self->capacity) ET_TRY(widen(self, images, wanted->count, err));
    self->count = wanted->count;
    self->own = own_places(wanted);
    self->augments = wanted->augments;
    self->key = wanted->key;
    if (self->count) memcpy(self->rows, rows, self->count * sizeof *rows);
    for (size_t place = (size_t)self->own.begin; place < (size_t)self->own.end; place++) {
        for (int f = 0; f < images->count; f++) {
            const et_image_feed *feed = &images->feeds[f];
            const void *found = is_augmented(self, feed) ? NULL : et_image_feed_find(feed, rows[place]);
            self->pictures[(size_t)f * self->capacity + place] = found;
            if (!found && !self->made[f])
                ET_NEW(&self->pool, self->made[f], self->capacity * feed->bytes, err);
            any_work |= !found;
        }
    }
    et_crew_start(images->crew, any_work ? (size_t)(self->own.end - self->own.begin) : 0, make_row, self);
    return ET_OK;
}

static bool was_foreseen(const et_images *images, const et_staging *staging) {
    const slot *self = images->upcoming;
    et_range own = own_places(staging);
    return images->reading_ahead && self->own.begin == own.begin && self->own.end == own.end &&
           self->count == staging->count && self->augments == staging->augments &&
           self->key == staging->key && !memcmp(self->rows, staging->rows, self->count * sizeof *self->rows);
}

et_status et_stage_images(const et_source *source, const et_staging *staging, et_error *err) {
    et_images *images = et_source_images(source);
    if (!images) return ET_OK;
    bool begun = was_foreseen(images, staging);
    images->reading_ahead = false;
    if (!begun) ET_TRY(begin(images, staging, err));
    ET_TRY(et_crew_finish(images->crew, err));
    slot *done = images->upcoming;
    images->upcoming = images->staged;
    images->staged = done;
    if (!staging->upcoming.count) return ET_OK;
    et_staging next = {staging->upcoming.items,       staging->upcoming.count,
                       .augments = staging->augments, .key = staging->upcoming_key,
                       .own = staging->upcoming_own,  .partial = staging->partial};
    ET_TRY(begin(images, &next, err));
    images->reading_ahead = true;
    return ET_OK;
}

/* ---- Gathers ---- */

static const void *const *staged_pictures(const et_source *source, const et_feature *feature) {
    const et_images *images = et_source_images(source);
    size_t f = 0;
    while (images->feeds[f].bound->feature != feature) f++;
    return images->staged->pictures + f * images->staged->capacity;
}

void et_gather_pixels(const et_source *source, const et_feature *feature, size_t first, size_t count,
                      float *out) {
    enum {
        RUN = 48 /* whole vectors, and whole pixels of three channels */
    };
    static const float means[] = {0.485F, 0.456F, 0.406F}, deviations[] = {0.229F, 0.224F, 0.225F};
    const et_image_spec *spec = &feature->image;
    float gains[RUN], shifts[RUN];
    for (int i = 0; i < RUN; i++) {
        gains[i] = 1 / (ET_WHITE * (spec->standardizes ? deviations[i % 3] : 1));
        shifts[i] = spec->standardizes ? -means[i % 3] / deviations[i % 3] : 0;
    }
    const void *const *pictures = staged_pictures(source, feature) + first;
    size_t values = et_image_values(spec);
    for (size_t row = 0; row < count; row++, out += values) {
        const uint8_t *bytes = pictures[row];
        const float *floats = pictures[row];
        for (size_t at = 0; at < values; at += RUN) {
            size_t run = ET_MIN(values - at, RUN);
            if (spec->precise) {
#pragma omp simd
                for (size_t i = 0; i < run; i++) out[at + i] = floats[at + i] * gains[i] + shifts[i];
            } else {
#pragma omp simd
                for (size_t i = 0; i < run; i++) out[at + i] = (float)bytes[at + i] * gains[i] + shifts[i];
            }
        }
    }
}

void et_gather_mask(const et_source *source, const et_feature *feature, size_t first, size_t count,
                    int32_t *out) {
    const void *const *pictures = staged_pictures(source, feature) + first;
    size_t pixels = et_image_values(&feature->image);
    for (size_t row = 0; row < count; row++, out += pixels) {
        const uint8_t *classes = pictures[row];
#pragma omp simd
        for (size_t i = 0; i < pixels; i++) out[i] = classes[i] == ET_NO_CLASS ? -1 : classes[i];
    }
}

size_t et_count_mask_targets(const et_source *source, const et_feature *feature) {
    const void *const *pictures = staged_pictures(source, feature);
    size_t pixels = et_image_values(&feature->image), total = 0;
    et_range own = et_source_images(source)->staged->own;
    for (int64_t row = own.begin; row < own.end; row++) {
        const uint8_t *classes = pictures[row];
        uint32_t labelled = 0;
        for (size_t i = 0; i < pixels; i++) labelled += classes[i] != ET_NO_CLASS;
        total += labelled;
    }
    return total;
}

/* ---- Predicted masks ---- */

static bool find_image(et_image_cell *out, const et_source *source, uint32_t row) {
    const et_images *images = et_source_images(source);
    return images && !images->feeds->bound->feature->is_output && et_image_feed_cell(out, images->feeds, row);
}

const char *et_image_path(const et_source *source, uint32_t row) {
    et_image_cell cell;
    if (!find_image(&cell, source, row) || et_holds_arrays(cell.column)) return NULL;
    return et_level_text(&cell.column->levels, cell.column->levels.codes[cell.row]);
}

et_status et_write_mask(const et_source *source, const et_feature *feature, uint32_t row,
                        const int32_t *classes, const char *path, et_error *err) {
    et_picture shape = {.height = feature->image.height, .width = feature->image.width};
    et_image_cell cell;
    et_bench bench = {0};
    et_status status = find_image(&cell, source, row)
                           ? et_read_picture(&shape, cell, (et_decoding){.shape_only = true}, &bench, err)
                           : ET_OK;
    et_bench_free(&bench);
    return status == ET_OK ? et_write_classes(feature, classes, shape.height, shape.width, path, err)
                           : status;
}
