#include "train/recipe.h"

#include "base/json.h"
#include "base/machine.h"
#include "train/settings.h"

#include <math.h>

enum {
    MOST_ONE_HOT = 64,      /* categories of a column; more get an embedding */
    MOST_FOR_ENSEMBLE = 512 /* numbers in a row; more get a plain network */
};

static double clamp(double value, double low, double high) {
    return fmin(fmax(value, low), high);
}

static json_t *section_of(const et_recipe *recipe, const char *name) {
    return json_object_get(et_config_root(recipe->config), name);
}

/* Sets each key of `choices` that the user did not write in the section. Takes `choices`. */
static et_status offer(json_t *section, const json_t *written, json_t *choices, et_error *err) {
    et_status status = choices ? ET_OK : et_fail_memory(err);
    const char *key;
    json_t *value;
    json_object_foreach(choices, key, value) {
        const json_t *own = et_get(written, key);
        bool left_open =
            !own || et_text_is(written, key, "auto") || (json_is_object(own) && json_object_size(own) == 0);
        if (left_open && status == ET_OK) status = et_json_set(section, key, json_incref(value), err);
    }
    json_decref(choices);
    return status;
}

/* The same within the section `key`, unless the user's `selector` makes it another kind than `choices`
 * describe. */
static et_status offer_within(json_t *parent, const json_t *written_parent, const char *key,
                              const char *selector, json_t *choices, et_error *err) {
    const json_t *written = et_get(written_parent, key), *kind = et_get(written, selector);
    json_t *section = json_object_get(parent, key), *value;
    if (choices && kind && !json_equal(kind, et_get(choices, selector))) {
        json_decref(choices);
        return ET_OK;
    }
    /* Resolving has filled in defaults, perhaps those of another kind. */
    const char *name;
    void *next;
    json_object_foreach_safe(section, next, name, value) {
        if (!et_get(written, name)) json_object_del(section, name);
    }
    return offer(section, written, choices, err);
}

/* A user who names Ludwig's combiner gets Ludwig's encoders and trainer with it. */
static bool follows_ludwig(const et_recipe *recipe) {
    const json_t *combiner = et_get(recipe->written, "combiner");
    return et_get(combiner, "type") && !et_text_is(combiner, "type", "tabm");
}

static json_t *input_of(const et_recipe *recipe, size_t index, const json_t **written) {
    *written = json_array_get(et_get(recipe->written, "input_features"), index);
    return json_array_get(section_of(recipe, "input_features"), index);
}

et_status et_recipe_for_numbers(const et_recipe *recipe, et_error *err) {
    if (follows_ludwig(recipe)) return ET_OK;
    size_t inputs = json_array_size(section_of(recipe, "input_features")), numbers = 0;
    const json_t *written;
    for (size_t i = 0; i < inputs; i++)
        numbers += et_text_is(input_of(recipe, i, &written), "type", "number");
    int bins = (int)clamp((double)recipe->training_rows / 64, 4, 128);
    int width = numbers <= 32 ? 12 : numbers <= 128 ? 4 : 1;
    for (size_t i = 0; i < inputs; i++) {
        json_t *input = input_of(recipe, i, &written);
        if (!et_text_is(input, "type", "number") || json_object_size(et_get(written, "encoder")) > 0)
            continue;
        const json_t *preprocessing = et_get(written, "preprocessing");
        bool fills = et_get(preprocessing, "fill_value") != NULL;
        ET_TRY(offer(json_object_get(input, "preprocessing"), preprocessing,
                     json_pack("{ss ss*}", "normalization", "quantile", "missing_value_strategy",
                               fills ? NULL : "learn"),
                     err));
        if (numbers > MOST_FOR_ENSEMBLE) continue;
        ET_TRY(offer(input, written,
                     json_pack("{s{ss si si sb ss}}", "encoder", "type", "ple", "num_bins", bins,
                               "output_size", width, "linear_term", true, "weights_initializer", "zeros"),
                     err));
    }
    return ET_OK;
}

