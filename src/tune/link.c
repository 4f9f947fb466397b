#include "tune/link.h"

#include "base/json.h"
#include "config/config.h"

static bool has_count(const json_t *message, const char *key, int64_t most) {
    int64_t count = et_get_int(message, key);
    return json_is_integer(et_get(message, key)) && count >= 0 && count <= most;
}

bool et_link_understands(const json_t *message) {
    if (et_text_is(message, "type", "score")) return has_count(message, "epoch", INT64_MAX);
    if (!json_is_object(et_get(message, "facts"))) return false;
    if (et_text_is(message, "type", "ended")) return has_count(message, "outcome", ET_JOB_IMPOSSIBLE);
    return et_text_is(message, "type", "planned") && has_count(message, "bytes", INT64_MAX) &&
           has_count(message, "idle_bytes", INT64_MAX);
}

/* Takes `message`. */
static et_status say(const et_channel *link, json_t *message, et_error *err) {
    et_status status = message ? et_channel_send(link, message, err) : et_fail_memory(err);
    json_decref(message);
    return status;
}

static et_status ask(et_channel *link, json_t *question, bool *go, et_error *err) {
    json_t *answer;
    ET_TRY(say(link, question, err));
    ET_TRY(et_channel_receive(link, &answer, err));
    if (!answer) return et_fail(err, ET_CANCELLED, "the study has ended");
    *go = et_get_bool(answer, "go");
    json_decref(answer);
    return ET_OK;
}

et_status et_link_ask_for_room(et_channel *link, json_t *facts, et_job_memory memory, et_error *err) {
    bool go;
    return ask(link,
               json_pack("{ss so sI sI}", "type", "planned", "facts", facts, "bytes",
                         (json_int_t)memory.bytes, "idle_bytes", (json_int_t)memory.idle_bytes),
               &go, err);
}

et_status et_link_tell(et_channel *link, int64_t epoch, double score, bool *go_on, et_error *err) {
    return ask(
        link,
        json_pack("{ss sI so}", "type", "score", "epoch", (json_int_t)epoch, "score", et_json_number(score)),
        go_on, err);
}

et_status et_link_end(const et_channel *link, et_job_outcome outcome, const char *reason, json_t *facts,
                      bool spent, et_error *err) {
    return say(link,
               json_pack("{ss si so so sb}", "type", "ended", "outcome", outcome, "reason",
                         et_json_text(reason), "facts", facts, "spent", spent),
               err);
}
