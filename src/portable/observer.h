/* Tells the worker's observer, if there is one, of kernels and builds. */
#ifndef OB_PORTABLE_OBSERVER_H
#define OB_PORTABLE_OBSERVER_H

#include "portable/driver.h"

/* clEnqueueNDRangeKernel(), in one dimension. */
cl_int ob_observed_launch(cl_command_queue queue, cl_kernel kernel, size_t work_items,
                          size_t group_size, bool is_on_cpu);
/* clBuildProgram(), for one device. */
cl_int ob_observed_build(cl_program program, cl_device_id device, const char *options);

#endif
