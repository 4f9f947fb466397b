/* The parts of Ludwig's config language that rearrange the tree. Both come before et_config_check, can be
 * repeated, keep the origins of what they move, and leave whatever is malformed for the check to refuse.
 * `schema` is the root's: its `input_features` and `output_features` are lists with a variant per type. */
#ifndef ET_CONFIG_LUDWIG_H
#define ET_CONFIG_LUDWIG_H

#include "config/config.h"

/* Rewrites the spellings of older releases: `training`, `numerical`, options beside `encoder: NAME`,
 * `fc_size`, `preprocessing.TYPE`, split and schedule keys outside their sections, and so on. Call it after
 * the last source is read. Where two spellings meet, the later source wins; in one source, that is refused.
 */
et_status et_ludwig_upgrade(et_config *config, const et_schema *schema, et_error *err);

/* Gives each feature that has a type what `defaults.TYPE` holds and it lacks: `preprocessing` and `encoder`
 * to inputs, `decoder` and `loss` to outputs. A block of another `type` than the default's gets nothing. */
et_status et_ludwig_apply_defaults(et_config *config, const et_schema *schema, et_error *err);

#endif
