#include "train/recipe.h"

#include "base/json.h"
#include "base/machine.h"
#include "train/network_recipe.h"
#include "train/offers.h"
#include "train/pretrained_recipe.h"
#include "train/settings.h"

enum {
    MOST_ONE_HOT = 64,      /* categories of a column; more get an embedding */
    MOST_FOR_ENSEMBLE = 512 /* numbers in a row; more get a plain network */
};

/* A user who names Ludwig's combiner gets Ludwig's encoders and trainer with it. */
static bool follows_ludwig(const et_recipe *recipe) {
    const json_t *combiner = et_get(recipe->written, "combiner");
    return et_get(combiner, "type") && !et_text_is(combiner, "type", "tabm");
}

static bool all_have_types(const json_t *features, const char *types) {
    for (size_t i = 0; i < json_array_size(features); i++)
        if (et_get_choice(json_array_get(features, i), "type", types) < 0) return false;
    return true;
}

/* These get a deeper ensemble that starts rough and fits its rows closely, as boosted trees do, which pays
 * where many rows are alike. A classifier would grow too sure, and fewer rows cannot tell when to stop. */
static bool is_small_regression(const et_recipe *recipe) {
    const json_t *inputs = et_recipe_section(recipe, "input_features");
    return recipe->training_rows >= 500 && recipe->training_rows < 10000 && json_array_size(inputs) <= 32 &&
           all_have_types(inputs, "number binary category date") &&
           all_have_types(et_recipe_section(recipe, "output_features"), "number");
}

static et_status choose_for_numbers(const et_recipe *recipe, et_error *err) {
    size_t inputs = json_array_size(et_recipe_section(recipe, "input_features")), numbers = 0;
    const json_t *written;
    for (size_t i = 0; i < inputs; i++)
        numbers += et_text_is(et_recipe_item(recipe, "input_features", i, &written), "type", "number");
    int bins = (int)et_clamp((double)recipe->training_rows / 64, 4, 128);
    int width = numbers <= 32 ? 12 : numbers <= 128 ? 4 : 1;
    const char *start = is_small_regression(recipe) ? "fan_in_uniform" : "zeros";
    for (size_t i = 0; i < inputs; i++) {
        json_t *input = et_recipe_item(recipe, "input_features", i, &written);
        if (!et_text_is(input, "type", "number") || json_object_size(et_get(written, "encoder")) > 0)
            continue;
        const json_t *preprocessing = et_get(written, "preprocessing");
        bool fills = et_get(preprocessing, "fill_value") != NULL;
        ET_TRY(et_offer(json_object_get(input, "preprocessing"), preprocessing,
                        json_pack("{ss ss*}", "normalization", "quantile", "missing_value_strategy",
                                  fills ? NULL : "learn"),
                        err));
        if (numbers > MOST_FOR_ENSEMBLE) continue;
        ET_TRY(et_offer(input, written,
                        json_pack("{s{ss si si sb ss}}", "encoder", "type", "ple", "num_bins", bins,
                                  "output_size", width, "linear_term", true, "weights_initializer", start),
                        err));
    }
    return ET_OK;
}

