#include "report/comparison.h"

#include "base/json.h"
#include "base/pool.h"
#include "report/differences.h"
#include "report/fields.h"

#include <stdlib.h>
#include <string.h>

/* What differs between two processes that do the same, however steady each is within itself. */
static const double OP_NOISE = 0.15, PHASE_NOISE = 0.08, TOTAL_NOISE = 0.25, OTHER_PROCESSOR_NOISE = 0.25;

typedef struct {
    const json_t *before, *after;
    double limit;
    bool same_processor;
    double lost;          /* the larger share of time that either lost to other work */
    double unevenness;    /* the noise that the machines add to any time */
    double distance;      /* how many times as slowly one side's cores pass data, if that counts; else 1 */
    const json_t *phases; /* the changes found among them */
    double machine;       /* how many times longer anything takes afterwards, through no fault of the run */
    et_pool pool;
    et_error *err;
} comparing;

/* One quantity on both sides. */
typedef struct {
    const char *unit; /* "seconds" or "bytes" */
    double before, after;
    double discount; /* `after` is divided by this */
    double noise;    /* a fraction */
    double least;    /* the smallest change that matters */
    double whole;    /* what the change is weighed against */
    bool gates;
} quantity;

static const json_t *field_of(const json_t *profile, const char *section, const char *key) {
    return et_get(et_get(profile, section), key);
}

static double number_of(const json_t *profile, const char *section, const char *key) {
    return json_number_value(field_of(profile, section, key));
}

static double quiet(const json_t *timing) {
    return et_get_real(timing, "quiet_seconds");
}

static double bytes_of(const json_t *op) {
    return et_get_real(op, "bytes");
}

/* Over the ops of one phase, or of "total". */
static double sum_over_ops(const json_t *profile, const char *phase, double (*figure)(const json_t *op)) {
    double sum = 0;
    const json_t *ops = et_get(profile, "ops");
    for (size_t i = 0; i < json_array_size(ops); i++)
        if (strcmp(phase, "total") == 0 || et_text_is(json_array_get(ops, i), "phase", phase))
            sum += figure(json_array_get(ops, i));
    return sum;
}

static const json_t *find_op(const json_t *profile, const json_t *like) {
    const json_t *ops = et_get(profile, "ops");
    for (size_t i = 0; i < json_array_size(ops); i++) {
        const json_t *op = json_array_get(ops, i);
        if (json_equal(et_get(op, "op"), et_get(like, "op")) &&
            json_equal(et_get(op, "layer"), et_get(like, "layer")) &&
            json_equal(et_get(op, "phase"), et_get(like, "phase")))
            return op;
    }
    return NULL;
}

/* ---- The machine ---- */

