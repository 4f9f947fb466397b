/* What is fitted for dates, sets, series, texts and groups: from training rows alone, and safe to read back.
 */
#include "data/fixture.h"

#include "data/sequence.h"
#include "data/spacing.h"

enum {
    ROWS = 12,
    ROOM = 64 /* values in a row of any gather */
};

static const char config[] =
    "input_features: [{name: day, type: date}, {name: tags, type: bag}, {name: steps, type: timeseries},\n"
    "  {name: words, column: tags, type: sequence}, {name: both, column: 'g*', preprocessing: {window_size: "
    "2}},\n"
    "  {name: 'g*', type: vector}, {name: g1, type: timeseries, preprocessing: {window_size: 3}}]\n"
    "output_features: [{name: said, column: labels, type: text},\n"
    "  {name: labels, type: set}, {name: g2, type: timeseries, preprocessing: {horizon: "
    "2}}]\n"
    "preprocessing: {split: {type: fixed}}\n";

/* `shift` changes the held-out rows only. */
static json_t *fit(fixture *f, int shift) {
    et_text text = {0};
    json_t *json;
    et_text_puts(&text, "split,day,tags,steps,g1,g2,labels\n");
    for (int row = 0; row < ROWS; row++) {
        int n = row + (row < 8 ? 0 : shift);
        et_text_printf(&text, "%d,%d-03-14,t%d t%d,1 %d%s,%d,%d,l%d\n", row < 8 ? 0 : 2, 2000 + n, n, n % 3,
                       n, n > ROWS ? " 7 8" : "", n * n, -n, n / 2);
    }
    assert_done(prepare(f, write_built(f, &text), config, NULL));
    assert_done(et_features_to_json(f->features, &json, &f->err));
    return json;
}

static uint64_t hash_gathers(const et_source *source, const et_features *features) {
    uint64_t hash = 0;
    for (const et_feature *feature = features->inputs; feature < features->outputs + features->output_count;
         feature++) {
        for (uint32_t row = 0; row < ROWS; row++) {
            float values[2][ROOM] = {{0}};
            int32_t ids[ROOM] = {0};
            if (et_has_tokens(feature)) {
                et_text text = {0};
                et_sequence_tokens(source, feature, row, 0, et_sequence_length(source, feature, row), ids);
                et_detokenize(feature, ids, ROOM, &text);
                hash = et_hash_text(text.data, hash);
                et_text_free(&text);
                continue;
            }
            if (feature->type == ET_TIMESERIES) et_sequence_steps(source, feature, row, values[1]);
            if (feature->type != ET_BAG) et_gather_values(source, feature, &row, 1, values[0], ROOM);
            if (feature->type == ET_DATE) et_gather_positions(source, feature, &row, 1, values[1], ROOM);
            if (feature->type == ET_DATE || feature->type == ET_BAG)
                et_gather_ids(source, feature, &row, 1, ids, ROOM);
            hash = et_hash(ids, sizeof ids, et_hash(values, sizeof values, hash));
        }
    }
    return hash;
}

/* 0 if the features are refused. */
static uint64_t load_and_gather(fixture *f, const json_t *json) {
    et_features *features;
    et_source *source = NULL;
    et_status status = et_features_from_json(&features, json, &f->err);
    if (status == ET_OK) status = et_source_new(&source, features, f->table, true, NULL, &f->err);
    assert_int_not_equal(status, ET_FAILED);
    uint64_t hash = status == ET_OK ? hash_gathers(source, features) : 0;
    et_source_free(source);
    et_features_free(features);
    return hash;
}

DATA_TEST(held_out_rows_teach_nothing) {
    json_t *before = fit(f, 0), *after = fit(f, 30);
    assert_true(json_equal(before, after));
    json_decref(before);
    json_decref(after);
}

DATA_TEST(saved_features_gather_the_same_and_damaged_ones_do_no_harm) {
    json_t *json = fit(f, 0),
           *wrong = json_pack("[n i i i b s [] [i] [f] [s]]", -5, 1, 5, 1, "%", 99, 1e40, "x");
    assert_int_equal(load_and_gather(f, json), hash_gathers(f->source, f->features));
    size_t index, refused = 0, trials = 0;
    const char *key;
    json_t *item, *value;
    for (int outputs = 0; outputs < 2; outputs++) {
        json_array_foreach(et_get(json, outputs ? "outputs" : "inputs"), index, item) {
            json_object_foreach(item, key, value) {
                json_incref(value);
                for (size_t i = 0; i < json_array_size(wrong); i++, trials++) {
                    json_object_set(item, key, json_array_get(wrong, i));
                    refused += load_and_gather(f, json) == 0;
                }
                json_object_set_new(item, key, value);
            }
        }
    }
    assert_in_range(refused, trials * 3 / 4, trials - 1);
    json_decref(wrong);
    json_decref(json);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(held_out_rows_teach_nothing),
        data_test(saved_features_gather_the_same_and_damaged_ones_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