et_status et_recipe_for_preprocessing(const et_recipe *recipe, et_error *err) {
    if (follows_ludwig(recipe)) return ET_OK;
    ET_TRY(choose_for_numbers(recipe, err));
    return et_choose_network_preprocessing(recipe, err);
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

/* `columns` counts the inputs that need no network, and `numbers` their values. */
static json_t *combiner_for(const et_recipe *recipe, const et_features *features, int columns,
                            int64_t numbers) {
    const json_t *written = et_get(recipe->written, "combiner");
    bool open = !et_get(written, "type") && !et_get(written, "num_members");
    if (open && (!columns || et_predicts_structure(features))) return et_network_combiner(features);
    if (open && numbers > MOST_FOR_ENSEMBLE)
        return json_pack("{ss si si sf ss}", "type", "concat", "num_fc_layers", 2, "output_size", 384,
                         "dropout", 0.1, "weights_initializer", "fan_in_uniform");
    if (is_small_regression(recipe))
        return json_pack("{ss si ss}", "type", "tabm", "num_fc_layers", 3, "weights_initializer",
                         "kaiming_normal");
    return json_pack("{ss si}", "type", "tabm", "num_fc_layers", recipe->training_rows < 50000 ? 2 : 3);
}

et_status et_recipe_for_model(const et_recipe *recipe, const et_features *features, et_error *err) {
    if (follows_ludwig(recipe)) return ET_OK;
    int64_t numbers = 0;
    int columns = 0;
    for (int i = 0; i < features->input_count; i++) {
        const et_feature *feature = &features->inputs[i];
        if (et_needs_network(recipe, features, i)) continue;
        columns++;
        const json_t *written;
        json_t *input = et_recipe_item(recipe, "input_features", (size_t)i, &written);
        if (feature->type == ET_NUMBER || feature->type == ET_VECTOR || feature->type == ET_TIMESERIES)
            numbers += feature->width;
        if (feature->type != ET_NUMBER)
            ET_TRY(et_offer(input, written, json_pack("{so}", "encoder", encoder_for(feature)), err));
    }
    ET_TRY(et_choose_networks(recipe, features, err));
    json_t *combiner = combiner_for(recipe, features, columns, numbers);
    return et_offer_within(et_config_root(recipe->config), recipe->written, "combiner", "type", combiner,
                           err);
}

static int threads_within(int cores, double flops) {
    const double flops_per_thread = 2e6;
    return (int)fmax(1, fmin(flops / flops_per_thread, cores));
}

int et_threads_for(double flops) {
    return threads_within(et_machine_cores(), flops);
}

/* Few rows get many epochs and strong decay; many rows get few epochs, within a budget that grows slowly. */
static et_regimen table_regimen(const et_recipe *recipe) {
    double rows = (double)recipe->training_rows;
    if (is_small_regression(recipe))
        return (et_regimen){.flops = 1e12, .most_epochs = 80, .batch = 64, .rate = 0.003, .decay = 0.1};
    return (et_regimen){.flops =
                            1e12 * fmax(1, sqrt(rows / 30e3)), /* from about seven seconds on two cores */
                        .most_epochs = 40,
                        .batch = et_clamp(exp2(round(log2(rows / 64))), 32, rows > 500e3 ? 512 : 256),
                        .rate = 0.005,
                        .decay = et_clamp(round(100 * 600 / rows) / 100, 0.01, 0.3)};
}

static et_status choose_training(const et_recipe *recipe, json_t *trainer, const json_t *written,
                                 const et_model *model, et_error *err) {
    double rows = (double)recipe->training_rows;
    et_regimen regimen = table_regimen(recipe);
    et_adapt_regimen(&regimen, model, rows);
    double epochs =
        et_clamp(round(regimen.flops / (3 * model->flops_per_row * rows)), 3, regimen.most_epochs);
    double rate = et_is_chosen(written, "initial_model") ? regimen.rate / 5 : regimen.rate;
    ET_TRY(et_offer(trainer, written,
                    json_pack("{si si sf si}", "epochs", (int)epochs, "batch_size", (int)regimen.batch,
                              "learning_rate", rate, "early_stop", -1),
                    err));
    ET_TRY(et_offer_within(trainer, written, "optimizer", "type",
                           json_pack("{ss sf}", "type", "adamw", "weight_decay", regimen.decay), err));
    if (!et_get(written, "validation_field"))
        ET_TRY(et_offer(trainer, written, json_pack("{ss*}", "validation_metric", et_selection_metric(model)),
                        err));
    const json_t *scheduler = et_get(written, "learning_rate_scheduler");
    bool own_warm_up =
        et_get_real(scheduler, "warmup_fraction") > 0 || et_get_real(scheduler, "warmup_evaluations") > 0;
    return et_offer_within(trainer, written, "learning_rate_scheduler", "decay",
                           json_pack("{ss}", "decay", own_warm_up ? "linear" : "one_cycle"), err);
}

/* Averaged weights score steadily while the rate is high, so a few validation rows pick a good model rather
 * than a lucky one. The average spans about a thirtieth of the run. */
static double averaging_for(double steps) {
    return 1 - exp2(-floor(log2(et_clamp(steps / 30, 32, 2048))));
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
    return et_offer(trainer, written,
                    json_pack("{sI sI}", "batch_size", batch, "gradient_accumulation_steps", accumulation),
                    err);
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
    int workers = ET_MAX(1, recipe->workers);
    double shards = et_is_chosen(trainer, "shards") ? (double)et_get_int(trainer, "shards") : workers;
    int threads = threads_within(recipe->cores, 3 * model->flops_per_row * batch / workers);
    bool side_by_side = !et_is_chosen(written, "threads") &&
                        (!et_is_chosen(written, "shards") || shards >= threads * workers) &&
                        suits_shards(model, batch / fmax(shards, threads * workers));
    int per_shard =
        side_by_side ? 1 : threads_within(recipe->cores, 3 * model->flops_per_row * batch / shards);
    ET_TRY(et_offer(
        trainer, written,
        json_pack("{si si}", "shards", workers * (side_by_side ? threads : 1), "threads", per_shard), err));
    if (et_is_chosen(written, "eval_batch_size")) return ET_OK;
    return et_json_set(trainer, "eval_batch_size",
                       json_integer(et_scoring_batch(model, (json_int_t)ceil(batch / shards))), err);
}

et_status et_recipe_for_trainer(const et_recipe *recipe, const et_model *model, et_error *err) {
    json_t *trainer = et_recipe_section(recipe, "trainer");
    const json_t *written = et_get(recipe->written, "trainer");
    size_t rows = recipe->training_rows;
    if (follows_ludwig(recipe))
        ET_TRY(et_offer(trainer, written,
                        json_pack("{si si sf si}", "epochs", 100, "batch_size", 128, "learning_rate", 0.001,
                                  "early_stop", 5),
                        err));
    else
        ET_TRY(choose_training(recipe, trainer, written, model, err));
    ET_TRY(et_choose_pretrained_training(recipe, model, err));
    ET_TRY(choose_accumulation(trainer, written, err));
    ET_TRY(choose_threads(recipe, trainer, written, model, err));
    double epochs = et_planned_epochs(trainer, rows);
    ET_TRY(et_offer(trainer, written, json_pack("{sf}", "schedule_epochs", epochs), err));
    double steps = et_get_real(trainer, "schedule_epochs") * (double)et_steps_per_epoch(trainer, rows);
    return et_offer(trainer, written,
                    json_pack("{sf}", "weight_averaging",
                              follows_ludwig(recipe) || et_fine_tunes(model) ? 0 : averaging_for(steps)),
                    err);
}
