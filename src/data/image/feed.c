#include "data/image/feed.h"

#include "data/image/bicubic.h"
#include "data/image/mask.h"
#include "data/image/resize.h"

#include <string.h>

static bool converts(int have, int wanted) {
    return have == wanted || ET_MAX(have, wanted) <= 4;
}

/* Floats from 0 to 1 would all be black to a model of bytes, and the reverse would blind it. */
static et_status check_scale(const et_table *table, const et_column *column, const et_image_spec *spec,
                             et_error *err) {
    bool wants_bytes = spec->greatest == ET_WHITE;
    if (column->kind != ET_COLUMN_FLOATS || (!wants_bytes && spec->greatest != 1)) return ET_OK;
    float greatest = 0;
    for (size_t i = 0; i < (size_t)table->rows * column->width && !(wants_bytes && greatest > 1); i++)
        greatest = ET_MAX(greatest, column->floats[i]);
    if (wants_bytes ? greatest == 0 || greatest > 1 : greatest < ET_WHITE / 2.0) return ET_OK;
    return et_fail(err, ET_INVALID,
                   "%s: the values of column '%s' end at %g, but the model's run to %g; scale them",
                   table->path, column->name, wants_bytes ? 1 : greatest, spec->greatest);
}

et_status et_image_feed_open(et_image_feed *feed, const et_binding *bound, et_error *err) {
    const et_feature *feature = bound->feature;
    const et_image_spec *spec = &feature->image;
    const et_table *table = bound->cells.table;
    const et_column *column = bound->cells.columns[0];
    *feed = (et_image_feed){bound, .bytes = et_image_values(spec) * (spec->precise ? sizeof(float) : 1)};
    if (!table->rows) return ET_OK;
    ET_TRY(et_check_image_column(table, column, err));
    if (feature->is_output) return ET_OK;
    et_picture array = et_holds_arrays(column) ? et_picture_in_array(column, 0) : (et_picture){.channels = 3};
    if (!converts(array.channels, spec->channels))
        return et_fail(err, ET_INVALID, "%s: the images of column '%s' cannot be turned into %d channels",
                       table->path, column->name, spec->channels);
    ET_TRY(check_scale(table, column, spec, err));
    if (!spec->precise && array.height == spec->height && array.width == spec->width &&
        array.channels == spec->channels && array.pixel_step == spec->channels)
        feed->ready = column->bytes;
    return ET_OK;
}

bool et_image_feed_cell(et_image_cell *out, const et_image_feed *feed, uint32_t row) {
    const et_cells *cells = &feed->bound->cells;
    *out = (et_image_cell){cells->table, cells->columns[0], et_stand_in(feed->bound, row)};
    return !et_bound_is_missing(feed->bound, out->row);
}

const void *et_image_feed_find(const et_image_feed *feed, uint32_t row) {
    uint32_t place = feed->places ? feed->places[row] : row;
    return feed->ready && place != ET_NO_ROW ? feed->ready + place * feed->bytes : NULL;
}

/* `pixels` is used up. */
static void store(const et_image_spec *spec, float *restrict pixels, void *out) {
    size_t count = et_image_values(spec);
    uint8_t *restrict bytes = out;
    if (spec->precise) {
        memcpy(out, pixels, count * sizeof *pixels);
        return;
    }
    for (size_t i = 0; i < count; i++)
        pixels[i] = et_within_range(pixels[i]); /* apart, each loop is vectorised */
    for (size_t i = 0; i < count; i++) bytes[i] = (uint8_t)(int32_t)(pixels[i] + 0.5F);
}

static void load(const et_image_spec *spec, const void *in, float *restrict pixels) {
    size_t count = et_image_values(spec);
    const uint8_t *restrict bytes = in;
    if (spec->precise)
        memcpy(pixels, in, count * sizeof *pixels);
    else
        for (size_t i = 0; i < count; i++) pixels[i] = bytes[i];
}

