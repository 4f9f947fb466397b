/* A listing holds a record for each image: a NUL-terminated cell for each column, then one with the file's
 * size. */
#include "data/folder.h"

#include "data/image/column.h"
#include "data/unicode.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    IMAGE,
    LABEL,
    MASK,
    SPLIT,
    COLUMNS,
    DEEPEST = 16 /* a link may lead back up */
};

#define IMAGE_FOLDERS "images image imgs img jpegimages"
#define MASK_FOLDERS "masks mask annotations labels segmentationclass"
static const char *const split_folders[] = {"train training", "val valid validation dev", "test testing"};
static const char *const split_names[] = {"train", "validation", "test"};
/* After the name of an image's folder, and after that of its file. */
static const char *const folder_endings[] = {"annot", "_labels", "_masks"};
static const char *const file_endings[] = {"", "_mask", "_L", "_m", "_seg", "_segmentation", "_gt"};

/* Paths are relative to the root, and a folder's is empty or ends in a slash. */
typedef struct {
    const char *path, *name;
    bool is_folder;
    int64_t size;
} entry;

typedef struct {
    entry *items;
    size_t count;
} entries;

typedef struct {
    const char *root;
    et_spool *listing;
    size_t rows;
    et_pool pool;
} lister;

static int compare_entries(const void *left, const void *right) {
    return strverscmp(((const entry *)left)->name, ((const entry *)right)->name);
}

static et_status add_entry(lister *self, entries *list, entry item, et_error *err) {
    ET_ALLOC(list->items, et_pool_grow(&self->pool, list->items, list->count, sizeof item), err);
    list->items[list->count++] = item;
    return ET_OK;
}

/* Images of other formats are listed, so that they are refused by name and not passed over. */
static bool is_listed(const char *name, bool is_folder) {
    const char *dot = strrchr(name, '.');
    if (is_folder) return strcmp(name, "__MACOSX") != 0;
    return et_is_named_as_image(name) ||
           (dot && et_span_is_one_of(et_span_of(dot + 1), "gif bmp tif tiff webp heic avif ppm pgm"));
}

/* Cells are UTF-8. */
static et_status check_name(const char *path, et_error *err) {
    et_path mended;
    snprintf(mended.text, sizeof mended.text, "%s", path);
    et_mend_utf8(mended.text);
    return strcmp(mended.text, path) == 0
               ? ET_OK
               : et_fail(err, ET_INVALID, "%s: the name is not UTF-8; rename it", mended.text);
}

static et_status read_open_folder(lister *self, entries *out, DIR *folder, const char *path, et_error *err) {
    for (const struct dirent *file; (file = readdir(folder));) {
        struct stat info;
        if (*file->d_name == '.') continue;
        if (fstatat(dirfd(folder), file->d_name, &info, 0) != 0) info = (struct stat){0};
        entry item = {.is_folder = S_ISDIR(info.st_mode), .size = info.st_size};
        if (!is_listed(file->d_name, item.is_folder)) continue;
        ET_ALLOC(item.path,
                 et_pool_printf(&self->pool, "%s%s%s", path, file->d_name, item.is_folder ? "/" : ""), err);
        ET_ALLOC(item.name, et_pool_printf(&self->pool, "%s", file->d_name), err);
        if (check_name(item.path, err) != ET_OK)
            return et_fail(err, ET_INVALID, "%s/%s", self->root, err->message);
        ET_TRY(add_entry(self, out, item, err));
    }
    if (out->count) qsort(out->items, out->count, sizeof *out->items, compare_entries);
    return ET_OK;
}

/* Its images and folders, in order. */
static et_status read_folder(lister *self, entries *out, const char *path, et_error *err) {
    et_path full;
    *out = (entries){0};
    ET_TRY(et_path_join(&full, self->root, path, err));
    DIR *folder = opendir(full.text);
    if (!folder) return et_fail_errno(err, ET_INVALID, "read", full.text);
    et_status status = read_open_folder(self, out, folder, path, err);
    closedir(folder);
    return status;
}

static et_status collect_images(lister *self, entries *images, const char *path, int depth, et_error *err) {
    entries all;
    if (depth > DEEPEST)
        return et_fail(err, ET_INVALID, "%s/%s: folders nest more than %d deep", self->root, path, DEEPEST);
    ET_TRY(read_folder(self, &all, path, err));
    for (size_t i = 0; i < all.count; i++)
        ET_TRY(all.items[i].is_folder ? collect_images(self, images, all.items[i].path, depth + 1, err)
                                      : add_entry(self, images, all.items[i], err));
    return ET_OK;
}

static const entry *find_folder(const entries *all, const char *names) {
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].is_folder && et_span_is_one_of(et_span_of(all->items[i].name), names))
            return &all->items[i];
    return NULL;
}

