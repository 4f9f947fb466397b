#include "data/date.h"

#include "data/cell.h"

#include <math.h>
#include <string.h>

#define WEEKDAYS "mon monday tue tuesday wed wednesday thu thursday fri friday sat saturday sun sunday"

/* Years are reckoned from March, which puts the leap day last, and from far enough back to stay positive. */
enum {
    YEARS_BACK = 40000,
    DAYS_IN_400_YEARS = 146097,
    DAYS_TO_1970 = 719468 + YEARS_BACK / 400 * DAYS_IN_400_YEARS
};

/* Since 1970. Month and day count from 1, and a day past the month's end runs on. */
static int days_to(int year, int month, int day) {
    int years = year + YEARS_BACK - (month <= 2), months = (month + 9) % 12;
    return years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 + day - 1 -
           DAYS_TO_1970;
}

et_calendar et_calendar_of(double seconds) {
    int64_t whole = (int64_t)(floor(seconds) + (double)DAYS_TO_1970 * ET_SECONDS_PER_DAY);
    int days = (int)(whole / ET_SECONDS_PER_DAY), in_era = days % DAYS_IN_400_YEARS;
    int years = (in_era - in_era / 1460 + in_era / 36524 - in_era / (DAYS_IN_400_YEARS - 1)) / 365;
    int since_march = in_era - (years * 365 + years / 4 - years / 100), months = (5 * since_march + 2) / 153;
    int year = days / DAYS_IN_400_YEARS * 400 + years + (months >= 10) - YEARS_BACK;
    return (et_calendar){.year = year,
                         .month = (months + 2) % 12,
                         .day = since_march - (153 * months + 2) / 5,
                         .weekday = (days + 2) % 7,
                         .day_of_year = days - DAYS_TO_1970 - days_to(year, 1, 1),
                         .second_of_day = (int)(whole % ET_SECONDS_PER_DAY)};
}

/* False if there is no such day. */
static bool start_of_day(int year, int month, int day, double *seconds) {
    if (month < 1 || month > 12 || day < 1) return false;
    int days = days_to(year, month, day);
    *seconds = (double)days * ET_SECONDS_PER_DAY;
    return day <= 28 || days < days_to(year + month / 12, month % 12 + 1, 1);
}

static int year_of_two_digits(int year) {
    return year + (year < 69 ? 2000 : 1900);
}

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

static bool take_month(const char **at, int *month) {
    static const char *const months[] = {
        "jan january", "feb february", "mar march",          "apr april",   "may",          "jun june",
        "jul july",    "aug august",   "sep sept september", "oct october", "nov november", "dec december"};
    for (*month = 1; *month <= 12; ++*month)
        if (take_word(at, months[*month - 1])) return true;
    return false;
}

static bool take_part(const char **at, date_part *part) {
    *part = take_number(at, 4);
    if (!part->digits) return take_month(at, &part->value);
    take_word(at, "st nd rd th");
    return !et_is_digit(**at);
}

static bool arrange(const date_part parts[3], int count, bool day_first, double *seconds) {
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
        year.value = year_of_two_digits(year.value);
    else if (year.digits != 4)
        return false;
    return month.digits <= 2 && day.digits >= 1 && day.digits <= 2 &&
           start_of_day(year.value, month.value, day.value, seconds);
}

static bool take_day(const char **at, bool day_first, double *seconds) {
    if (take_word(at, WEEKDAYS)) *at += strspn(*at, ", ");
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
    return count >= 2 && arrange(parts, count, day_first, seconds);
}

static double take_fraction(const char **at) {
    double fraction = 0, place = 1;
    for (; et_is_digit(**at); ++*at) fraction += (**at - '0') * (place /= 10);
    return fraction;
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
        ++*at;
        *seconds += take_fraction(at);
    }
    bool afternoon = take_word(at, "pm");
    if (afternoon || take_word(at, "am")) hours.value = hours.value % 12 + 12 * afternoon;
    *seconds += hours.value * 3600 + minutes.value * 60 + whole.value;
    return hours.value <= 24 && minutes.digits == 2 && minutes.value < 60 && whole.value <= 60;
}

static int take_offset(const char **at) {
    take_word(at, "z utc gmt");
    *at += strspn(*at, " ");
    if ((**at != '+' && **at != '-') || !et_is_digit((*at)[1])) return 0;
    int sign = *(*at)++ == '-' ? -1 : 1, hours = take_number(at, 2).value;
    *at += **at == ':';
    return sign * (hours * 3600 + take_number(at, 2).value * 60);
}

/* -1 unless both are digits. */
static int two_digits(const char *text) {
    return et_is_digit(text[0]) && et_is_digit(text[1]) ? 10 * (text[0] - '0') + text[1] - '0' : -1;
}

