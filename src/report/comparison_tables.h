/* A comparison, laid out for people. */
#ifndef ET_REPORT_COMPARISON_TABLES_H
#define ET_REPORT_COMPARISON_TABLES_H

#include "base/text.h"

#include <jansson.h>

void et_report_comparison(et_text *out, const json_t *comparison);

/* Appends what a change is of, such as "the time of dense in combiner.fc0 (forward)". */
void et_name_change(et_text *out, const json_t *change);

#endif
