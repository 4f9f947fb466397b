/* Damaged files are refused or give finite batches; under the sanitizers, they also touch no stray memory. */
#include "base/random.h"
#include "data/fixture.h"

static size_t mutate(char *bytes, size_t size, uint64_t key) {
    static const char telling[] = ",;\t| \"\n\r.-e0159%$([\0\xff\xfe\xc2\xa0";
    for (uint64_t edit = 0; edit <= key % 4 && size > 1; edit++) {
        uint64_t bits = et_random_bits(key, edit);
        size_t at = (bits >> 32) % size, run = ET_MIN((bits >> 24) % 12 + 1, size - at);
        if (bits % 16 == 0) {
            size = at;
        } else if (bits % 16 < 4) {
            memmove(bytes + at, bytes + at + run, size - at - run);
            size -= run;
        } else {
            bytes[at] = bits % 16 < 6 ? (char)(bits >> 8) : telling[(bits >> 8) % (sizeof telling - 1)];
        }
    }
    return size;
}

static void check_batches(fixture *f) {
    for (int i = 0; i < f->features->input_count + f->features->output_count; i++) {
        const et_feature *feature = &f->features->inputs[i];
        float *values = et_pool_alloc(&f->pool, (size_t)feature->width, sizeof *values);
        if (!values) fail_now("out of memory");
        for (uint32_t row = 0; row < f->table->rows; row++) {
            et_gather_values(f->source, feature, &row, 1, values, 0);
            for (int j = 0; j < feature->width; j++) assert_true(isfinite(values[j]));
            if (!feature->bins) continue;
            et_gather_positions(f->source, feature, &row, 1, values, 0);
            assert_true(*values == -1 || (*values >= 0 && *values <= feature->bins));
        }
    }
    json_t *json;
    et_features *loaded;
    assert_done(et_features_to_json(f->features, &json, &f->err));
    assert_done(et_features_from_json(&loaded, json, &f->err));
    et_features_free(loaded);
    json_decref(json);
}

/* ETUDE_TEST_MUTATIONS asks for a longer run. */
static void try_mutations(fixture *f, const char *name, const char *seed, size_t size, const char *yaml,
                          const char *target) {
    const char *asked = getenv("ETUDE_TEST_MUTATIONS");
    uint64_t count = asked ? strtoull(asked, NULL, 10) : 250, accepted = 0;
    f->bins = 4;
    for (uint64_t i = 0; i < count; i++) {
        char bytes[512];
        memcpy(bytes, seed, size);
        et_status status = prepare(
            f, write_bytes(f, name, bytes, mutate(bytes, size, et_random_bits(size, i))), yaml, target);
        if (status == ET_OK) check_batches(f);
        assert_true(status == ET_OK || (status == ET_INVALID && *f->err.message));
        accepted += status == ET_OK;
    }
    assert_in_range(accepted, 1, count - 1);
}

DATA_TEST(text_tables) {
    static const char commas[] = "n,c,v,b,y\n1.5,\"a,\"\"b\",1 2,yes,u\n-2e3,é,3 "
                                 "4,no,v\nNA,\"x\ny\",,no,u\n007,a,5 6,,v\n9,a,7 8,yes,w\n";
    static const char semicolons[] = "Title\r\n\r\nd;n;c;y\r\n13.01.2024 10:00;1,5;a;2\r\n2 Feb "
                                     "2024;1.000,25;b;3,5\r\n2024-03-01T00:00Z;-;a;7\r\n04/04/24;3%;b;1\r\n";
    static const char spaces[] = "1  2.5 a 0\n2  3.5 b 1\n4  4.5 a 1\n3 \"5\" b 0\n";
    try_mutations(f, "data.csv", commas, sizeof commas - 1, "", "y");
    try_mutations(f, "data.csv", semicolons, sizeof semicolons - 1,
                  "preprocessing: {split: {type: datetime, column: d}}", "y");
    try_mutations(f, "data.csv", spaces, sizeof spaces - 1, "", "column_4");
}

DATA_TEST(images) {
    static const char images[] = {0, 0, 8, 3, 0, 0, 0, 3, 0, 0, 0, 2,  0,  0,
                                  0, 2, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    static const char labels[] = {0, 0, 8, 1, 0, 0, 0, 3, 9, 4, 7};
    write_bytes(f, "labels-idx1", labels, sizeof labels);
    try_mutations(f, "images-idx3", images, sizeof images, "", "label");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(text_tables),
        data_test(images),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
