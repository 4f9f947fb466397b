#include "data/date.h"

#include "data/cell.h"

#include <string.h>
#include <time.h>

typedef struct {
    int value;
    int digits; /* 0 for the name of a month */
} date_part;

static date_part take_number(const char **at, int most_digits) {
    date_part part = {0};
    for (; et_is_digit(**at) && part.digits < most_digits; ++*at, part.digits++)
        part.value = part.value * 10 + (**at - '0');
    return part;
}

static bool take_word(const char **at, const char *words) {
    const char *start = *at + strspn(*at, " "), *end = start;
    while (et_is_letter(*end)) end++;
    if (end == start || !et_span_is_one_of((et_span){start, (size_t)(end - start)}, words)) return false;
    *at = end;
    return true;
}

static bool take_part(const char **at, date_part *part) {
    static const char *const months[] = {
        "jan january", "feb february", "mar march",          "apr april",   "may",          "jun june",
        "jul july",    "aug august",   "sep sept september", "oct october", "nov november", "dec december"};
    *part = take_number(at, 4);
    if (part->digits) {
        take_word(at, "st nd rd th");
        return !et_is_digit(**at);
    }
    for (part->value = 1; part->value <= 12; part->value++)
        if (take_word(at, months[part->value - 1])) return true;
    return false;
}

static bool arrange(const date_part parts[3], int count, bool day_first, struct tm *date) {
    date_part year = parts[count - 1], month = parts[0], day = {1, 1};
    if (parts[0].digits == 4) {
        year = parts[0];
        month = parts[1];
        if (count == 3) day = parts[2];
    } else if (count == 3) {
        bool month_second = !parts[1].digits || (parts[0].digits && day_first);
        month = parts[month_second];
        day = parts[!month_second];
    }
    if (year.digits == 2 && count == 3)
        year.value += year.value < 69 ? 2000 : 1900;
    else if (year.digits != 4)
        return false;
    *date = (struct tm){.tm_year = year.value - 1900, .tm_mon = month.value - 1, .tm_mday = day.value};
    return month.digits <= 2 && day.digits >= 1 && day.digits <= 2;
}

static bool take_day(const char **at, bool day_first, double *seconds) {
    if (take_word(at, "mon monday tue tuesday wed wednesday thu thursday fri friday sat saturday sun sunday"))
        *at += strspn(*at, ", ");
    date_part parts[3];
    int count = 0;
    size_t gap = 0;
    do {
        *at += gap;
        if (!take_part(at, &parts[count++])) return false;
        /* Spaces alone do not make a date of three numbers. */
        bool by_a_name = !parts[0].digits || !parts[count - 1].digits || (**at && et_is_letter((*at)[1]));
        gap = strspn(*at, by_a_name ? "-/., " : "-/.");
    } while (gap && count < 3);
    struct tm date;
    if (count < 2 || !arrange(parts, count, day_first, &date)) return false;
    struct tm normalised = date;
    *seconds = (double)timegm(&normalised);
    return normalised.tm_mon == date.tm_mon && normalised.tm_mday == date.tm_mday;
}

static bool take_clock(const char **at, double *seconds) {
    date_part hours = take_number(at, 2);
    if (!hours.digits || **at != ':') return false;
    ++*at;
    date_part minutes = take_number(at, 2), whole = {0};
    if (**at == ':') {
        ++*at;
        whole = take_number(at, 2);
    }
    if (**at == '.' || **at == ',') {
        double place = 1;
        for (++*at; et_is_digit(**at); ++*at) *seconds += (**at - '0') * (place /= 10);
    }
    bool afternoon = take_word(at, "pm");
    if (afternoon || take_word(at, "am")) hours.value = hours.value % 12 + 12 * afternoon;
    *seconds += hours.value * 3600 + minutes.value * 60 + whole.value;
    return hours.value <= 24 && minutes.digits == 2 && minutes.value < 60 && whole.value <= 60;
}

static void take_offset(const char **at, double *seconds) {
    take_word(at, "z utc gmt");
    *at += strspn(*at, " ");
    if ((**at != '+' && **at != '-') || !et_is_digit((*at)[1])) return;
    int sign = *(*at)++ == '-' ? -1 : 1, hours = take_number(at, 2).value;
    *at += **at == ':';
    *seconds -= sign * (hours * 3600 + take_number(at, 2).value * 60);
}

bool et_parse_date(const char *text, bool day_first, double *seconds) {
    if (!take_day(&text, day_first, seconds)) return false;
    if (!*text) return true;
    text += strspn(text, "T, ");
    if (!take_clock(&text, seconds)) return false;
    take_offset(&text, seconds);
    return !*text;
}