/* What is augmented is the picture as it would be kept, so keeping changes no bit. */
static et_status make_pixels(const et_image_feed *feed, et_image_cell cell, const void *ready,
                             const uint64_t *key, void *out, et_bench *bench, et_error *err) {
    const et_image_spec *spec = &feed->bound->feature->image;
    float *canvas, *spare;
    ET_ALLOC(canvas, et_room_for(&bench->canvas, et_image_values(spec) * sizeof *canvas), err);
    if (!ready) {
        et_picture picture;
        et_decoding how = {.height = spec->crops || spec->crop_fraction ? 0 : spec->height,
                           .width = spec->width};
        ET_TRY(et_read_picture(&picture, cell, how, bench, err));
        ET_TRY((spec->crop_fraction ? et_resize_and_crop : et_resize)(&picture, spec, canvas, bench, err));
        store(spec, canvas, out);
    }
    if (!key) return ET_OK;
    ET_ALLOC(spare, et_room_for(&bench->spare, et_image_values(spec) * sizeof *spare), err);
    load(spec, ready ? ready : out, canvas);
    store(spec, et_augment_pixels(&feed->augmentation, *key, spec, canvas, spare), out);
    return ET_OK;
}

static et_status make_mask(const et_image_feed *feed, et_image_cell cell, const void *ready,
                           const uint64_t *key, void *out, et_bench *bench, et_error *err) {
    const et_feature *feature = feed->bound->feature;
    uint8_t *classes = out;
    if (!ready && key) ET_ALLOC(classes, et_room_for(&bench->canvas, feed->bytes), err);
    if (!ready) ET_TRY(et_read_mask(classes, feature, cell, bench, err));
    if (key) et_augment_mask(&feed->augmentation, *key, &feature->image, ready ? ready : classes, out);
    return ET_OK;
}

et_status et_image_feed_make(const et_image_feed *feed, uint32_t row, const uint64_t *key, void *out,
                             et_bench *bench, et_error *err) {
    bool is_mask = feed->bound->feature->is_output;
    et_image_cell cell;
    if (et_image_feed_cell(&cell, feed, row))
        return (is_mask ? make_mask : make_pixels)(feed, cell, key ? et_image_feed_find(feed, row) : NULL,
                                                   key, out, bench, err);
    memset(out, is_mask ? ET_NO_CLASS : 0, feed->bytes);
    return ET_OK;
}

/* ---- Before training ---- */

typedef struct {
    const et_image_feed *feed;
    const uint32_t *rows;
    uint64_t *hashes;
    uint8_t *kept; /* or NULL */
} survey;

static et_status check_row(void *user, size_t index, et_bench *bench, et_error *err) {
    const survey *self = user;
    const et_image_feed *feed = self->feed;
    et_image_cell cell;
    if (et_image_feed_cell(&cell, feed, self->rows[index]))
        ET_TRY(et_survey_file(&self->hashes[index], cell, bench, err));
    return self->kept ? et_image_feed_make(feed, self->rows[index], NULL, self->kept + index * feed->bytes,
                                           bench, err)
                      : ET_OK;
}

et_status et_image_feed_check(et_image_feed *feed, const et_rows *lists, int list_count, size_t *room,
                              uint64_t *hash, et_crew *crew, et_pool *pool, et_error *err) {
    const et_cells *cells = &feed->bound->cells;
    if (et_holds_arrays(cells->columns[0])) return ET_OK;
    uint32_t *places, *rows, count = 0;
    ET_NEW(pool, places, cells->table->rows, err);
    ET_NEW(pool, rows, cells->table->rows, err);
    for (const et_rows *list = lists; list < lists + list_count; list++)
        for (uint32_t i = 0; i < list->count; i++) places[et_row_at(*list, i)] = true;
    for (uint32_t row = 0; row < cells->table->rows; row++) {
        rows[count] = row;
        places[row] = places[row] ? count++ : ET_NO_ROW;
    }
    survey self = {feed, .rows = rows};
    ET_NEW(pool, self.hashes, count, err);
    if (feed->bound->feature->image.in_memory && count * feed->bytes <= *room) {
        ET_NEW(pool, self.kept, count * feed->bytes, err);
        *room -= count * feed->bytes;
    }
    et_crew_start(crew, count, check_row, &self);
    ET_TRY(et_crew_finish(crew, err));
    *hash = et_hash(self.hashes, count * sizeof *self.hashes, *hash);
    feed->ready = self.kept;
    feed->places = places;
    return ET_OK;
}
