#include "config/ludwig.h"

#include "fixture.h"

typedef et_status rewrite(et_config *config, const et_schema *schema, et_error *err);

/* Twice, since a second pass must change nothing. */
static void assert_rewrites(rewrite *pass, const example *examples, size_t count, const char *key) {
    for (size_t i = 0; i < count; i++) {
        et_error err;
        et_config *config = fixture_read(examples[i].yaml);
        for (int round = 0; round < 2; round++) {
            assert_ok(pass(config, &fixture_schema, &err));
            assert_json(key ? et_get(et_config_root(config), key) : et_config_root(config),
                        examples[i].expected);
        }
        et_config_free(config);
    }
}

TEST(upgrades_older_spellings) {
    static const example examples[] = {
        {"{training: {epochs: 1, type: trainer, eval_batch_size: 0}, trainer: {batch_size: 2}}",
         "{'trainer': {'epochs': 1, 'batch_size': 2}}"},
        {"trainer: {decay: true, decay_steps: 5, learning_rate_warmup_epochs: 1, "
         "reduce_learning_rate_on_plateau_rate: 0.5,"
         " increase_batch_size_on_plateau_max: 512}",
         "{'trainer': {'max_batch_size': 512, 'learning_rate_scheduler': {'decay': 'exponential', "
         "'decay_steps': 5,"
         " 'warmup_evaluations': 1, 'reduce_on_plateau_rate': 0.5}}}"},
        {"trainer: {decay: false, optimizer: gd}",
         "{'trainer': {'learning_rate_scheduler': {'decay': null}, 'optimizer': 'sgd'}}"},
        {"trainer: {optimizer: {type: gradient_descent}}", "{'trainer': {'optimizer': {'type': 'sgd'}}}"},
        {"trainer: {optimizer: {beta_2: 0.5, epsilon: 1}}",
         "{'trainer': {'optimizer': {'betas': [0.9, 0.5], 'eps': 1}}}"},
        {"trainer: {optimizer: {beta_2: 0.5, beta_1: 0.1}}",
         "{'trainer': {'optimizer': {'betas': [0.1, 0.5]}}}"},
        {"preprocessing: {force_split: true, stratify: y, split_probabilities: [1, 0, 0]}",
         "{'preprocessing': {'split': {'type': 'stratify', 'column': 'y', 'probabilities': [1, 0, 0]}}}"},
        {"preprocessing: {force_split: false, stratify: null}",
         "{'preprocessing': {'split': {'type': 'random'}}}"},
        {"preprocessing: {numerical: {missing_value_strategy: pad}}",
         "{'preprocessing': {}, 'defaults': {'number': {'preprocessing': {'missing_value_strategy': "
         "'ffill'}}}}"},
        {"combiner: {fc_size: 8, fc_layers: [{fc_size: 4, bias: no}]}",
         "{'combiner': {'output_size': 8, 'fc_layers': [{'output_size': 4, 'use_bias': false}]}}"},
        {"input_features: [{name: a, type: numerical, encoder: dense, fc_size: 8, dropout: 0.5, nam: x}]",
         "{'input_features': [{'name': 'a', 'type': 'number', 'nam': 'x', 'encoder': {'type': 'dense', "
         "'output_size': 8, 'dropout': 0.5}}]}"},
        {"input_features: [{type: category, embedding_size: 3, preprocessing: {missing_value_strategy: "
         "backfill}}]",
         "{'input_features': [{'type': 'category', 'encoder': {'embedding_size': 3}, 'preprocessing': "
         "{'missing_value_strategy': 'bfill'}}]}"},
        {"output_features: [{type: number, output_size: 8, bias: no, fc_layers: [{fc_size: 2}]}, {type: "
         "number, decoder: {fc_size: 3}}]",
         "{'output_features': [{'type': 'number', 'decoder': {'fc_output_size': 8, 'use_bias': false, "
         "'fc_use_bias': false,"
         " 'fc_layers': [{'output_size': 2}]}}, {'type': 'number', 'decoder': {'fc_output_size': 3}}]}"},
        {"{trainer: [1], preprocessing: x, defaults: 1, input_features: [1, number, {type: number, encoder: "
         "1, dropout: 0}]}",
         "{'trainer': [1], 'preprocessing': 'x', 'defaults': 1, 'input_features': [1, 'number', {'type': "
         "'number', 'encoder': 1, 'dropout': 0}]}"},
    };
    assert_rewrites(et_ludwig_upgrade, examples, ET_COUNT(examples), NULL);
}

TEST(an_assignment_wins_over_an_older_spelling) {
    et_error err;
    et_config *config = fixture_read("training: {epochs: 1, batch_size: 1, optimizer: {betas: [0.1, 0.2]}}");
    assert_ok(et_config_set(config, "trainer.epochs=2", &err));
    assert_ok(et_config_set(config, "trainer.optimizer.beta_1=0.5", &err));
    assert_ok(et_ludwig_upgrade(config, &fixture_schema, &err));
    assert_json(et_config_root(config),
                "{'trainer': {'epochs': 2, 'batch_size': 1, 'optimizer': {'betas': [0.5, 0.2]}}}");
    et_config_free(config);
}

