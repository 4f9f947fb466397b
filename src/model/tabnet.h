/* TabNet (Arik and Pfister, 2021), in Ludwig's form. */
#ifndef ET_MODEL_TABNET_H
#define ET_MODEL_TABNET_H

#include "model/combiners.h"

/* From [rows, width] to [rows, output_size]. While training it adds to the builder's penalty. */
extern const et_combiner et_tabnet;

#endif