static json_t *encoder_for(const et_feature *feature) {
    if (feature->type == ET_DATE) return json_pack("{ss}", "type", "calendar");
    if (feature->type == ET_SET || feature->type == ET_BAG)
        return json_pack("{ss si ss}", "type", "embed", "embedding_size", 64, "embedding_initializer",
                         "zeros");
    if (feature->type != ET_CATEGORY) return json_pack("{ss}", "type", "passthrough");
    if (feature->classes <= MOST_ONE_HOT) return json_pack("{ss}", "type", "onehot");
    return json_pack("{ss si ss}", "type", "dense", "embedding_size", 16, "embedding_initializer", "zeros");
}

et_status et_recipe_for_model(const et_recipe *recipe, const et_features *features, et_error *err) {
    if (follows_ludwig(recipe)) return ET_OK;
    int64_t numbers = 0;
    for (int i = 0; i < features->input_count; i++) {
        const et_feature *feature = &features->inputs[i];
        const json_t *written;
        json_t *input = input_of(recipe, (size_t)i, &written);
        if (feature->type == ET_NUMBER || feature->type == ET_VECTOR || feature->type == ET_TIMESERIES)
            numbers += feature->width;
        if (feature->type != ET_NUMBER)
            ET_TRY(offer(input, written, json_pack("{so}", "encoder", encoder_for(feature)), err));
    }
    const json_t *written = et_get(recipe->written, "combiner");
    bool plain = numbers > MOST_FOR_ENSEMBLE && !et_get(written, "type") && !et_get(written, "num_members");
    json_t *combiner =
        plain ? json_pack("{ss si si sf ss}", "type", "concat", "num_fc_layers", 2, "output_size", 384,
                          "dropout", 0.1, "weights_initializer", "fan_in_uniform")
              : json_pack("{ss si}", "type", "tabm", "num_fc_layers", recipe->training_rows < 50000 ? 2 : 3);
    return offer_within(et_config_root(recipe->config), recipe->written, "combiner", "type", combiner, err);
}

static int threads_within(int cores, double flops) {
    const double flops_per_thread = 2e6;
    return (int)fmax(1, fmin(flops / flops_per_thread, cores));
}

int et_threads_for(double flops) {
    return threads_within(et_machine_cores(), flops);
}

/* Few rows get many epochs and strong decay; many rows get few epochs, within a budget that grows slowly. */
static et_status choose_training(json_t *trainer, const json_t *written, double rows, double flops_per_row,
                                 et_error *err) {
    double budget = 1e12 * fmax(1, sqrt(rows / 30e3)); /* from about seven seconds on two cores */
    double epochs = clamp(round(budget / (3 * flops_per_row * rows)), 3, 40);
    double batch = clamp(exp2(round(log2(rows / 64))), 32, rows > 500e3 ? 512 : 256);
    double decay = clamp(round(100 * 600 / rows) / 100, 0.01, 0.3);
    double rate = et_is_chosen(written, "initial_model") ? 0.001 : 0.005;
    ET_TRY(offer(trainer, written,
                 json_pack("{si si sf si}", "epochs", (int)epochs, "batch_size", (int)batch, "learning_rate",
                           rate, "early_stop", -1),
                 err));
    ET_TRY(offer_within(trainer, written, "optimizer", "type",
                        json_pack("{ss sf}", "type", "adamw", "weight_decay", decay), err));
    const json_t *scheduler = et_get(written, "learning_rate_scheduler");
    bool own_warm_up =
        et_get_real(scheduler, "warmup_fraction") > 0 || et_get_real(scheduler, "warmup_evaluations") > 0;
    return offer_within(trainer, written, "learning_rate_scheduler", "decay",
                        json_pack("{ss}", "decay", own_warm_up ? "linear" : "one_cycle"), err);
}

/* Averaged weights score steadily while the rate is high, so a few validation rows pick a good model rather
 * than a lucky one. The average spans about a thirtieth of the run. */
