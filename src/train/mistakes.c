#include "train/mistakes.h"

#include "base/file.h"
#include "base/json.h"
#include "base/random.h"
#include "train/evaluator.h"

enum {
    MOST_CLASSES = 100,
    MOST_PAIRS = 1000
};

et_status et_mistakes_open(et_mistakes *mistakes, et_pool *pool, const et_model *model, et_error *err) {
    *mistakes = (et_mistakes){.output_count = model->output_count};
    ET_NEW(pool, mistakes->outputs, model->output_count, err);
    for (int o = 0; o < model->output_count; o++) {
        et_output_mistakes *own = &mistakes->outputs[o];
        const et_feature *feature = model->outputs[o].feature;
        et_metrics_kind kind = et_metrics_kind_of(feature->type);
        own->output = &model->outputs[o];
        if (kind == ET_METRICS_NUMBER || kind == ET_METRICS_VECTOR) {
            ET_NEW(pool, own->pairs, MOST_PAIRS, err);
        } else if (kind != ET_METRICS_SET && kind != ET_METRICS_TEXT) {
            own->side = (size_t)ET_MIN(feature->classes, MOST_CLASSES) + 1;
            ET_NEW(pool, own->counts, own->side * own->side, err);
        }
    }
    return ET_OK;
}

void et_mistakes_add_classes(et_mistakes *mistakes, int output, const float *probabilities,
                             const int32_t *targets, size_t count) {
    if (!mistakes) return;
    et_output_mistakes *own = &mistakes->outputs[output];
    const et_feature *feature = own->output->feature;
    size_t classes = (size_t)feature->classes, other = own->side - 1;
    double threshold = et_get_real(own->output->config, "threshold");
    for (size_t i = 0; i < count; i++, probabilities += classes) {
        if (targets[i] < 0 && feature->type == ET_IMAGE) continue;
        size_t target = targets[i] < 0 ? other : (size_t)targets[i];
        size_t predicted =
            feature->type == ET_BINARY ? probabilities[1] >= threshold : et_likeliest(probabilities, classes);
        own->counts[ET_MIN(target, other) * own->side + ET_MIN(predicted, other)]++;
    }
}

/* Reservoir sampling, with draws that follow from a value's place alone. */
void et_mistakes_add_values(et_mistakes *mistakes, int output, const double *predictions,
                            const double *targets, size_t rows) {
    if (!mistakes) return;
    et_output_mistakes *own = &mistakes->outputs[output];
    for (size_t i = 0; i < rows * (size_t)own->output->width; i++, own->seen++) {
        size_t slot = own->seen < MOST_PAIRS ? own->seen : et_random_bits(0, own->seen) % (own->seen + 1);
        if (slot >= MOST_PAIRS) continue;
        own->pairs[slot][0] = targets[i];
        own->pairs[slot][1] = predictions[i];
    }
}

/* Each returns NULL when memory runs out. */

static json_t *describe_confusion(const et_output_mistakes *own) {
    const et_feature *feature = own->output->feature;
    json_t *labels = json_array(), *counts = json_array();
    bool failed = false;
    for (size_t i = 0; i + 1 < own->side; i++)
        failed |= json_array_append_new(labels, et_json_text(feature->labels[i])) != 0;
    for (size_t actual = 0; actual < own->side; actual++) {
        for (size_t predicted = 0; predicted < own->side; predicted++) {
            json_int_t count = (json_int_t)own->counts[actual * own->side + predicted];
            if (count)
                failed |= json_array_append_new(counts,
                                                json_pack("[iiI]", (int)actual, (int)predicted, count)) != 0;
        }
    }
    json_t *description = json_pack("{ss so so}", "unit", feature->type == ET_IMAGE ? "pixels" : "rows",
                                    "labels", labels, "counts", counts);
    if (!failed) return description;
    json_decref(description);
    return NULL;
}

static json_t *describe_sample(const et_output_mistakes *own) {
    json_t *pairs = json_array();
    bool failed = false;
    for (size_t i = 0; i < ET_MIN(own->seen, (size_t)MOST_PAIRS); i++)
        failed |= json_array_append_new(pairs, json_pack("[oo]", et_json_number(own->pairs[i][0]),
                                                         et_json_number(own->pairs[i][1]))) != 0;
    if (!failed) return json_pack("{sI so}", "values", (json_int_t)own->seen, "pairs", pairs);
    json_decref(pairs);
    return NULL;
}

static et_status write_document(const et_mistakes *mistakes, json_t *document, const char *path,
                                et_error *err) {
    for (const et_output_mistakes *own = mistakes->outputs; own < mistakes->outputs + mistakes->output_count;
         own++)
        if (own->counts || own->pairs)
            ET_TRY(et_json_set(json_object_get(document, "outputs"), own->output->feature->name,
                               own->counts ? describe_confusion(own) : describe_sample(own), err));
    et_text text = {0};
    et_json_write(&text, document, JSON_COMPACT | JSON_REAL_PRECISION(12));
    et_text_puts(&text, "\n");
    et_status status = text.failed ? et_fail_memory(err) : et_write_file(path, text.data, text.length, err);
    et_text_free(&text);
    return status;
}

et_status et_mistakes_save(const et_mistakes *mistakes, const char *folder, et_error *err) {
    if (!mistakes->split) return ET_OK;
    et_path path;
    json_t *document;
    ET_TRY(et_path_join(&path, folder, ET_MISTAKES_FILE, err));
    ET_ALLOC(document,
             json_pack("{si ss s{}}", "version", ET_MISTAKES_VERSION, "split", mistakes->split, "outputs"),
             err);
    et_status status = write_document(mistakes, document, path.text, err);
    json_decref(document);
    return status;
}
