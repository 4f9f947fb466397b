/* What a run's speed depends on, besides its config. */
#ifndef ET_API_RUN_ENVIRONMENT_H
#define ET_API_RUN_ENVIRONMENT_H

#include <jansson.h>

/* Text by name. NULL when memory runs out. */
json_t *et_environment(void);

#endif
