#include "fixture.h"

#define AGE "input_features:\n- name: age\n  type: number\n"

TEST(refuses_with_line_path_and_cause) {
    static const example examples[] = {
        {"trainer:\n  learning_rat: 0.1",
         "c.yaml:2: trainer.learning_rat: unknown key; did you mean `learning_rate`?"},
        {"epochs: 3", "c.yaml:1: epochs: unknown key; it belongs under `trainer`"},
        {"trainer: {seed: 3}", "c.yaml:1: trainer.seed: unknown key; it belongs at the top level"},
        {"trainer: {optimizer: {zzz: 1}}",
         "c.yaml:1: trainer.optimizer.zzz: unknown key; the keys here are type, betas, eps"},
        {"trainer:\n  optimizer:\n    momentum: 0.9",
         "c.yaml:3: trainer.optimizer.momentum: the default type `adam` does not use this key; it belongs to "
         "the type `sgd`"},
        {AGE "  encoder: {type: passthrough,\n    dropout: 0.1}",
         "c.yaml:5: input_features.age.encoder.dropout: the type `passthrough` does not use this key; it "
         "belongs to the type `dense`"},
        {AGE "  encoder: dens", "c.yaml:4: input_features.age.encoder.type: unknown value `dens` (did you "
                                "mean `dense`?); the choices are passthrough, dense"},
        {AGE "  encoder: ple", "c.yaml:4: input_features.age.encoder.type: Ludwig's `ple` is not supported; "
                               "the choices are passthrough, dense"},
        {AGE "  tied: other", "c.yaml:4: input_features.age.tied: this key of Ludwig's is not supported; "
                              "remove it or set it to null"},
        {AGE "- type: number", "c.yaml:4: input_features.1.name: is required"},
        {AGE "- name: 007",
         "c.yaml:4: input_features.007.type: is required; the choices are number, category"},
        {AGE "- {name: , type: number}", "c.yaml:4: input_features.1.name: expected text, found nothing"},
        {AGE "- {name: null, type: number}", "c.yaml:4: input_features.1.name: expected text, found `null`"},
        {"input_features: [age]", "c.yaml:1: input_features.0: expected a section of keys, found `age`"},
        {"input_features: {name: age}", "c.yaml:1: input_features: expected a list, found a section of keys"},
        {"trainer: {model_soup: 1}",
         "c.yaml:1: trainer.model_soup: this key of Ludwig's is not supported; remove it"},
        {"trainer: {epochs: 1.50}", "c.yaml:1: trainer.epochs: expected a whole number, found `1.50`"},
        {"trainer: {epochs: yes}", "c.yaml:1: trainer.epochs: expected a whole number, found `yes`"},
        {"trainer:\n  epochs:", "c.yaml:2: trainer.epochs: expected a whole number, found nothing"},
        {"trainer: {epochs: 0}", "c.yaml:1: trainer.epochs: must be at least 1, not 0"},
        {"seed: 1e30", "c.yaml:1: seed: expected a whole number that fits 64 bits, found `1e30`"},
        {"trainer: {batch_size: [1]}",
         "c.yaml:1: trainer.batch_size: expected a whole number or `auto`, found a list"},
        {"trainer: {learning_rate: 0}", "c.yaml:1: trainer.learning_rate: must be above 0, not 0"},
        {"trainer:\n  learning_rate: 0,01",
         "c.yaml:2: trainer.learning_rate: expected a number, found `0,01`"},
        {"trainer: {shuffle: 1}", "c.yaml:1: trainer.should_shuffle: expected true or false, found `1`"},
        {"trainer:\n  should_shuffle: no\n  shuffle: yes",
         "c.yaml:3: trainer.shuffle: repeats `should_shuffle` of line 2; keep one of them"},
        {"combiner:\n  fc_layers:\n  - {}\n  - dropout: 1",
         "c.yaml:4: combiner.fc_layers.1.dropout: must be at least 0 and below 1, not 1"},
        {"combiner: {norm: ghost}",
         "c.yaml:1: combiner.norm: Ludwig's `ghost` is not supported; the choices are batch, layer"},
        {"trainer:\n  optimizer:\n    betas:\n    - 0.9\n    - 9",
         "c.yaml:5: trainer.optimizer.betas.1: must be at least 0 and at most 1, not 9"},
    };
    for (size_t i = 0; i < ET_COUNT(examples); i++) {
        et_error err;
        et_config *config = fixture_read(examples[i].yaml);
        assert_int_equal(et_config_check(config, &fixture_schema, NULL, &err), ET_INVALID);
        assert_string_equal(err.message, examples[i].expected);
        et_config_free(config);
    }
}