/* The first folder of masks that holds any: Pascal VOC's Annotations has only XML. */
static et_status find_masks(lister *self, const entry **out, const entries *all, et_error *err) {
    for (entries rest = *all; (*out = find_folder(&rest, MASK_FOLDERS));) {
        entries masks = {0};
        ET_TRY(collect_images(self, &masks, (*out)->path, 0, err));
        if (masks.count) break;
        size_t passed = (size_t)(*out - rest.items) + 1;
        rest = (entries){rest.items + passed, rest.count - passed};
    }
    return ET_OK;
}

/* Among other classes, a train is a vehicle. */
static bool holds_splits(const entries *all) {
    const entry *training = find_folder(all, split_folders[0]);
    if (!training) return false;
    if (find_folder(all, split_folders[1]) || find_folder(all, split_folders[2])) return true;
    for (const entry *item = all->items; item < all->items + all->count; item++)
        if (item->is_folder && strncmp(item->name, training->name, strlen(training->name)) != 0) return false;
    return true;
}

static et_status put_row(lister *self, const entry *image, const char *label, const char *mask,
                         const char *split, et_error *err) {
    char size[24];
    snprintf(size, sizeof size, "%lld", (long long)image->size);
    const char *cells[] = {image->path, label, mask, split, size};
    for (size_t i = 0; i < ET_COUNT(cells); i++)
        ET_TRY(et_spool_append(self->listing, cells[i], strlen(cells[i]) + 1, err));
    self->rows++;
    return ET_OK;
}

/* The path from `folder` on, without its extension. */
static et_span stem_of(const entry *image, const char *folder) {
    const char *start = image->path + strlen(folder);
    return (et_span){start, (size_t)(strrchr(start, '.') - start)};
}

static et_status match_masks(lister *self, const char *image_folder, const char *mask_folder,
                             const char *split, et_dictionary *stems, et_error *err) {
    entries images = {0}, masks = {0};
    ET_TRY(collect_images(self, &images, image_folder, 0, err));
    ET_TRY(collect_images(self, &masks, mask_folder, 0, err));
    for (size_t i = 0; i < masks.count; i++) {
        int32_t id = et_dictionary_add(stems, stem_of(&masks.items[i], mask_folder));
        if (id < 0) return et_fail_memory(err);
        if ((size_t)id < i)
            return et_fail(err, ET_INVALID, "%s: %s and %s are masks of one image; remove one", self->root,
                           masks.items[id].path, masks.items[i].path);
    }
    bool any = false;
    for (size_t i = 0; i < images.count; i++) {
        et_span stem = stem_of(&images.items[i], image_folder);
        int32_t id = -1;
        for (size_t ending = 0; masks.count && id < 0 && ending < ET_COUNT(file_endings); ending++) {
            et_path name;
            snprintf(name.text, sizeof name.text, "%.*s%s", (int)stem.length, stem.text,
                     file_endings[ending]);
            id = et_dictionary_find(stems, et_span_of(name.text));
        }
        any |= id >= 0;
        ET_TRY(put_row(self, &images.items[i], "", id < 0 ? "" : masks.items[id].path, split, err));
    }
    if (any || !images.count || !masks.count) return ET_OK;
    et_span stem = stem_of(images.items, image_folder);
    return et_fail(err, ET_INVALID, "%s: no image has a mask; for %s, expected %s%.*s.png", self->root,
                   images.items->path, mask_folder, (int)stem.length, stem.text);
}

/* The images may have a folder for each split, and then so have the masks. */
static et_status list_pairs(lister *self, const char *images, const char *masks, const char *split,
                            et_error *err) {
    entries parts = {0};
    if (!*split) ET_TRY(read_folder(self, &parts, images, err));
    if (holds_splits(&parts)) {
        for (size_t i = 0; i < ET_COUNT(split_folders); i++) {
            const entry *part = find_folder(&parts, split_folders[i]);
            const char *own;
            if (!part) continue;
            ET_ALLOC(own, et_pool_printf(&self->pool, "%s%s/", masks, part->name), err);
            if (et_folder_holds(self->root, own))
                ET_TRY(list_pairs(self, part->path, own, split_names[i], err));
        }
        return ET_OK;
    }
    et_dictionary stems = {0};
    et_status status = match_masks(self, images, masks, split, &stems, err);
    et_dictionary_free(&stems);
    return status;
}

/* The masks beside a folder of that name, or NULL. `parent` leads to both. */
static et_status find_sibling(lister *self, const char **out, const char *parent, const char *name,
                              et_error *err) {
    static const char *const plain[] = {"masks", "annotations"};
    bool is_plain = et_span_is_one_of(et_span_of(name), IMAGE_FOLDERS);
    for (size_t i = 0; i < (is_plain ? ET_COUNT(plain) : ET_COUNT(folder_endings)); i++) {
        ET_ALLOC(*out,
                 et_pool_printf(&self->pool, "%s%s%s/", parent, is_plain ? plain[i] : name,
                                is_plain ? "" : folder_endings[i]),
                 err);
        entries masks = {0};
        if (et_folder_holds(self->root, *out)) ET_TRY(collect_images(self, &masks, *out, 0, err));
        if (masks.count) return ET_OK;
    }
    *out = NULL;
    return ET_OK;
}

