/* etude_report: writes a run, a profile or a study as one page. */
#include "api/context.h"
#include "base/file.h"
#include "base/json.h"
#include "report/display.h"
#include "report/page/study.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const et_schema report_options = {
    .name = "options",
    .keys = (const et_key[]){{"folder", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED},
                             {"output", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {0}},
};

typedef struct {
    const char *folder;
    et_path full_path;
    et_run_files own, best;
    et_logbook *logbook;
    et_text page;
} report;

/* Only the folder's own name: a page is passed on, and should not tell where its author keeps things. */
static const char *name_of(const report *work) {
    return strrchr(work->full_path.text, '/') + 1;
}

static et_status draw_study(report *work, et_error *err) {
    et_path path;
    ET_TRY(et_path_join(&path, work->folder, ET_STUDY_FILE, err));
    ET_TRY(et_logbook_open(&work->logbook, path.text, err));
    ET_TRY(et_path_join(&path, work->folder, "best", err));
    ET_TRY(et_run_files_read(&work->best, path.text, err));
    return et_study_page(&work->page, name_of(work),
                         (et_study_files){work->logbook, work->own.summary, &work->best}, err);
}

static et_status draw(report *work, et_error *err) {
    if (!realpath(work->folder, work->full_path.text))
        return et_fail_errno(err, ET_INVALID, "open the folder", work->folder);
    ET_TRY(et_run_files_read(&work->own, work->folder, err));
    if (et_folder_holds(work->folder, ET_STUDY_FILE)) return draw_study(work, err);
    if (!et_run_files_exist(&work->own))
        return et_fail(err, ET_INVALID,
                       "%s is not a run, a profile or a study: it holds no summary.json, metrics.jsonl, "
                       "profile.json or " ET_STUDY_FILE,
                       work->folder);
    et_run_page(&work->page, name_of(work), &work->own);
    return ET_OK;
}

/* A slip after -o must not cost the user a study or a data file. */
static et_status check_output(const char *path, et_error *err) {
    const char *extension = strrchr(path, '.');
    struct stat found;
    if (strcmp(path, "-") == 0)
        return et_fail(err, ET_INVALID, "a report goes to a file, not to standard output; name one with -o");
    if (stat(path, &found) != 0) return ET_OK;
    if (S_ISDIR(found.st_mode))
        return et_fail(err, ET_INVALID, "%s is a folder; -o names the page's file", path);
    if (!S_ISREG(found.st_mode) || !found.st_size || (extension && strncasecmp(extension, ".htm", 4) == 0))
        return ET_OK;
    return et_fail(err, ET_INVALID, "%s exists, and only a file named *.html is replaced", path);
}

static et_status write_page(etude_context *context, report *work, const char *path, et_error *err) {
    ET_TRY(check_output(path, err));
    ET_TRY(draw(work, err));
    if (work->page.failed) return et_fail_memory(err);
    ET_TRY(et_write_file(path, work->page.data, work->page.length, err));
    ET_TRY(et_deliver_new(context, json_pack("{so}", "report", et_json_text(path)), err));
    et_display_append(&context->result_text, path);
    return ET_OK;
}

static et_status run(etude_context *context, const json_t *options, et_error *err) {
    report work = {.folder = et_get_text(options, "folder")};
    const char *output = et_get_text(options, "output");
    et_path beside;
    ET_TRY(et_path_join(&beside, work.folder, "report.html", err));
    et_status status = write_page(context, &work, output ? output : beside.text, err);
    et_logbook_close(work.logbook);
    et_run_files_free(&work.own);
    et_run_files_free(&work.best);
    et_text_free(&work.page);
    return status;
}

etude_status etude_report(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&report_options, run}, options);
}