static int ascending(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

/* The median change among the ops that matter and do the same arithmetic; NaN without any. */
static et_status general_ratio(comparing *work, double *out) {
    const json_t *ops = et_get(work->before, "ops");
    double *ratios, least = 0.005 * sum_over_ops(work->before, "total", quiet);
    size_t count = 0;
    ET_NEW(&work->pool, ratios, json_array_size(ops) + 1, work->err);
    for (size_t i = 0; i < json_array_size(ops); i++) {
        const json_t *first = json_array_get(ops, i), *second = find_op(work->after, first);
        if (quiet(first) > least && quiet(second) > 0 && bytes_of(first) == bytes_of(second))
            ratios[count++] = quiet(second) / quiet(first);
    }
    qsort(ratios, count, sizeof *ratios, ascending);
    *out = count ? sqrt(ratios[(count - 1) / 2] * ratios[count / 2]) : NAN;
    return ET_OK;
}

static double yardstick_ratio(const comparing *work, const char *rate) {
    double first = number_of(work->before, "yardstick", rate),
           second = number_of(work->after, "yardstick", rate);
    return first > 0 && second > 0 ? first / second : 1;
}

/* Within one placement of the threads the rate varies by half. Between a processor's dies it is a third. */
static double distance_ratio(const comparing *work) {
    double ratio = yardstick_ratio(work, "passed_bytes_per_second"), larger = fmax(ratio, 1 / ratio);
    return larger > 2 ? larger : 1;
}

/* On one kind of processor, a general change is the machine's only as far as a yardstick changed with it.
 * Between kinds those say too little, and all of it counts as the machine's. */
static et_status weigh_machine(comparing *work) {
    double clock = yardstick_ratio(work, "gflops"),
           sharing = yardstick_ratio(work, "instructions_per_second"), general;
    double least = fmin(1, fmin(clock, sharing)), most = fmax(1, fmax(clock, sharing));
    const json_t *one = field_of(work->before, "environment", "processor"),
                 *other = field_of(work->after, "environment", "processor");
    work->same_processor = !one || !other || json_equal(one, other);
    ET_TRY(general_ratio(work, &general));
    work->machine = isnan(general)         ? clock
                    : work->same_processor ? fmin(fmax(general, least), most)
                                           : general;
    /* A shared core, like another processor, slows some ops more than others. */
    work->unevenness = work->same_processor ? fabs(log(sharing / clock)) : OTHER_PROCESSOR_NOISE;
    work->distance = distance_ratio(work);
    return ET_OK;
}

static double lost_share(const json_t *profile) {
    double training = number_of(profile, "seconds", "total") - number_of(profile, "seconds", "preparation");
    return training > 0 ? fmin(et_get_real(profile, "lost_seconds") / training, 0.9) : 0;
}

/* How much longer losing that share can make things. It is a lower bound, and so counts twice. */
static double stretching(double lost) {
    return 2 * lost / (1 - lost);
}

/* Very short work often escapes other work, and longer work never does. */
static double noise_of(const json_t *profile, const json_t *timing) {
    const double exposed_seconds = 5e-4;
    return et_get_real(timing, "noise") +
           stretching(lost_share(profile)) * fmin(1, quiet(timing) / exposed_seconds);
}

/* The time in an op that its arithmetic does not account for. Skipped zeros hide some of it. */
static double waiting(const json_t *op) {
    const double least_share = 0.1;
    return quiet(op) * fmax(least_share, 1 - et_get_real(op, "peak_share"));
}

/* Either side may wait longer: distant cores pass data slowly, but do not share a cache. */
static void allow_for_distance(const comparing *work, quantity *q, double waiting_before,
                               double waiting_after) {
    double shorter = fmin(q->before, q->after / q->discount);
    if (shorter > 0) q->noise += (1 - 1 / work->distance) * fmax(waiting_before, waiting_after) / shorter;
}

/* ---- Changes ---- */

/* Takes `change`, which names the thing, and puts it into the list by weight if it stands out from noise. */
static et_status add_change(const comparing *work, json_t *list, json_t *change, quantity q) {
    if (!change) return et_fail_memory(work->err);
    double after = q.after / q.discount, growth = after - q.before;
    double weight = q.whole > 0 ? fabs(growth) / q.whole : 1;
    bool fails = q.gates && q.before > 0 && growth > work->limit * q.before;
    if (fabs(growth) <= fmax(q.least, q.noise * fmin(q.before, after))) {
        json_decref(change);
        return ET_OK;
    }
    size_t place = 0;
    while (place < json_array_size(list) && et_get_real(json_array_get(list, place), "weight") >= weight)
        place++;
    if (json_array_insert_new(list, place, change) != 0) return et_fail_memory(work->err);
    ET_TRY(et_json_set(change, "unit", json_string(q.unit), work->err));
    ET_TRY(et_json_set(change, "before", et_json_number(q.before), work->err));
    ET_TRY(et_json_set(change, "after", et_json_number(q.after), work->err));
    ET_TRY(et_json_set(change, "change", et_json_number(growth / q.before), work->err));
    ET_TRY(et_json_set(change, "weight", et_json_number(weight), work->err));
    return et_json_set(change, "fails", json_boolean(fails), work->err);
}

static const json_t *find_change(const json_t *list, const char *name) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (et_text_is(json_array_get(list, i), "name", name)) return json_array_get(list, i);
    return NULL;
}

/* Shards that run side by side have a thread each, and share only the update. */
static bool is_shared(const json_t *profile, const json_t *op) {
    return et_get_int(field_of(profile, "config", "trainer"), "threads") != 1 ||
           et_text_is(op, "phase", "update");
}

static quantity timed(const comparing *work, const json_t *before, const json_t *after, double floor,
                      double step) {
    /* Threads that are pushed onto one core add a turn of waiting to even the shortest op. */
    double least_seconds = fmax(2e-6, is_shared(work->before, before) || is_shared(work->after, after)
                                          ? 1e-4 * stretching(work->lost)
                                          : 0);
    /* What is not bound by arithmetic depends on caches and memory, which the machine's neighbours share
     * unseen. */
    double least_share = et_get_real(before, "peak_share") > 0.25 ? 0.01 : 0.03;
    double noise =
        floor + work->unevenness + fmax(noise_of(work->before, before), noise_of(work->after, after));
    return (quantity){"seconds",     quiet(before), quiet(after),
                      work->machine, noise,         fmax(least_share * step, least_seconds),
                      step,          true};
}

