/* TabNet (Arik and Pfister, 2021), in Ludwig's form. */
#ifndef ET_MODEL_TABNET_H
#define ET_MODEL_TABNET_H

#include "model/builder.h"

extern const et_schema et_tabnet_schema;

/* From [rows, width] to [rows, output_size]. While training it adds to the builder's penalty. */
et_value et_build_tabnet(et_builder *builder, et_value inputs, const json_t *config);

#endif
