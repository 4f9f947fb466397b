#include "data/hub/remote.h"

#include "base/machine.h"
#include "data/cell.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_REDIRECTS = 10,
    MOST_ATTEMPTS = 5, /* in a row that get no further */
    LONGEST_PAUSE = 60,
    PROGRESS_SECONDS = 2,
    PROGRESS_PERCENT = 5
};

bool et_is_plain_name(const char *name, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (!et_is_letter(name[i]) && !et_is_digit(name[i]) && name[i] != '_' &&
            (!i || !strchr(".-", name[i])))
            return false;
    return length > 0 && length <= 200;
}

bool et_is_hash(const char *text, et_sha_kind kind) {
    return strspn(text, "0123456789abcdef") == kind && !text[kind];
}

et_status et_remote_pause(const et_remote *remote, double seconds, et_error *err) {
    const atomic_bool *cancelled = remote->notices ? remote->notices->cancelled : NULL;
    for (double end = et_now() + seconds; !cancelled || !*cancelled; usleep(20000))
        if (et_now() >= end) return ET_OK;
    return et_fail(err, ET_CANCELLED, "the download was stopped; it goes on from there the next time");
}

typedef struct {
    et_remote *remote;
    et_remote_file file;
    bool transient; /* the latest failure may pass */
    int failures;
    /* The body. */
    const char *path;
    int fd;
    bool starting, has_mismatched;
    int64_t held, furthest, shown_percent;
    double shown_at;
} transfer;

/* ---- Requests ---- */

static et_status tick(void *user, et_error *err) {
    transfer *work = user;
    int64_t percent =
        work->file.size > 0 ? (int64_t)(100.0 * (double)work->held / (double)work->file.size) : 0;
    if (percent >= work->shown_percent + PROGRESS_PERCENT && et_now() >= work->shown_at + PROGRESS_SECONDS) {
        et_notice(work->remote->notices, "%s: %d%%", work->file.name, (int)percent);
        work->shown_percent = percent;
        work->shown_at = et_now();
    }
    return et_remote_pause(work->remote, 0, err);
}

static const char *first_url(const transfer *work) {
    const et_remote_file *file = &work->file;
    et_pool *pool = work->remote->pool;
    const char *url = et_pool_printf(pool, "%s/%s/resolve/", work->remote->access.endpoint, file->model);
    const char *part = *file->commit ? file->commit : file->revision;
    for (const char *slash; url && (slash = strchr(part, '/')); part = slash + 1)
        url = et_pool_printf(pool, "%s%.*s%%2F", url, (int)(slash - part), part);
    return url ? et_pool_printf(pool, "%s%s/%s", url, part, file->name) : NULL;
}

/* The token stays behind at the first step to another scheme, host or port. */
static et_status redirect(const et_remote *remote, et_request *request, const char *url, et_error *err) {
    const char *origin = remote->access.origin;
    if (strncmp(url, "https://", 8) != 0 &&
        (strncmp(url, "http://", 7) != 0 || strncmp(request->url, "http:", 5) != 0))
        return et_fail(err, ET_FAILED, "the server redirects to an address that is not https");
    if (strncmp(url, origin, strlen(origin)) != 0) request->authorization = NULL;
    ET_ALLOC(request->url, et_pool_printf(remote->pool, "%s", url), err);
    return ET_OK;
}

/* `suffices` may read each reply, and end the chain of redirects there. */
static et_status send_request(transfer *work, et_request request, bool (*suffices)(transfer *work),
                              et_error *err) {
    et_remote *remote = work->remote;
    request.authorization = remote->access.authorization, request.tick = tick, request.user = work;
    ET_ALLOC(request.url, first_url(work), err);
    for (int hop = 0; hop <= MOST_REDIRECTS; hop++) {
        ET_TRY(et_http_send(remote->http, &request, &work->transient, err));
        const char *next = et_http_redirect(remote->http);
        if ((suffices && suffices(work)) || !next) return ET_OK;
        ET_TRY(redirect(remote, &request, next, err));
    }
    return et_fail(err, ET_FAILED, "the server redirects more than %d times", MOST_REDIRECTS);
}

