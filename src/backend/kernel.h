/* What a kernel is. It knows nothing of devices and plans. */
#ifndef ET_BACKEND_KERNEL_H
#define ET_BACKEND_KERNEL_H

#include "base/team.h"
#include "graph/op.h"

/* Does one worker's share of a call. `scratch` is the worker's own. */
typedef void et_kernel(const et_call *call, et_worker worker, float *scratch);

#endif