TEST(checking_converts_and_adds_nothing) {
    static const example examples[] = {
        {"trainer: {epochs: 1e3, learning_rate: 1, shuffle: No}",
         "{'trainer': {'epochs': 1000, 'learning_rate': 1.0, 'should_shuffle': false}}"},
        {"trainer: {learning_rate: '1e-3', batch_size: auto, optimizer: SGD}",
         "{'trainer': {'learning_rate': 0.001, 'batch_size': 'auto', 'optimizer': {'type': 'sgd'}}}"},
        {"trainer:\ncombiner:\ninput_features:", "{'combiner': null}"},
        {"trainer: {modality_dropout: 0.0, optimizer: {type: null}}", "{'trainer': {'optimizer': {}}}"},
        {"combiner: {norm: none}", "{'combiner': {'norm': null}}"},
        {"input_features: [{name: no, type: number, tied: ~, dependencies: []}, {name: 007, type: number},"
         " {name: None, type: number, preprocessing: {fill_value: &v 1.50}}, {name: *v, type: number}]",
         "{'input_features': [{'name': 'no', 'type': 'number'}, {'name': '007', 'type': 'number'},"
         " {'name': 'None', 'type': 'number', 'preprocessing': {'fill_value': '1.50'}}, {'name': '1.50', "
         "'type': 'number'}]}"},
        {"defaults: {number: {loss: {class_weights: {no: 2}}}}",
         "{'defaults': {'number': {'loss': {'class_weights': {'no': 2.0}}}}}"},
    };
    for (size_t i = 0; i < ET_COUNT(examples); i++) {
        et_error err;
        et_config *config = fixture_read(examples[i].yaml);
        assert_ok(et_config_check(config, &fixture_schema, NULL, &err));
        assert_json(et_config_root(config), examples[i].expected);
        et_config_free(config);
    }
}

static void assert_resolves_to(et_config *config, const char *expected) {
    et_error err;
    assert_ok(et_config_resolve(config, &fixture_schema, NULL, &err));
    et_text text = {0};
    et_yaml_write(&text, et_config_root(config));
    assert_string_equal(text.data, expected);
    et_text_free(&text);
}

TEST(resolving_adds_defaults_in_order_once) {
    const char *resolved =
        "input_features:\n  - name: age\n    type: number\n"
        "    preprocessing:\n      missing_value_strategy: fill_with_const\n      fill_value: \"007\"\n"
        "    encoder:\n      type: dense\n      output_size: 64\n      fc_layers:\n        - dropout: 0.5\n"
        "      use_bias: true\n      dropout: 0.0\n      norm: null\n"
        "output_features: null\ncombiner: null\n"
        "trainer:\n  epochs: 100\n  batch_size: auto\n  learning_rate: 0.001\n  should_shuffle: true\n"
        "  optimizer:\n    type: adam\n    betas: [0.9, 0.999]\n    eps: 1.0e-08\n"
        "defaults: {}\nseed: 7\n";
    et_config *config = fixture_read("seed: 7\ninput_features: [{encoder: {fc_layers: [{dropout: .5}], type: "
                                     "dense}, type: number, name: age}]");
    assert_resolves_to(config, resolved);
    assert_resolves_to(config, resolved);
    et_error err;
    et_config *stored, *reread = fixture_read(resolved);
    assert_ok(et_config_from_json(&stored, et_config_root(config), "model.json", &err));
    et_config_free(config);
    assert_resolves_to(stored, resolved);
    assert_resolves_to(reread, resolved);
    et_config_blame(stored, et_get(et_config_root(stored), "trainer"), "epochs", &err, "too few");
    assert_string_equal(err.message, "model.json: trainer.epochs: too few");
    et_config_free(stored);
    et_config_free(reread);
}