static et_status refuse_reply(transfer *work, et_error *err) {
    const et_remote *remote = work->remote;
    long status = et_http_status(remote->http);
    const char *cause = et_http_header(remote->http, "X-Error-Code");
    const char *token =
        remote->access.authorization ? "a token that gives access to it" : "a token in HF_TOKEN";
    if (!strcmp(cause, "GatedRepo"))
        return et_fail(err, ET_INVALID, "the model is gated: accept its terms on the hub, and use %s", token);
    if (!strcmp(cause, "RevisionNotFound"))
        return et_fail(err, ET_INVALID, "the model has no revision '%s'", work->file.revision);
    if (status == 401 || status == 403 || !strcmp(cause, "RepoNotFound"))
        return et_fail(err, ET_INVALID,
                       "there is no such model or folder, or the model is private and needs %s (HTTP %ld)",
                       token, status);
    work->transient = status == 408 || status == 429 || status >= 500;
    return et_fail(err, ET_FAILED, "the server answers with HTTP status %ld", status);
}

static et_status persist(transfer *work, et_status (*attempt)(transfer *work, et_error *err), et_error *err) {
    et_remote *remote = work->remote;
    et_status status;
    while ((status = attempt(work, err)) == ET_FAILED && work->transient) {
        if (work->held > work->furthest) work->furthest = work->held, work->failures = 0;
        if (++work->failures == MOST_ATTEMPTS) break;
        long asked = strtol(et_http_header(remote->http, "Retry-After"), NULL, 10);
        double seconds = asked > 0 ? (double)ET_MIN(asked, LONGEST_PAUSE) : 0.125 * (1 << work->failures);
        et_notice(remote->notices, "%s: %s; trying again in %g s", work->file.name, err->message, seconds);
        ET_TRY(et_remote_pause(remote, seconds, err));
        work->transient = false;
    }
    if (status == ET_FAILED || status == ET_INVALID)
        et_error_prefix(err, "cannot download %s of %s from %s", work->file.name, work->file.model,
                        remote->access.host);
    return status;
}

/* ---- Describing ---- */

static void read_etag(et_remote_file *file, const char *header) {
    if (!strncmp(header, "W/", 2)) header += 2;
    header += *header == '"';
    size_t length = strcspn(header, "\"");
    if (!*file->etag && length < sizeof file->etag && et_is_plain_name(header, length))
        snprintf(file->etag, sizeof file->etag, "%.*s", (int)length, header);
}

static void read_size(et_remote_file *file, const char *header) {
    if (file->size < 0 && et_is_digit(*header)) file->size = strtoll(header, NULL, 10);
}

/* A redirect to a large file's store describes that file, in place of itself. */
static bool read_description(transfer *work) {
    const et_http *http = work->remote->http;
    et_remote_file *file = &work->file;
    const char *commit = et_http_header(http, "X-Repo-Commit");
    if (!*file->commit && et_is_hash(commit, ET_SHA1)) memcpy(file->commit, commit, sizeof file->commit);
    read_etag(file, et_http_header(http, "X-Linked-Etag"));
    read_size(file, et_http_header(http, "X-Linked-Size"));
    if (et_http_status(http) == 200) {
        read_etag(file, et_http_header(http, "ETag"));
        read_size(file, et_http_header(http, "Content-Length"));
    }
    file->exists = et_http_status(http) < 400 && *file->commit && *file->etag && file->size >= 0;
    return file->exists;
}

static et_status describe(transfer *work, et_error *err) {
    const et_http *http = work->remote->http;
    *work->file.etag = '\0';
    work->file.size = -1;
    ET_TRY(send_request(work, (et_request){.patience = work->remote->access.header_seconds}, read_description,
                        err));
    const char *cause = et_http_header(http, "X-Error-Code");
    if (work->file.exists || (et_http_status(http) == 404 && (!*cause || !strcmp(cause, "EntryNotFound"))))
        return ET_OK;
    if (et_http_status(http) != 200) return refuse_reply(work, err);
    return et_fail(err, ET_FAILED, "the reply has no valid %s, so the server is not a model hub",
                   !*work->file.commit ? "X-Repo-Commit"
                   : !*work->file.etag ? "ETag"
                                       : "Content-Length");
}

et_status et_remote_describe(et_remote *remote, et_remote_file *file, et_error *err) {
    if (!remote->http) {
        ET_TRY(et_hub_access_read(&remote->access, remote->pool, err));
        ET_TRY(et_http_open(&remote->http, remote->pool, err));
    }
    transfer work = {remote, .file = *file};
    ET_TRY(persist(&work, describe, err));
    *file = work.file;
    return ET_OK;
}