/* Images that lie beside the folders of classes have no label. */
static et_status list_classes(lister *self, const entries *all, const char *split, et_error *err) {
    for (size_t i = 0; i < all->count; i++) {
        const entry *item = &all->items[i];
        entries images = {0};
        ET_TRY(item->is_folder ? collect_images(self, &images, item->path, 0, err)
                               : put_row(self, item, "", "", split, err));
        for (size_t j = 0; j < images.count; j++)
            ET_TRY(put_row(self, &images.items[j], item->name, "", split, err));
    }
    return ET_OK;
}

static et_status list(lister *self, const entry *folder, const char *split, et_error *err) {
    entries all;
    const char *sibling;
    ET_TRY(read_folder(self, &all, folder->path, err));
    const entry *images = find_folder(&all, IMAGE_FOLDERS), *masks = NULL;
    if (images) ET_TRY(find_masks(self, &masks, &all, err));
    if (masks) return list_pairs(self, images->path, masks->path, split, err);
    /* With no other images beside it, `images` is not a class. */
    if (images && (all.count == 1 || (all.count == 2 && find_folder(&all, MASK_FOLDERS))))
        ET_TRY(read_folder(self, &all, images->path, err));
    ET_TRY(find_sibling(self, &sibling, *split ? "" : "../", folder->name, err));
    if (sibling) return list_pairs(self, folder->path, sibling, split, err);
    if (*split || !holds_splits(&all)) return list_classes(self, &all, split, err);
    for (size_t i = 0; i < ET_COUNT(split_folders); i++) {
        const entry *part = find_folder(&all, split_folders[i]);
        if (part) ET_TRY(list(self, part, split_names[i], err));
    }
    return ET_OK;
}

et_status et_list_folder(et_spool *listing, const char *path, et_error *err) {
    et_path real;
    if (!realpath(path, real.text)) return et_fail_errno(err, ET_INVALID, "open", path);
    lister self = {path, .listing = listing};
    et_status status = list(&self, &(entry){"", .name = strrchr(real.text, '/') + 1}, "", err);
    et_pool_free(&self.pool);
    if (status != ET_OK || self.rows) return status;
    return et_fail(
        err, ET_INVALID,
        "%s is a folder, and holds no JPEG or PNG images; for tables name the files, as in '%s/*.csv'", path,
        path);
}

et_status et_list_image(et_spool *listing, const char *path, et_error *err) {
    struct stat info;
    if (stat(path, &info) != 0) return et_fail_errno(err, ET_INVALID, "open", path);
    ET_TRY(check_name(path, err));
    return put_row(&(lister){.listing = listing}, &(entry){path, .size = info.st_size}, "", "", "", err);
}

static const char *next_record(const char *at, et_span cells[COLUMNS + 1]) {
    for (int i = 0; i <= COLUMNS; at += cells[i++].length + 1) cells[i] = et_span_of(at);
    return at;
}

static et_status add_records(et_builder *builder, et_span listing, et_chunk *chunk, et_error *err) {
    enum {
        CHUNK_ROWS = 1 << 14
    };
    static const char *const names[] = {"image", "label", "mask", "split"};
    static const uint32_t flags[] = {0, ET_COLUMN_CLASSES, 0, ET_COLUMN_SPLITS};
    const char *end = listing.text + listing.length;
    et_span cells[COLUMNS + 1];
    bool used[COLUMNS] = {false};
    uint32_t positions[COLUMNS] = {0};
    for (const char *at = listing.text; at < end;) {
        at = next_record(at, cells);
        for (int i = 0; i < COLUMNS; i++) used[i] |= cells[i].length > 0;
    }
    for (int i = 0; i < COLUMNS; i++) {
        if (!used[i]) continue;
        ET_TRY(et_draft_column(builder->draft, et_span_of(names[i]), &positions[i], err));
        builder->draft->columns[positions[i]].flags |= flags[i];
    }
    for (const char *at = listing.text; at < end;) {
        at = next_record(at, cells);
        for (uint32_t i = 0, place = 0; i < COLUMNS; i++) {
            if (!used[i]) continue;
            ET_TRY(et_chunk_widen(chunk, place + 1, err));
            chunk->columns[place].column = positions[i];
            et_piece_add(&chunk->columns[place++].piece, cells[i], builder->listed_missing);
        }
        if (++chunk->rows == CHUNK_ROWS || at == end) ET_TRY(et_builder_add(builder, chunk, err));
    }
    return ET_OK;
}

et_status et_read_listing(et_builder *builder, et_span listing, et_error *err) {
    static const et_dictionary no_spellings = {0}; /* a class may be called NA */
    et_chunk chunk = {0};
    if (!builder->listed_missing) builder->listed_missing = &no_spellings;
    builder->draft->has_header = true;
    builder->decimal_mark = '.';
    et_status status = add_records(builder, listing, &chunk, err);
    et_chunk_free(&chunk);
    return status;
}