#define DEFAULTS                                                                                             \
    "defaults:\n  number: {encoder: {type: dense, dropout: 0.5}, preprocessing: {fill_value: 1}, loss: "     \
    "{weight: 2}}\n"                                                                                         \
    "  category: {encoder: {embedding_size: 3}}\n"

TEST(applies_defaults_by_type) {
    static const example inputs[] = {
        {DEFAULTS "input_features: [{type: number}, {name: untyped}]",
         "[{'type': 'number', 'encoder': {'type': 'dense', 'dropout': 0.5}, 'preprocessing': {'fill_value': "
         "1}}, {'name': 'untyped'}]"},
        {DEFAULTS
         "input_features: [{type: number, encoder: {output_size: 1}, preprocessing: {fill_value: null}}]",
         "[{'type': 'number', 'encoder': {'type': 'dense', 'dropout': 0.5, 'output_size': 1}, "
         "'preprocessing': {'fill_value': null}}]"},
        {DEFAULTS
         "input_features: [{type: category, encoder: dense}, {type: category, encoder: {type: onehot}}]",
         "[{'type': 'category', 'encoder': {'type': 'dense', 'embedding_size': 3}}, {'type': 'category', "
         "'encoder': {'type': 'onehot'}}]"},
        {"defaults: {category: {encoder: onehot}}\ninput_features: [{type: category, encoder: {}}]",
         "[{'type': 'category', 'encoder': {'type': 'onehot'}}]"},
    };
    assert_rewrites(et_ludwig_apply_defaults, inputs, ET_COUNT(inputs), "input_features");
    const example output = {DEFAULTS "output_features: [{type: number, loss: }]",
                            "[{'type': 'number', 'loss': {'weight': 2}}]"};
    assert_rewrites(et_ludwig_apply_defaults, &output, 1, "output_features");
}

static et_status prepare(et_config *config, et_error *err) {
    ET_TRY(et_ludwig_upgrade(config, &fixture_schema, err));
    ET_TRY(et_ludwig_apply_defaults(config, &fixture_schema, err));
    return et_config_resolve(config, &fixture_schema, NULL, err);
}

TEST(moved_keys_keep_their_lines) {
    static const example examples[] = {
        {"training:\n  optimizer:\n    beta_1: 0.5\n    beta_2: 7",
         "c.yaml:4: trainer.optimizer.betas.1: must be"},
        {"trainer: {epochs: 1}\ntraining: {epochs: 2}",
         "c.yaml:2: training.epochs: repeats `epochs` of line 1"},
        {"input_features:\n- name: a\n  type: numerical\n  encoder: dense\n  fc_size: 0",
         "c.yaml:5: input_features.a.encoder.output_size: must be"},
        {"input_features:\n- {name: a, type: number, encodr: dense}",
         "c.yaml:2: input_features.a.encodr: unknown key; did you mean `encoder`?"},
        {"input_features: [{name: a, type: category}]\ndefaults:\n  category: {encoder: {embedding_size: 0}}",
         "c.yaml:3: input_features.a.encoder.embedding_size: must be"},
    };
    for (size_t i = 0; i < ET_COUNT(examples); i++) {
        et_error err;
        et_config *config = fixture_read(examples[i].yaml);
        assert_refused(prepare(config, &err), examples[i].expected);
        et_config_free(config);
    }
}

static long allocations_left;

static void *failing_malloc(size_t size) {
    return allocations_left-- == 0 ? NULL : malloc(size);
}

static et_status load(et_config **config, et_error *err) {
    const char *yaml = DEFAULTS
        "backend: ray\ntraining: {optimizer: {beta_1: 0.5}, modality_dropout: 0}\n"
        "input_features: [&a {name: 1, type: numerical, encoder: dense, fc_size: 2}, {<<: *a, name: b}]";
    ET_TRY(et_config_new(config, err));
    ET_TRY(et_config_read_text(*config, yaml, strlen(yaml), "c.yaml", err));
    ET_TRY(et_config_set(*config, "b.encoder.norm=Batch", err));
    return prepare(*config, err);
}

TEST(survives_each_failed_json_allocation) {
    et_error err;
    et_config *whole, *config;
    assert_ok(load(&whole, &err));
    json_set_alloc_funcs(failing_malloc, free);
    for (long failing = 0; allocations_left <= 0; failing++) {
        allocations_left = failing;
        if (load(&config, &err) == ET_OK)
            assert_true(json_equal(et_config_root(config), et_config_root(whole)));
        else
            assert_string_equal(err.message, "out of memory");
        et_config_free(config);
    }
    json_set_alloc_funcs(malloc, free);
    et_config_free(whole);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(upgrades_older_spellings),
        cmocka_unit_test(an_assignment_wins_over_an_older_spelling),
        cmocka_unit_test(applies_defaults_by_type),
        cmocka_unit_test(moved_keys_keep_their_lines),
        cmocka_unit_test(survives_each_failed_json_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
