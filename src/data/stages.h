/* The inside of a pipeline, which its cursors share. */
#ifndef ET_DATA_STAGES_H
#define ET_DATA_STAGES_H

#include "data/pipeline.h"

struct et_pipeline {
    et_pool pool;
    et_rows source;
    uint32_t block_rows;
    et_extent extent;
    struct et_stage *stages; /* those that move rows */
    size_t stage_count;
    et_map *maps;
    size_t map_count;
    size_t early_maps, lead; /* how many maps are prefetched, and by how many batches */
};

#endif
