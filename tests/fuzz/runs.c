/* The readers of models and of a run folder's files, and then the commands that rely on what they accept. */
#include "base/hash.h"
#include "fuzz/fuzz.h"
#include "model/safetensors.h"
#include "train/checkpoint.h"

#define TASK "\"data\": \"data.csv\", \"threads\": 1, \"memory_limit\": \"1500M\""

/* ---- Weights ---- */

const char *write_weights(const char *path, et_span content) {
    char *bytes = copy_of(content);
    uint64_t length = 0;
    if (content.length > sizeof length && !memcmp(bytes, &length, sizeof length)) {
        length = strcspn(bytes + sizeof length, "\n") + 1;
        memcpy(bytes, &length, sizeof length);
    }
    write_file(path, (et_span){bytes, content.length});
    free(bytes);
    return path;
}

static void check_tensor(const et_named_tensor *tensor, et_span input) {
    size_t count = 1, size = tensor->type == ET_STORED_F32 ? sizeof(float) : sizeof(uint16_t);
    for (int axis = 0; axis < tensor->rank; axis++) count *= (size_t)tensor->shape[axis];
    if (!count || tensor->type == ET_STORED_OTHER) return;
    require(count * size <= input.length && memmem(input.text, input.length, tensor->bytes, count * size));
    float last;
    et_read_tensor(tensor, (int64_t)count - 1, 1, &last);
}

void fuzz_safetensors(et_span input) {
    write_weights("weights", input);
    for (int takes_any = 0; takes_any < 2; takes_any++) {
        et_safetensors *file;
        et_error err = {""};
        if (!accepted((takes_any ? et_safetensors_open_any : et_safetensors_open)(&file, "weights", &err),
                      &err))
            continue;
        if (et_safetensors_find(file, "w")) check_tensor(et_safetensors_find(file, "w"), input);
        et_safetensors_close(file);
    }
}

/* ---- Models ---- */

static void export_model(etude_context *context) {
    if (et_path_exists("base"))
        succeeded(etude_export(context, "{\"model\": \"run\", \"output\": \"exported\"}"), context);
}

static void use_model(etude_context *context, const char *file, et_span content) {
    write_file(file, content);
    if (!succeeded(etude_predict(context, "{" TASK ", \"model\": \"run\", \"output\": \"out.csv\"}"),
                   context))
        return;
    succeeded(etude_evaluate(context, "{" TASK ", \"model\": \"run\"}"), context);
    export_model(context);
}

void fuzz_model(et_span input) {
    with_sample(input, use_model);
}

static etude_status stop_run(void *context, unsigned event, const char *json) {
    (void)event, (void)json;
    etude_request_stop(context);
    return ETUDE_OK;
}

static bool train_one_step(etude_context *context, const char *options) {
    require(etude_add_callback(context, "stop", ETUDE_EVENT_STEP, stop_run, context) == ETUDE_OK);
    return succeeded(etude_train(context, options), context);
}

static void use_pretrained(etude_context *context, const char *file, et_span content) {
    write_weights(file, content);
    if (train_one_step(context, "{" TASK ", \"config\": \"config.yaml\", \"overwrite\": true}"))
        export_model(context);
}

void fuzz_pretrained(et_span input) {
    with_sample(input, use_pretrained);
}

/* ---- Checkpoints ---- */

typedef struct {
    char magic[8];
    uint64_t version, checksum, sizes[2 + ET_SAVED_BUFFERS];
} checkpoint_header;

/* The checksum is mended, or no mutation would get past it. */
static const char *write_checkpoint(const char *path, et_text *file) {
    require(!file->failed);
    size_t skipped = offsetof(checkpoint_header, sizes);
    checkpoint_header *header = (checkpoint_header *)file->data;
    if (file->length >= skipped)
        header->checksum = et_hash(file->data + skipped, file->length - skipped, header->version);
    write_file(path, (et_span){file->data, file->length});
    et_text_free(file);
    return path;
}

/* Each of the two lines replaces one of the file's JSON sections. */
static void replace_sections(const char *path, et_span lines) {
    et_checkpoint old;
    et_error err;
    require(et_checkpoint_open(&old, path, &err) == ET_OK);
    checkpoint_header header = *(const checkpoint_header *)old.file.data;
    et_span identity = cut_at(&lines, '\n');
    header.sizes[0] = identity.length, header.sizes[1] = lines.length;
    et_text file = {0};
    et_text_append(&file, (const char *)&header, sizeof header);
    et_text_append(&file, identity.text, identity.length);
    et_text_append(&file, lines.text, lines.length);
    for (int i = 0; i < ET_SAVED_BUFFERS; i++)
        et_text_append(&file, old.buffers[i].data, old.buffers[i].size);
    et_checkpoint_close(&old);
    write_checkpoint(path, &file);
}

static void resume_run(etude_context *context, const char *file, et_span content) {
    if (strstr(file, ".ckpt"))
        replace_sections(file, content);
    else
        write_file(file, content);
    train_one_step(context, "{" TASK ", \"resume\": true, \"set\": [\"trainer.epochs=9\"]}");
}

/* The input is a file that a resume reads, or else a whole checkpoint. */
void fuzz_checkpoint(et_span input) {
    if (with_sample(input, resume_run)) return;
    et_text file = {0};
    et_text_append(&file, input.text, input.length);
    et_checkpoint checkpoint;
    et_error err = {""};
    if (accepted(et_checkpoint_open(&checkpoint, write_checkpoint("latest.ckpt", &file), &err), &err))
        for (int i = 0; i < ET_SAVED_BUFFERS; i++)
            require(checkpoint.buffers[i].data + checkpoint.buffers[i].size <=
                    checkpoint.file.data + input.length);
    et_checkpoint_close(&checkpoint);
}

/* ---- Summaries, profiles and histories ---- */

static void report_run(etude_context *context, const char *file, et_span content) {
    write_file(file, content);
    succeeded(etude_report(context, "{\"folder\": \"run\"}"), context);
    if (!et_path_exists("other") || (!strstr(file, "profile.json") && !strstr(file, "summary.json"))) return;
    const char *pairs[][2] = {{file, "other"}, {"other", file}, {"run", "run"}};
    for (size_t i = 0; i < ET_COUNT(pairs); i++) {
        char options[200];
        snprintf(options, sizeof options, "{\"before\": \"%s\", \"after\": \"%s\"}", pairs[i][0],
                 pairs[i][1]);
        succeeded(etude_compare(context, options), context);
    }
}

void fuzz_report(et_span input) {
    with_sample(input, report_run);
}
