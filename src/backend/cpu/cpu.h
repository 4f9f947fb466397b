/* What only the CPU back end offers to the layers above. */
#ifndef ET_BACKEND_CPU_CPU_H
#define ET_BACKEND_CPU_CPU_H

#include "backend/device.h"

/* From now on the plans of a CPU device, and of its later lanes, compute nothing. What feeds them still runs.
 */
void et_cpu_device_idle(et_device *device);

typedef struct {
    char text[40];
} et_library_version;

et_library_version et_onednn_version(void);

#endif