static double averaging_for(double steps) {
    return 1 - exp2(-floor(log2(clamp(steps / 30, 32, 2048))));
}

/* Fits the batch to `max_batch_size` and `effective_batch_size`. */
static et_status choose_accumulation(json_t *trainer, const json_t *written, et_error *err) {
    json_int_t most = et_get_int(trainer, "max_batch_size"),
               batch = ET_MIN(et_get_int(trainer, "batch_size"), most);
    json_int_t effective = et_get_int(trainer, "effective_batch_size"),
               accumulation = et_accumulation(trainer);
    if (effective && !accumulation)
        accumulation =
            et_is_chosen(written, "batch_size") ? effective / batch : (effective + most - 1) / most;
    accumulation = ET_MAX(accumulation, 1);
    if (effective) batch = ET_MAX(1, effective / accumulation);
    return offer(trainer, written,
                 json_pack("{sI sI}", "batch_size", batch, "gradient_accumulation_steps", accumulation), err);
}

/* With a shard for each thread only gradients and weights pass between cores; with shared ops, activations
 * do. So shards suit a model whose weights are few or much reused, unless they would change its batch
 * statistics. */
static bool suits_shards(const et_model *model, double rows_per_shard) {
    const et_weights *weights = &model->weights;
    double uses_per_weight = model->flops_per_row * rows_per_shard / (2 * (double)weights->parameters);
    if (weights->changing_bytes > weights->trained_bytes) return false;
    return uses_per_weight >= (weights->parameters <= 250000 ? 16 : 512);
}

static et_status choose_threads(const et_recipe *recipe, json_t *trainer, const json_t *written,
                                const et_model *model, et_error *err) {
    double batch = fmin((double)et_get_int(trainer, "batch_size"), (double)recipe->training_rows);
    double shards = fmax(1, (double)et_get_int(trainer, "shards"));
    int threads = threads_within(recipe->cores, 3 * model->flops_per_row * batch);
    bool side_by_side = !et_is_chosen(written, "threads") &&
                        (!et_is_chosen(written, "shards") || shards >= threads) &&
                        suits_shards(model, batch / fmax(shards, threads));
    int per_shard =
        side_by_side ? 1 : threads_within(recipe->cores, 3 * model->flops_per_row * batch / shards);
    ET_TRY(offer(trainer, written,
                 json_pack("{si si}", "shards", side_by_side ? threads : 1, "threads", per_shard), err));
    if (et_is_chosen(written, "eval_batch_size")) return ET_OK;
    return et_json_set(trainer, "eval_batch_size",
                       json_integer((json_int_t)fmax(2 * ceil(batch / shards), 64)), err);
}

et_status et_recipe_for_trainer(const et_recipe *recipe, const et_model *model, et_error *err) {
    json_t *trainer = section_of(recipe, "trainer");
    const json_t *written = et_get(recipe->written, "trainer");
    size_t rows = recipe->training_rows;
    if (follows_ludwig(recipe))
        ET_TRY(offer(trainer, written,
                     json_pack("{si si sf si}", "epochs", 100, "batch_size", 128, "learning_rate", 0.001,
                               "early_stop", 5),
                     err));
    else
        ET_TRY(choose_training(trainer, written, (double)rows, model->flops_per_row, err));
    ET_TRY(choose_accumulation(trainer, written, err));
    ET_TRY(choose_threads(recipe, trainer, written, model, err));
    double epochs = et_is_chosen(trainer, "train_steps")
                        ? et_get_real(trainer, "train_steps") / (double)et_steps_per_epoch(trainer, rows)
                        : et_get_real(trainer, "epochs");
    ET_TRY(offer(trainer, written, json_pack("{sf}", "schedule_epochs", epochs), err));
    double steps = et_get_real(trainer, "schedule_epochs") * (double)et_steps_per_epoch(trainer, rows);
    return offer(trainer, written,
                 json_pack("{sf}", "weight_averaging", follows_ludwig(recipe) ? 0 : averaging_for(steps)),
                 err);
}
