/* The whole config's schema, assembled from each component's. */
#ifndef ET_API_SCHEMA_H
#define ET_API_SCHEMA_H

#include "config/schema.h"

extern const et_schema et_root_schema;

#endif
