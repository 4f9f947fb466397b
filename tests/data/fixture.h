/* Takes a file through the data layer as a run does, in a temporary folder with its own cache. */
#ifndef ET_TESTS_DATA_FIXTURE_H
#define ET_TESTS_DATA_FIXTURE_H

#include "base/file.h"
#include "data/source.h"
#include "data/split.h"
#include "support/check.h"

typedef struct {
    et_path folder, cache, path; /* `path` is that of the file written or named last */
    et_text heard;               /* the notices so far, one per line */
    et_notices notices;
    et_error err;

    et_config *config;
    et_table *table, *other_table;
    et_rows splits[ET_SPLIT_COUNT];
    et_split_files files;
    uint64_t seed;
    int bins; /* for every input */
    et_features *features;
    et_source *source;
    et_shelf shelf;
    et_pool pool;
} fixture;

int set_up(void **state);
int tear_down(void **state);

/* A test that has the fixture `f`. */
#define DATA_TEST(name)                                                                                      \
    static void name##_body(fixture *f);                                                                     \
    static void name(void **state) {                                                                         \
        name##_body(*state);                                                                                 \
    }                                                                                                        \
    static void name##_body(fixture *f)
#define data_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

#define assert_done(call)                                                                                    \
    do {                                                                                                     \
        if ((call) != ET_OK) fail_now("%s: %s", #call, f->err.message);                                      \
    } while (0)
#define assert_rejected(call, expected_text)                                                                 \
    do {                                                                                                     \
        assert_int_equal((call), ET_INVALID);                                                                \
        assert_contains(f->err.message, expected_text);                                                      \
    } while (0)
#define assert_heard(text) assert_contains(f->heard.data, text)

const char *write_bytes(fixture *f, const char *name, const void *bytes, size_t size);
const char *write_text(fixture *f, const char *text); /* as data.csv */
/* Writes the text as data.csv and frees it. */
const char *write_built(fixture *f, et_text *text);
/* Skips the test if the real data sets are not there. */
const char *real_data(fixture *f, const char *name);

/* Each starts afresh and goes one stage further than the one before. `yaml` is the config; `target` may be
 * NULL. */
et_status open_table(fixture *f, const char *path, const char *yaml);
et_status split_table(fixture *f, const char *path, const char *yaml);
et_status prepare(fixture *f, const char *path, const char *yaml, const char *target);
/* Binds the fitted features to another file, which becomes `other_table`. */
et_status bind_other(fixture *f, const char *path, bool with_targets);

/* "a|b/1|2": the names, then each row, with ~ for a missing cell. */
const char *show_table(fixture *f);
/* "a:number b:category > y:binary" */
const char *show_features(fixture *f);

#endif
