#include "data/hub/environment.h"

#include "data/cell.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *et_first_variable(const char *names) {
    for (size_t length; *names; names += length + (names[length] == ' ')) {
        char name[64];
        length = strcspn(names, " ");
        snprintf(name, sizeof name, "%.*s", (int)length, names);
        const char *value = getenv(name);
        if (value && *value) return value;
    }
    return NULL;
}

static bool is_on(const char *names) {
    const char *value = et_first_variable(names);
    return value && et_span_is_one_of(et_span_of(value), "1 on yes true");
}

bool et_hub_is_offline(void) {
    return is_on("HF_HUB_OFFLINE TRANSFORMERS_OFFLINE");
}

static et_status expand_home(et_path *out, const char *path, et_error *err) {
    if (strncmp(path, "~/", 2) != 0) return et_path_join(out, "", path, err);
    const char *home = et_first_variable("HOME");
    if (!home) return et_fail(err, ET_INVALID, "there is no folder for pretrained models; set HF_HOME");
    return et_path_join(out, home, path + 2, err);
}

/* The path in one of the `variables`, or else `name` in HF_HOME. */
static et_status locate(et_path *out, const char *variables, const char *name, et_error *err) {
    const char *own = et_first_variable(variables), *home = et_first_variable("HF_HOME");
    const char *caches = et_first_variable("XDG_CACHE_HOME");
    if (own) return expand_home(out, own, err);
    et_path usual, expanded;
    ET_TRY(et_path_join(&usual, caches ? caches : "~/.cache", "huggingface", err));
    ET_TRY(expand_home(&expanded, home ? home : usual.text, err));
    return et_path_join(out, expanded.text, name, err);
}

et_status et_hub_cache_folder(et_path *out, et_error *err) {
    return locate(out, "HF_HUB_CACHE HUGGINGFACE_HUB_CACHE", "hub", err);
}

static et_status authorize(et_hub_access *access, et_span token, const char *source, et_pool *pool,
                           et_error *err) {
    while (token.length && strchr(" \t\r\n", token.text[token.length - 1])) token.length--;
    while (token.length && strchr(" \t\r\n", *token.text)) token.text++, token.length--;
    for (size_t i = 0; i < token.length; i++)
        if ((unsigned char)token.text[i] <= ' ' || (unsigned char)token.text[i] > '~')
            return et_fail(err, ET_INVALID, "the token in %s has a character that no token has", source);
    if (token.length)
        ET_ALLOC(access->authorization,
                 et_pool_printf(pool, "Authorization: Bearer %.*s", (int)token.length, token.text), err);
    return ET_OK;
}

static et_status read_token(et_hub_access *access, et_pool *pool, et_error *err) {
    if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return ET_OK;
    const char *token = et_first_variable("HF_TOKEN HUGGING_FACE_HUB_TOKEN");
    if (token) return authorize(access, et_span_of(token), "HF_TOKEN", pool, err);
    et_path path;
    et_blob file;
    if (locate(&path, "HF_TOKEN_PATH", "token", err) != ET_OK || !et_path_exists(path.text)) return ET_OK;
    ET_TRY(et_blob_open(&file, path.text, err));
    et_status status = authorize(access, (et_span){file.data, file.size}, path.text, pool, err);
    et_blob_close(&file);
    return status;
}

static long read_seconds(const char *variable) {
    const char *value = et_first_variable(variable);
    long seconds = value ? strtol(value, NULL, 10) : 0;
    return seconds > 0 ? ET_MIN(seconds, 86400) : 10;
}

et_status et_hub_access_read(et_hub_access *out, et_pool *pool, et_error *err) {
    const char *endpoint = et_first_variable("HF_ENDPOINT");
    if (!endpoint) endpoint = "https://huggingface.co";
    if (strncmp(endpoint, "https://", 8) != 0 && strncmp(endpoint, "http://", 7) != 0)
        return et_fail(err, ET_INVALID, "HF_ENDPOINT must start with https:// or http://");
    const char *host = strchr(endpoint, '/') + 2, *path = host + strcspn(host, "/"),
               *end = strchr(path, '\0');
    const char *password_end = memrchr(host, '@', (size_t)(path - host));
    if (password_end) host = password_end + 1;
    while (end > path && end[-1] == '/') end--;
    *out = (et_hub_access){.header_seconds = read_seconds("HF_HUB_ETAG_TIMEOUT"),
                           .body_seconds = read_seconds("HF_HUB_DOWNLOAD_TIMEOUT")};
    ET_ALLOC(out->endpoint, et_pool_printf(pool, "%.*s", (int)(end - endpoint), endpoint), err);
    ET_ALLOC(out->origin, et_pool_printf(pool, "%.*s/", (int)(path - endpoint), endpoint), err);
    ET_ALLOC(out->host, et_pool_printf(pool, "%.*s", (int)(path - host), host), err);
    return read_token(out, pool, err);
}
