#include "fixture.h"

#define KEYS(...) .keys = ((const et_key[]){__VA_ARGS__, {0}})
#define SCHEMAS(...) ((const et_schema *const[]){__VA_ARGS__, NULL})
#define KEY(key, kind, ...)                                                                                  \
    { .name = (key), .type = ET_KEY_##kind, __VA_ARGS__ }
#define SECTION(key, described, ...) KEY(key, SECTION, .schema = &(described), __VA_ARGS__)
#define COUNT(key, value) KEY(key, INT, .fallback = (value), .min = 1, .max = INFINITY)

static const et_schema layer = {KEYS(
    COUNT("output_size", "256"), KEY("use_bias", BOOL, .fallback = "true"),
    KEY("dropout", REAL, .flags = ET_KEY_BELOW_MAX, .fallback = "0", .max = 1, .help = "Share | dropped."),
    KEY("norm", CHOICE, .choices = "batch layer", .unsupported = "ghost"))};
static const et_schema stack = {KEYS(SECTION("fc_layers", layer, .flags = ET_KEY_LIST | ET_KEY_SPARSE)),
                                .includes = SCHEMAS(&layer), .ignored = "weight_regularization"};

static const et_schema dense = {
    .name = "dense", KEYS(COUNT("output_size", "64")), .includes = SCHEMAS(&stack)};
static const et_schema passthrough = {.name = "passthrough", .help = "The value itself."};
static const et_schema encoder = {.variants = SCHEMAS(&passthrough, &dense),
                                  .default_variant = "passthrough",
                                  .unsupported_variants = "ple"};
static const et_schema embedding = {.name = "dense", KEYS(COUNT("embedding_size", "50"))};
static const et_schema onehot = {.name = "onehot"};
static const et_schema category_encoder = {.variants = SCHEMAS(&embedding, &onehot),
                                           .default_variant = "dense"};
static const et_schema regressor = {.name = "regressor",
                                    KEYS(COUNT("fc_output_size", "256"),
                                         KEY("use_bias", BOOL, .fallback = "true"),
                                         KEY("fc_use_bias", BOOL, .fallback = "true"),
                                         SECTION("fc_layers", layer, .flags = ET_KEY_LIST | ET_KEY_SPARSE))};
static const et_schema decoder = {.variants = SCHEMAS(&regressor), .default_variant = "regressor"};
static const et_schema loss = {KEYS(KEY("weight", REAL, .fallback = "1"),
                                    KEY("class_weights", REAL, .flags = ET_KEY_LIST | ET_KEY_MAP))};
static const et_schema filling = {KEYS(KEY("missing_value_strategy", CHOICE, .fallback = "fill_with_const",
                                           .choices = "fill_with_const bfill ffill"),
                                       KEY("fill_value", TEXT, .flags = ET_KEY_NULLABLE, .fallback = "007"))};

static const et_schema feature = {
    KEYS(KEY("name", TEXT, .flags = ET_KEY_REQUIRED), SECTION("preprocessing", filling)),
    .unsupported = "tied=null dependencies=[]"};
static const et_schema number_input = {.name = "number", KEYS(SECTION("encoder", encoder))};
static const et_schema category_input = {.name = "category", KEYS(SECTION("encoder", category_encoder))};
static const et_schema input = {.includes = SCHEMAS(&feature),
                                .variants = SCHEMAS(&number_input, &category_input),
                                .unsupported_variants = "audio"};
static const et_schema number_output = {.name = "number",
                                        KEYS(SECTION("decoder", decoder), SECTION("loss", loss))};
static const et_schema output = {.includes = SCHEMAS(&feature), .variants = SCHEMAS(&number_output)};

static const et_schema number_defaults = {KEYS(SECTION("preprocessing", filling)),
                                          .includes = SCHEMAS(&number_input, &number_output)};
static const et_schema category_defaults = {KEYS(SECTION("preprocessing", filling)),
                                            .includes = SCHEMAS(&category_input)};
static const et_schema defaults = {
    KEYS(SECTION("number", number_defaults), SECTION("category", category_defaults))};

static const et_schema adam = {
    .name = "adam",
    KEYS(KEY("betas", REAL, .flags = ET_KEY_LIST, .fallback = "[0.9, 0.999]", .max = 1),
         KEY("eps", REAL, .fallback = "1e-8"))};
static const et_schema sgd = {.name = "sgd", KEYS(KEY("momentum", REAL, .fallback = "0"))};
static const et_schema optimizer = {.variants = SCHEMAS(&adam, &sgd), .default_variant = "adam"};
static const et_schema trainer = {
    .help = "How the model learns.",
    KEYS(COUNT("epochs", "100"), KEY("batch_size", INT, .flags = ET_KEY_AUTO, .fallback = "auto"),
         KEY("learning_rate", REAL, .flags = ET_KEY_ABOVE_MIN, .fallback = "0.001", .max = INFINITY),
         KEY("should_shuffle", BOOL, .fallback = "true"), SECTION("optimizer", optimizer)),
    .aliases = "shuffle=should_shuffle",
    .ignored = "shuffle_buffer_size",
    .unsupported = "model_soup modality_dropout=0"};
static const et_schema concat = {.name = "concat", .includes = SCHEMAS(&stack)};
static const et_schema combiner = {.variants = SCHEMAS(&concat), .default_variant = "concat"};

const et_schema fixture_schema = {
    KEYS(SECTION("input_features", input, .flags = ET_KEY_LIST | ET_KEY_REQUIRED),
         SECTION("output_features", output, .flags = ET_KEY_LIST),
         SECTION("combiner", combiner, .flags = ET_KEY_NULLABLE), SECTION("trainer", trainer),
         SECTION("defaults", defaults, .flags = ET_KEY_SPARSE), KEY("seed", INT, .fallback = "42")),
    .ignored = "backend"};

et_config *fixture_read(const char *yaml) {
    et_error err;
    et_config *config;
    assert_ok(et_config_new(&config, &err));
    assert_ok(et_config_read_text(config, yaml, strlen(yaml), "c.yaml", &err));
    return config;
}

void assert_json(const json_t *actual, const char *expected) {
    char *text = strdup(expected);
    assert_non_null(text);
    for (char *at = text; (at = strchr(at, '\'')) != NULL;) *at = '"';
    json_t *wanted = json_loads(text, JSON_DECODE_ANY, NULL);
    if (!wanted) fail_now("not JSON: %s", text);
    if (!json_equal(actual, wanted)) fail_now("%s is not %s", json_dumps(actual, JSON_ENCODE_ANY), text);
    json_decref(wanted);
    free(text);
}
