/* Writes a model as the folder of one of transformers' classes. */
#ifndef ET_MODEL_PRETRAINED_EXPORT_H
#define ET_MODEL_PRETRAINED_EXPORT_H

#include "model/saved.h"

/* Refuses, with the reason, a model that no class computes. */
et_status et_export(const et_saved_model *saved, const char *folder, const char **class_name, et_error *err);

#endif
