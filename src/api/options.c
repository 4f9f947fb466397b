#include "api/options.h"

#include "base/file.h"
#include "base/machine.h"
#include "base/memory.h"
#include "data/kept_name.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

const et_schema et_preparation_options = {
    .name = "options",
    .keys = (const et_key[]){{"data", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED | ET_KEY_ONE_OR_LIST},
                             {"targets", ET_KEY_TEXT, ET_KEY_LIST, .fallback = "[]"},
                             {"config", ET_KEY_ANY, .flags = ET_KEY_NULLABLE},
                             {"set", ET_KEY_TEXT, ET_KEY_LIST, .fallback = "[]"},
                             {"seed", ET_KEY_INT, ET_KEY_NULLABLE, .max = 0x1p53},
                             {"threads", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1024},
                             {"memory_limit", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {0}},
};

const et_schema et_run_options = {
    .name = "options",
    .keys = (const et_key[]){{"validation", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE | ET_KEY_ONE_OR_LIST},
                             {"test", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE | ET_KEY_ONE_OR_LIST},
                             {"initial_model", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {0}},
    .includes = ET_SCHEMAS(&et_preparation_options),
};

/* ---- Limits ---- */

int et_core_budget(const json_t *options) {
    if (et_is_chosen(options, "threads")) return (int)et_get_int(options, "threads");
    return et_is_chosen(options, "worker_cores") ? (int)et_get_int(options, "worker_cores")
                                                 : et_machine_cores();
}

et_status et_memory_limit(size_t *out, const json_t *options, et_error *err) {
    const char *text = et_get_text(options, "memory_limit");
    if (!text) *out = et_allowed_bytes();
    if (!text || et_parse_size(text, out)) return ET_OK;
    return et_fail(err, ET_INVALID, "--memory-limit: '%.40s' is not a size such as 500M or 4.5G", text);
}

double et_seconds_allowed(const json_t *options, const json_t *executor) {
    if (et_is_chosen(options, "time_limit")) return et_get_real(options, "time_limit");
    return et_is_chosen(executor, "time_budget_s") ? et_get_real(executor, "time_budget_s") : INFINITY;
}

/* ---- Files ---- */

const char *et_file_at(const json_t *names, size_t index) {
    return json_string_value(json_is_array(names) ? json_array_get(names, index) : index ? NULL : names);
}

const char *et_find_file(const json_t *options, bool (*test)(const char *name)) {
    static const char *const file_options[] = {"data", "validation", "test"};
    const char *name;
    for (size_t option = 0; option < ET_COUNT(file_options); option++)
        for (size_t i = 0; (name = et_file_at(et_get(options, file_options[option]), i)); i++)
            if (test(name)) return name;
    return NULL;
}

bool et_is_stream(const char *name) {
    struct stat info;
    return strcmp(name, "-") == 0 ||
           (stat(name, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode));
}

const char *et_find_stream(const json_t *options) {
    const char *name = et_find_file(options, et_is_stream);
    return name && strcmp(name, "-") == 0 ? "standard input" : name;
}

static bool is_missing(const char *name) {
    return !et_is_kept_name(name) && !strpbrk(name, "*?[{") && !et_path_exists(name);
}

bool et_has_all_files(const json_t *options) {
    return !et_find_file(options, is_missing);
}
