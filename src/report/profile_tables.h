/* A profile.json, laid out for people. */
#ifndef ET_REPORT_PROFILE_TABLES_H
#define ET_REPORT_PROFILE_TABLES_H

#include "report/grid.h"

#include <jansson.h>

/* Each lists the costliest first, and sums up those beyond `most_rows` in one more row. */
void et_op_grid(et_grid *grid, const json_t *profile, size_t most_rows);
void et_layer_grid(et_grid *grid, const json_t *profile, size_t most_rows);

/* Those tables, and a step's time by phase. */
void et_report_profile(et_text *out, const json_t *profile);

#endif