static json_t *name_op(const json_t *op) {
    return json_pack("{ss ss ss}", "layer", et_field_text(op, "layer"), "op", et_field_text(op, "op"),
                     "phase", et_field_text(op, "phase"));
}

/* A phase sums the noise of its ops away, and so can fail while each of them stays within its margin. */
static bool explains_failure(const comparing *work, const json_t *op, quantity q) {
    const json_t *phase = find_change(work->phases, et_field_text(op, "phase"));
    double growth = et_get_real(phase, "before") * et_get_real(phase, "change");
    return et_get_bool(phase, "fails") && q.after / q.discount - q.before > growth / 2;
}

/* Either may be NULL. */
static et_status compare_op(const comparing *work, json_t *list, const json_t *before, const json_t *after) {
    const json_t *named = before ? before : after;
    double step = sum_over_ops(work->before, "total", quiet),
           written = sum_over_ops(work->before, "total", bytes_of);
    quantity seconds = timed(work, before, after, OP_NOISE, step);
    allow_for_distance(work, &seconds, waiting(before), waiting(after));
    if (explains_failure(work, named, seconds)) seconds.noise = 0;
    ET_TRY(add_change(work, list, name_op(named), seconds));
    quantity bytes = {"bytes", bytes_of(before), bytes_of(after), 1, 0.01, 0.001 * written, written, true};
    return add_change(work, list, name_op(named), bytes);
}

static et_status compare_ops(const comparing *work, json_t *list) {
    const json_t *firsts = et_get(work->before, "ops"), *seconds = et_get(work->after, "ops");
    if (json_array_size(firsts) == 0 || json_array_size(seconds) == 0) return ET_OK;
    for (size_t i = 0; i < json_array_size(firsts); i++) {
        const json_t *op = json_array_get(firsts, i);
        ET_TRY(compare_op(work, list, op, find_op(work->after, op)));
    }
    for (size_t i = 0; i < json_array_size(seconds); i++) {
        const json_t *op = json_array_get(seconds, i);
        if (!find_op(work->before, op)) ET_TRY(compare_op(work, list, NULL, op));
    }
    return ET_OK;
}

static bool has_timed_steps(const comparing *work) {
    return et_get_int(work->before, "sampled_steps") > 0 && et_get_int(work->after, "sampled_steps") > 0;
}

static et_status compare_steps(const comparing *work, json_t *list) {
    const char *phase;
    json_t *timing;
    double step = quiet(field_of(work->before, "step", "total"));
    ET_EACH_FIELD(et_get(work->before, "step"), phase, timing) {
        quantity q = timed(work, timing, field_of(work->after, "step", phase), PHASE_NOISE, step);
        q.least += stretching(work->lost) * step; /* any one phase may do all the waiting */
        allow_for_distance(work, &q, sum_over_ops(work->before, phase, waiting),
                           sum_over_ops(work->after, phase, waiting));
        ET_TRY(add_change(work, list, json_pack("{ss}", "name", strcmp(phase, "total") == 0 ? "step" : phase),
                          q));
    }
    return ET_OK;
}

/* A single total for each side, spread over the steps. Caches and disks decide two of them, which so never
 * fail. */
static et_status compare_total(const comparing *work, json_t *list, const char *phase) {
    const double least_seconds = 0.5;
    double first = fmax(1, et_get_real(work->before, "steps")),
           second = fmax(1, et_get_real(work->after, "steps"));
    bool once = strcmp(phase, "preparation") == 0;
    quantity q = {"seconds",
                  number_of(work->before, "seconds", phase) / first,
                  number_of(work->after, "seconds", phase) / (once ? first : second),
                  work->machine,
                  TOTAL_NOISE + stretching(work->lost),
                  least_seconds / fmin(first, second),
                  number_of(work->before, "seconds", "total") / first,
                  !once && strcmp(phase, "checkpoints") != 0};
    q.least = fmax(q.least, (0.02 + stretching(work->lost)) * q.whole);
    q.noise += work->unevenness;
    allow_for_distance(work, &q, sum_over_ops(work->before, phase, waiting),
                       sum_over_ops(work->after, phase, waiting));
    return add_change(work, list, json_pack("{ss}", "name", phase), q);
}

