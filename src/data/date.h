/* Dates as people write them, whatever the locale and time zone. */
#ifndef ET_DATA_DATE_H
#define ET_DATA_DATE_H

#include <stdbool.h>

/* Reads 2024-03-04, 04/03/2024, 4.3.24, 4 Mar 2024 or March 4, 2024, with an optional time and offset, as
 * seconds since 1970 in UTC. `day_first` matters only where day and month are both numbers before the year.
 */
bool et_parse_date(const char *text, bool day_first, double *seconds);

#endif
