/* Dates as people write them, whatever the locale and time zone. */
#ifndef ET_DATA_DATE_H
#define ET_DATA_DATE_H

#include <stdbool.h>

/* Reads 2024-03-04, 04/03/2024, 4.3.24, 4 Mar 2024 or March 4, 2024, with an optional time and offset, as
 * seconds since 1970 in UTC. `day_first` matters only where day and month are both numbers before the year.
 */
bool et_parse_date(const char *text, bool day_first, double *seconds);

enum {
    ET_SECONDS_PER_DAY = 86400
};
#define ET_FURTHEST_SECONDS 1e12 /* from 1970: beyond any year of four digits */

typedef struct {
    double clock; /* the time as written, in seconds since 1970 */
    int offset;   /* of that clock from UTC */
} et_moment;

/* As et_parse_date or, unless `format` is NULL, as Python's strptime in English. %s is seconds since 1970. */
bool et_parse_moment(const char *text, const char *format, bool day_first, et_moment *out);
#define ET_DATE_DIRECTIVES "YymdjHIMSfpbBaAzZs%"
bool et_date_format_is_known(const char *format);

/* Everything but the year counts from 0, and the week from Monday. */
typedef struct {
    int year, month, day, weekday, day_of_year, second_of_day;
} et_calendar;

et_calendar et_calendar_of(double seconds);

#endif
