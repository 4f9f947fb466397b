/* profile.json, which a run's folder and a profile's both hold. */
#ifndef ET_API_RUN_PROFILE_FILE_H
#define ET_API_RUN_PROFILE_FILE_H

#include "config/config.h"
#include "report/monitor.h"

#define ET_PROFILE_FILE "profile.json"

/* Adds the environment and the monitor's findings to `summary`, and writes the profile into `folder`. `out`
 * may be NULL; otherwise the caller frees the profile, also after a failure. */
et_status et_save_profile(json_t **out, const char *folder, const char *kind, const et_monitor *monitor,
                          const et_config *config, json_t *summary, et_error *err);

/* `path` is such a file or its folder. A run that has none gives its summary with its config. The caller
 * frees `out`, also after a failure. */
et_status et_load_profile(json_t **out, const char *path, et_error *err);

#endif