/* ---- Fetching ---- */

static et_status start_over(transfer *work, et_error *err) {
    work->held = work->shown_percent = 0;
    if (ftruncate(work->fd, 0) == 0 && lseek(work->fd, 0, SEEK_SET) == 0) return ET_OK;
    return et_fail_errno(err, ET_FAILED, "write", work->path);
}

static et_status receive(void *user, const char *bytes, size_t size, et_error *err) {
    transfer *work = user;
    /* A server may ignore the range. If it sends another one, the hash tells. */
    if (work->starting && et_http_status(work->remote->http) != 206) ET_TRY(start_over(work, err));
    work->starting = false;
    if ((int64_t)size > work->file.size - work->held) {
        ET_TRY(start_over(work, err));
        return et_fail(err, ET_FAILED, "the server sends more than the file's %lld bytes",
                       (long long)work->file.size);
    }
    work->held += (int64_t)size;
    return et_write_all(work->fd, work->path, bytes, size, err);
}

/* Large files go by their SHA-256, and the others by git's hash. */
static et_status check_hash(transfer *work, bool *matches, et_error *err) {
    const et_remote_file *file = &work->file;
    et_sha sha = et_sha_begin(et_is_hash(file->etag, ET_SHA1) ? ET_SHA1 : ET_SHA256);
    *matches = !et_is_hash(file->etag, sha.kind);
    if (*matches) {
        et_notice(work->remote->notices,
                  "warning: the server gives no hash for %s, so only its size is checked", file->name);
        return ET_OK;
    }
    char chunk[1 << 16];
    if (sha.kind == ET_SHA1)
        et_sha_add(&sha, chunk, (size_t)sprintf(chunk, "blob %lld", (long long)file->size) + 1);
    for (off_t at = 0, got; (got = pread(work->fd, chunk, sizeof chunk, at)) != 0; at += got) {
        if (got < 0) return et_fail_errno(err, ET_FAILED, "read", work->path);
        et_sha_add(&sha, chunk, (size_t)got);
    }
    et_sha_end(&sha, chunk);
    *matches = !strcmp(chunk, file->etag);
    return ET_OK;
}

static et_status fetch_rest(transfer *work, et_error *err) {
    et_request request = {
        .offset = work->held, .patience = work->remote->access.body_seconds, .receive = receive};
    work->starting = true;
    ET_TRY(send_request(work, request, NULL, err));
    if (et_http_status(work->remote->http) / 100 != 2) return refuse_reply(work, err);
    if (work->held == work->file.size) return ET_OK;
    work->transient = true;
    return et_fail(err, ET_FAILED, "the file ends after %lld of %lld bytes", (long long)work->held,
                   (long long)work->file.size);
}

static et_status fetch(transfer *work, et_error *err) {
    bool matches;
    if (work->held > work->file.size) ET_TRY(start_over(work, err));
    if (work->held < work->file.size) ET_TRY(fetch_rest(work, err));
    ET_TRY(check_hash(work, &matches, err));
    if (matches) return fsync(work->fd) == 0 ? ET_OK : et_fail_errno(err, ET_FAILED, "write", work->path);
    ET_TRY(start_over(work, err));
    work->transient = !work->has_mismatched; /* the part from an earlier time may have been to blame */
    work->has_mismatched = true;
    return et_fail(err, ET_FAILED, "the content does not match its hash");
}

et_status et_remote_fetch(et_remote *remote, const et_remote_file *file, const char *path, et_error *err) {
    transfer work = {remote, .file = *file, .path = path, .shown_at = et_now()};
    work.fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (work.fd < 0) return et_fail_errno(err, ET_FAILED, "write", path);
    work.held = work.furthest = lseek(work.fd, 0, SEEK_END);
    bool is_small = file->size < 1 << 20;
    et_notice(remote->notices, "%s %s of %s (%.1f %s)",
              work.held ? "resuming the download of" : "downloading", file->name, file->model,
              (double)file->size / (is_small ? 1 << 10 : 1 << 20), is_small ? "KiB" : "MiB");
    et_status status = persist(&work, fetch, err);
    if (close(work.fd) != 0 && status == ET_OK) status = et_fail_errno(err, ET_FAILED, "write", path);
    if (status != ET_OK && !work.held) unlink(path);
    return status;
}
