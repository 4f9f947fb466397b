/* Rows from memory, kept in a store whose key is the digest of its content. Any process can open the store by
 * a name, which stands wherever a path can. */
#ifndef ET_DATA_KEPT_H
#define ET_DATA_KEPT_H

#include "data/cache.h"
#include "data/kept_name.h"

/* A zeroed one is empty. */
typedef struct {
    et_store store;
    et_digest key;
    bool is_nameless; /* not in the cache, so it lasts only as long as: */
    int fd;
} et_kept;

/* `title` names the rows in messages. `reader` is that section, or NULL. Close `kept` also after a failure.
 */
et_status et_kept_build(et_kept *kept, et_feed feed, const char *title, const json_t *reader, int threads,
                        const atomic_bool *cancelled, et_error *err);
/* Moves it into the cache, or gives it up for an equal store that is there. Where the cache cannot take it,
 * only processes on this host can open it. Its table moves, so nothing may be reading that. */
void et_kept_share(et_kept *kept, int threads);
void et_kept_close(et_kept *kept);

/* Appends its name. That carries a batch size (or 0), and the folder that relative paths in cells start from.
 */
void et_kept_name(et_text *out, const et_kept *kept, size_t batch_size, const char *folder);

/* Maps the store of that name into a zeroed `store`, or its rows read anew if the options call for that.
 * Fills the zeroed `inputs` with one item, whose path is the title, and `*folder`. */
et_status et_kept_open(et_store *store, et_inputs *inputs, const char **folder, const char *name,
                       const et_reader_options *options, int threads, const et_notices *notices,
                       et_error *err);

#endif
