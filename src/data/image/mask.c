#include "data/image/mask.h"

#include "data/image/crew.h"
#include "data/image/resize.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_MARKS = ET_MOST_MASK_CLASSES + 1,
    USUAL_VOID = 255 /* the pixel that Pascal VOC and Cityscapes leave unlabelled */
};

typedef struct {
    uint32_t items[MOST_MARKS];
    int count;
} mark_set;

static int place_of(uint32_t mark, const uint32_t *marks, int count) {
    for (int i = 0; i < count; i++)
        if (marks[i] == mark) return i;
    return -1;
}

static bool has_mark(const mark_set *set, uint32_t mark) {
    return place_of(mark, set->items, set->count) >= 0;
}

/* False if there is no room. */
static bool add_mark(mark_set *set, uint32_t mark) {
    if (has_mark(set, mark)) return true;
    if (set->count == MOST_MARKS) return false;
    set->items[set->count++] = mark;
    return true;
}

static const char *spell(uint32_t mark, et_cell_buffer *buffer) {
    snprintf(buffer->text, sizeof buffer->text, mark & ET_MASK_COLOUR ? "#%06x" : "%u",
             mark & (ET_MASK_COLOUR - 1));
    return buffer->text;
}

static et_status refuse_bad_mark(et_image_cell cell, et_error *err) {
    return et_image_fail(cell, err, "a mask must hold whole numbers up to %d, or colours", UINT16_MAX);
}

/* `*line` has room for a row of marks. */
static et_status open_mask(et_picture *out, uint32_t **line, et_image_cell cell, et_bench *bench,
                           et_error *err) {
    ET_TRY(et_read_picture(out, cell, (et_decoding){.as_marks = true}, bench, err));
    if (out->lossy) return et_image_fail(cell, err, "JPEG blurs the classes of a mask; save it as PNG");
    if (out->channels > 4)
        return et_image_fail(cell, err, "a mask has a class or a colour in each pixel, not %d channels",
                             out->channels);
    ET_ALLOC(*line, et_room_for(&bench->lines, (size_t)out->width * sizeof **line), err);
    return ET_OK;
}

/* ---- Fitting ---- */

typedef struct {
    const et_fitting *fitting;
    size_t count; /* of the training rows to look at */
    bool by_colour;
    pthread_mutex_t lock;
    mark_set found;
    mark_set indices; /* those of palettes, with: */
    uint32_t colours[256];
    bool palettes_differ;
} census;

static bool merge(census *self, const mark_set *marks, const uint32_t *palette) {
    bool fits = true;
    pthread_mutex_lock(&self->lock);
    for (const uint32_t *mark = marks->items; mark < marks->items + marks->count; mark++) {
        fits &= add_mark(&self->found, *mark);
        if (!palette) continue;
        self->palettes_differ |= has_mark(&self->indices, *mark) && self->colours[*mark] != palette[*mark];
        add_mark(&self->indices, *mark);
        self->colours[*mark] = palette[*mark];
    }
    pthread_mutex_unlock(&self->lock);
    return fits;
}

static et_status refuse_many(const et_fitting *fitting, et_error *err) {
    return et_fail(
        err, ET_INVALID,
        "%s: the masks of column '%s' have more than the limit of %d classes; an image target is a mask, "
        "with one number or colour for each class",
        fitting->table->path, fitting->column->name, ET_MOST_MASK_CLASSES);
}

static et_status count_marks(void *user, size_t index, et_bench *bench, et_error *err) {
    census *self = user;
    const et_fitting *fitting = self->fitting;
    uint32_t row = fitting->rows.items[et_sampled_place(index, self->count, fitting->rows.count)], *line;
    if (et_cell_is_missing(fitting->column, row)) return ET_OK;
    et_image_cell cell = {fitting->table, fitting->column, row};
    et_picture picture;
    mark_set marks = {.count = 0};
    ET_TRY(open_mask(&picture, &line, cell, bench, err));
    for (int y = 0; y < picture.height; y++) {
        et_picture_marks(&picture, y, self->by_colour, line);
        for (int x = 0; x < picture.width; x++) {
            if ((x && line[x] == line[x - 1]) || line[x] == ET_NEGATIVE_MARK) continue;
            if (line[x] == ET_BAD_MARK) return refuse_bad_mark(cell, err);
            if (!add_mark(&marks, line[x])) return refuse_many(fitting, err);
        }
    }
    return merge(self, &marks, self->by_colour ? NULL : picture.palette) ? ET_OK : refuse_many(fitting, err);
}

