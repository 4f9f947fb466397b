/* Targets whose input is one file among those of a run, a study or a pretrained model. */
#include "base/copy.h"
#include "fuzz/fuzz.h"

#include <sys/stat.h>
#include <unistd.h>

static bool is_sample_file(const char *name) {
    et_path path;
    et_error err;
    struct stat info;
    return *name != '/' && *name != '.' && !strstr(name, "..") && strchr(name, '/') &&
           et_path_join(&path, "../samples", name, &err) == ET_OK && stat(path.text, &info) == 0 &&
           S_ISREG(info.st_mode);
}

static void use_copy(const char *sample, const char *file, et_span content, sample_user *use) {
    et_path original;
    et_error err;
    require(et_path_join(&original, "../samples", sample, &err) == ET_OK);
    require(et_remove_tree("work", &err) == ET_OK && et_copy_tree(original.text, "work", &err) == ET_OK);
    etude_context *context = etude_context_new();
    require(context && chdir("work") == 0);
    use(context, file, content);
    require(chdir("..") == 0);
    etude_context_free(context);
}

bool with_sample(et_span input, sample_user *use) {
    char *name = copy_of(cut_at(&input, '\n')), *file = name;
    bool found = is_sample_file(name);
    if (found) {
        const char *sample = strsep(&file, "/");
        use_copy(sample, file + strspn(file, "/"), input, use);
    }
    free(name);
    return found;
}
