/* One model's files, in a folder or in huggingface_hub's cache:
 *
 *     models--OWNER--NAME/blobs/ETAG             a content
 *                         snapshots/COMMIT/FILE  a link to it
 *                         .no_exist/COMMIT/FILE  the commit has no such file
 *                         refs/REVISION          a commit
 *     .locks/models--OWNER--NAME/ETAG.lock       held while the content is written
 */
#ifndef ET_DATA_HUB_REPOSITORY_H
#define ET_DATA_HUB_REPOSITORY_H

#include "data/hub/remote.h"

typedef struct {
    const char *name;
    const char *revision; /* NULL for a folder of the user's */
    const char *folder, *locks;
    char commit[ET_SHA1 + 1]; /* empty while unknown */
    bool refreshes;           /* asks the hub what the cache may know, and leaves the revision as it was */
    et_pool pool;
    et_remote remote;
} et_repository;

/* Close it also after a failure. */
et_status et_repository_open(et_repository *repository, const char *model, const et_notices *notices,
                             et_error *err);
void et_repository_close(et_repository *repository);

/* `file` is a plain name. The path is the repository's, or NULL if there is no such file. */
et_status et_repository_find(et_repository *repository, const char *file, const char **path, et_error *err);
/* The same, but NULL for any file that is not here yet. */
et_status et_repository_peek(et_repository *repository, const char *file, const char **path, et_error *err);
/* Whether there is such a file, as far as can be told without downloading it. */
et_status et_repository_has(et_repository *repository, const char *file, bool *has, et_error *err);

/* Between these two the files are those of the revision's latest commit, to which the second moves it. */
void et_repository_begin_refresh(et_repository *repository);
et_status et_repository_end_refresh(et_repository *repository, et_error *err);

#endif