static int compare_marks(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static uint32_t greatest_of(const mark_set *sorted) {
    return sorted->count ? sorted->items[sorted->count - 1] : 0;
}

/* The marks in `count` training masks, rising. Indices are classes only if they mean the same in every file.
 */
static et_status find_marks(mark_set *out, const et_fitting *fitting, size_t count, et_error *err) {
    bool *by_colour = &fitting->feature->image.by_colour;
    census self = {fitting, ET_MIN(count, fitting->rows.count), *by_colour,
                   .lock = PTHREAD_MUTEX_INITIALIZER};
    et_crew *crew;
    ET_TRY(et_crew_new(&crew, fitting->table->threads, err));
    et_crew_start(crew, self.count, count_marks, &self);
    et_status status = et_crew_finish(crew, err);
    et_crew_free(crew);
    ET_TRY(status);
    *out = self.found;
    qsort(out->items, (size_t)out->count, sizeof *out->items, compare_marks);
    bool reread =
        !*by_colour && (self.palettes_differ || (greatest_of(out) & ET_MASK_COLOUR && self.indices.count));
    *by_colour |= reread || greatest_of(out) & ET_MASK_COLOUR;
    return reread ? find_marks(out, fitting, count, err) : ET_OK;
}

static et_status read_ignored(mark_set *out, const et_fitting *fitting, et_error *err) {
    const json_t *value = et_get(fitting->section, "ignore_class");
    size_t count =
        json_is_array(value) ? json_array_size(value) : et_is_chosen(fitting->section, "ignore_class");
    for (size_t i = 0; i < count; i++) {
        const char *text = json_string_value(json_is_array(value) ? json_array_get(value, i) : value);
        bool is_colour = *text == '#';
        size_t digits = strspn(text + is_colour, is_colour ? "0123456789abcdefABCDEF" : "0123456789");
        unsigned long mark = strtoul(text + is_colour, NULL, is_colour ? 16 : 10);
        bool valid = !text[is_colour + digits] && (is_colour ? digits == 6 : digits && mark <= UINT16_MAX);
        if (is_colour) mark = et_mark_of_colour(mark >> 16 & 255, mark >> 8 & 255, mark & 255);
        if (!valid || !add_mark(out, (uint32_t)mark))
            return et_config_fail(fitting->config, fitting->section, "ignore_class", err,
                                  "expected a pixel's number up to %d, or a colour such as '#ff8000'",
                                  UINT16_MAX);
    }
    return ET_OK;
}

/* Beside class numbers 255 means no class, but beside 0 alone, or 0 and 128, it is a shade of grey. */
static bool has_usual_void(const mark_set *found, int stated) {
    int others = found->count - (greatest_of(found) == USUAL_VOID);
    uint32_t next = others ? found->items[others - 1] : 0;
    if (stated) return next < (uint32_t)stated && (others == found->count || others > 1 || stated > 2);
    return others < found->count && others > 1 && next < 100;
}

static et_status find_classes(mark_set *classes, mark_set *ignored, const et_fitting *fitting, size_t count,
                              et_error *err) {
    mark_set found;
    int stated = (int)et_get_int(fitting->section, "num_classes");
    *classes = *ignored = (mark_set){.count = 0};
    ET_TRY(read_ignored(ignored, fitting, err));
    ET_TRY(find_marks(&found, fitting, count, err));
    if (et_text_is(fitting->section, "ignore_class", "auto") && !fitting->feature->image.by_colour &&
        has_usual_void(&found, stated))
        add_mark(ignored, USUAL_VOID);
    for (int i = 0; i < found.count; i++)
        if (!has_mark(ignored, found.items[i])) add_mark(classes, found.items[i]);
    return ET_OK;
}

static void tell_classes(const et_fitting *fitting, const mark_set *ignored) {
    const et_feature *feature = fitting->feature;
    et_notice(fitting->notices, "the masks '%s' have %d classes, from %s to %s; %s", feature->name,
              feature->classes, feature->labels[0], feature->labels[feature->classes - 1],
              !ignored->count ? "preprocessing.ignore_class leaves one out"
              : et_text_is(fitting->section, "ignore_class", "auto")
                  ? "pixels of 255 are ignored"
                  : "other pixels are ignored as ignore_class says");
}

et_status et_fit_mask_classes(const et_fitting *fitting, et_error *err) {
    et_feature *feature = fitting->feature;
    int stated = (int)et_get_int(fitting->section, "num_classes");
    size_t sample = stated ? (size_t)et_get_int(fitting->section, "infer_image_sample_size") : SIZE_MAX;
    mark_set classes, ignored;
    ET_TRY(find_classes(&classes, &ignored, fitting, sample, err));
    if (classes.count < 2 && sample < fitting->rows.count) /* blank masks do not tell numbers from shades */
        ET_TRY(find_classes(&classes, &ignored, fitting, sample = SIZE_MAX, err));
    if (greatest_of(&classes) < (uint32_t)stated) {
        classes.count = 0;
        for (uint32_t mark = 0; mark < (uint32_t)stated; mark++)
            if (!has_mark(&ignored, mark)) add_mark(&classes, mark);
    } else if (sample < fitting->rows.count) {
        ET_TRY(find_classes(&classes, &ignored, fitting, SIZE_MAX, err));
    }
    et_cell_buffer buffer;
    if (stated && classes.count > stated)
        return et_config_fail(
            fitting->config, fitting->section, "num_classes", err,
            "the masks have %d classes, up to %s; raise this, or list some under ignore_class", classes.count,
            spell(greatest_of(&classes), &buffer));
    if (classes.count > ET_MOST_MASK_CLASSES) return refuse_many(fitting, err);
    if (classes.count < 2)
        return et_fail(err, ET_INVALID, "%s: the training masks of column '%s' have fewer than two classes",
                       fitting->table->path, fitting->column->name);
    uint32_t *marks;
    ET_NEW(fitting->pool, marks, classes.count + ignored.count, err);
    memcpy(marks, classes.items, (size_t)classes.count * sizeof *marks);
    memcpy(marks + classes.count, ignored.items, (size_t)ignored.count * sizeof *marks);
    feature->classes = classes.count;
    feature->image.marks = marks;
    feature->image.ignored = ignored.count;
    ET_TRY(et_label_mask_classes(feature, fitting->pool, err));
    if (classes.count != stated) tell_classes(fitting, &ignored);
    return ET_OK;
}

et_status et_label_mask_classes(et_feature *feature, et_pool *pool, et_error *err) {
    const char **labels;
    et_cell_buffer buffer;
    ET_NEW(pool, labels, feature->classes, err);
    for (int i = 0; i < feature->classes; i++)
        ET_ALLOC(labels[i], et_pool_printf(pool, "%s", spell(feature->image.marks[i], &buffer)), err);
    feature->labels = labels;
    return ET_OK;
}

/* ---- Reading and writing ---- */

static et_status find_class(uint8_t *out, uint32_t mark, const et_feature *feature, et_image_cell cell,
                            et_error *err) {
    et_cell_buffer buffer;
    int place = place_of(mark, feature->image.marks, feature->classes + feature->image.ignored);
    *out = place >= 0 && place < feature->classes ? (uint8_t)place : ET_NO_CLASS;
    if (place >= 0 || mark == ET_NEGATIVE_MARK) return ET_OK;
    if (mark == ET_BAD_MARK) return refuse_bad_mark(cell, err);
    return et_image_fail(cell, err,
                         "the mask holds %s, which is none of the model's %d classes; train with a "
                         "preprocessing.num_classes or ignore_class that covers it",
                         spell(mark, &buffer), feature->classes);
}

et_status et_read_mask(uint8_t *out, const et_feature *feature, et_image_cell cell, et_bench *bench,
                       et_error *err) {
    const et_image_spec *spec = &feature->image;
    et_picture picture;
    uint32_t *line, last_mark = ET_NEGATIVE_MARK;
    uint8_t last_class = ET_NO_CLASS;
    int *columns;
    ET_TRY(open_mask(&picture, &line, cell, bench, err));
    ET_ALLOC(columns, et_room_for(&bench->taps, (size_t)spec->width * sizeof *columns), err);
    for (int x = 0; x < spec->width; x++)
        columns[x] = et_nearest_pixel(x, picture.width, spec->width, spec->crops);
    for (int y = 0; y < spec->height; y++) {
        int row = et_nearest_pixel(y, picture.height, spec->height, spec->crops);
        if (row >= 0) et_picture_marks(&picture, row, spec->by_colour, line);
        for (int x = 0; x < spec->width; x++) {
            uint32_t mark = row < 0 || columns[x] < 0 ? ET_NEGATIVE_MARK : line[columns[x]];
            if (mark != last_mark) ET_TRY(find_class(&last_class, mark, feature, cell, err));
            last_mark = mark;
            *out++ = last_class;
        }
    }
    return ET_OK;
}

static void put_mark(const et_picture *picture, uint32_t mark, uint8_t *out) {
    if (picture->sample == ET_WORDS)
        memcpy(out, &(uint16_t){(uint16_t)mark}, sizeof(uint16_t));
    else
        for (int c = 0; c < picture->channels; c++)
            out[c] = (uint8_t)(mark & ET_MASK_COLOUR ? mark >> (16 - 8 * c) : mark);
}

et_status et_write_classes(const et_feature *feature, const int32_t *classes, int height, int width,
                           const char *path, et_error *err) {
    const et_image_spec *spec = &feature->image;
    uint32_t all = 0,
             unseen = spec->marks[spec->ignored ? feature->classes : 0]; /* for what a crop left out */
    for (int i = 0; i < feature->classes + (spec->crops && spec->ignored); i++) all |= spec->marks[i];
    bool colour = all & ET_MASK_COLOUR;
    et_picture picture =
        et_picture_of(NULL, !colour && all > UINT8_MAX ? ET_WORDS : ET_BYTES, height, width, colour ? 3 : 1);
    uint8_t *pixels;
    ET_ALLOC(pixels, malloc((size_t)(height * picture.row_step)), err);
    picture.start = (const char *)pixels;
    for (int y = 0; y < height; y++) {
        int row = et_nearest_pixel(y, spec->height, height, spec->crops);
        for (int x = 0; x < width; x++) {
            int column = et_nearest_pixel(x, spec->width, width, spec->crops);
            put_mark(&picture,
                     row < 0 || column < 0 ? unseen : spec->marks[classes[row * spec->width + column]],
                     pixels + y * picture.row_step + x * picture.pixel_step);
        }
    }
    et_status status = et_write_png(&picture, path, err);
    free(pixels);
    return status;
}