/* A delay in only some steps leaves their quiet time alone, and shows in the total. */
static et_status compare_phases(const comparing *work, json_t *list) {
    const char *phase;
    json_t *seconds;
    if (has_timed_steps(work)) ET_TRY(compare_steps(work, list));
    ET_EACH_FIELD(et_get(work->after, "seconds"), phase, seconds) {
        if (strcmp(phase, "total") != 0 && !find_change(list, phase))
            ET_TRY(compare_total(work, list, phase));
    }
    return ET_OK;
}

/* While training, if that is known: the peak before it depends on what the cache of prepared data held. */
static double most_resident(const json_t *profile, bool while_training) {
    const json_t *timeline = et_get(profile, "timeline");
    double most = while_training ? 0 : number_of(profile, "memory", "peak_bytes");
    for (size_t i = 0; i < json_array_size(timeline); i++)
        most = fmax(most, et_get_real(json_array_get(timeline, i), "resident_bytes"));
    return most;
}

/* The planned parts are exact, but for the data and the runtime, which hold measurements. */
static et_status compare_memory(const comparing *work, json_t *list) {
    const double allocators_drift = 32 << 20;
    bool while_training = has_timed_steps(work);
    double whole = most_resident(work->before, while_training);
    quantity resident = {
        "bytes", whole, most_resident(work->after, while_training), 1, 0.03, allocators_drift, whole, true};
    ET_TRY(add_change(work, list, json_pack("{ss}", "name", "resident"), resident));
    const char *part;
    json_t *before;
    ET_EACH_FIELD(field_of(work->before, "memory", "parts"), part, before) {
        const json_t *after = et_get(field_of(work->after, "memory", "parts"), part);
        quantity q = {
            "bytes", json_number_value(before), json_number_value(after), 1, 0.01, 0.005 * whole, whole,
            true};
        if (after && strcmp(part, "runtime") != 0 && strcmp(part, "data") != 0)
            ET_TRY(add_change(work, list, json_pack("{ss}", "name", part), q));
    }
    return ET_OK;
}

static et_status compare_settings(const comparing *work, json_t *result, const char *list,
                                  const char *section) {
    return et_list_differences(json_object_get(result, list), et_get(work->before, section),
                               et_get(work->after, section), work->err);
}

static et_status compare_all(comparing *work, json_t **out) {
    ET_TRY(weigh_machine(work));
    work->lost = fmax(lost_share(work->before), lost_share(work->after));
    ET_ALLOC(*out,
             json_pack("{s{so so so so sb} s[] s[] s[] s[] s[]}", "machine", "slowdown",
                       et_json_number(work->machine), "lost_share", et_json_number(work->lost), "margin",
                       et_json_number(work->unevenness), "distance", et_json_number(work->distance),
                       "same_processor", work->same_processor, "ops", "phases", "memory", "config",
                       "environment"),
             work->err);
    work->phases = et_get(*out, "phases");
    ET_TRY(compare_phases(work, json_object_get(*out, "phases")));
    ET_TRY(compare_ops(work, json_object_get(*out, "ops")));
    ET_TRY(compare_memory(work, json_object_get(*out, "memory")));
    ET_TRY(compare_settings(work, *out, "config", "config"));
    ET_TRY(compare_settings(work, *out, "environment", "environment"));
    ET_TRY(compare_settings(work, *out, "environment", "engine"));
    return et_json_set(*out, "failed", json_boolean(et_first_failure(*out)), work->err);
}

et_status et_compare(json_t **out, const json_t *before, const json_t *after, double limit, et_error *err) {
    comparing work = {before, after, limit, .err = err};
    *out = NULL;
    et_status status = compare_all(&work, out);
    et_pool_free(&work.pool);
    return status;
}

const json_t *et_first_failure(const json_t *comparison) {
    static const char *const lists[] = {"ops", "phases", "memory"};
    for (size_t l = 0; l < ET_COUNT(lists); l++) {
        const json_t *list = et_get(comparison, lists[l]);
        for (size_t i = 0; i < json_array_size(list); i++)
            if (et_get_bool(json_array_get(list, i), "fails")) return json_array_get(list, i);
    }
    return NULL;
}