TEST(values_set_by_code_are_checked_too) {
    et_error err;
    et_config *config = fixture_read("");
    json_t *root = et_config_root(config);
    assert_refused(et_config_resolve(config, &fixture_schema, NULL, &err), "input_features: is required");
    json_object_set_new(root, "input_features", json_pack("[{siss}]", "name", 2020, "type", "number"));
    assert_ok(et_config_resolve(config, &fixture_schema, NULL, &err));
    assert_true(et_text_is(json_array_get(et_get(root, "input_features"), 0), "name", "2020"));
    json_t *trainer = json_object_get(root, "trainer");
    assert_true(et_is_chosen(trainer, "epochs"));
    assert_false(et_is_chosen(trainer, "batch_size") || et_is_chosen(root, "combiner") ||
                 et_is_chosen(root, "x"));
    assert_int_equal(et_get_choice(et_get(trainer, "optimizer"), "type", "adamw ada adam"), 2);
    json_object_set_new(trainer, "epochs", json_integer(-1));
    assert_int_equal(et_config_check(config, &fixture_schema, NULL, &err), ET_INVALID);
    assert_string_equal(err.message, "trainer.epochs: must be at least 1, not -1");
    et_config_free(config);
}

TEST(origins_outlast_resolving_and_rearranging) {
    et_error err;
    et_config *config = fixture_read(AGE "- name: fare\n  type: number");
    assert_ok(et_config_resolve(config, &fixture_schema, NULL, &err));
    json_t *features = json_object_get(et_config_root(config), "input_features");
    json_array_remove(features, 0);
    const json_t *fare = json_array_get(features, 0);
    assert_refused(et_config_fail(config, fare, "type", &err, "is %d", 1),
                   "c.yaml:5: input_features.fare.type: is 1");
    assert_refused(et_config_fail(config, fare, NULL, &err, "x"), "c.yaml:4: input_features.fare: x");
    assert_refused(et_config_fail(config, et_get(fare, "encoder"), "type", &err, "x"),
                   "c.yaml:4: input_features.fare.encoder.type: x");
    et_config_free(config);
}

static void collect(void *text, const char *message) {
    et_text_printf(text, "%s\n", message);
}

TEST(ignored_keys_get_one_notice) {
    et_error err;
    et_text heard = {0};
    et_notices notices = {collect, .user = &heard};
    et_config *config = fixture_read("backend: {type: ray}\ncombiner: {weight_regularization: 0}\n" AGE
                                     "  encoder: {type: dense, weight_regularization: 1}");
    assert_ok(et_config_check(config, &fixture_schema, &notices, &err));
    assert_ok(et_config_resolve(config, &fixture_schema, &notices, &err));
    assert_string_equal(
        heard.data, "ignoring config keys that change no result in Etude: backend, weight_regularization\n");
    assert_null(et_get(et_config_root(config), "backend"));
    et_text_free(&heard);
    et_config_free(config);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_with_line_path_and_cause),
        cmocka_unit_test(checking_converts_and_adds_nothing),
        cmocka_unit_test(resolving_adds_defaults_in_order_once),
        cmocka_unit_test(values_set_by_code_are_checked_too),
        cmocka_unit_test(origins_outlast_resolving_and_rearranging),
        cmocka_unit_test(ignored_keys_get_one_notice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
