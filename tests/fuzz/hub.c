/* The hub's replies, which a mock of libcurl delivers, and the index of a model's shards among them. */
#include "data/hub/hub.h"
#include "fuzz/fuzz.h"
#include "support/mock_curl.h"

static et_span replies;

et_span mock_reply(const char *url) {
    (void)url;
    return cut_at(&replies, '\f');
}

static void give_up_waiting(void *cancelled, const char *message) {
    if (strstr(message, "again in")) *(atomic_bool *)cancelled = true;
}

/* Form feeds part the replies. A download that would pause is begun again instead, and so resumes. */
void fuzz_hub(et_span input) {
    et_error err;
    require(et_remove_tree("hub", &err) == ET_OK);
    replies = input;
    for (int attempt = 0; attempt < 3 && replies.length; attempt++) {
        atomic_bool cancelled = false;
        et_pool pool = {0};
        et_hub_files files;
        *err.message = '\0';
        et_status status = et_hub_download(&files, &pool, "owner/name",
                                           &(et_notices){give_up_waiting, &cancelled, &cancelled}, &err);
        require(status == ET_OK || *err.message);
        for (size_t i = 0; status == ET_OK && i < files.count; i++) {
            et_path real;
            require(realpath(files.paths[i], real.text) && strstr(real.text, "/models--owner--name/blobs/"));
        }
        et_pool_free(&pool);
    }
}
