#include "base/copy.h"

#include "base/file.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static et_status copy_file(const char *from, const char *to, mode_t mode, et_error *err) {
    et_blob file;
    ET_TRY(et_blob_open(&file, from, err));
    et_status status = et_write_file(to, file.data, file.size, err);
    et_blob_close(&file);
    if (status == ET_OK) chmod(to, mode);
    return status;
}

static et_status copy_entry(const char *from, const char *to, const char *name, et_error *err) {
    et_path source, target;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) return ET_OK;
    ET_TRY(et_path_join(&source, from, name, err));
    ET_TRY(et_path_join(&target, to, name, err));
    return et_copy_tree(source.text, target.text, err);
}

static et_status copy_link(const char *from, const char *to, et_error *err) {
    et_path aim = {""};
    if (readlink(from, aim.text, sizeof aim.text - 1) >= 0 && symlink(aim.text, to) == 0) return ET_OK;
    return et_fail_errno(err, ET_FAILED, "write", to);
}

et_status et_copy_tree(const char *from, const char *to, et_error *err) {
    struct stat info;
    if (lstat(from, &info) != 0) return ET_OK;
    if (S_ISREG(info.st_mode)) return copy_file(from, to, info.st_mode, err);
    if (S_ISLNK(info.st_mode)) return copy_link(from, to, err);
    if (!S_ISDIR(info.st_mode)) return ET_OK;
    ET_TRY(et_make_folders(to, err));
    DIR *entries = opendir(from);
    if (!entries) return et_fail_errno(err, ET_FAILED, "read", from);
    et_status status = ET_OK;
    for (struct dirent *entry; status == ET_OK && (entry = readdir(entries));)
        status = copy_entry(from, to, entry->d_name, err);
    closedir(entries);
    return status;
}
