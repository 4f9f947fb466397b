#include "data/fixture.h"

#include "data/image_feature.h"
#include "data/infer.h"

#include <stdio.h>

#define FEATURE(type, role)                                                                                  \
    &(const et_schema) {                                                                                     \
#type, .keys = (const et_key[]) {                                                                    \
            {"preprocessing", ET_KEY_SECTION, .schema = &et_##type##_##role##_preprocessing}, {              \
                0                                                                                            \
            }                                                                                                \
        }                                                                                                    \
    }
#define FEATURES(role, ...)                                                                                  \
    {                                                                                                        \
        .keys = feature_keys, .variants = (const et_schema *const[]) {                                       \
            FEATURE(number, role), FEATURE(binary, role), FEATURE(category, role), FEATURE(vector, role),    \
                FEATURE(set, role), FEATURE(timeseries, role), FEATURE(sequence, role), FEATURE(text, role), \
                FEATURE(image, role), __VA_ARGS__                                                            \
        }                                                                                                    \
    }

static const et_key feature_keys[] = {{"name", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED},
                                      {"column", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                                      {"tied", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                                      {0}};
static const et_schema inputs = FEATURES(input, FEATURE(date, input), FEATURE(bag, input), NULL),
                       outputs = FEATURES(output, NULL);
static const et_schema root = {.keys = (const et_key[]){
                                   {"input_features", ET_KEY_SECTION, ET_KEY_LIST, "[]", .schema = &inputs},
                                   {"output_features", ET_KEY_SECTION, ET_KEY_LIST, "[]", .schema = &outputs},
                                   {"preprocessing", ET_KEY_SECTION, .schema = &et_preprocessing_schema},
                                   {0},
                               }};

static void hear(void *user, const char *message) {
    et_text_printf(user, "%s\n", message);
}

static void start_afresh(fixture *f) {
    et_source_free(f->source);
    et_features_free(f->features);
    et_table_free(f->table);
    et_table_free(f->other_table);
    et_config_free(f->config);
    f->source = NULL;
    f->features = NULL;
    f->table = f->other_table = NULL;
    f->config = NULL;
    f->heard.length = 0;
    et_text_puts(&f->heard, "");
}

int set_up(void **state) {
    fixture *f = *state = calloc(1, sizeof *f);
    const char *temporary = getenv("TMPDIR");
    if (!f ||
        et_path_join(&f->folder, temporary ? temporary : "/tmp", "etude-data-XXXXXX", &f->err) != ET_OK ||
        !mkdtemp(f->folder.text) || et_path_join(&f->cache, f->folder.text, "cache", &f->err) != ET_OK)
        return -1;
    f->notices = (et_notices){hear, .user = &f->heard};
    f->seed = 42;
    return setenv("ETUDE_CACHE", f->cache.text, 1);
}

int tear_down(void **state) {
    fixture *f = *state;
    start_afresh(f);
    et_status status = et_remove_tree(f->folder.text, &f->err);
    et_text_free(&f->heard);
    et_shelf_free(&f->shelf);
    et_pool_free(&f->pool);
    free(f);
    return (int)status;
}

const char *write_bytes(fixture *f, const char *name, const void *bytes, size_t size) {
    assert_done(et_path_join(&f->path, f->folder.text, name, &f->err));
    remove(f->path.text);
    FILE *file = fopen(f->path.text, "wb");
    if (!file) fail_now("cannot write %s", f->path.text);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return f->path.text;
}

const char *write_text(fixture *f, const char *text) {
    return write_bytes(f, "data.csv", text, strlen(text));
}

const char *write_built(fixture *f, et_text *text) {
    assert_false(text->failed);
    write_bytes(f, "data.csv", text->data, text->length);
    et_text_free(text);
    return f->path.text;
}

const char *real_data(fixture *f, const char *name) {
    const char *folder = getenv("ETUDE_TEST_DATA");
    assert_done(et_path_join(&f->path, folder ? folder : ET_SOURCE_DIR "/../shared/data", name, &f->err));
    if (!et_path_exists(f->path.text)) {
        print_message("skipped: %s is absent; ETUDE_TEST_DATA names the folder of data sets\n", name);
        skip();
    }
    return f->path.text;
}

static et_status open_with_config(fixture *f, et_table **out, const char *path) {
    const json_t *reader = et_get(et_get(et_config_root(f->config), "preprocessing"), "reader");
    json_t *name = json_string(path);
    et_status status = et_table_open(out, name, reader, 1, &f->notices, &f->err);
    json_decref(name);
    return status;
}

et_status open_table(fixture *f, const char *path, const char *yaml) {
    start_afresh(f);
    ET_TRY(et_config_new(&f->config, &f->err));
    ET_TRY(et_config_read_text(f->config, yaml, strlen(yaml), "config.yaml", &f->err));
    if (!strstr(yaml, "_features")) ET_TRY(et_config_check(f->config, &root, &f->notices, &f->err));
    return open_with_config(f, &f->table, path);
}

static et_status resolve_and_split(fixture *f) {
    ET_TRY(et_config_resolve(f->config, &root, &f->notices, &f->err));
    return et_split_rows(f->splits, &f->shelf, f->table, f->config, f->seed, f->files, &f->err);
}

et_status split_table(fixture *f, const char *path, const char *yaml) {
    ET_TRY(open_table(f, path, yaml));
    return resolve_and_split(f);
}

et_status prepare(fixture *f, const char *path, const char *yaml, const char *target) {
    ET_TRY(open_table(f, path, yaml));
    ET_TRY(et_infer_features(f->config, f->table, &target, target != NULL, &f->notices, &f->err));
    ET_TRY(resolve_and_split(f));
    size_t count = json_array_size(et_get(et_config_root(f->config), "input_features"));
    int *bins;
    ET_NEW(&f->pool, bins, count, &f->err);
    for (size_t i = 0; i < count; i++) bins[i] = f->bins;
    ET_TRY(et_features_fit(&f->features, f->config, f->table, f->splits[ET_TRAINING], bins, &f->notices,
                           &f->err));
    static const char *const names[] = {"training", "validation", "test"};
    for (int split = 0; split < ET_SPLIT_COUNT; split++)
        ET_TRY(et_features_drop_rows(f->features, f->table, &f->splits[split], names[split], &f->notices,
                                     &f->err));
    return et_source_new(&f->source, f->features, f->table, true, &f->notices, &f->err);
}

et_status bind_other(fixture *f, const char *path, bool with_targets) {
    et_source_free(f->source);
    et_table_free(f->other_table);
    f->source = NULL;
    ET_TRY(open_with_config(f, &f->other_table, path));
    return et_source_new(&f->source, f->features, f->other_table, with_targets, &f->notices, &f->err);
}

static const char *keep_text(fixture *f, et_text *text) {
    const char *copy = et_pool_printf(&f->pool, "%s", text->data);
    et_text_free(text);
    assert_non_null(copy);
    return copy;
}

const char *show_table(fixture *f) {
    et_text text = {0};
    for (uint32_t i = 0; i < f->table->column_count; i++)
        et_text_printf(&text, "%s%s", i ? "|" : "", f->table->columns[i].name);
    for (uint32_t row = 0; row < f->table->rows; row++) {
        for (uint32_t i = 0; i < f->table->column_count; i++) {
            const et_column *column = &f->table->columns[i];
            et_cell_buffer buffer;
            et_text_puts(&text, i ? "|" : "/");
            if (et_cell_is_missing(column, row))
                et_text_puts(&text, "~");
            else if (column->kind == ET_COLUMN_NUMBERS)
                et_text_printf(&text, "%.15g", column->numbers[row]);
            else
                et_text_puts(&text, et_cell_text(column, row, &buffer));
        }
    }
    return keep_text(f, &text);
}

const char *show_features(fixture *f) {
    static const char *const types[] = {"number", "binary",     "category", "vector", "date", "set",
                                        "bag",    "timeseries", "sequence", "text",   "image"};
    et_text text = {0};
    for (int i = 0; i < f->features->input_count + f->features->output_count; i++) {
        const et_feature *feature = &f->features->inputs[i];
        et_text_printf(&text, "%s%s:%s",
                       i == f->features->input_count ? " > "
                       : i                           ? " "
                                                     : "",
                       feature->name, types[feature->type]);
    }
    return keep_text(f, &text);
}
