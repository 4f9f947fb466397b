/* The reference page of a config, generated from its schema. */
#ifndef ET_CONFIG_REFERENCE_H
#define ET_CONFIG_REFERENCE_H

#include "base/text.h"
#include "config/schema.h"

/* Appends a whole Markdown page, title included. A section used in several places is described once.
 * Running out of memory sets `out->failed`. */
void et_reference_write(et_text *out, const et_schema *root);

#endif
