/* Tries a search's parameters on the config, to refuse one that is valid with no values. */
#ifndef ET_API_STUDY_SEARCH_CHECK_H
#define ET_API_STUDY_SEARCH_CHECK_H

#include "config/config.h"

/* `features` is a config that lists all features. While it is NULL, as before the data has been seen, a path
 * that may lead to an unlisted one passes. */
et_status et_check_parameters(const json_t *search, const et_config *config, const json_t *features,
                              et_error *err);

#endif
