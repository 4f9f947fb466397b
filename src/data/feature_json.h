/* What the writer and the reader of fitted features share. */
#ifndef ET_DATA_FEATURE_JSON_H
#define ET_DATA_FEATURE_JSON_H

#include "data/feature.h"

enum {
    ET_FEATURES_VERSION = 1
};

static inline bool et_has_items(const et_feature *feature) {
    return feature->type == ET_SET || feature->type == ET_BAG;
}

#endif
