/* The page of a run or a profile. */
#ifndef ET_REPORT_PAGE_RUN_H
#define ET_REPORT_PAGE_RUN_H

#include "report/fields.h"

/* The documents of a run's folder. Each is NULL where the folder lacks it. */
typedef struct {
    json_t *summary, *profile, *mistakes;
    json_t *history;    /* a list of lines of metrics.jsonl, evenly spaced if there are many */
    size_t evaluations; /* in the whole file */
    et_text config;     /* YAML */
} et_run_files;

/* Free `files` also after a failure. */
et_status et_run_files_read(et_run_files *files, const char *folder, et_error *err);
void et_run_files_free(et_run_files *files);
bool et_run_files_exist(const et_run_files *files);

void et_run_page(et_text *page, const char *name, const et_run_files *files);

/* A `status`, in words. */
const char *et_ending_of(const json_t *summary);

/* Its parts, each of which appends nothing if it has nothing to show. */
void et_page_scores(et_text *page, const char *title, const json_t *summary);
void et_page_learning(et_text *page, const et_run_files *files);
void et_page_mistakes(et_text *page, const json_t *mistakes);
void et_page_time(et_text *page, const json_t *profile);
void et_page_memory(et_text *page, const json_t *profile);
void et_page_ops(et_text *page, const json_t *profile);

#endif
