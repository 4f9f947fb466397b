#include "data/hub/http.h"

#include "base/text.h"
#include "data/hub/environment.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#ifdef ET_HAVE_CURL
#include <curl/curl.h>
#endif

enum {
    MOST_OTHER_BYTES = 1 << 20 /* of headers, or of a body that is not the file */
};

struct et_http {
#ifdef ET_HAVE_CURL
    __typeof__(curl_easy_init) *easy_init;
    __typeof__(curl_easy_reset) *easy_reset;
    __typeof__(curl_easy_perform) *easy_perform;
    __typeof__(curl_easy_cleanup) *easy_cleanup;
    __typeof__(curl_easy_strerror) *easy_strerror;
    CURLcode (*easy_setopt)(CURL *, CURLoption, ...);
    CURLcode (*easy_getinfo)(CURL *, CURLINFO, ...);
    CURL *handle;
    char problem[CURL_ERROR_SIZE];
#endif
    const et_request *request;
    et_status outcome; /* of the request's callbacks */
    et_error *err;
    long status;
    size_t dropped;
    char *redirect;
    et_text headers; /* each ended by a NUL */
};

long et_http_status(const et_http *http) {
    return http->status;
}

const char *et_http_header(const et_http *http, const char *name) {
    size_t length = strlen(name);
    for (size_t at = 0; at < http->headers.length; at += strlen(http->headers.data + at) + 1) {
        const char *line = http->headers.data + at;
        if (!strncasecmp(line, name, length) && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    }
    return "";
}

const char *et_http_redirect(const et_http *http) {
    return http->redirect;
}

#ifdef ET_HAVE_CURL

#define BIND(name) (*(void **)&http->name = dlsym(library, "curl_" #name))

et_status et_http_open(et_http **out, et_pool *pool, et_error *err) {
    et_http *http;
    ET_NEW(pool, http, 1, err);
    /* It stays loaded, since the libraries under it do not all survive being unloaded. */
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    if (!library) library = dlopen(ET_CURL_PATH, RTLD_NOW);
    if (!library || !BIND(easy_init) || !BIND(easy_reset) || !BIND(easy_perform) || !BIND(easy_cleanup) ||
        !BIND(easy_strerror) || !BIND(easy_setopt) || !BIND(easy_getinfo))
        return et_fail(err, ET_INVALID, "downloads need libcurl, which cannot be loaded: %s", dlerror());
    ET_ALLOC(http->handle, http->easy_init(), err);
    *out = http;
    return ET_OK;
}

void et_http_close(et_http *http) {
    if (!http) return;
    http->easy_cleanup(http->handle);
    et_text_free(&http->headers);
}

static size_t take_header(char *line, size_t one, size_t size, void *user) {
    et_http *http = user;
    size_t length = size * one;
    while (length && (unsigned char)line[length - 1] <= ' ') length--;
    if (length > 5 && !memcmp(line, "HTTP/", 5)) http->headers.length = 0;
    http->easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &http->status);
    et_text_append(&http->headers, line, length);
    et_text_append(&http->headers, "", 1);
    if (http->headers.failed) http->outcome = et_fail_memory(http->err);
    return http->headers.failed || http->headers.length > MOST_OTHER_BYTES ? 0 : size;
}

/* The body of any other reply is dropped, and cut off if it does not end. */
static size_t take_body(char *bytes, size_t one, size_t size, void *user) {
    et_http *http = user;
    if (http->status / 100 != 2) return (http->dropped += size) > MOST_OTHER_BYTES ? 0 : size;
    http->outcome = http->request->receive(http->request->user, bytes, size * one, http->err);
    return http->outcome == ET_OK ? size : 0;
}

static int tick(void *user, curl_off_t expected, curl_off_t received, curl_off_t to_send, curl_off_t sent) {
    (void)expected, (void)received, (void)to_send, (void)sent;
    et_http *http = user;
    if (http->outcome == ET_OK) http->outcome = http->request->tick(http->request->user, http->err);
    return http->outcome != ET_OK;
}

#define SET(option, value) (http->easy_setopt(http->handle, CURLOPT_##option, value) == CURLE_OK)

/* libcurl reads the proxy variables itself, all but this one. */
static bool set_network(et_http *http, const char *url) {
    const char *file = et_first_variable("SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE");
    const char *folder = et_first_variable("SSL_CERT_DIR");
    const char *proxy = strncmp(url, "http:", 5) ? NULL : et_first_variable("http_proxy HTTP_PROXY");
    return (!file || SET(CAINFO, file)) && (!folder || SET(CAPATH, folder)) && (!proxy || SET(PROXY, proxy));
}

static bool set_request(et_http *http, const et_request *request, struct curl_slist *headers) {
    char range[32];
    snprintf(range, sizeof range, "%lld-", (long long)request->offset);
    return SET(URL, request->url) && SET(HTTPHEADER, headers) && SET(USERAGENT, "etude/" ET_VERSION) &&
           SET(NOBODY, (long)!request->receive) && (!request->offset || SET(RANGE, range)) &&
           SET(NOSIGNAL, 1L) && SET(CONNECTTIMEOUT, request->patience) &&
           SET(LOW_SPEED_TIME, request->patience) && SET(LOW_SPEED_LIMIT, 1L) &&
           SET(ERRORBUFFER, http->problem) && SET(HEADERFUNCTION, take_header) && SET(HEADERDATA, http) &&
           SET(WRITEFUNCTION, take_body) && SET(WRITEDATA, http) && SET(XFERINFOFUNCTION, tick) &&
           SET(XFERINFODATA, http) && SET(NOPROGRESS, 0L) && set_network(http, request->url);
}

static bool is_lasting(CURLcode code) {
    return code == CURLE_URL_MALFORMAT || code == CURLE_PEER_FAILED_VERIFICATION ||
           code == CURLE_SSL_CACERT_BADFILE || code == CURLE_OUT_OF_MEMORY;
}

et_status et_http_send(et_http *http, const et_request *request, bool *transient, et_error *err) {
    struct curl_slist authorization = {(char *)request->authorization, NULL};
    struct curl_slist headers = {(char *)"Accept-Encoding: identity",
                                 request->authorization ? &authorization : NULL};
    http->easy_reset(http->handle);
    http->request = request, http->err = err, http->outcome = ET_OK;
    http->status = 0, http->redirect = NULL, http->headers.length = http->dropped = 0, *http->problem = '\0';
    *transient = false;
    if (!set_request(http, request, &headers))
        return et_fail(err, ET_FAILED, "libcurl refuses the request's settings");
    CURLcode code = http->easy_perform(http->handle);
    ET_TRY(http->outcome);
    http->easy_getinfo(http->handle, CURLINFO_REDIRECT_URL, &http->redirect);
    if (code == CURLE_OK || (code == CURLE_WRITE_ERROR && http->status / 100 != 2)) return ET_OK;
    *transient = !is_lasting(code);
    return et_fail(err, ET_FAILED, "%s", *http->problem ? http->problem : http->easy_strerror(code));
}

#else

static et_status refuse(et_error *err) {
    return et_fail(err, ET_INVALID, "downloads need libcurl, which this build was made without");
}

et_status et_http_open(et_http **out, et_pool *pool, et_error *err) {
    (void)out, (void)pool;
    return refuse(err);
}

void et_http_close(et_http *http) {
    (void)http;
}

et_status et_http_send(et_http *http, const et_request *request, bool *transient, et_error *err) {
    (void)http, (void)request;
    *transient = false;
    return refuse(err);
}

#endif
