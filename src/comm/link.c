#include "comm/link.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name; /* NULL ends a table */
    double factor;
} unit;

static bool apply_unit(double *value, const char *text, const unit *units) {
    while (units->name && strcmp(units->name, text) != 0) units++;
    *value *= units->factor;
    return isfinite(*value) && *value > 0;
}

bool et_parse_seconds(const char *text, double *seconds) {
    static const unit units[] = {{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}, {"s", 1},
                                 {"", 1},      {"m", 60},    {"h", 3600},  {0}};
    char *rest;
    *seconds = strtod(text, &rest);
    return apply_unit(seconds, rest, units) && *seconds <= 1e9;
}

bool et_parse_bandwidth(const char *text, double *bytes) {
    static const char prefixes[] = "kmgt";
    static const unit units[] = {{"", 1},          {"B", 1},       {"B/s", 1},
                                 {"bit", 0.125},   {"b", 0.125},   {"b/s", 0.125},
                                 {"bit/s", 0.125}, {"bps", 0.125}, {0}};
    char *rest;
    *bytes = strtod(text, &rest);
    const char *prefix = *rest ? strchr(prefixes, *rest | 32) : NULL;
    if (prefix) {
        bool binary = *++rest == 'i';
        rest += binary;
        *bytes *= pow(binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
    }
    return apply_unit(bytes, rest, units) && *bytes >= 1;
}
