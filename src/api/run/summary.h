/* The summary of a run: its result, and its folder's summary.json. */
#ifndef ET_API_RUN_SUMMARY_H
#define ET_API_RUN_SUMMARY_H

#include "api/prepare/engine.h"
#include "api/run/run_folder.h"

/* Each is NULL when memory runs out. */
json_t *et_parts_of(const et_footprint *footprint); /* bytes by name */
json_t *et_summary_of(const char *folder, const et_preparation *prepared, const et_engine *engine,
                      const et_trained *trained, et_ledger *ledger);
et_status et_save_summary(const et_run_folder *folder, const json_t *summary, et_error *err);

#endif
