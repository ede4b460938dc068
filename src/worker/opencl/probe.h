/* Shows the stopwatch a kernel on an OpenCL device, for either executor. */
#ifndef OB_WORKER_OPENCL_PROBE_H
#define OB_WORKER_OPENCL_PROBE_H

#include <stdbool.h>

/* Takes over one reference to the kernel's cl_event. From any thread. */
void ob_cl_probe_add(void *event, bool is_on_cpu);

#endif