/* A short cut for 2024-03-04 and 2024-03-04 15:30:00, which large files mostly use. */
static bool parse_plain(const char *text, double *seconds) {
    size_t length = strnlen(text, 20);
    if ((length != 10 && length != 19) || text[4] != '-' || text[7] != '-') return false;
    int century = two_digits(text), year = two_digits(text + 2);
    if (century < 0 || year < 0 ||
        !start_of_day(100 * century + year, two_digits(text + 5), two_digits(text + 8), seconds))
        return false;
    if (length == 10) return true;
    int hour = two_digits(text + 11), minute = two_digits(text + 14), second = two_digits(text + 17);
    *seconds += hour * 3600 + minute * 60 + second;
    return (text[10] == ' ' || text[10] == 'T') && text[13] == ':' && text[16] == ':' && hour >= 0 &&
           hour < 24 && minute >= 0 && minute < 60 && second >= 0 && second < 60;
}

static bool parse_usual(const char *text, bool day_first, et_moment *out) {
    if (parse_plain(text, &out->clock)) return true;
    if (!take_day(&text, day_first, &out->clock)) return false;
    if (!*text) return true;
    text += strspn(text, "T, ");
    if (!take_clock(&text, &out->clock)) return false;
    out->offset = take_offset(&text);
    return !*text;
}

/* What a format's directives have read. */
typedef struct {
    int year, month, day, day_of_year, hour, minute, second, offset;
    bool twelve_hours, afternoon, counts_seconds;
    double seconds; /* a fraction, or all of them since 1970 */
} date_fields;

static bool take_field(const char **at, int digits, int least, int most, int *out) {
    date_part part = take_number(at, digits);
    *out = part.value;
    return part.digits && part.value >= least && part.value <= most;
}

static bool take_seconds(const char **at, double *seconds) {
    et_span span = {*at, strspn(*at, "-.0123456789")};
    *at += span.length;
    return et_parse_number(span, '.', seconds) && fabs(*seconds) < ET_FURTHEST_SECONDS;
}

static bool take_directive(const char **at, char directive, date_fields *date) {
    const char *start = *at;
    switch (directive) {
    case 'Y': return take_field(at, 4, 0, 9999, &date->year) && *at == start + 4;
    case 'y': date->year = year_of_two_digits(take_number(at, 2).value); return *at == start + 2;
    case 'm': return take_field(at, 2, 1, 12, &date->month);
    case 'd': return take_field(at, 2, 1, 31, &date->day);
    case 'j': return take_field(at, 3, 1, 366, &date->day_of_year);
    case 'H': return take_field(at, 2, 0, 23, &date->hour);
    case 'I': return date->twelve_hours = take_field(at, 2, 1, 12, &date->hour);
    case 'M': return take_field(at, 2, 0, 59, &date->minute);
    case 'S': return take_field(at, 2, 0, 60, &date->second);
    case 'f': date->seconds = take_fraction(at); return *at > start;
    case 'p': date->afternoon = take_word(at, "pm"); return date->afternoon || take_word(at, "am");
    case 'b':
    case 'B': return take_month(at, &date->month);
    case 'a':
    case 'A': return take_word(at, WEEKDAYS);
    case 'z': date->offset = take_offset(at); return *at > start;
    case 'Z': return take_word(at, "utc gmt");
    case 's': return date->counts_seconds = take_seconds(at, &date->seconds);
    default: *at += directive == '%' && **at == '%'; return *at > start;
    }
}

static bool parse_by_format(const char *text, const char *format, et_moment *out) {
    date_fields date = {.year = 1900, .month = 1, .day = 1};
    for (; *format; format++) {
        if (*format == ' ')
            text += strspn(text, " ");
        else if (*format == '%' ? !take_directive(&text, *++format, &date) : *text++ != *format)
            return false;
    }
    if (*text || !start_of_day(date.year, date.month, date.day, &out->clock)) return false;
    if (date.day_of_year) out->clock = (double)days_to(date.year, 1, date.day_of_year) * ET_SECONDS_PER_DAY;
    if (date.twelve_hours) date.hour = date.hour % 12 + 12 * date.afternoon;
    out->clock += date.hour * 3600 + date.minute * 60 + date.second;
    *out = (et_moment){date.seconds + (date.counts_seconds ? 0 : out->clock), date.offset};
    return true;
}

bool et_date_format_is_known(const char *format) {
    for (; (format = strchr(format, '%')); format += 2)
        if (!format[1] || !strchr(ET_DATE_DIRECTIVES, format[1])) return false;
    return true;
}

bool et_parse_moment(const char *text, const char *format, bool day_first, et_moment *out) {
    *out = (et_moment){0};
    return format ? parse_by_format(text, format, out) : parse_usual(text, day_first, out);
}

bool et_parse_date(const char *text, bool day_first, double *seconds) {
    et_moment moment;
    bool parsed = et_parse_moment(text, NULL, day_first, &moment);
    *seconds = moment.clock - moment.offset;
    return parsed;
}
